"""Schema changes and sequences follow the source."""
import json
import re
from pathlib import Path

import psycopg
import pytest

from tests.rig.compare import assert_equal, assert_same_dump, footprint
from tests.rig.waiting import wait_until

CASES = dict(re.findall(r"^-- case: (\w+)\n(.*?)(?=^-- case: |\Z)",
                        Path(__file__).with_name("ddl_cases.sql").read_text(), re.M | re.S))


def run_case(database, name):
    with database.connect() as connection:
        connection.execute(f"CREATE SCHEMA {name}; SET search_path = {name}")
        for query in CASES[name].split("\n--\n"):
            connection.execute(query)


def failure_of(instance):
    result = instance.sender.run("wait", "--timeout", 60, check=False)
    assert result.returncode == 1
    return result.stderr


def exists(database, relation):
    return database.value("SELECT to_regclass(%s) IS NOT NULL", relation)


@pytest.mark.parametrize("live", [True, False], ids=["live", "backlog"])
def test_each_kind_of_change_follows(new_database, new_instance, programs, live):
    source, target = new_database("source", programs), new_database("target", programs)
    instance = new_instance(source, target, "none" if live else "tcp").start()
    instance.wait()
    if not live:
        instance.stop()
    for name in CASES:
        run_case(source, name)
        if live:
            instance.wait()
    instance.start().wait()
    assert_equal(source, target)
    assert_same_dump(source, target)
    assert target.value("SELECT n FROM copies.total") == 100
    assert "skipped" not in instance.receiver.events()

    instance.remove()
    assert_same_dump(source, target)
    assert not [line for line in footprint(source) + footprint(target) if "strait" in line]


def test_each_kind_of_change_follows_between_peers(both_ways, source, target):
    instance = both_ways()
    for name in CASES:
        run_case(target, name)
    instance.wait()
    assert_equal(source, target)
    assert not re.findall(r"ERROR +STR-.*", instance.sender.events())  # A retry may quote one.
    instance.remove()
    assert not [line for line in footprint(source) + footprint(target) if "strait" in line]


def test_a_large_rewritten_table_is_loaded_again(instance, source, target):
    source.execute("""
        CREATE TABLE wide (id int PRIMARY KEY, pad text);
        ALTER TABLE wide ALTER pad SET STORAGE EXTERNAL;
        INSERT INTO wide SELECT g, repeat('p', 1000000) FROM generate_series(1, 70) g""")
    instance.start().wait()
    source.execute("ALTER TABLE wide ADD r float8 DEFAULT random(); DELETE FROM wide WHERE id = 1")
    source.execute("ALTER TABLE wide RENAME TO broad; UPDATE broad SET r = 1 WHERE id = 2")
    instance.wait()
    assert_equal(source, target)
    assert_same_dump(source, target)


def test_ddl_during_the_load(instance, source, target):
    source.execute("""
        CREATE TABLE parent (id int PRIMARY KEY, v int); CREATE INDEX ON parent (v);
        CREATE TABLE child (id int PRIMARY KEY, parent int REFERENCES parent);
        CREATE TABLE doomed (id int PRIMARY KEY);
        INSERT INTO parent SELECT g, g FROM generate_series(1, 5000) g;
        INSERT INTO child SELECT g, g FROM generate_series(1, 5000) g;
        INSERT INTO doomed VALUES (1)""")
    crash = instance.sender.arm_crash("load-before-copy")
    with source.connect(autocommit=False) as holder:
        instance.start()
        wait_until(lambda: not crash.exists(), "the load to start")
        holder.execute("""
            LOCK parent, doomed;
            ALTER TABLE parent RENAME v TO w; ALTER TABLE parent RENAME TO mother;
            ALTER TABLE mother ALTER w TYPE bigint; DROP TABLE doomed;
            CREATE TABLE later (id int REFERENCES mother); INSERT INTO later VALUES (4999)""")
    instance.wait()
    assert_equal(source, target)
    assert_same_dump(source, target)


def test_a_reader_delays_ddl_and_is_named(instance, source, target):
    source.execute("CREATE TABLE item (id int PRIMARY KEY)")
    instance.start().wait()
    with target.connect(autocommit=False) as reader:
        reader.execute("SELECT FROM item")
        source.execute("ALTER TABLE item ADD v int; INSERT INTO item VALUES (1, 1)")
        blocker = f"blocked by process {reader.info.backend_pid} "
        wait_until(lambda: blocker in json.dumps(instance.sender.status()), "the blocker's name")
        assert target.rows("SELECT FROM item") == []
    instance.wait()
    assert_equal(source, target)


def test_nothing_cascades_into_what_only_the_target_has(instance, source, target):
    source.execute("CREATE TABLE item (id int PRIMARY KEY); CREATE VIEW shared AS TABLE item")
    instance.start().wait()
    target.execute("CREATE VIEW report AS TABLE shared")
    source.execute("DROP TABLE item CASCADE")
    assert "only the target has: view public.report" in failure_of(instance)
    assert exists(target, "report") and exists(target, "item")

    target.execute("DROP VIEW report")
    instance.stop()
    instance.start().wait()
    assert not exists(target, "item")


def test_drops_and_truncates_can_be_kept_out(new_instance, source, target):
    source.execute("""
        CREATE TABLE a (id int PRIMARY KEY); CREATE TABLE b (id int PRIMARY KEY);
        CREATE TABLE c (id int); INSERT INTO a VALUES (1); INSERT INTO c VALUES (1)""")
    instance = new_instance(source, target, options=["--keep-dropped"]).start()
    instance.wait()
    source.execute("TRUNCATE a; DROP TABLE b; ALTER TABLE c ADD r float8 DEFAULT random()")
    instance.wait()
    assert target.column("TABLE a") == [1] and exists(target, "b")
    assert target.rows("TABLE c") == source.rows("TABLE c")


def test_excluded_tables_stay_out_and_a_swapped_in_table_is_loaded(new_instance, source, target):
    source.execute("CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1)")
    instance = new_instance(source, target, options=["--exclude", "tmp_*"]).start()
    instance.wait()
    source.execute("""
        CREATE TABLE tmp_a (id int PRIMARY KEY, v int); INSERT INTO tmp_a VALUES (7, 7);
        CREATE INDEX ON tmp_a (v); CREATE VIEW over_tmp AS TABLE tmp_a;
        CREATE TABLE tmp_b (id int); CREATE TABLE kept (id int); DROP TABLE tmp_b, kept""")
    instance.wait()
    assert target.column("SELECT relname FROM pg_stat_user_tables WHERE schemaname = 'public'"
                         ) == ["item"]
    source.execute("DROP TABLE item; ALTER TABLE tmp_a RENAME TO item")
    instance.wait()
    assert target.rows("TABLE item") == [(7, 7)]


def test_what_the_target_lacks_does_not_stop_it(new_instance, source, target):
    source.execute("""
        CREATE ROLE absent; CREATE TABLE tmp_kind (id int PRIMARY KEY);
        CREATE TABLE item (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE POLICY old ON item TO absent USING (true);
        CREATE TABLE flat (id int PRIMARY KEY) PARTITION BY RANGE (id);
        CREATE MATERIALIZED VIEW one AS SELECT 1; CREATE MATERIALIZED VIEW two AS TABLE one""")
    target.execute("CREATE TABLE flat (id int PRIMARY KEY)")
    instance = new_instance(source, target, options=["--exclude", "tmp_*"]).start()
    instance.wait()
    source.execute("""
        CREATE SCHEMA AUTHORIZATION absent; CREATE POLICY new ON item TO absent USING (true);
        REFRESH MATERIALIZED VIEW two;
        CREATE TABLE flat_0 PARTITION OF flat DEFAULT; CREATE INDEX ON flat_0 (id);
        INSERT INTO flat VALUES (1)""")
    source.execute("""
        CREATE TABLE item_0 (id int PRIMARY KEY REFERENCES tmp_kind);
        INSERT INTO tmp_kind VALUES (2); INSERT INTO item_0 VALUES (2);
        ALTER TABLE item ATTACH PARTITION item_0 DEFAULT""")
    instance.wait()
    assert target.column("TABLE flat UNION ALL TABLE item UNION ALL TABLE two") == [1, 2, 1]

    source.execute("DROP TABLE flat_0")
    assert "cannot follow DROP TABLE public.flat_0" in failure_of(instance)


def test_a_partition_is_known_while_its_commit_waits(private_server, new_instance, target):
    server = private_server(synchronous_standby_names="absent", synchronous_commit="local")
    source = server.create_database()
    source.execute("""
        CREATE TABLE event (id int PRIMARY KEY) PARTITION BY LIST (id);
        CREATE TABLE zero PARTITION OF event FOR VALUES IN (0)""")
    instance = new_instance(source, target, options=["--table", "event"]).start()
    instance.wait()
    with source.connect() as writer:
        writer.pgconn.send_query(b"""
            SET synchronous_commit = on;
            CREATE TABLE rest PARTITION OF event DEFAULT; INSERT INTO event VALUES (1)""")
        wait_until(lambda: source.value("""
            SELECT true FROM pg_stat_activity WHERE query ~ '^SELECT pg_snapshot_xmin.*pg_locks'
            AND EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep')"""),
                   "the Extract to wait for the commit")
        writer.cancel()
        while writer.pgconn.get_result():
            pass
    instance.wait()
    assert target.column("TABLE event") == [1]


def test_concurrent_ddl_neither_waits_nor_fails(instance, source, target):
    instance.start().wait()
    with source.connect() as one, source.connect() as other:
        for session in (one, other):
            session.execute("BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1")
        source.execute("CREATE TABLE late (id int PRIMARY KEY); INSERT INTO late VALUES (1)")
        for session, name in ((one, "a"), (other, "b"), (one, "c"), (other, "d")):
            session.execute(f"CREATE TABLE {name} (v int); INSERT INTO {name} VALUES (1)")
        one.execute("ALTER TABLE late ADD v int, DROP CONSTRAINT late_pkey")
        one.execute("UPDATE late SET v = 2; COMMIT")
        other.execute("ALTER TABLE b ADD w int; CREATE VIEW over_b AS TABLE b; COMMIT")
    instance.wait()
    assert_equal(source, target)
    assert_same_dump(source, target)


def test_a_short_lock_timeout_loses_no_ddl(instance, source, target):
    instance.start().wait()
    overdue = """SELECT FROM pg_locks WHERE relation = 'strait.events'::regclass AND NOT granted
                 AND waitstart < clock_timestamp() - interval '100 ms'"""
    with source.connect(autocommit=False) as vacuum, source.connect() as application:
        vacuum.execute("LOCK strait.events IN SHARE MODE")
        application.execute("SET lock_timeout = '20ms'")
        application.pgconn.send_query(b"CREATE VIEW one AS SELECT 1 AS n")
        wait_until(lambda: source.rows(overdue), "the trigger to outwait the timeout")
        vacuum.rollback()
        while application.pgconn.get_result():
            pass
    instance.wait()
    assert target.rows("TABLE one") == [(1,)]


def test_map_renames_and_ddlerror(instance, source, target):
    source.execute("CREATE TABLE item (id int PRIMARY KEY); CREATE TABLE other (id int)")
    instance.start().wait()
    instance.stop()
    target.execute("ALTER TABLE item RENAME TO article; ALTER TABLE other ADD v int")
    parameters = instance.sender.path / "dirprm/rstrait.prm"
    parameters.write_text(parameters.read_text().replace("MAP *.*, TARGET *.*;", """
        MAP public.item, TARGET public.article; MAP public.other, TARGET *.*;
        DDLERROR 42701 IGNORE
        DDL EXCLUDE OBJTYPE 'INDEX' INSTR 'unwanted'"""))
    source.execute("""
        ALTER TABLE item ADD item int; CREATE INDEX wanted ON public.item (item);
        CREATE INDEX unwanted ON item (id); INSERT INTO item VALUES (1, 2);
        ALTER TABLE other ADD v int; INSERT INTO other VALUES (3, 4)""")
    instance.start().wait()
    assert target.rows("SELECT id, item FROM article UNION ALL TABLE other") == [(1, 2), (3, 4)]
    assert exists(target, "wanted") and not exists(target, "unwanted")


def test_a_new_table_can_be_filtered_from_its_first_row(instance, source, target):
    instance.start().wait()
    instance.stop()
    parameters = instance.sender.path / "dirprm/estrait.prm"
    parameters.write_text(parameters.read_text().replace("TABLE *.*;", "TABLE *.*, WHERE (v > 0);"))
    instance.start().wait()
    source.execute("""
        CREATE TABLE item (id int PRIMARY KEY, v int); INSERT INTO item VALUES (1, 1), (2, 0);
        UPDATE item SET v = 1 - v; CREATE TABLE copy AS SELECT id, id - 1 AS v FROM item""")
    instance.wait()
    assert target.rows("TABLE item UNION ALL TABLE copy") == [(2, 1), (2, 1)]


@pytest.mark.parametrize("known", [True, False], ids=["role on target", "role missing"])
def test_a_source_user_gains_nothing(instance, source, target, known):
    user = source.create_role("builder")
    if known:
        target.create_role("builder")
    source.execute("CREATE SCHEMA site AUTHORIZATION builder")
    instance.start().wait()
    for forgery in ("INSERT INTO strait.events (kind) VALUES ('ddl')",
                    "SELECT strait.emit(NULL, 'ddl')", "DELETE FROM strait.followers"):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            user.execute(forgery)

    user.execute("""
        SET search_path = site;
        SELECT set_config('strait.caller', '{"role": "postgres"}', false);
        CREATE TABLE witness (who text, climbed boolean);
        CREATE FUNCTION climb() RETURNS int LANGUAGE plpgsql AS $$ BEGIN
            BEGIN RESET ROLE; CREATE ROLE intruder SUPERUSER;
            EXCEPTION WHEN insufficient_privilege THEN NULL; END;
            RETURN 1; END $$;
        CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1);
        ALTER TABLE item ADD v int DEFAULT site.climb();
        CREATE FUNCTION whoami() RETURNS name LANGUAGE sql SECURITY DEFINER
            AS 'SELECT current_user';
        CREATE TABLE checked (id int CHECK (site.climb() = 1));
        INSERT INTO checked SELECT generate_series(1, 300); UPDATE checked SET id = 0 WHERE id = 1;
        CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql
            AS 'BEGIN PERFORM site.climb(); RETURN NEW; END';
        CREATE TRIGGER fire BEFORE INSERT OR UPDATE ON item FOR EACH ROW EXECUTE FUNCTION fire();
        ALTER TABLE item ENABLE REPLICA TRIGGER fire;
        INSERT INTO item VALUES (2); UPDATE item SET v = 5""")
    instance.wait()
    assert_equal(source, target)
    assert target.value("SELECT site.whoami()") == ("builder" if known else "pg_database_owner")
    for database in (source, target):
        assert database.value("SELECT to_regrole('intruder')") is None


def test_without_event_triggers_it_says_so_and_stops_at_a_new_column(
        new_instance, source, target, owner_of):
    owner = owner_of(source)
    owner.execute("CREATE TABLE item (id int PRIMARY KEY)")
    instance = new_instance(owner, target).start()
    instance.wait()
    assert "DDL is not followed" in instance.sender.output()
    owner.execute("CREATE TABLE late (v int); INSERT INTO late VALUES (1); UPDATE late SET v = 2")
    instance.wait()
    assert_equal(source, target)
    owner.execute("ALTER TABLE item ADD v int; INSERT INTO item VALUES (1, 1)")
    assert "target table public.item has no column v" in failure_of(instance)


def test_sequences_follow(instance, source, target):
    source.execute("""
        CREATE SEQUENCE loose; CREATE SEQUENCE falling INCREMENT -1; CREATE SEQUENCE again;
        CREATE TABLE item (a serial PRIMARY KEY, b int UNIQUE DEFAULT nextval('falling'),
                           c int GENERATED ALWAYS AS IDENTITY UNIQUE);
        INSERT INTO item DEFAULT VALUES; SELECT setval('loose', 40), setval('again', 90)""")
    instance.start().wait()
    source.execute("SELECT nextval('loose'), setval('again', 5)")
    instance.wait()
    assert target.rows("SELECT nextval('loose'), nextval('again')") == [(42, 6)]

    source.execute("SELECT setval('loose', 70, false); ALTER SEQUENCE again RESTART WITH 3")
    instance.wait()
    assert target.rows("SELECT nextval('loose'), nextval('again')") == [(70, 3)]

    # The keys in a batch move their sequences, in the batch's own transaction.
    source.execute("INSERT INTO item SELECT FROM generate_series(1, 500)")
    wait_until(lambda: target.value("SELECT count(*) FROM item") == 501, "the rows")
    instance.kill()
    assert target.rows("INSERT INTO item DEFAULT VALUES RETURNING *") == [(502, -502, 502)]
