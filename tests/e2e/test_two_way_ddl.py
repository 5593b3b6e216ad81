"""DDL on one peer meets changes that another made before it had that DDL."""
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest

from tests.rig.compare import assert_equal
from tests.rig.shell import Shell
from tests.rig.waiting import wait_until

TABLE = """CREATE TABLE t (id int PRIMARY KEY, v int, w int);
           INSERT INTO t VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0)"""
KEYLESS = TABLE.replace("PRIMARY KEY", "")
WRITES = """INSERT INTO t VALUES (4, 4, '0'); UPDATE t SET v = 7 WHERE id = 1;
            DELETE FROM t WHERE id = 2"""
WRITTEN = [(1, 7), (3, 3), (4, 4)]
ENUM = "CREATE TYPE e AS ENUM ('0');" + TABLE.replace("w int", "w e").replace(", 0)", ", '0')")
RANDOM = "ALTER TABLE t ADD r float8 DEFAULT random()"

# A schema's name: its table, the DDL, and a query for what must be WRITTEN afterwards.
CASES = {
    "filled": (TABLE, """ALTER TABLE t ADD c int NOT NULL DEFAULT 5;
                         ALTER TABLE t ALTER c DROP DEFAULT;
                         UPDATE t SET c = 6 WHERE id = 1""", "id, v FROM t WHERE c = 5"),
    "timed": (TABLE, "ALTER TABLE t ADD c timestamptz DEFAULT now()", "id, v FROM t"),
    "random": (TABLE, RANDOM, "id, v FROM t WHERE r >= 0"),
    "numbered": (TABLE, "ALTER TABLE t ADD n int GENERATED ALWAYS AS IDENTITY", "id, v FROM t"),
    "widened": (TABLE, "ALTER TABLE t ALTER id TYPE bigint, ALTER w TYPE text", "id, v FROM t"),
    "labelled": (ENUM, "ALTER TYPE e ADD VALUE '1'", "id, v FROM t"),
    "narrowed": (TABLE, "ALTER TABLE t DROP w", "id, v FROM t"),
    "replaced": (TABLE, "ALTER TABLE t DROP w; ALTER TABLE t ADD w date",
                 "id, v FROM t WHERE w IS NULL"),
    "traded": (TABLE, """ALTER TABLE t RENAME v TO x; ALTER TABLE t RENAME w TO v;
                         ALTER TABLE t RENAME id TO code""", "code, x FROM t WHERE v = 0"),
    "renamed": (TABLE, "ALTER TABLE t RENAME TO old; CREATE TABLE t (LIKE old INCLUDING ALL)",
                "id, v FROM old"),
    "remade": (TABLE, f"""DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v int, w int);
                          INSERT INTO t VALUES {str(WRITTEN)[1:-1]}""",
               "id, v FROM t WHERE w IS NULL"),
    "keyless": (KEYLESS, "ALTER TABLE t ADD c timestamptz DEFAULT now(), DROP w", "id, v FROM t"),
    "keyed": (KEYLESS, "ALTER TABLE t ADD PRIMARY KEY (id)", "id, v FROM t"),
    "reloaded": (TABLE, f"BEGIN ISOLATION LEVEL REPEATABLE READ; {RANDOM}; COMMIT", "id, v FROM t"),
    "detached": ("""CREATE TABLE p (id int PRIMARY KEY, v int, w int) PARTITION BY RANGE (id);
                    CREATE TABLE t PARTITION OF p FOR VALUES FROM (0) TO (9);
                    CREATE TABLE rest PARTITION OF p DEFAULT;
                    INSERT INTO t VALUES (1, 1, 0), (2, 2, 0), (3, 3, 0)""",
                 "ALTER TABLE p DETACH PARTITION t", "id, v FROM t"),
}


def run_in(schema, database, sql):
    with database.connect() as session:
        session.execute(f"SET search_path = {schema}")
        cursor = session.execute(sql)
        return cursor.fetchall() if cursor.description else None


@pytest.mark.parametrize("count, definer", [(2, 0), (3, 1)])
def test_ddl_and_writes_that_cross_converge(both_ways, new_database, source, target, count,
                                            definer):
    for name, (table, _, _) in CASES.items():
        run_in(name, source, f"CREATE SCHEMA {name}; {table}")
    peers = [source, target] + [new_database("target") for _ in range(count - 2)]
    instance = both_ways(*peers[2:])
    shell = Shell(instance.sender)
    shell("STOP REPLICAT *")
    for name, (_, ddl, _) in CASES.items():
        run_in(name, peers[definer], ddl)
        run_in(name, peers[1 - definer], WRITES)
    shell("START ER *")
    instance.wait()
    for peer in peers[1:]:
        assert_equal(source, peer)
    for name, (_, _, query) in CASES.items():
        assert run_in(name, source, f"SELECT {query} ORDER BY 1") == WRITTEN, name

    for name in "remade", "traded":  # From here on, changes are taken as they come.
        run_in(name, peers[1 - definer], "UPDATE t SET v = 8")
    instance.wait()
    for peer in peers:
        assert peer.column("SELECT v FROM remade.t UNION SELECT v FROM traded.t") == [8]
    assert "ERROR" not in instance.sender.events()


def stop_and_mend(instance, database, cause, expression=""):
    """Runs the statements that the Replicat's hint names, as it says."""
    result = instance.sender.run("wait", check=False)
    assert result.returncode == 1 and "public.t" in result.stderr and cause in result.stderr
    for remedy in re.findall(r"SELECT strait\.\w+\(.*?\)", result.stderr):
        database.execute(remedy.replace("EXPRESSION", expression))
        Shell(instance.sender).attempt("START ER *")
        instance.wait()


@pytest.mark.parametrize("table, ddl, cause, expression", [
    (TABLE, "ALTER TABLE t ALTER w TYPE int USING w + 100", "converted column w", "$1::int + 100"),
    (TABLE, "ALTER TABLE t ALTER w TYPE money", "converted column w", "$1::int::money"),
    (ENUM, "ALTER TYPE e RENAME VALUE '0' TO '1'; ALTER TYPE e ADD VALUE '0'", "converted column w",
     "$1::int + 1"),
    (KEYLESS, RANDOM, "it had no key", ""),
    (TABLE, "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, w)", "changed its key", ""),
], ids=["using", "cast", "label", "keyless", "key"])
def test_what_cannot_be_known_stops_the_replicat(both_ways, source, target, table, ddl, cause,
                                                 expression):
    source.execute(table)
    instance = both_ways()
    instance.stop()
    target.execute(ddl)
    source.execute(WRITES)
    stop_and_mend(instance.start(), target, cause, expression)
    assert_equal(source, target)
    assert source.rows("SELECT id, v FROM t ORDER BY id") == WRITTEN
    assert source.value("SELECT count(DISTINCT w) FROM t") == 1


def test_a_truncate_without_a_key_that_crosses_ddl_has_a_remedy(both_ways, source, target):
    source.execute(KEYLESS)
    instance = both_ways()
    instance.stop()
    target.execute("ALTER TABLE t DROP w")
    source.execute("TRUNCATE t; INSERT INTO t VALUES (9, 9, 9)")
    stop_and_mend(instance.start(), target, "no key by which to truncate")
    assert source.rows("TABLE t") == target.rows("TABLE t") == [(9, 9)]


def test_commands_that_cross_on_one_table_are_reported(both_ways, source, target):
    source.execute(f"{TABLE}; CREATE TABLE one (v int); CREATE TABLE other (v int)")
    instance = both_ways()
    for peer in source, target:  # In turn, they do not cross.
        peer.execute("ALTER TABLE one ALTER v SET DEFAULT 0")
        instance.wait()
    instance.stop()
    for number, (peer, own) in enumerate([(source, "one"), (target, "other")]):
        peer.execute(f"""ALTER TABLE t ALTER v SET DEFAULT {number};
                         CREATE TABLE IF NOT EXISTS made (v int DEFAULT {number});
                         ALTER TABLE {own} ALTER v SET DEFAULT 5""")
    instance.start().wait()
    for peer in source, target:
        assert peer.rows("SELECT table_name, type FROM strait.conflicts ORDER BY number") == [
            ("public.t", "DDL"), ("public.made", "DDL")]
    assert instance.sender.events().count("ALTER TABLE has crossed other DDL on public.t,") == 2


def test_a_migration_runs_beside_a_busy_peer(both_ways, source, target):
    source.execute(TABLE)
    instance = both_ways()
    done = Event()

    def write():
        count = 0
        with target.connect() as session:
            while not done.wait(0.002):
                count += 1
                session.execute("INSERT INTO t (id, v) VALUES (%s, 0)", [10 + count])
        return count

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        try:
            for step in ["ADD c timestamptz DEFAULT now()", "RENAME w TO x", "DROP x",
                         "ADD r float8 DEFAULT random()", "ALTER id TYPE bigint", "DROP c"]:
                seen = source.value("SELECT max(id) FROM t")
                wait_until(lambda: source.value("SELECT max(id) FROM t") > seen, "more rows")
                source.execute(f"ALTER TABLE t {step}")
        finally:
            done.set()
    instance.wait()
    assert_equal(source, target)
    assert source.value("SELECT count(*) FROM t") == 3 + writer.result()
    assert "ERROR" not in instance.sender.events()


def test_ddl_before_a_peer_is_captured(new_peers, source, target):
    source.execute(f"{TABLE}; CREATE TABLE gone (id int PRIMARY KEY)")
    instance = new_peers(source, target)
    with target.connect(autocommit=False) as delay:
        delay.execute("SELECT pg_current_xact_id()")  # The peer's slot waits for it.
        instance.start()
        wait_until(lambda: "slot waits" in instance.sender.events(), "the peer's first start")
        source.execute("""DROP TABLE gone; CREATE TABLE gone (id int PRIMARY KEY);
                          ALTER TABLE t DROP w; ALTER TABLE t ADD w text""")
        wait_until(lambda: target.value("SELECT pg_typeof(w)::text FROM t LIMIT 1") == "text",
                   "the DDL")
    instance.wait()
    target.execute("INSERT INTO gone VALUES (1); UPDATE t SET w = 'kept'")
    instance.wait()
    assert source.rows("SELECT DISTINCT gone.id, w FROM gone, t") == [(1, "kept")]


def test_ddl_waits_for_an_extract_that_renews_the_tables_trigger(both_ways, source, target):
    source.execute(TABLE)
    instance = both_ways()
    instance.stop()
    source.execute("SET strait.busy = on; ALTER INDEX t_pkey RENAME TO unheard_of")
    with ThreadPoolExecutor() as pool, source.connect(autocommit=False) as extract:
        extract.execute("SET strait.busy = on;"
                        "SELECT strait.watch(owner, 't'::regclass, false) FROM strait.followers")
        altered = pool.submit(source.execute, "ALTER TABLE t ADD c int DEFAULT 1")
        wait_until(lambda: source.value("SELECT count(*) FROM pg_locks WHERE NOT granted"),
                   "the command to wait")
    altered.result()
    instance.start().wait()
    assert_equal(source, target)


def test_ddl_gives_way_to_a_session_that_waits_for_its_rows(both_ways, source, target):
    source.execute(TABLE)
    instance = both_ways()
    with target.connect(autocommit=False) as application:
        # Its deadlock check then falls in the middle of the Replicat's next try.
        application.execute("SET deadlock_timeout = '870ms'")
        application.execute("SET lock_timeout = '20s'; UPDATE t SET w = 1 WHERE id = 2")
        source.execute("UPDATE t SET v = 9 WHERE id = 1; ALTER TABLE t ADD c int")
        wait_until(lambda: "is blocked by" in instance.sender.events(), "the DDL to wait")
        application.execute("UPDATE t SET w = 1 WHERE id = 1")
    instance.wait()
    assert_equal(source, target)
    assert source.column("SELECT id FROM t WHERE w = 1 ORDER BY id") == [1, 2]
