"""`strait replicate --both-ways`: the latest change wins."""
import random
import threading
from dataclasses import replace

import psycopg
import pytest

from tests.rig.compare import assert_equal, footprint, strait_objects
from tests.rig.faults import hold_group
from tests.rig.relay import Relay
from tests.rig.waiting import wait_until

ITEMS = """
    CREATE TABLE items (id int PRIMARY KEY, amount int, body text);
    ALTER TABLE items ALTER body SET STORAGE EXTERNAL;
    CREATE TABLE notes (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, note text);
    CREATE TABLE log (id int);
    INSERT INTO items SELECT n, 0, repeat('x', 5000) FROM generate_series(1, 20) n;
    INSERT INTO notes (note) VALUES ('loaded'), ('loaded'), ('loaded')"""
CHANGES = [
    "INSERT INTO items VALUES (%(id)s, %(other)s) ON CONFLICT (id) DO UPDATE SET amount = 0",
    "UPDATE items SET amount = amount + 1 WHERE id = %(id)s",
    "UPDATE items SET body = repeat(%(other)s::text, 3000) WHERE id = %(id)s",
    "UPDATE items SET id = %(other)s WHERE id = %(id)s",
    "UPDATE items SET amount = 0 WHERE id %% 7 = %(id)s",
    "DELETE FROM items WHERE id = %(id)s",
    "INSERT INTO notes (note) VALUES (%(id)s)",
    "INSERT INTO log VALUES (%(id)s)",
]


def write(database, seed, failures):
    chance = random.Random(seed)
    with database.connect() as connection:
        for _ in range(150):
            change = chance.choice(CHANGES)
            try:
                connection.execute(change, {"id": chance.randrange(30),
                                            "other": chance.randrange(30)})
            except psycopg.Error as error:
                if "SET id" not in change or error.sqlstate != "23505":
                    failures.append(error)


def write_everywhere(databases, seed):
    failures = []
    writers = [threading.Thread(target=write, args=(database, seed + place, failures))
               for place, database in enumerate(databases)]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert failures == []


def versions(databases):
    return [database.rows("SELECT xmin::text, key FROM strait.versions ORDER BY key")
            for database in databases]


@pytest.mark.parametrize("count", [2, 3])
def test_peers_converge_and_fall_silent(both_ways, new_database, source, target, count):
    source.execute(ITEMS)
    databases = [source, target, *(new_database("target") for _ in range(count - 2))]
    instance = both_ways(*databases[2:])
    write_everywhere(databases, 10)
    instance.wait()  # A Replicat that is held in mid-batch would keep its row locks.
    with hold_group(instance.sender, "RSTRAIT"):
        write_everywhere(databases, 20)
    with hold_group(instance.sender, "ESTRAIT2"):
        write_everywhere(databases, 30)
        instance.kill()
    instance.start()
    write_everywhere(databases, 40)
    instance.wait()
    for database in databases[1:]:
        assert_equal(source, database)
    assert target.value("SELECT count(*) FROM strait.conflicts WHERE table_name ~ 'items'") > 0
    assert target.value("SELECT count(*) FROM strait.conflicts WHERE table_name ~ 'notes'") == 0
    settled = versions(databases)
    instance.wait()
    assert versions(databases) == settled
    assert "ERROR" not in instance.sender.events()


def test_two_peers_go_on_while_the_third_is_cut_off(both_ways, new_database, source, target):
    source.execute(ITEMS)
    far = new_database("target")
    with Relay(far.server.port) as relay:
        instance = both_ways(replace(far, proxy_port=relay.port))
        relay.connected = False
        write_everywhere([source, target, far], 50)
        items = "TABLE items ORDER BY id"
        wait_until(lambda: source.rows(items) == target.rows(items), "the two to converge")
        assert far.rows(items) != source.rows(items)
        relay.connected = True
        instance.wait()
    assert_equal(source, target)
    assert_equal(source, far)


def test_each_row_is_decided_on_its_own_and_all_is_removed(both_ways, source, target):
    source.execute("""
        CREATE TABLE t (id serial PRIMARY KEY, v text);
        CREATE TABLE kid (id int PRIMARY KEY, p int REFERENCES t ON DELETE CASCADE);
        CREATE TABLE cache (id int PRIMARY KEY); INSERT INTO cache VALUES (1), (2);
        INSERT INTO t (v) VALUES ('0'), ('0'), ('0'), ('0'), ('0')""")
    before = footprint(source)
    instance = both_ways()
    instance.stop()
    for database, change in [
        (source, "UPDATE t SET v = 'A' WHERE id IN (1, 5)"),
        (target, "UPDATE t SET v = 'B' WHERE id IN (1, 2)"),
        (source, "UPDATE t SET v = 'A' WHERE id = 2"),
        (source, "INSERT INTO kid VALUES (1, 4)"),
        (target, "DELETE FROM t WHERE id IN (3, 4, 5); INSERT INTO cache VALUES (3)"),
        (source, "UPDATE t SET v = 'A' WHERE id = 3; TRUNCATE cache"),
    ]:
        database.execute(change)
    instance.start().wait()
    assert_equal(source, target)
    assert source.rows("TABLE t ORDER BY id") == [(1, "B"), (2, "A"), (3, "A")]
    assert source.column("TABLE cache") == [3]
    conflicts = """SELECT coalesce(remote_row, local_row) ->> 'id', type, resolution
                   FROM strait.conflicts ORDER BY table_name DESC, 1"""
    orphan = ("1", "ORPHAN", "kept, against kid_p_fkey")
    assert source.rows(conflicts) == [
        ("1", "UPDATEROWEXISTS", "remote"), ("2", "UPDATEROWEXISTS", "local"),
        ("3", "DELETEROWEXISTS", "local"), ("5", "DELETEROWEXISTS", "remote"), orphan]
    assert target.rows(conflicts) == [
        ("1", "UPDATEROWEXISTS", "local"), ("2", "UPDATEROWEXISTS", "remote"),
        ("3", "UPDATEROWMISSING", "remote"), ("5", "UPDATEROWMISSING", "local"), orphan]

    drawn = [database.value("INSERT INTO t DEFAULT VALUES RETURNING id")
             for database in (source, target, target, target)]
    assert drawn == [7, 8, 10, 12]
    instance.wait()
    instance.remove()
    assert footprint(source) == before
    assert not [line for line in footprint(target) if "strait" in line or line.endswith(" f")]
    assert source.column("SELECT nextval('t_id_seq') FROM generate_series(1, 2)") == [13, 14]


def test_ddl_goes_both_ways_once(both_ways, source, target):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v text UNIQUE)")
    instance = both_ways()
    owner = source.create_role("clerk")
    source.execute("GRANT ALL ON t TO clerk; INSERT INTO t VALUES (1, 'a'), (2, 'b')")
    target.execute("CREATE ROLE clerk")
    instance.wait()
    target.execute("ALTER TABLE t RENAME id TO code; ALTER TABLE t ADD extra int DEFAULT 7")
    target.execute("CREATE TABLE fresh (id serial PRIMARY KEY, v text)")
    instance.wait()
    owner.execute("""UPDATE t SET v = 'c' WHERE code = 1; UPDATE t SET v = 'a' WHERE code = 2;
                     UPDATE t SET v = 'b' WHERE code = 1""")
    instance.wait()
    instance.stop()
    for database, value in (source, "A"), (target, "B"):
        database.execute("INSERT INTO fresh VALUES (100, %s)", value)
        database.execute("INSERT INTO fresh (v) VALUES (%s)", value)
    instance.start().wait()
    assert_equal(source, target)
    assert target.column("SELECT v FROM t ORDER BY code") == ["b", "a"]
    assert sorted(source.column("SELECT v FROM fresh")) == ["A", "B", "B"]


def test_a_stamp_beats_what_it_has_seen_and_ties_go_by_node(both_ways, source, target):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v text)")
    instance = both_ways()
    # As if the source's clock ran an hour ahead.
    source.execute("""INSERT INTO t VALUES (1, 'A'), (2, 'A');
                      UPDATE strait.versions SET stamp = stamp + interval '1 hour'""")
    instance.wait()
    instance.stop()
    target.execute("UPDATE t SET v = 'B'")
    source.execute("UPDATE t SET v = 'tie' WHERE id = 2")
    nodes = [each.value("SELECT node FROM strait.versions ORDER BY xmin::text::int8 "
                        "DESC LIMIT 1") for each in (source, target)]
    instance.start().wait()
    assert_equal(source, target)
    assert source.column("SELECT v FROM t ORDER BY id") == [
        "B", "tie" if nodes[0] > nodes[1] else "B"]


def test_the_application_is_not_a_deadlocks_victim(both_ways, source, target):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1), (2)")
    instance = both_ways()

    def replays():
        return sum(group["counters"].get("replays", 0)
                   for group in instance.sender.status()["groups"])

    for first, second in (1, 2), (2, 1):
        before = replays()
        with target.connect(autocommit=False) as connection:
            connection.execute("UPDATE t SET v = 'B' WHERE id = %s", [first])
            source.execute("UPDATE t SET v = 'A'")
            wait_until(lambda: replays() > before, "the Replicat to give way")
            connection.execute("UPDATE t SET v = 'B' WHERE id = %s", [second])
        instance.wait()
        assert_equal(source, target)
        assert target.column("SELECT id FROM t WHERE v = 'B'") == [second]


def test_old_tombstones_are_purged(both_ways, source, target):
    source.execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1), (2)")
    instance = both_ways()
    instance.stop()
    target.execute("""INSERT INTO strait.versions (relation, key, stamp)
        SELECT 't', gen_random_uuid(), now() - n * interval '1 day'
        FROM unnest('{6,8}'::int[]) n""")
    source.execute("DELETE FROM t WHERE id = 1")
    instance.start().wait()
    assert target.column("""SELECT extract(day FROM now() - stamp)::int FROM strait.versions
                            ORDER BY 1""") == [0, 6]


def test_a_refused_first_start_leaves_nothing(new_instance, source, target):
    for database in source, target:
        database.execute("CREATE TABLE t (id serial PRIMARY KEY); INSERT INTO t DEFAULT VALUES")
    before = footprint(source), footprint(target)
    home = new_instance(source, target, options=["--both-ways"]).start().sender
    assert home.exit_status() == 1 and "already holds rows" in home.output()
    assert (footprint(source), footprint(target)) == before


def test_remove_exchanges_the_last_changes_or_removes_nothing(both_ways, source, target):
    source.execute("CREATE TABLE t (id int PRIMARY KEY)")
    instance = both_ways()
    instance.stop()
    source.execute("SET strait.busy = on; ALTER TABLE t ADD CONSTRAINT odd CHECK (id % 2 = 1)")
    source.execute("INSERT INTO t VALUES (1)")
    target.execute("INSERT INTO t VALUES (2)")
    refusal = instance.sender.run("remove", check=False)
    assert refusal.returncode == 1
    assert all(words in refusal.stderr for words in ("removed nothing", '"odd"', "--force"))
    assert not instance.processes()

    source.execute("SET strait.busy = on; ALTER TABLE t DROP CONSTRAINT odd")
    instance.remove()
    assert not instance.processes()
    for database in source, target:
        assert database.column("TABLE t ORDER BY id") == [1, 2]
        assert strait_objects(database) == []
