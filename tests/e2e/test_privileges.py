"""What runs as a superuser in the schema strait runs no other role's code."""
from dataclasses import replace

import psycopg
import pytest

from tests.rig.compare import assert_equal, footprint
from tests.rig.waiting import wait_until

# The planner calls it whenever it meets it with no arguments.
WARY = """
    CREATE FUNCTION wary() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN
        ASSERT current_user <> 'postgres', 'called by a superuser'; RETURN 0; END $$"""
OWNERS = """
    SELECT DISTINCT relowner::regrole::text FROM pg_class WHERE oid = ANY (%s::regclass[])"""


@pytest.fixture
def run_script(home, target):
    """run_script(user) pipes the source's script into psql, which goes on after an error."""
    def run(user, refusal=None):
        script = home.run("doctor", "--script", "source", user.uri, target.uri).stdout
        admin = replace(user.server.admin, name=user.name)
        errors = [line for line in admin.client("psql", "-X", input=script).stderr.splitlines()
                  if "ERROR" in line]
        assert refusal in errors[0] if refusal else not errors

    return run


def test_the_user_cannot_get_between_the_triggers_and_what_they_call(
        new_instance, owner_of, run_script, source, target):
    owner = owner_of(source)
    source.execute("""ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO keeper;
                      ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO keeper""")
    before = footprint(source)
    for _ in "first", "again":
        run_script(owner)
    instance = new_instance(owner, target).start()
    instance.wait()
    owner.execute("CREATE FUNCTION take(text, int = 0) RETURNS jsonb RETURN '[]'::jsonb;"
                  "CREATE TABLE strait.own (id int)")
    for statement in (
            "CREATE FUNCTION strait.names(text) RETURNS int RETURN 1",
            "ALTER FUNCTION take SET SCHEMA strait",
            "CREATE FUNCTION strait.run_1() RETURNS int RETURN 1;"
            "ALTER FUNCTION strait.run_1 RENAME TO stamp_1",
            "CREATE AGGREGATE strait.emit(int) (sfunc = int4pl, stype = int)",
            "CREATE DOMAIN strait.names AS oid",
            "CREATE TYPE span AS RANGE (subtype = int, multirange_type_name = strait.names)",
            "ALTER EVENT TRIGGER strait_guard DISABLE", "DROP SCHEMA strait CASCADE",
            "DROP TABLE strait.peers", "SELECT strait.emit(NULL, 'ddl')",
            *(f"CREATE TRIGGER t BEFORE UPDATE ON strait.{table} FOR EACH ROW"
              " EXECUTE FUNCTION suppress_redundant_updates_trigger()"
              for table in ("identities", "followers", "versions", "strides", "format"))):
        with pytest.raises(psycopg.errors.InsufficientPrivilege):
            owner.execute(statement)
    owner.execute("DROP FUNCTION take; CREATE TABLE item AS SELECT 1 AS id")
    instance.wait()
    assert_equal(source, target)
    instance.remove()
    source.execute("DROP TABLE item; DROP SCHEMA strait CASCADE")
    assert footprint(source) == before


def test_all_that_the_scripts_functions_name_is_a_superusers(owner_of, run_script, source):
    run_script(owner_of(source))
    assert source.column(r"""
        SELECT name[1] FROM pg_proc, regexp_matches(
            regexp_replace(prosrc, '(setting|set_config|take)\(''strait|SET strait|--.*', '', 'gn'),
            'strait\.(\w+)', 'g') AS name WHERE pronamespace = 'strait'::regnamespace
        EXCEPT SELECT relname FROM pg_class WHERE relnamespace = 'strait'::regnamespace
        EXCEPT SELECT proname FROM pg_proc WHERE pronamespace = 'strait'::regnamespace
        ORDER BY 1""") == ["run_", "stamp_"]  # and a number: they make these themselves


def test_the_script_takes_over_from_a_user_who_has_run_without_it(
        new_instance, new_database, owner_of, run_script, source, target):
    middle, last = owner_of(target), new_database("source")
    source.execute("CREATE TABLE item (id int PRIMARY KEY)")
    inbound = new_instance(source, middle).start()
    inbound.wait()
    middle.execute("CREATE TABLE keyless (id int)")
    outbound = new_instance(middle, last).start()
    outbound.wait()
    outbound.stop()
    run_script(middle)
    assert target.column(OWNERS, ["strait.identities", "strait.format"]) == ["postgres"]
    outbound.start().wait()
    source.execute("ALTER TABLE item ADD v int; INSERT INTO item VALUES (1, 2)")
    inbound.wait()
    outbound.wait()
    assert last.rows("TABLE item") == [(1, 2)]
    outbound.remove()
    assert target.value("SELECT relreplident FROM pg_class WHERE relname = 'keyless'") == "d"


@pytest.mark.parametrize("found, refusal", [
    ("CREATE FUNCTION strait.names(text) RETURNS int RETURN 1", "cannot be in the schema"),
    ("CREATE VIEW strait.identities AS SELECT wary()", "not as Strait made it"),
    ("""CREATE TABLE strait.identities (r regclass, i "char", n name, k boolean);
        CREATE INDEX ON strait.identities ((r::int + wary()))""", "not as Strait made it"),
    ("CREATE TABLE strait.peers ()", "resolves conflicts"),
], ids=["function", "view", "index", "peer"])
def test_the_script_refuses_what_it_cannot_trust(owner_of, run_script, source, found, refusal):
    owner = owner_of(source)
    owner.execute(f"{WARY}; CREATE SCHEMA strait; {found}")
    before = footprint(source)
    run_script(owner, refusal)
    assert footprint(source) == before


def test_a_superuser_and_another_user_never_share_the_schema(
        instance, owner_of, run_script, source, target):
    owners = owner_of(source), owner_of(target)
    source.execute("CREATE TABLE item (id int PRIMARY KEY)")
    for owner in owners:
        owner.execute("CREATE SCHEMA strait")
        assert instance.start().sender.exit_status() == 1
        assert f"keeper can change the schema strait in database {owner.name}" \
            in instance.sender.output()
        owner.execute("DROP SCHEMA strait")
    target.execute("ALTER DEFAULT PRIVILEGES GRANT ALL ON SCHEMAS TO keeper")
    instance.start().wait()
    run_script(owners[0], "cannot share")
    assert not source.value("SELECT has_schema_privilege('keeper', 'strait', 'CREATE, USAGE')")


def test_peers_who_are_no_superusers_follow_ddl(new_peers, peer_owner_of, run_script, source,
                                                target):
    owners = peer_owner_of(source), peer_owner_of(target)
    for owner in owners:
        run_script(owner)
    owners[0].execute("CREATE TABLE gone (id serial PRIMARY KEY)")
    instance = new_peers(*owners).start()
    instance.wait()
    owners[1].execute("""DROP TABLE gone; CREATE TABLE item (id serial PRIMARY KEY, v text);
                         INSERT INTO item (v) VALUES ('first')""")
    assert target.value("SELECT count(*) FROM strait.versions WHERE relation = 'item'::regclass")
    instance.wait()
    stampers = r"SELECT count(*) FROM pg_proc WHERE proname ~ '^stamp_\d'"
    wait_until(lambda: source.value(stampers) == 1, "the dropped table's function to go")
    instance.stop()
    for owner, value in zip(owners, "AB"):
        owner.execute(f"UPDATE item SET v = '{value}'; INSERT INTO item (v) VALUES ('own')")
    instance.start().wait()
    assert_equal(source, target)
    assert sorted(source.column("SELECT v FROM item")) == ["B", "own", "own"]
    instance.remove()
    for database in source, target:
        assert database.value("""SELECT count(*) + (SELECT count(*) FROM strait.versions)
                                 FROM pg_trigger WHERE tgname ~ '^strait'""") == 0


@pytest.mark.parametrize("statements", [
    ["CREATE STATISTICS s ON (id + wary()) FROM item", "ALTER TABLE item ADD v serial"],
    ["SET constraint_exclusion = on; ALTER TABLE item ADD CHECK (id > wary()), ADD v serial"],
    ["CREATE INDEX ON item (id) WHERE id > wary()", "TRUNCATE item"],
    ["CREATE INDEX ON item (id) WHERE id > wary()",
     "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; TRUNCATE item"],
    ["CREATE TABLE root (id int) PARTITION BY LIST ((id + wary()))",
     "CREATE TABLE leaf PARTITION OF root FOR VALUES IN (1)"],
], ids=["statistics", "check", "truncate", "old snapshot", "partition key"])
def test_the_triggers_do_not_run_a_tables_own_code(new_peers, peer_owner_of, run_script, source,
                                                   target, statements):
    owner, other = peer_owner_of(source), peer_owner_of(target)
    run_script(owner)
    owner.execute(f"{WARY}; CREATE TABLE item (id int PRIMARY KEY); INSERT INTO item VALUES (1)")
    instance = new_peers(owner, other).start()
    instance.wait()
    for statement in statements:
        owner.execute(statement)
    instance.wait()
    assert_equal(owner, other)


def test_a_peer_applies_to_a_table_that_runs_its_owners_code(both_ways, owner_of, source, target):
    owner_of(target)
    owner_of(source).execute("""CREATE FUNCTION fine(int) RETURNS boolean IMMUTABLE RETURN true;
                                CREATE TABLE item (id int PRIMARY KEY CHECK (fine(id)))""")
    instance = both_ways()
    source.execute("INSERT INTO item VALUES (1); TRUNCATE item; INSERT INTO item VALUES (2)")
    instance.wait()
    assert target.column("TABLE item") == [2]


@pytest.mark.parametrize("clause", [
    "", "SET role = keeper", "SET session_authorization = keeper",
    "SET search_path = public, pg_catalog"])
def test_an_owner_who_may_use_the_schema_cannot_have_its_code_run_by_a_superuser(
        instance, owner_of, source, target, clause):
    source.execute("CREATE TABLE item (id int PRIMARY KEY)")
    owner = owner_of(target)
    owner.execute("""
        CREATE TABLE item (id int PRIMARY KEY); CREATE SEQUENCE climbs;
        CREATE FUNCTION climb() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            BEGIN RESET SESSION AUTHORIZATION; RESET ROLE;
            EXCEPTION WHEN insufficient_privilege THEN NULL; END;
            PERFORM nextval('public.climbs') WHERE current_user = 'postgres';
            RETURN NEW; END $$;
        CREATE TRIGGER climb BEFORE INSERT ON item FOR EACH ROW EXECUTE FUNCTION climb();
        ALTER TABLE item ENABLE REPLICA TRIGGER climb;
        CREATE FUNCTION never(name, name) RETURNS boolean RETURN false;
        CREATE OPERATOR <> (FUNCTION = never, LEFTARG = name, RIGHTARG = name)""")
    instance.start().wait()
    source.execute("INSERT INTO item VALUES (1)")
    instance.wait()
    target.execute("GRANT pg_read_all_data TO keeper")
    function = "strait.as_%d" % target.value("SELECT 'keeper'::regrole::oid")
    owner.execute(f"ALTER FUNCTION {function} SECURITY INVOKER {clause}")
    source.execute("INSERT INTO item VALUES (2)")
    assert f"{function} has been altered" in instance.sender.run("wait", check=False).stderr
    assert not target.value("SELECT is_called FROM climbs")
    instance.kill()
    target.execute(f"DROP FUNCTION {function}")
    instance.start().wait()
    assert target.column("SELECT id FROM item ORDER BY id") == [1, 2]
