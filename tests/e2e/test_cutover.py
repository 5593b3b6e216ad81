"""The end of a migration: the fence, what is copied outside the trail, and the ways back."""
import json
import signal
import subprocess

import psycopg
import pytest

from tests.rig import pgbench
from tests.rig.compare import assert_equal, row_differences, strait_objects
from tests.rig.home import program
from tests.rig.postgres import installations, major_version
from tests.rig.traffic import Writers
from tests.rig.waiting import PATIENCE, wait_until

ORDERS = "CREATE TABLE orders (id serial PRIMARY KEY, note text); INSERT INTO orders DEFAULT VALUES"
ORDER = "INSERT INTO orders DEFAULT VALUES"
EXTRAS = '''
    CREATE SEQUENCE down INCREMENT -1; SELECT nextval('down') FROM generate_series(1, 300);
    CREATE SEQUENCE unused START 7; CREATE SEQUENCE "Set back";
    CREATE UNLOGGED TABLE "Cache" (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "a b" text,
                                   twice int GENERATED ALWAYS AS (id * 2) STORED);
    CREATE MATERIALIZED VIEW counted AS SELECT count(*) FROM orders;
    CREATE MATERIALIZED VIEW doubled AS SELECT count * 2 AS twice FROM counted;
    CREATE MATERIALIZED VIEW never AS SELECT 1 WITH NO DATA;
    SELECT lo_from_bytea(5000 + n, repeat('x', n)::bytea) FROM generate_series(0, 600) n;
    SELECT lo_from_bytea(7000, repeat('large', 500000)::bytea);
    GRANT SELECT ON LARGE OBJECT 5001 TO PUBLIC; COMMENT ON LARGE OBJECT 5001 IS 'it''s one'
    '''
OBJECTS = """SELECT oid, md5(lo_get(oid)), lomacl::text, obj_description(oid, 'pg_largeobject')
             FROM pg_largeobject_metadata ORDER BY oid"""


def cut_over(home, *options):
    return json.loads(home.run("cutover", "--json", *options).stdout)


def assert_fenced(database, statement=ORDER):
    for prefix in "", "BEGIN READ WRITE;":
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            database.execute(prefix + statement)


def is_fenced(database):
    return database.value("SHOW default_transaction_read_only") == "on"


@pytest.fixture
def running(instance):
    instance.source.execute(ORDERS)
    instance.start().wait()
    return instance


def test_pgbench_migrates_under_load(new_database, new_instance):
    by_version = {major_version(programs): programs for programs in installations()}
    old = by_version.get(15, installations()[0])
    source, target = new_database("source", old), new_database("target", by_version.get(18, old))
    pgbench.initialize(source)
    instance = new_instance(source, target)
    with Writers(source, target, pgbench.TRANSACTION, pause=0.005) as writers:
        instance.start().wait()
        assert not cut_over(instance.sender, "--prepare")["writable"]
        assert cut_over(instance.sender)["writable"]
        assert row_differences(source, target) == []
        assert pgbench.history_rows(source) >= writers.commits[source] > 0
        writers.move()
    assert len(set(target.rows(pgbench.BALANCES)[0])) == 1
    assert pgbench.history_rows(target) > pgbench.history_rows(source)


def test_all_that_the_log_leaves_out_arrives(new_instance, source, target):
    source.execute(ORDERS + ";" + EXTRAS)
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    assert cut_over(instance.receiver, "--prepare")["large_objects"] == 602
    assert target.value("SELECT twice FROM doubled") == 2
    source.execute('''
        SELECT lo_put(5002, 1, 'changed'), lo_unlink(5003), lo_from_bytea(6000, 'new');
        SELECT setval('"Set back"', 500, false);
        INSERT INTO "Cache" ("a b") SELECT repeat(E'é\\t\\n', 4000) FROM generate_series(1, 100)''')
    report = cut_over(instance.receiver)
    assert (report["large_objects"], report["materialized_views"]) == (2, 0)
    for query in (OBJECTS, 'TABLE "Cache" ORDER BY id', "TABLE orders",
                  "SELECT matviewname, ispopulated FROM pg_matviews ORDER BY 1",
                  *(f"SELECT last_value, is_called FROM {name}" for name in
                    ("down", "unused", '"Set back"', "orders_id_seq", '"Cache_id_seq"'))):
        assert target.rows(query) == source.rows(query), query
    assert_fenced(source)

    target.execute(ORDER)
    assert cut_over(instance.sender)["writable"]
    assert target.value(ORDER + " RETURNING id") == 3
    instance.remove()
    assert strait_objects(source) == strait_objects(target) == []
    source.execute(ORDER)


def test_the_fence_ends_open_sessions_and_its_undo_works(running):
    source = running.source
    cut_over(running.sender, "--prepare")
    with source.connect() as idle, source.connect(autocommit=False) as writing:
        writing.execute(ORDER)
        report = cut_over(running.sender)
        for late in writing.commit, lambda: idle.execute(ORDER):
            with pytest.raises(psycopg.OperationalError):
                late()
    assert_fenced(source)
    assert_fenced(source, "TRUNCATE orders")
    source.execute(report["undo"])
    source.execute(ORDER)
    cut_over(running.sender)
    assert row_differences(source, running.target) == []
    assert "takes writes again" in running.sender.run("cutover", "--undo").stdout
    running.wait()
    assert_equal(source, running.target)
    source.execute(ORDER)


def test_a_part_of_a_database_is_fenced_alone(new_instance, source, target):
    source.execute("""
        CREATE TABLE other (id int); CREATE TABLE parts (id int) PARTITION BY LIST (id);
        CREATE TABLE part PARTITION OF parts DEFAULT""")
    instance = new_instance(source, target, options=["--table", "parts"]).start()
    instance.wait()
    with source.connect() as session:
        cut_over(instance.sender)
        session.execute("INSERT INTO other VALUES (1)")
    for table in "parts", "part":
        assert_fenced(source, f"INSERT INTO {table} VALUES (1)")


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL, "timeout", "failure"])
def test_an_unfinished_cutover_lifts_the_fence(running, ending):
    source, target, home = running.source, running.target, running.sender
    source.execute("CREATE UNLOGGED TABLE cache (id int); INSERT INTO cache VALUES (1)")
    cut_over(home, "--prepare")
    target.execute("ALTER TABLE cache ADD CHECK (id > 1); CREATE TABLE gate (id int)")
    target.execute("""
        CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql
        AS 'BEGIN LOCK public.gate; RETURN NEW; END';
        CREATE TRIGGER pass BEFORE INSERT ON cache FOR EACH ROW EXECUTE FUNCTION pass();
        ALTER TABLE cache ENABLE ALWAYS TRIGGER pass""")
    command = [program("strait"), "cutover", "--home", home.path,
               *(["--timeout", "1"] if ending == "timeout" else [])]
    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK gate")
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            wait_until(lambda: target.rows("SELECT FROM pg_locks WHERE NOT granted"), "the copy")
            if ending == "failure":
                assert is_fenced(source)
                blocker.rollback()
            elif ending != "timeout":
                process.send_signal(ending)
            assert "the cutover is undone" in process.communicate(timeout=PATIENCE)[1]
    assert process.returncode != 0
    source.execute(ORDER)
    running.wait()
    assert target.value("SELECT count(*) FROM orders") == 2


def test_a_target_that_differs_is_refused_before_the_fence(running):
    running.target.execute("UPDATE orders SET note = 'stray'; SELECT lo_create(5000)")
    running.source.execute("SELECT lo_create(5000)")
    assert "orders is not equal" in running.sender.run("cutover", check=False).stderr
    result = running.sender.run("cutover", "--skip-compare", check=False)
    assert result.returncode == 1 and "large object 5000 of its own" in result.stderr
    running.source.execute(ORDER)


def test_reverse_and_failback(running):
    old, new, home = running.source, running.target, running.sender
    old.execute("CREATE TABLE keyless AS SELECT 1 AS n; SELECT lo_create(50)")
    new.execute("CREATE SCHEMA own; CREATE TABLE own.notes (n int)")
    assert cut_over(home, "--reverse")["reversed"]
    new.execute(f"{ORDER}; UPDATE keyless SET n = 2; INSERT INTO own.notes VALUES (1)")
    running.wait()
    assert row_differences(old, new, "public") == []
    assert_fenced(old)

    running.stop()
    new.execute(f"{ORDER}; DROP TABLE keyless; SELECT lo_unlink(50), lo_create(51)")
    running.start().wait()
    cut_over(home, "--reverse")
    assert_fenced(new)
    assert old.rows(OBJECTS) == new.rows(OBJECTS)
    assert old.value(ORDER + " RETURNING id") == 4
    running.wait()
    assert row_differences(old, new, "public") == []
    running.remove()
    assert strait_objects(old) == strait_objects(new) == []


def test_a_target_is_promoted_without_its_source(new_instance, source, target):
    source.execute(ORDERS)
    source.execute("CREATE SEQUENCE narrow MAXVALUE 101; CREATE SEQUENCE down INCREMENT -2")
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    for home, option, cause in ((instance.sender, "--reverse", "across a link"),
                                (instance.sender, "--source-lost", "target's home")):
        assert cause in home.run("cutover", option, check=False).stderr
    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK orders")
        source.execute(ORDER)
        wait_until(lambda: target.rows("SELECT FROM pg_locks WHERE NOT granted"), "the row")
        instance.kill()
    source.execute(ORDER)
    assert cut_over(instance.receiver, "--source-lost", "--margin", "1000")["sequences"] == 3
    assert target.column("SELECT id FROM orders ORDER BY id") == [1, 2]
    assert target.rows("SELECT nextval('orders_id_seq'), nextval('narrow'), nextval('down')") == [
        (1003, 52, -2003)]
    instance.start()
    assert "promoted" in instance.sender.run("wait", check=False).stderr
    assert target.value("SELECT count(*) FROM orders") == 2


def test_an_owner_who_is_no_superuser_cuts_over(new_instance, source, target, owner_of):
    source.execute("CREATE TABLE other (id int)")
    owners = owner_of(source), owner_of(target)
    owners[0].execute(ORDERS + "; SELECT lo_from_bytea(50, 'old')")
    instance = new_instance(*owners, options=["--exclude", "other"]).start()
    instance.wait()
    cut_over(instance.sender, "--prepare")
    owners[0].execute("SELECT lo_put(50, 0, 'new')")
    with source.connect() as out_of_reach:
        cut_over(instance.sender)
        with pytest.raises(psycopg.errors.ReadOnlySqlTransaction):
            out_of_reach.execute(ORDER)
    assert target.rows(OBJECTS) == source.rows(OBJECTS)
    instance.remove()
    assert strait_objects(source) == strait_objects(target) == []


def test_a_table_that_is_left_out_is_named_and_not_left_behind(
        new_instance, source, target, owner_of):
    owner = owner_of(source)
    source.execute("CREATE ROLE stranger")
    owner.execute(ORDERS)
    instance = new_instance(owner, target).start()
    instance.wait()
    source.execute("CREATE TABLE late AS SELECT 1 AS id; ALTER TABLE late OWNER TO stranger")
    for options in [], ["--skip-compare"]:
        refusal = instance.sender.run("cutover", *options, check=False).stderr
        assert "lacks the owner's privileges on public.late" in refusal
        assert "not equal" not in refusal
    assert "owner's privileges" in instance.sender.run("verify", check=False).stdout
    source.execute("GRANT stranger TO keeper")
    cut_over(instance.sender)
    assert target.column("TABLE late") == [1]


def test_the_way_back_across_a_link(new_instance, source, target, shell):
    source.execute(ORDERS)
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    cut_over(instance.sender)
    shell.parameters("mgr", "PORT 7809\nAUTOSTART ER *")
    shell.parameters("eback", f'EXTRACT eback\nSOURCEDB "{target.uri}"\nDDL\n'
                              "EXTTRAIL ./dirdat/bt\nTABLE *.*;")
    shell.parameters("rback", f'REPLICAT rback\nTARGETDB "{source.uri}"\nDDL\nMAP *.*, TARGET *.*;')
    shell(f"""
        DBLOGIN SOURCEDB "{target.uri}"
        REGISTER EXTRACT eback
        ADD EXTRACT eback, TRANLOG, BEGIN NOW
        ADD EXTTRAIL ./dirdat/bt, EXTRACT eback""")
    target.execute(ORDER)
    instance.stop()
    shell("ADD REPLICAT rback, EXTTRAIL ./dirdat/bt")
    shell.home.start("manager")
    shell.home.wait()
    assert source.column("SELECT id FROM orders ORDER BY id") == [1, 2]
    assert_fenced(source)


def test_replicate_outlives_its_source(private_server, new_instance, target):
    server = private_server()
    source = server.create_database()
    source.execute(ORDERS)
    instance = new_instance(source, target).start()
    instance.wait()
    server.stop(immediate=True)
    assert "may take writes" in instance.receiver.run("cutover", "--source-lost").stdout
    assert target.value(ORDER + " RETURNING id") == 100002
    instance.receiver.run("remove", "--force")
    assert strait_objects(target) == []
