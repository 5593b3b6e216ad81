"""REPERROR, collisions, exception tables and discard files."""
import pytest

from tests.rig import pgbench
from tests.rig.compare import row_differences
from tests.rig.waiting import wait_until

MAP = "MAP public.*, TARGET public.*;"
EXCEPTIONS = """COLMAP (USEDEFAULTS, state = @GETENV ('LASTERR', 'DBERRNUM'),
    why = @GETENV ('LASTERR', 'DBERRMSG'), op = @GETENV ('LASTERR', 'OPTYPE'))"""


@pytest.fixture(autouse=True)
def items(pipeline):
    """The target refuses a negative amount."""
    pipeline.create("CREATE TABLE items (id int PRIMARY KEY, amount int)")
    pipeline.target.execute("""ALTER TABLE items ADD CHECK (amount >= 0);
        CREATE TABLE failed (id int, amount int, state text, why text, op text)""")


def ids(target):
    return target.column("SELECT id FROM items ORDER BY id")


def test_one_bad_row_among_many_is_found_in_few_attempts(pipeline, target):
    pipeline.start(f"REPERROR (DEFAULT, DISCARD)\n{MAP}").wait()
    pipeline.apply("INSERT INTO items SELECT n, CASE n WHEN 31007 THEN -1 ELSE n END"
                   " FROM generate_series(1, 50000) n")
    assert target.value("SELECT count(*) FROM items") == 49999
    # Each attempt is a subtransaction.
    assert target.value("SELECT count(DISTINCT xmin::text) FROM items") < 100
    assert pipeline.discards().count("Discarding record") == 1
    assert "insert into public.items (id=31007)" in pipeline.discards()
    assert "Error 23514" in pipeline.discards() and "new amount = -1" in pipeline.discards()
    assert pipeline.counter("rows") == 49999


def test_each_error_gets_its_own_action(pipeline, source, target):
    pipeline.start(f"""REPERROR (1403, IGNORE)
        REPERROR (-1, DISCARD)
        MAP public.items, TARGET public.items, REPERROR (23514, EXCEPTION);
        MAP public.items, TARGET public.failed, EXCEPTIONSONLY, INSERTALLRECORDS, {EXCEPTIONS};
        """).wait()
    target.execute("INSERT INTO items VALUES (2, 0)")
    pipeline.apply("INSERT INTO items VALUES (1, 1), (2, 2), (3, -3), (4, 4)")
    pipeline.apply("DELETE FROM items WHERE id IN (3, 4)")
    assert target.rows("TABLE items ORDER BY id") == [(1, 1), (2, 0)]
    [(*row, why, operation)] = target.rows("TABLE failed")
    assert (row, operation) == ([3, -3, "23514"], "INSERT") and "check constraint" in why
    assert pipeline.discards().count("Discarding") == 1 and "(id=2)" in pipeline.discards()


@pytest.mark.parametrize("action", ["TRANSDISCARD", "TRANSEXCEPTION"])
def test_a_whole_transaction_is_set_aside(pipeline, source, target, action):
    maps = f"""REPERROR (DEFAULT, {action})
        MAP public.items, TARGET public.items, MAPEXCEPTION (TARGET public.failed, {EXCEPTIONS});"""
    pipeline.start(maps).wait()
    pipeline.stop()
    for rows in "(1, 1)", "(2, 2), (3, -3), (4, 4)", "(5, 5)", "(6, -6)", "(7, 7)":
        source.execute(f"INSERT INTO items VALUES {rows}")
    pipeline.start(maps).wait()
    assert ids(target) == [1, 5, 7]
    kept = target.value("SELECT count(*) FROM failed"), pipeline.discards().count("Discarding")
    assert kept == ((0, 4) if action == "TRANSDISCARD" else (4, 0))


@pytest.mark.parametrize("action", ["RETRYOP", "TRANSABORT"])
def test_retries_end_in_success_or_an_abend(pipeline, source, target, action):
    pipeline.start(f"REPERROR (DEFAULT, {action}, MAXRETRIES 2, DELAYCSECS 1)\n{MAP}").wait()
    target.execute("INSERT INTO items VALUES (3, 0)")
    source.execute("INSERT INTO items VALUES (1, 1)")
    source.execute("INSERT INTO items VALUES (2, 2), (3, 3)")
    assert "cannot insert into public.items (id=3) at EXTSEQNO" in pipeline.failure()
    assert ids(target) == [1, 3]
    tries = pipeline.home.events().count("duplicate key")
    pipeline.start(f"REPERROR (DEFAULT, {action}, MAXRETRIES 9999, DELAYCSECS 1)\n{MAP}")
    wait_until(lambda: pipeline.home.events().count("duplicate key") > tries + 2, "retries")
    target.execute("DELETE FROM items WHERE id = 3")
    pipeline.wait()
    assert ids(target) == [1, 2, 3]


def test_collisions_converge(pipeline, source, target):
    pipeline.start(f"HANDLECOLLISIONS\n{MAP}").wait()
    pipeline.apply("INSERT INTO items SELECT n, 0 FROM generate_series(1, 6) n")
    target.execute("DELETE FROM items WHERE id <= 3;"
                   "INSERT INTO items VALUES (10, 99), (11, 99), (14, 99)")
    pipeline.apply("""UPDATE items SET amount = 1 WHERE id = 1; DELETE FROM items WHERE id = 2;
        UPDATE items SET id = id + 10 WHERE id IN (3, 4);
        INSERT INTO items VALUES (10, 1), (11, 1); DELETE FROM items WHERE id = 11""")
    assert target.rows("TABLE items ORDER BY id") == source.rows("TABLE items ORDER BY id")
    target.execute("INSERT INTO items VALUES (20, 99)")
    pipeline.apply("INSERT INTO items VALUES (20, 1); DELETE FROM items WHERE id = 20")
    assert 20 not in ids(target)


def test_missing_updates_are_inserted_and_nothing_else_is_forgiven(pipeline, source, target):
    pipeline.start(f"INSERTMISSINGUPDATES\n{MAP}").wait()
    pipeline.apply("INSERT INTO items VALUES (1, 1), (2, 2)")
    target.execute("DELETE FROM items")
    pipeline.apply("UPDATE items SET amount = 5 WHERE id = 1")
    assert target.rows("TABLE items") == [(1, 5)]
    source.execute("DELETE FROM items WHERE id = 2")
    assert "delete from public.items (id=2)" in pipeline.failure()


def test_a_value_that_cannot_be_computed_is_an_error_like_any_other(pipeline, target):
    pipeline.start("""MAP public.items, TARGET public.items, REPERROR (22000, DISCARD),
                        COLMAP (id = id, amount = 10 / amount);""").wait()
    pipeline.apply("INSERT INTO items VALUES (1, 5), (2, 0), (3, 10)")
    assert target.rows("TABLE items ORDER BY id") == [(1, 2), (3, 1)]
    assert "division by zero" in pipeline.discards()


def test_a_full_discard_file_abends_and_loses_nothing(pipeline, source, target):
    lines = f"REPERROR (DEFAULT, DISCARD)\n{MAP}\nDISCARDFILE ./dirrpt/RSTRAIT.dsc, MAXBYTES 400"
    pipeline.start(lines).wait()
    pipeline.apply("INSERT INTO items VALUES (1, -1)")
    source.execute("INSERT INTO items VALUES (2, -2), (3, 3)")
    assert "RSTRAIT.dsc is full" in pipeline.failure()
    assert ids(target) == []
    pipeline.start(f"{lines}, PURGE").wait()
    assert ids(target) == [3] and "(id=2)" in pipeline.discards()
    assert "(id=1)" in (pipeline.home.path / "dirrpt/RSTRAIT.dsc.1").read_text()


def test_a_tolerant_replicat_is_exact_through_a_load_and_kills(pipeline, source, target):
    pgbench.initialize(source)
    with pgbench.load(source):
        for point in "replicat-before-commit", "replicat-after-commit", None:
            pipeline.start(f"REPERROR (DEFAULT, DISCARD)\n{MAP}").wait()
            if point:
                armed = pipeline.home.arm_crash(point)
                wait_until(lambda: not armed.exists(), point)
    pipeline.wait()
    target.execute("DROP TABLE failed")
    assert (row_differences(source, target, "public"), pipeline.discards()) == ([], "")
