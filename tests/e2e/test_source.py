"""Strait does the source no harm, and notices when the source cannot go on where it left off."""
import shutil
from dataclasses import replace

import pytest

from tests.rig.compare import assert_equal
from tests.rig.postgres import QUICK, Server
from tests.rig.system import run
from tests.rig.waiting import wait_until

NOTES = "CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (1)"
SLOT = "SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'logical'"


def note_ids(database):
    return database.column("SELECT id FROM notes ORDER BY id")


def refusal(instance):
    result = instance.sender.run("wait", "--timeout", 30, check=False)
    assert result.returncode == 1 and "timed out" not in result.stderr, result.stderr
    return result.stderr


def stop_capture(instance):
    instance.stop()
    wait_until(lambda: not instance.source.rows(f"{SLOT} AND active"), "the slot to be let go")


def test_commits_in_another_order_and_across_restarts(source, target, instance):
    source.execute(f"{NOTES}; CREATE TABLE unkeyed (n int)")
    instance.start().wait()
    with source.connect(autocommit=False) as slow:
        slow.execute("INSERT INTO notes VALUES (2)")
        source.execute("INSERT INTO notes VALUES (3); INSERT INTO unkeyed VALUES (1)")
        instance.wait()
        instance.stop()
        source.client("psql", "--no-psqlrc", input="COPY unkeyed FROM STDIN;\n2\n3\n\\.\n")
        instance.start().wait()
        instance.kill()
    instance.start().wait()
    assert note_ids(target) == [1, 2, 3]
    assert_equal(source, target)


def test_wait_outlasts_a_blocked_target(source, target, instance):
    source.execute(NOTES)
    instance.start().wait()
    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK notes")
        source.execute("""DO $$ BEGIN FOR i IN 2..300 LOOP
            INSERT INTO notes VALUES (i); COMMIT; END LOOP; END $$""")
        assert instance.sender.run("wait", "--timeout", 2, check=False).returncode == 1
    instance.wait()
    assert len(note_ids(target)) == 300


def test_the_start_names_what_it_waits_for_and_holds_nobody_up(source, target, instance):
    source.execute(f"{NOTES}; CREATE TABLE unkeyed AS SELECT 1 AS n")
    source.execute("BEGIN; INSERT INTO notes VALUES (2); PREPARE TRANSACTION 'forgotten'")
    with source.connect(autocommit=False) as reader:
        reader.execute("TABLE unkeyed")
        instance.start()

        def application_runs():
            source.execute("SET lock_timeout = '5s'; UPDATE unkeyed SET n = n + 1")
            return "replica identity of public.unkeyed" in instance.sender.output()

        wait_until(application_runs, "Strait to say what it waits for")
    wait_until(lambda: "'forgotten'" in instance.sender.output(), "the transaction's name")
    source.execute("COMMIT PREPARED 'forgotten'")
    instance.wait()
    assert "public.unkeyed now has REPLICA IDENTITY FULL" in instance.sender.output()
    assert_equal(source, target)


def await_retry(source, table):
    """Until Strait has given up one wait for the table's lock, and begun another."""
    starts = set()
    wait_until(lambda: starts.update(source.column("""
        SELECT waitstart FROM pg_locks WHERE relation = %s::regclass AND waitstart IS NOT NULL""",
                                                   table)) or len(starts) > 1, "a second wait")


@pytest.mark.parametrize("locked", ["zones", "shown"])
def test_reading_the_schema_lets_go_of_its_locks_for_ddl(new_instance, source, target, owner_of,
                                                         locked):
    owner = owner_of(source)
    owner.execute(f"{NOTES}; CREATE TABLE zones (id int PRIMARY KEY); CREATE VIEW shown AS SELECT")
    instance = new_instance(owner, target).start()
    instance.wait()
    with source.connect() as application:
        application.execute(f"BEGIN; LOCK {locked}")
        owner.execute("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)")
        await_retry(source, locked)
        application.execute("LOCK notes; COMMIT")
    instance.wait()
    assert "pg_dump" not in instance.sender.output()
    assert_equal(source, target)


def test_reading_a_partitions_bound_lets_go_of_its_locks_for_ddl(source, target, instance):
    source.execute("""CREATE TABLE whole (id int PRIMARY KEY) PARTITION BY RANGE (id);
                      CREATE TABLE part PARTITION OF whole FOR VALUES FROM (0) TO (9)""")
    instance.start().wait()
    instance.stop()
    source.execute("INSERT INTO whole VALUES (1)")
    with source.connect() as application:
        application.execute("BEGIN; LOCK ONLY whole")
        instance.start()
        await_retry(source, "whole")
        application.execute("LOCK part; COMMIT")
    instance.wait()
    assert_equal(source, target)
    assert "lock timeout" not in instance.sender.output()


def test_what_cannot_be_replicated_is_named_at_the_start(source, target, instance):
    source.execute(f"""{NOTES}; CREATE UNLOGGED TABLE scratch AS SELECT 1 AS n;
        CREATE MATERIALIZED VIEW digest AS TABLE notes; SELECT lo_create(0)""")
    instance.start().wait()
    source.execute("UPDATE scratch SET n = 2")
    for name in ("public.scratch", "public.digest", "large objects"):
        assert name in instance.sender.output()


def test_a_virtual_column_never_makes_the_applications_updates_fail(new_instance, pair_on_18):
    source, target = pair_on_18
    source.execute("CREATE TABLE shown (n int, twice int GENERATED ALWAYS AS (2 * n) VIRTUAL)")
    instance = new_instance(source, target).start()
    instance.wait()
    source.execute("INSERT INTO shown VALUES (1); UPDATE shown SET n = 2")
    instance.wait()
    assert "public.shown" in instance.sender.output()
    assert target.rows("TABLE shown") == [(1, 2)]


def test_row_security_never_hides_rows_from_the_load(new_instance, source, target, owner_of):
    owner = owner_of(source)
    owner.execute(f"""{NOTES}, (2); CREATE POLICY few ON notes USING (id < 2);
        ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    instance = new_instance(owner, target).start()
    assert "BYPASSRLS" in refusal(instance)
    instance.sender.exit_status()
    source.execute("ALTER ROLE keeper BYPASSRLS")
    instance.start().wait()
    assert note_ids(target) == [1, 2]


def test_a_target_user_who_cannot_silence_triggers_applies_nothing(
        new_instance, source, target, owner_of):
    source.execute(f"{NOTES}; CREATE TABLE replies (note int REFERENCES notes)")
    user = owner_of(target)
    assert "session_replication_role" in refusal(new_instance(source, user).start())
    assert target.value("SELECT to_regclass('notes')") is None


def test_a_large_transaction_neither_spills_nor_times_out(private_server, new_instance, target):
    server = private_server(logical_decoding_work_mem="1MB", wal_sender_timeout="1s")
    source = server.create_database()
    source.execute("CREATE TABLE bulk (id int PRIMARY KEY, filler text)")
    instance = new_instance(source, target).start()
    instance.wait()
    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK bulk")
        source.execute(
            "INSERT INTO bulk SELECT g, repeat('w', 1500) FROM generate_series(1, 60000) g")
        instance.sender.run("wait", "--timeout", 2, check=False)
    instance.wait()
    assert max(process.peak_bytes() for process in instance.processes()) < 256 << 20
    statistics = "SELECT spill_bytes FROM pg_stat_replication_slots WHERE stream_bytes > 0"
    assert wait_until(lambda: source.rows(statistics), "the slot's statistics") == [(0,)]
    assert "timeout" not in server.log.read_text()
    assert target.value("SELECT count(*) FROM bulk") == 60000


@pytest.mark.parametrize("left_open", [False, True])
def test_a_large_transaction_in_a_backlog_outlasts_its_piece(private_server, new_instance, target,
                                                             left_open):
    server = private_server(logical_decoding_work_mem="1MB", log_statement="all")
    source = server.create_database()
    source.execute("CREATE TABLE bulk (id int PRIMARY KEY)")
    instance = new_instance(source, target).start()
    instance.wait()
    instance.stop()
    with source.connect(autocommit=False) as large:
        large.execute("INSERT INTO bulk SELECT generate_series(1, 100000)")
        if not left_open:
            large.commit()
        source.execute("INSERT INTO bulk VALUES (0)")
        instance.start().wait()
        assert target.value("SELECT count(*) FROM bulk") == (1 if left_open else 100001)
    instance.wait()
    assert target.value("SELECT count(*) FROM bulk") == 100001
    assert server.log.read_text().count("statement: COPY (SELECT data") == 2


def leave_a_long_backlog(instance):
    """About 45 MB of WAL, which takes several pieces."""
    instance.source.execute("CREATE TABLE log (n int)")
    instance.start().wait()
    stop_capture(instance)
    instance.source.execute("""DO $$ BEGIN FOR i IN 0..699 LOOP
            INSERT INTO log SELECT generate_series(i * 1000, i * 1000 + 999); COMMIT;
        END LOOP; END $$""")


LOG = "SELECT count(*), count(DISTINCT n) FROM log"


def test_a_long_backlog_moves_the_slot_with_one_walsender(private_server, new_instance, target):
    server = private_server(max_wal_senders="1", log_replication_commands="on")
    instance = new_instance(server.create_database(), target)
    leave_a_long_backlog(instance)
    before = len(server.log.read_text())
    instance.start().wait()
    assert target.rows(LOG) == [(700000, 700000)]
    log = server.log.read_text()[before:]
    assert log.count("command: START_REPLICATION") >= 2
    assert "FATAL" not in log and "ERROR" not in log


def test_a_crash_while_a_backlog_moves_the_slot(target, instance):
    leave_a_long_backlog(instance)
    point = instance.sender.arm_crash("extract-after-piece-report")
    instance.start().wait()
    assert not point.exists()
    assert target.rows(LOG) == [(700000, 700000)]


def test_an_idle_database_releases_the_wal_of_a_busy_cluster(new_database, source, instance):
    source.execute(NOTES)
    instance.start().wait()
    neighbour = new_database("source")
    neighbour.execute("CREATE TABLE noise AS SELECT generate_series(1, 100000)")
    end = neighbour.value("SELECT pg_current_wal_lsn()::text")

    def released():
        neighbour.execute("CHECKPOINT")
        return source.rows(f"{SLOT} AND restart_lsn >= %s::pg_lsn", end)

    wait_until(released, "the slot to pass the neighbour's WAL", interval=0.3)


@pytest.mark.parametrize("harm, named", [
    ("SELECT pg_drop_replication_slot('{0}')", "is missing"),
    ("SELECT pg_drop_replication_slot('{0}');"
     "SELECT pg_create_logical_replication_slot('{0}', 'pgoutput')", "recreated"),
    ("DROP PUBLICATION {0}; INSERT INTO notes VALUES (5); CREATE PUBLICATION {0} FOR TABLE notes",
     "publication"),
], ids=["lost slot", "recreated slot", "recreated publication"])
def test_a_gap_is_named(source, target, instance, harm, named):
    source.execute(NOTES)
    instance.start().wait()
    stop_capture(instance)
    source.execute("INSERT INTO notes VALUES (2)")
    source.execute(harm.format(source.value(SLOT)))
    source.execute("INSERT INTO notes VALUES (3)")
    cause = refusal(instance.start())
    assert named in cause and "reload" in cause
    assert 3 not in note_ids(target)


def test_a_publication_that_is_replaced_while_streaming(new_database, new_instance, programs):
    source, target = new_database("source", programs), new_database("target", programs)
    source.execute(NOTES)
    instance = new_instance(source, target).start()
    instance.wait()
    name = source.value(SLOT)
    for statement in (f"DROP PUBLICATION {name}", "INSERT INTO notes VALUES (2)",
                      f"CREATE PUBLICATION {name} FOR TABLE notes", "INSERT INTO notes VALUES (3)"):
        source.execute(statement)
    assert "publication" in refusal(instance)
    assert note_ids(target) == [1]


def test_a_table_that_was_taken_out_of_the_publication_needs_a_reload(source, target, instance):
    source.execute(NOTES)
    instance.start().wait()
    source.execute(f"ALTER PUBLICATION {source.value(SLOT)} DROP TABLE notes;"
                   "INSERT INTO notes VALUES (2)")
    assert "strait reload" in refusal(instance)
    instance.sender.run("reload", "notes")
    assert note_ids(target) == [1, 2]


def test_a_table_that_was_put_back_into_the_publication_is_reloaded(source, target, instance):
    source.execute(NOTES)
    instance.start().wait()
    instance.stop()
    name = source.value(SLOT)
    for statement in (f"ALTER PUBLICATION {name} DROP TABLE notes", "INSERT INTO notes VALUES (2)",
                      f"ALTER PUBLICATION {name} ADD TABLE notes", "INSERT INTO notes VALUES (3)"):
        source.execute(statement)
    instance.start().wait()
    assert note_ids(target) == [1, 2, 3]


def test_a_table_that_was_put_back_is_reloaded_without_event_triggers(
        new_instance, source, target, owner_of):
    owner = owner_of(source)
    owner.execute(NOTES)
    instance = new_instance(owner, target).start()
    instance.wait()
    owner.execute("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)")
    instance.wait()
    instance.kill()
    name = source.value(SLOT)
    for statement in (f"ALTER PUBLICATION {name} DROP TABLE notes, late",
                      "INSERT INTO notes VALUES (2); INSERT INTO late VALUES (2)",
                      f"ALTER PUBLICATION {name} ADD TABLE notes, late",
                      "UPDATE late SET id = 3 WHERE id = 2"):
        owner.execute(statement)
    instance.start().wait()
    assert note_ids(target) == [1, 2]
    assert target.column("TABLE late ORDER BY id") == [1, 3]

    owner.execute(f"""ALTER PUBLICATION {name} DROP TABLE notes; DELETE FROM notes WHERE id = 1;
                      ALTER PUBLICATION {name} ADD TABLE notes""")
    instance.wait()
    assert note_ids(target) == [2]
    assert instance.sender.events().count("was out of the publication") == 3


@pytest.mark.parametrize("triggers", [True, False], ids=["event triggers", "none"])
def test_a_publication_that_was_altered_and_put_back_reloads(
        new_instance, owner_of, source, target, triggers):
    user = source if triggers else owner_of(source)
    user.execute(NOTES)
    instance = new_instance(user, target).start()
    instance.wait()
    alter = f"ALTER PUBLICATION {source.value(SLOT)} SET (publish = '%s');"
    put_back = alter % "insert, update, delete, truncate"
    user.execute(f"{alter % 'update'} INSERT INTO notes VALUES (2); {put_back}")
    instance.wait()
    assert note_ids(target) == [1, 2]

    user.execute(f"{alter % 'insert'} DELETE FROM notes WHERE id = 1")
    assert "SET (publish = " in refusal(instance)
    instance.kill()
    user.execute(put_back)
    instance.start().wait()
    assert note_ids(target) == [2]

    instance.stop()
    for statement in "VACUUM FREEZE pg_publication", "VACUUM FULL pg_publication":
        source.execute(statement)
    user.execute("CREATE TABLE late (id int PRIMARY KEY)")
    instance.start().wait()
    assert instance.sender.events().count("every table will be reloaded") == 2


def test_ddl_that_an_altered_publication_has_hidden_stops_the_replicat(source, target, instance):
    source.execute(NOTES)
    instance.start().wait()
    alter = f"ALTER PUBLICATION {source.value(SLOT)}_i SET (publish = '%s');"
    source.execute(f"{alter % ''} CREATE INDEX ON notes (id); {alter % 'insert, truncate'}")
    assert "earlier DDL may be missing" in refusal(instance)


def test_an_invalidated_slot_and_another_cluster(private_server, new_instance, target):
    server = private_server(max_slot_wal_keep_size="1MB")
    source = server.create_database()
    source.execute(NOTES)
    instance = new_instance(source, target).start()
    instance.wait()
    stop_capture(instance)
    for number in range(2, 5):
        source.execute(f"INSERT INTO notes VALUES ({number}); SELECT pg_switch_wal()")
    source.execute("CHECKPOINT")
    assert "invalidated" in refusal(instance.start())
    instance.kill()

    server.stop()
    stranger = private_server()
    stranger.create_database().execute(f"ALTER ROLE postgres PASSWORD '{server.password}'; {NOTES}")
    stranger.stop()
    stranger.port = server.port
    stranger.start()
    assert "another cluster" in refusal(instance.start())


def test_strait_never_counts_as_a_synchronous_standby(private_server, new_instance, target):
    source = private_server(synchronous_commit="local").create_database()
    source.execute(NOTES)
    instance = new_instance(source, target).start()
    instance.wait()
    source.execute("ALTER SYSTEM SET synchronous_standby_names = '*'")
    source.execute("SELECT pg_reload_conf()")
    wait_until(lambda: source.value("SHOW synchronous_standby_names") == "*", "the setting")
    assert "synchronous standby" in refusal(instance)
    wait_until(lambda: not source.rows("TABLE pg_stat_replication"), "the walsender to end")


def test_a_commit_that_waits_for_a_standby_is_no_difference(private_server, new_instance, target):
    source = private_server(synchronous_commit="local",
                            synchronous_standby_names="absent").create_database()
    source.execute(NOTES)
    instance = new_instance(source, target).start()
    instance.wait()
    # A table's first change waits until its commit is visible, to look the table up.
    source.execute("UPDATE notes SET id = id")
    instance.wait()
    with source.connect() as waiter:
        waiter.pgconn.send_query(b"SET synchronous_commit = on; INSERT INTO notes VALUES (2)")
        wait_until(lambda: note_ids(target) == [1, 2], "the commit to stream")
        report = instance.sender.run("verify", check=False).stdout
        waiter.cancel()
        waiter.close()
    assert "synchronous standby" in report and "different" not in report


class Standby(Server):
    """A physical copy of a running server, which follows it through a slot."""

    def __init__(self, primary):
        self.primary = primary
        syncing = {"sync_replication_slots": "on"} if primary.version >= 17 else {}
        super().__init__(primary.programs, **QUICK, **syncing, hot_standby_feedback="on",
                         primary_slot_name="standby",
                         primary_conninfo=f"host={primary.folder} port={primary.port} "
                                          "user=postgres dbname=postgres")

    def _create(self):
        primary = self.primary
        shutil.chown(self.folder, primary.folder.owner())
        run(*self.as_owner("pg_basebackup"), "-h", primary.folder, "-p", primary.port,
            "--username=postgres", "--no-sync", "--checkpoint=fast", "--create-slot",
            "--slot=standby", "-D", self.data, cwd=self.folder)
        (self.data / "standby.signal").touch()
        self.version = primary.version
        self.start()

    def catch_up(self):
        end = self.primary.admin.value("SELECT pg_current_wal_lsn()::text")
        wait_until(lambda: self.admin.value("SELECT pg_last_wal_replay_lsn() >= %s::pg_lsn", end),
                   "the standby")

    def take_over(self):
        self.primary.stop(immediate=True)
        if self._process is None:
            self.start()
        self.admin.execute("SELECT pg_promote()")


@pytest.fixture
def pair(private_server, new_database, new_instance, cleanup, programs):
    """A running instance whose connection string names a primary and its standby."""
    primary = private_server(programs)
    source = primary.create_database()
    source.execute(NOTES)
    standby = cleanup.enter_context(Standby(primary))
    instance = new_instance(source, new_database("target", programs))
    instance.commands[instance.sender][1] = source.uri.replace(
        "@", f"@127.0.0.1:{standby.port},")
    instance.start().wait()
    return instance, standby, replace(source, server=standby)


def await_synchronised_slot(instance, standby):
    def synchronised():
        instance.source.execute("SELECT pg_log_standby_snapshot()")
        return standby.admin.rows(f"{SLOT} AND synced AND NOT temporary")

    wait_until(synchronised, "the slot to reach the standby", interval=0.2)


def test_a_failover_is_followed_or_refused(pair):
    instance, standby, promoted = pair
    source, target = instance.source, instance.target
    if standby.version >= 17:
        doctor = instance.sender.run("doctor", source.uri, target.uri, check=False)
        assert "synchronized_standby_slots" in doctor.stdout
        source.execute("ALTER SYSTEM SET synchronized_standby_slots = standby")
        source.execute("SELECT pg_reload_conf()")
        await_synchronised_slot(instance, standby)
    source.execute("INSERT INTO notes VALUES (2)")
    standby.catch_up()
    standby.take_over()
    promoted.execute("INSERT INTO notes VALUES (3)")
    if standby.version >= 17:
        instance.wait()
        assert note_ids(target) == [1, 2, 3]
        assert "reloaded" not in instance.sender.events()
    else:
        assert "reload" in refusal(instance)
        assert 3 not in note_ids(target)


def test_a_commit_past_the_fork_is_noticed(pair):
    instance, standby, promoted = pair
    if standby.version >= 17:
        await_synchronised_slot(instance, standby)
    standby.stop()
    instance.source.execute("INSERT INTO notes VALUES (2)")
    instance.wait()
    standby.take_over()
    promoted.execute("INSERT INTO notes SELECT generate_series(3, 5000)")
    assert "forked" in refusal(instance)
    assert note_ids(instance.target) == [1, 2]
