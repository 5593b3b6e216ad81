"""On every peer, a write is either refused, or captured with a stamp."""
import itertools
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import psycopg
import pytest

from tests.rig.compare import assert_equal, strait_objects
from tests.rig.waiting import wait_until

ITEMS = """
    CREATE TABLE items (id serial PRIMARY KEY, v text);
    CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id);
    CREATE TABLE all_parts PARTITION OF parts DEFAULT"""
FILL = "INSERT INTO items (v) SELECT 'loaded' FROM generate_series(1, 1000)"


def refused(database, statement):
    with pytest.raises(psycopg.errors.ReadOnlySqlTransaction, match="strait wait"):
        database.execute(statement)


@pytest.mark.parametrize("made_by_hand", [False, True])
def test_a_peer_refuses_writes_until_it_is_captured(new_peers, source, target, made_by_hand):
    source.execute(f"{ITEMS}; {FILL}")
    target.execute(ITEMS if made_by_hand else "SELECT")
    instance = new_peers(source, target)
    with target.connect(autocommit=False) as delay:
        delay.execute("SELECT pg_current_xact_id()")  # The peer's slot waits for it.
        instance.start()
        wait_until(lambda: "slot waits" in instance.sender.events(), "the peer's first start")
        source.execute("CREATE TABLE followed (id serial PRIMARY KEY)")
        wait_until(lambda: target.value("SELECT to_regclass('followed')"), "the new table")
        for _ in "running", "killed":
            for statement in ("INSERT INTO items (v) VALUES ('early')", "UPDATE items SET v = ''",
                              "DELETE FROM items", "TRUNCATE parts", "INSERT INTO parts VALUES (1)",
                              "INSERT INTO followed DEFAULT VALUES", "ALTER TABLE items DROP v",
                              "DROP TABLE items", "CREATE UNIQUE INDEX ON items (id, v)",
                              "ALTER SCHEMA public RENAME TO private",
                              "SET session_replication_role = replica; DELETE FROM items"):
                refused(target, statement)
            instance.kill()
        target.execute("CREATE TABLE own (id serial PRIMARY KEY); INSERT INTO own DEFAULT VALUES")
    instance.start().wait()
    instance.stop()
    for database, table in itertools.product((source, target), ("items", "followed", "own")):
        database.execute(f"INSERT INTO {table} SELECT FROM generate_series(1, 4)")
    instance.start().wait()
    assert_equal(source, target)
    assert [source.value(f"SELECT count(*) FROM {table}")
            for table in ("items", "followed", "own")] == [1008, 8, 9]


def insert_until(database, table, done, accepted):
    with database.connect() as connection:
        while not done.is_set():
            try:
                accepted += connection.execute(f"INSERT INTO {table} DEFAULT VALUES RETURNING id")
            except (psycopg.errors.UndefinedTable, psycopg.errors.ReadOnlySqlTransaction):
                pass
            done.wait(0.005)


def test_three_peers_keep_every_write_from_the_first_moment(new_peers, new_database, source):
    source.execute(f"{ITEMS}; {FILL}")
    peers = [source, new_database("target"), new_database("target")]
    instance = new_peers(*peers)
    done, accepted = Event(), [[], [], []]
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(insert_until, peer, "items", done, own)
                   for peer, own in zip(peers, accepted)]
        try:
            for point in "load-before-chunk-commit", "peer-before-opening":
                armed = instance.sender.arm_crash(point)
                instance.start()
                wait_until(lambda: not armed.exists(), point)
                instance.kill()
            instance.start()
            wait_until(lambda: all(accepted), "each peer to take a write")
        finally:
            done.set()
    for writer in writers:
        writer.result()
    instance.wait()
    for peer in peers:
        assert peer.rows("SELECT id FROM items WHERE v IS NULL ORDER BY id") == sorted(
            itertools.chain(*accepted))


@pytest.mark.parametrize("maker", [0, 1])
def test_a_new_table_is_stamped_from_its_first_row(both_ways, source, target, maker):
    source.execute(ITEMS)
    instance = both_ways()
    instance.stop()
    first, second = (source, target) if maker == 0 else (target, source)
    first.execute("""CREATE TABLE fresh (id serial, v text); ALTER TABLE fresh ADD PRIMARY KEY (id);
                     INSERT INTO fresh (v) VALUES ('a'), ('b'); UPDATE fresh SET v = 'c'""")
    assert first.column("SELECT id FROM fresh ORDER BY id") == [1 + maker, 3 + maker]
    assert first.value("SELECT count(*) FROM strait.versions") == 2
    instance.start()
    wait_until(lambda: second.value("SELECT to_regclass('fresh')"), "the new table")
    instance.kill()
    for database in first, second:
        database.execute("INSERT INTO fresh VALUES (100, %s), (DEFAULT, '')", database.uri)
    instance.start().wait()
    assert_equal(source, target)
    assert source.value("SELECT count(*) FROM fresh") == 5
    assert source.value("SELECT v FROM fresh WHERE id = 100") == second.uri


@pytest.mark.parametrize("evasion", [
    "SET session_replication_role = replica", "ALTER TABLE items DISABLE TRIGGER ALL",
    "DROP TRIGGER strait_stamp ON items", "ALTER TABLE items REPLICA IDENTITY DEFAULT"])
def test_no_write_escapes_its_stamp(both_ways, source, target, evasion):
    source.execute(f"{ITEMS}; {FILL}")
    instance = both_ways()
    instance.stop()
    target.execute("UPDATE items SET v = 'earlier' WHERE id = 1")
    source.execute(f"{evasion}; UPDATE items SET v = 'later' WHERE id = 1;"
                   "UPDATE items SET v = 'earlier' WHERE id = 2")
    target.execute("UPDATE items SET v = 'later' WHERE id = 2")
    instance.start().wait()
    assert_equal(source, target)
    assert source.column("SELECT v FROM items WHERE id < 3") == ["later", "later"]


def test_a_sequence_that_is_moved_keeps_its_share(both_ways, source, target):
    source.execute(ITEMS)
    instance = both_ways()
    draw = "SELECT nextval('items_id_seq') FROM generate_series(1, 2)"
    source.execute("ALTER SEQUENCE items_id_seq RESTART 1000")
    assert source.column(draw) == [1001, 1003]
    instance.wait()
    assert target.column(draw) == [1000, 1002]
    source.execute("SELECT setval('items_id_seq', 2000)")
    instance.wait()
    assert source.column(draw) == [2001, 2003]


def test_without_event_triggers_new_tables_and_keys_converge(
        new_peers, source, target, peer_owner_of):
    owners = peer_owner_of(source), peer_owner_of(target)
    owners[0].execute(f"{ITEMS}; {FILL}")
    instance = new_peers(*owners).start()
    instance.wait()
    for number, owner in enumerate(owners):
        owner.execute(f"CREATE TABLE t{number} (id serial PRIMARY KEY, v text);"
                      f"INSERT INTO t{number} (v) VALUES ('a'), ('b'), ('c')")
    instance.wait()
    instance.stop()
    for owner in owners:
        with owner.connect() as session:
            for table in "t0", "t1":
                session.execute(f"UPDATE {table} SET v = %s", [owner.uri])
                session.execute(f"INSERT INTO {table} SELECT FROM generate_series(1, 4)")
    instance.start().wait()
    instance.stop()
    for owner in owners:
        with owner.connect() as session:
            session.execute("BEGIN; UPDATE t1 SET v = 'planned'; ROLLBACK")
            session.execute("ALTER TABLE t1 RENAME id TO code; ALTER TABLE t1 ALTER code TYPE int8")
            session.execute("UPDATE t1 SET v = %s", [owner.uri])
    instance.start().wait()
    assert_equal(source, target)
    assert source.rows("SELECT (SELECT count(*) FROM t0), count(*), min(v) FROM t1") == [
        (11, 11, owners[1].uri)]
    assert "ERROR" not in instance.sender.events()
    instance.remove()
    assert strait_objects(source) == strait_objects(target) == []


def test_without_event_triggers_writes_with_no_stamp_converge(
        new_peers, source, target, peer_owner_of):
    owners = peer_owner_of(source), peer_owner_of(target)
    owners[0].execute(f"{ITEMS}; {FILL}")
    instance = new_peers(*owners).start()
    instance.wait()
    instance.stop()
    unstamped = "ALTER TABLE items DISABLE TRIGGER USER; {}; ALTER TABLE items ENABLE TRIGGER USER"
    owners[1].execute("UPDATE items SET v = 'B' WHERE id IN (1, 2)")
    owners[1].execute(unstamped.format("UPDATE items SET v = 'B' WHERE id = 3"))
    owners[0].execute(unstamped.format(
        "UPDATE items SET v = 'A' WHERE id IN (1, 3, 4); DELETE FROM items WHERE id = 2"))
    owners[0].execute("UPDATE items SET v = 'on' WHERE id = 4")
    instance.start().wait()
    assert_equal(source, target)
    assert source.value("SELECT v FROM items WHERE id = 4") == "on"
    assert set(source.column("SELECT tgenabled FROM pg_trigger")) == {"A"}
