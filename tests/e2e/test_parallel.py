"""APPLY_PARALLELISM. With GROUPTRANSOPS 1, each transaction of a backlog is a batch of its own."""
from contextlib import contextmanager

import pytest

from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.faults import add_parameters, hold_group, kill_group
from tests.rig.pipeline import Pipeline
from tests.rig.waiting import wait_until

MAP = "MAP public.*, TARGET public.*;"
FOUR = "APPLY_PARALLELISM 4\nGROUPTRANSOPS 1"
KEYED = "id int PRIMARY KEY, amount int"
PASS_GATE = "UPDATE gate SET passes = passes + 1"


def start(pipeline, columns=KEYED, lines=FOUR):
    """The Replicat has met both tables, so no look-up will wait for earlier batches."""
    pipeline.create(f"CREATE TABLE gate (id int PRIMARY KEY, passes int);"
                    f"CREATE TABLE items ({columns})")
    pipeline.start(f"{lines}\n{MAP}").wait()
    pipeline.apply("INSERT INTO gate VALUES (1, 0); INSERT INTO items VALUES (1, 1), (2, 2)")


def waiting(target, event):
    return target.value("SELECT count(*) FROM pg_stat_activity"
                        " WHERE datname = current_database() AND wait_event = %s", event)


def commit_each(pipeline, transactions):
    with pipeline.backlog(), pipeline.source.connect() as connection:
        for transaction in transactions:
            connection.execute(transaction)


@contextmanager
def first_held_up(pipeline, first, *others, behind=3):
    """During the body, `first` is stuck at its start, and those behind it await their turns."""
    with pipeline.target.connect(autocommit=False) as application:
        application.execute("SELECT FROM gate FOR UPDATE")
        commit_each(pipeline, [f"{PASS_GATE}; {first}", *others])
        wait_until(lambda: waiting(pipeline.target, "advisory") == min(len(others), behind),
                   "batches to await their turns")
        yield


def test_later_batches_run_ahead_and_commit_in_order(pipeline, source, target):
    start(pipeline)
    with first_held_up(pipeline, "INSERT INTO items VALUES (3, 3)",
                       "UPDATE items SET amount = 0 WHERE id IN (1, 3)",
                       "DELETE FROM items WHERE id = 2"):
        assert target.rows("SELECT FROM items FOR UPDATE SKIP LOCKED") == []
        assert target.rows("TABLE items ORDER BY id") == [(1, 1), (2, 2)]
    pipeline.wait()
    assert_equal(source, target)
    assert pipeline.counter("replays") == 0


CHAINS = {
    "one row": (KEYED, [
        "INSERT INTO items VALUES (3, 0)", "UPDATE items SET amount = 5 WHERE id = 3",
        "DELETE FROM items WHERE id = 3", "INSERT INTO items VALUES (3, 7)"]),
    "key changes": (KEYED, [
        "UPDATE items SET id = 3 WHERE id = 1", "UPDATE items SET id = 1 WHERE id = 2",
        "UPDATE items SET id = 4 WHERE id = 3; UPDATE items SET amount = 9 WHERE id = 4",
        "INSERT INTO items VALUES (2, 0)"]),
    "second unique index": (f"{KEYED} UNIQUE", [
        "UPDATE items SET amount = 3 WHERE id = 1", "UPDATE items SET amount = 1 WHERE id = 2",
        "INSERT INTO items VALUES (3, 2)", "DELETE FROM items WHERE id = 3"]),
    "no key": ("id int, amount int", [
        "INSERT INTO items VALUES (3, 3), (3, 3)", "UPDATE items SET amount = 4 WHERE id = 3",
        "INSERT INTO items VALUES (3, 4)", "DELETE FROM items WHERE amount = 4"]),
}


@pytest.mark.parametrize("batching", ["BATCHSQL", "NOBATCHSQL"])
@pytest.mark.parametrize("chain", CHAINS)
def test_dependent_changes_wait_and_nothing_is_rolled_back(pipeline, source, target, chain,
                                                           batching):
    columns, transactions = CHAINS[chain]
    start(pipeline, columns, f"{FOUR}\n{batching}")
    with first_held_up(pipeline, *transactions):
        pass
    pipeline.wait()
    assert_equal(source, target)
    assert pipeline.counter("replays") == 0


def test_a_later_batch_that_blocks_an_earlier_one_is_rolled_back(pipeline, source, target):
    """Strait takes 7.0 and 7.00 for different keys, and the target's index does not."""
    start(pipeline, "id numeric PRIMARY KEY, amount int", f"{FOUR}\nNOBATCHSQL")
    with first_held_up(pipeline, "INSERT INTO items VALUES (7.0); DELETE FROM items WHERE id = 7",
                       "INSERT INTO items VALUES (7.00)"):
        pass
    pipeline.wait()
    assert_equal(source, target)
    assert "one by one: deadlock detected" in pipeline.home.events()
    assert pipeline.counter("replays") == 1 and pipeline.counter("reconnects") == 0


def test_a_trigger_sees_all_earlier_changes_and_no_truncate_is_overtaken(pipeline, source, target):
    pipeline.create("CREATE TABLE tallies (seen bigint)")
    target.execute("""CREATE FUNCTION tally() RETURNS trigger LANGUAGE plpgsql AS
            'BEGIN NEW.seen = (SELECT count(*) FROM public.items); RETURN NEW; END';
        CREATE TRIGGER tally BEFORE INSERT ON tallies FOR EACH ROW EXECUTE FUNCTION tally();
        ALTER TABLE tallies ENABLE ALWAYS TRIGGER tally""")
    start(pipeline)
    tally = "INSERT INTO tallies SELECT count(*) FROM items"
    pipeline.apply(tally)
    before = pipeline.counter("parallel_batches")
    with first_held_up(pipeline, "INSERT INTO items VALUES (3)", "INSERT INTO items VALUES (4)",
                       tally, "INSERT INTO items VALUES (5)", "TRUNCATE items",
                       "INSERT INTO items VALUES (5)", behind=1):
        pass
    pipeline.wait()
    assert_equal(source, target)
    assert pipeline.counter("parallel_batches") == before + 4
    assert pipeline.counter("replays") == 0


def test_a_failing_row_is_named_and_nothing_after_it_commits(pipeline, source, target):
    start(pipeline)
    target.execute("ALTER TABLE items ADD CONSTRAINT sound CHECK (amount >= 0)")
    commit_each(pipeline, [f"INSERT INTO items VALUES ({n}, {-1 if n == 20 else n})"
                           for n in range(3, 40)])
    assert "cannot insert into public.items (id=20)" in pipeline.failure()
    assert "one by one" in pipeline.home.events()
    assert target.column("SELECT id FROM items ORDER BY id") == list(range(1, 20))
    target.execute("ALTER TABLE items DROP CONSTRAINT sound")
    pipeline.start(f"{FOUR}\n{MAP}").wait()
    assert_equal(source, target)


def test_a_missing_row_releases_the_batches_behind_it(pipeline, target):
    """The target has reported no error, so it keeps the batch's locks until Strait rolls back."""
    start(pipeline)
    target.execute("DELETE FROM items WHERE id = 1")
    with first_held_up(pipeline, "DELETE FROM items WHERE id = 1", "INSERT INTO items VALUES (3)"):
        pass
    assert "(id=1)" in pipeline.failure()
    assert target.rows("TABLE items") == [(2, 2)]


def test_a_restart_waits_for_a_commit_that_outlives_the_replicat(pipeline, source, target):
    start(pipeline, "id int, amount int")
    target.execute("""CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF EXISTS (SELECT FROM public.items WHERE id = 3) THEN
                SET client_connection_check_interval = 0; LOCK public.gate;
            END IF; RETURN NULL; END $$;
        CREATE CONSTRAINT TRIGGER linger AFTER UPDATE ON strait.checkpoints INITIALLY DEFERRED
            FOR EACH ROW EXECUTE FUNCTION linger();
        ALTER TABLE strait.checkpoints ENABLE ALWAYS TRIGGER linger""")
    with target.connect(autocommit=False) as application:
        application.execute("TABLE gate")
        with first_held_up(pipeline, "", "INSERT INTO items VALUES (3, 3)"):
            pass
        wait_until(lambda: waiting(target, "relation"), "the second connection's commit to linger")
        pipeline.start(f"{FOUR}\n{MAP}")
        wait_until(lambda: waiting(target, "transactionid"), "the new Replicat to wait")
    pipeline.wait()
    assert_equal(source, target)


def test_kills_under_load(instance, source, target):
    pgbench.initialize(source)
    instance.start().wait()
    home = instance.sender
    add_parameters(home, "RSTRAIT", "APPLY_PARALLELISM 4\nGROUPTRANSOPS 20")

    def written(database, more):
        rows = pgbench.history_rows(database)
        wait_until(lambda: pgbench.history_rows(database) >= rows + more, "transactions")

    with pgbench.load(source, rate=1000), pgbench.balances_watched(target):
        for point in "replicat-before-commit", "replicat-after-commit", None, None:
            with hold_group(home, "RSTRAIT"):
                written(source, 500)
            written(target, 50)
            if point:
                armed = home.arm_crash(point)
                wait_until(lambda: not armed.exists(), "the crash")
            else:
                kill_group(home, "RSTRAIT")
            written(target, 50)
    instance.wait()
    assert_equal(source, target)
    [replicat] = [group for group in home.status()["groups"] if group["name"] == "RSTRAIT"]
    assert replicat["counters"]["parallel_batches"] > 50


def test_tuning_adds_connections_while_origins_last(new_instance, private_server, source):
    """A change without an origin could go round in a loop."""
    server = private_server(max_replication_slots="3", track_commit_timestamp="on")
    target = server.create_database()
    pipeline = Pipeline(new_instance(source, target))
    start(pipeline, lines="APPLY_PARALLELISM 1\nGROUPTRANSOPS 1")
    assert pipeline.counter("parallel_batches") == 0
    pipeline.home.run("tune", "apply_parallelism", 4)
    with first_held_up(pipeline, *(f"INSERT INTO items VALUES ({n})" for n in range(3, 9)),
                       behind=2):
        wait_until(lambda: "APPLY_PARALLELISM is held to 3" in pipeline.home.events(), "a warning")
    pipeline.wait()
    assert_equal(source, target)
    origins = target.column("SELECT DISTINCT (pg_xact_commit_timestamp_origin(xmin)).roident"
                            " FROM items")
    assert len(origins) > 1 and 0 not in origins


@pytest.mark.parametrize("origins, ahead", [(10, 1), (2, 0)])
def test_by_default_a_second_connection_is_used_unless_origins_are_scarce(
        new_instance, private_server, source, origins, ahead):
    target = private_server(max_replication_slots=str(origins),
                            track_commit_timestamp="on").create_database()
    pipeline = Pipeline(new_instance(source, target))
    start(pipeline, lines="GROUPTRANSOPS 1")
    with first_held_up(pipeline, *(f"INSERT INTO items VALUES ({n})" for n in range(3, 9)),
                       behind=ahead):
        wait_until(lambda: waiting(target, "transactionid"), "the first batch to be held up")
    pipeline.wait()
    assert_equal(source, target)
    assert target.value("SELECT count(DISTINCT (pg_xact_commit_timestamp_origin(xmin)).roident)"
                        " FROM items") == 1 + ahead
    assert "APPLY_PARALLELISM" not in pipeline.home.events()


def test_a_replicat_that_handles_collisions_says_that_it_stays_serial(pipeline, source, target):
    start(pipeline, lines=f"{FOUR}\nHANDLECOLLISIONS")
    commit_each(pipeline, [f"INSERT INTO items VALUES ({n})" for n in range(3, 9)])
    pipeline.wait()
    assert_equal(source, target)
    assert "APPLY_PARALLELISM has no effect" in pipeline.home.events()
    assert pipeline.counter("parallel_batches") == 0
