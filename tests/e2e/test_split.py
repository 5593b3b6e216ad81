"""MAXTRANSOPS. The table has no key, so a change that is applied twice leaves two rows."""
import resource

import pytest

from tests.rig.compare import assert_equal, row_differences
from tests.rig.faults import find_group
from tests.rig.waiting import wait_until

MAP = "MAP public.*, TARGET public.*;"
FILL = "INSERT INTO items SELECT n, md5(n::text) FROM generate_series(1, {}) n"
PARTS = "SELECT count(*) FROM items GROUP BY xmin::text ORDER BY min(id)"


@pytest.fixture(autouse=True)
def items(pipeline):
    pipeline.create("CREATE TABLE items (id int, note text)")


def count(database):
    return database.value("SELECT count(*) FROM items")


@pytest.mark.parametrize("more", ["", "APPLY_PARALLELISM 3"])
def test_only_a_larger_transaction_is_cut(pipeline, source, target, more):
    pipeline.start(f"MAXTRANSOPS 100\n{more}\n{MAP}").wait()
    pipeline.apply(FILL.format(100))
    assert target.column(PARTS) == [100]
    pipeline.apply("TRUNCATE items")
    pipeline.apply(FILL.format(250))
    assert target.column(PARTS) == [100, 100, 50]
    assert_equal(source, target)


@pytest.mark.parametrize("more", ["", "APPLY_PARALLELISM 3", "REPERROR (23505, DISCARD)"])
def test_a_kill_between_parts_loses_and_doubles_nothing(pipeline, source, target, more):
    """The second run has no MAXTRANSOPS, and numbers the history's rows as the first would have."""
    maps = f"{more}\n{MAP}\nMAP public.items, TARGET audit.items, HISTORY;"
    pipeline.start(f"MAXTRANSOPS 100\n{maps}").wait()
    target.execute("""CREATE FUNCTION stall() RETURNS bool LANGUAGE sql
            AS 'SELECT pg_advisory_xact_lock_shared(1) IS NOT NULL';
        ALTER TABLE items ADD CHECK (CASE id WHEN 250 THEN stall() END)""")
    with target.connect() as application:
        application.execute("SELECT pg_advisory_lock(1)")
        with pipeline.backlog():
            source.execute("INSERT INTO items VALUES (0, 'earlier')")
            source.execute(FILL.format(1000))
        wait_until(lambda: count(target) == 201, "two parts")
        pipeline.stop()
    pipeline.start(maps).wait()
    assert row_differences(source, target, "public") == []
    assert target.column("SELECT strait_sequence FROM audit.items WHERE id > 0 ORDER BY id") == [
        *range(1, 1001)]


def test_a_failing_row_stops_the_replicat_after_the_parts_before_it(pipeline, source, target):
    target.execute("ALTER TABLE items ADD CONSTRAINT sound CHECK (id <> 250)")
    pipeline.start(f"MAXTRANSOPS 100\n{MAP}").wait()
    source.execute(FILL.format(1000))
    assert "cannot insert into public.items (id=250" in pipeline.failure()
    assert count(target) == 200
    target.execute("ALTER TABLE items DROP CONSTRAINT sound")
    pipeline.start(f"MAXTRANSOPS 100\n{MAP}").wait()
    assert_equal(source, target)


@pytest.fixture
def half_written(pipeline, source, target):
    """The Extract has died inside a transaction, of which the target has committed parts."""
    pipeline.start(f"MAXTRANSOPS 1000\n{MAP}").wait()
    extract = find_group(pipeline.home, "ESTRAIT")
    resource.prlimit(extract.pid, resource.RLIMIT_FSIZE, (2 << 20, 2 << 20))
    source.execute(FILL.format(200_000))
    wait_until(lambda: count(target), "some parts")
    pipeline.stop()
    assert count(target) < 200_000


def test_a_transaction_that_the_extract_writes_again_goes_on(pipeline, source, target,
                                                             half_written):
    pipeline.start(f"MAXTRANSOPS 1000\n{MAP}").wait()
    assert_equal(source, target)


def test_one_that_comes_again_with_other_changes_is_refused(pipeline, half_written):
    pipeline.start(f"MAXTRANSOPS 1000\n{MAP}", "TABLE public.items, FILTER (id > 1);")
    assert "which now starts with others in the trail" in pipeline.failure()


@pytest.mark.parametrize("line, obstacle", [
    (f"REPERROR (DEFAULT, TRANSDISCARD)\n{MAP}", "TRANSDISCARD"),
    (f"{MAP}\nMAP public.items, TARGET audit.items, JOURNAL;", "JOURNAL")])
def test_what_needs_whole_transactions_gets_them(pipeline, target, line, obstacle):
    pipeline.start(f"MAXTRANSOPS 100\n{line}").wait()
    pipeline.apply(FILL.format(250))
    assert target.column(PARTS) == [250]
    assert f"MAXTRANSOPS has no effect: {obstacle}" in pipeline.home.events()
