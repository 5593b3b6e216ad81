"""How a first load shares out its work."""
from tests.rig.compare import assert_equal, assert_same_dump
from tests.rig.faults import kill_group
from tests.rig.waiting import wait_until

LARGE = """
    CREATE FUNCTION gated(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        IF abs(n) = 1 THEN PERFORM pg_advisory_xact_lock_shared(7); END IF; RETURN n; END $$;
    CREATE TABLE "a (b); c" (id int, "x, y" int, n int, filler text,
        CONSTRAINT "the key" PRIMARY KEY (id, "x, y"), CONSTRAINT plain UNIQUE (n),
        CONSTRAINT later UNIQUE (id) DEFERRABLE, CONSTRAINT covering UNIQUE (n) INCLUDE (id));
    INSERT INTO "a (b); c" SELECT g, g, g, repeat('f', 1000) FROM generate_series(1, 5000) g;
    CREATE INDEX up ON "a (b); c" (gated(n)) WHERE filler <> ';';
    CREATE INDEX down ON "a (b); c" (gated(-n));
    ALTER TABLE "a (b); c" CLUSTER ON down, REPLICA IDENTITY USING INDEX "the key";"""


def test_a_large_table_gets_its_indexes_side_by_side_across_a_kill(source, target, instance):
    source.execute(LARGE)
    building = "SELECT count(*) FROM pg_locks WHERE objid = 7 AND NOT granted"
    with target.connect() as gate:
        gate.execute("SELECT pg_advisory_lock(7)")
        instance.start()
        wait_until(lambda: target.value(building) == 2, "two index builds at once")
        assert target.value("""SELECT to_regclass('"the key"') IS NOT NULL""")
        assert target.rows("SELECT FROM pg_constraint WHERE conname = 'the key'") == []
        kill_group(instance.receiver, "RSTRAIT")
    instance.wait()
    assert_equal(source, target)
    assert_same_dump(source, target)


def test_a_kill_among_small_tables_that_share_commits_doubles_no_row(source, target, instance):
    for database, rows in (source, 10), (target, 0):
        database.execute(";".join(f"CREATE TABLE t{n} AS SELECT generate_series(1, {rows}) AS id"
                                  for n in range(60)))
    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK t30 IN SHARE MODE")
        instance.start()
        wait_until(lambda: target.rows("SELECT FROM pg_locks WHERE relation = 't30'::regclass"
                                       " AND NOT granted"), "a chunk to be held up")
        kill_group(instance.receiver, "RSTRAIT")
    instance.wait()
    assert_equal(source, target)
