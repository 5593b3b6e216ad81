"""Conflicts that the stamp of one key does not settle, and commands that meet peers."""
import random
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.rig.compare import assert_equal
from tests.rig.faults import hold_group
from tests.rig.pipeline import await_capture
from tests.rig.shell import Shell
from tests.rig.waiting import wait_until

USERS = """
    CREATE TABLE users (id int PRIMARY KEY, mail text, seat int4range, active bool DEFAULT true,
                        EXCLUDE USING gist (seat WITH &&));
    CREATE UNIQUE INDEX ON users (lower(mail)) WHERE active"""
EVICTED = """SELECT CASE resolution WHEN 'local' THEN remote_row ELSE local_row END ->> 'id'
             FROM strait.conflicts WHERE type = 'UNIQUE' ORDER BY 1"""


def test_of_two_rows_with_one_unique_value_the_later_stays(both_ways, source, target):
    source.execute(USERS)
    instance = both_ways()
    instance.stop()
    source.execute("INSERT INTO users VALUES (1, 'ann', NULL, true), (3, 'bob', NULL, false)")
    target.execute("INSERT INTO users VALUES (2, 'Ann', NULL), (4, 'bob', '[1,5)')")
    source.execute("INSERT INTO users VALUES (5, NULL, '[4,9)')")
    instance.start().wait()
    assert_equal(source, target)
    assert source.column("SELECT id FROM users ORDER BY id") == [2, 3, 5]
    assert source.column(EVICTED) == target.column(EVICTED) == ["1", "4"]


def test_a_collision_that_one_peer_alone_meets_reaches_the_other(both_ways, source, target):
    source.execute(USERS)
    instance = both_ways()
    with hold_group(instance.sender, "RSTRAIT"):
        source.execute("INSERT INTO users VALUES (1, 'ann')")
        target.execute("INSERT INTO users VALUES (2, 'ann')")
        wait_until(lambda: source.column("SELECT id FROM users") == [2], "the collision")
        target.execute("UPDATE users SET mail = 'anne'")
    instance.wait()
    assert source.rows("SELECT id, mail FROM users") == [(2, "anne")]
    assert_equal(source, target)


def trade_values(database, seed):
    chance = random.Random(seed)
    with database.connect() as connection:
        for _ in range(150):
            try:
                connection.execute(chance.choice([
                    "INSERT INTO users VALUES (%(id)s, %(mail)s)",
                    "UPDATE users SET mail = %(mail)s WHERE id = %(id)s",
                    "DELETE FROM users WHERE id = %(id)s AND mail <> %(mail)s"]),
                    {"id": chance.randrange(20), "mail": str(chance.randrange(12))})
            except psycopg.errors.UniqueViolation:
                pass


def test_three_peers_that_trade_unique_values_converge(both_ways, new_database, source, target):
    source.execute(USERS)
    peers = [source, target, new_database("target")]
    instance = both_ways(peers[2])
    with ThreadPoolExecutor() as pool:
        list(pool.map(trade_values, peers, (1, 2, 3)))
        instance.kill()
        list(pool.map(trade_values, peers, (4, 5, 6)))
        instance.start()
        list(pool.map(trade_values, peers, (7, 8, 9)))
    instance.wait()
    for peer in peers[1:]:
        assert_equal(source, peer)
    assert any(peer.column(EVICTED) for peer in peers) and "ERROR" not in instance.sender.events()


def test_rows_that_arrive_together_may_collide(both_ways, new_database, source, target):
    source.execute(f"{USERS}; CREATE TABLE spans (id interval PRIMARY KEY)")
    late = new_database("target")
    instance = both_ways(late)
    Shell(instance.sender)("STOP rstrait13\nSTOP rstrait23")

    def contents(peer):
        return peer.rows("TABLE users ORDER BY id"), peer.column("SELECT id::text FROM spans")

    # Each of the two frees the values that the other then uses again.
    for peer, change in [
        (source, "INSERT INTO users VALUES (1, 'x', NULL), (2, NULL, '[1,5)');"
                 "INSERT INTO spans VALUES ('1 day')"),
        (target, "DELETE FROM users WHERE id = 1; UPDATE users SET seat = NULL; DELETE FROM spans;"
                 "INSERT INTO users VALUES (3, 'y')"),
        (source, "DELETE FROM users WHERE id = 3; INSERT INTO spans VALUES ('24:00:00');"
                 "INSERT INTO users VALUES (4, 'X', NULL), (5, NULL, '[4,9)')"),
        (target, "INSERT INTO users VALUES (6, 'y')"),
    ]:
        peer.execute(change)
        wait_until(lambda: contents(source) == contents(target), "the two to converge")
    expected = contents(source)
    assert [row[0] for row in expected[0]] == [2, 4, 5, 6]
    Shell(instance.sender)("START rstrait13")
    wait_until(lambda: late.column("SELECT id FROM users ORDER BY id") == [4, 5], "the later rows")
    Shell(instance.sender)("START rstrait23")
    instance.wait()
    assert contents(source) == contents(target) == contents(late) == expected
    assert "ERROR" not in instance.sender.events()


def test_a_unique_column_serves_as_a_key(both_ways, source, target):
    source.execute("""SET TimeZone = UTC; CREATE TABLE t (at timestamptz NOT NULL UNIQUE, v text);
                      INSERT INTO t VALUES ('2020-01-01')""")
    instance = both_ways()
    instance.stop()
    source.execute("SET TimeZone = 'Asia/Tokyo'; UPDATE t SET v = 'A'")
    target.execute("SET DateStyle = German; UPDATE t SET v = 'B'")
    instance.start().wait()
    assert source.column("SELECT v FROM t") == target.column("SELECT v FROM t") == ["B"]
    assert "has no key" not in instance.sender.output()


def test_a_domain_over_an_enum_serves_as_a_key(both_ways, source, target):
    source.execute("""CREATE TYPE mood AS ENUM ('glad'); CREATE DOMAIN temper mood;
                      CREATE TABLE t (id temper PRIMARY KEY)""")
    instance = both_ways()
    source.execute("INSERT INTO t VALUES ('glad')")
    instance.wait()
    assert target.column("TABLE t") == ["glad"]


SPELLINGS = {
    "collated": ("text COLLATE blind", "Bob", "bob"), "padded": ("bpchar", "a", "a "),
    "span": ("interval", "1 day", "24:00:00"), "zero": ("float8", "0", "-0"),
    "document": ("jsonb", "1.0", "1.00"), "list": ("numeric[]", "{1.0}", "{1.00}"),
    "stretch": ("numrange", "[1.0,2)", "[1,2)"), "nick": ("nickname", "A", "a"),
    "accented": ('citext COLLATE "und-x-icu"', "ÉA", "Éa"), "amount": ("price", "1.0", "1.00")}
SPELT = """
    CREATE EXTENSION citext; CREATE DOMAIN nickname citext;
    CREATE DOMAIN quantity numeric; CREATE DOMAIN price quantity;
    CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
""" + "".join(f"CREATE TABLE {table} (id {kind}, n int, v text, PRIMARY KEY (id, n));"
              for table, (kind, _, _) in SPELLINGS.items())


def test_of_two_spellings_of_a_key_the_later_stays(both_ways, source, target):
    source.execute(SPELT)
    instance = both_ways()

    def on(database, statement):
        for table, (_, one, other) in SPELLINGS.items():
            database.execute(statement.format(t=table, one=f"'{one}'", other=f"'{other}'"))

    on(source, "INSERT INTO {t} SELECT {one}, generate_series(3, 6), 'old'")
    instance.wait()
    instance.stop()
    on(source, """INSERT INTO {t} VALUES ({one}, 1, 'A');
                  UPDATE {t} SET id = {other}, v = 'A' WHERE n IN (3, 4)""")
    on(target, """INSERT INTO {t} VALUES ({other}, 1, 'B'), ({other}, 2, 'B');
                  UPDATE {t} SET v = 'B' WHERE n IN (4, 5); DELETE FROM {t} WHERE n = 6""")
    on(source, "INSERT INTO {t} VALUES ({one}, 2, 'A')")
    instance.start().wait()
    for peer in source, target:
        for table, (_, one, other) in SPELLINGS.items():
            assert peer.rows(f"SELECT n, concat(id), v FROM {table} ORDER BY n") == [
                (1, other, "B"), (2, one, "A"), (3, other, "A"), (4, one, "B"), (5, one, "B")]
    for table in SPELLINGS:
        assert {n for peer in (source, target) for n in peer.column(
            "SELECT coalesce(local_row, remote_row) ->> 'n' FROM strait.conflicts"
            " WHERE table_name ~ %s", table)} == {"1", "2", "4"}
    on(target, "TRUNCATE {t}")
    instance.wait()
    assert_equal(source, target)


def test_the_last_change_counts_however_it_spells_the_key(both_ways, source, target):
    source.execute("CREATE TABLE t (id numeric PRIMARY KEY, v text)")
    instance = both_ways()
    shell = Shell(instance.sender)
    shell("STOP REPLICAT RSTRAIT")
    source.execute("INSERT INTO t VALUES (1.0, 'A'), (2.0, 'A'), (3.0, 'A')")
    target.execute("INSERT INTO t VALUES (1.00, 'B'), (2.00, 'B'), (3.00, 'B')")
    wait_until(lambda: source.value("SELECT bool_and(v = 'B') FROM t"), "the later rows to win")
    source.execute("""DELETE FROM t WHERE id IN (1, 3); UPDATE t SET v = 'last';
                      INSERT INTO t VALUES (3.0, 'again')""")
    await_capture(source)
    shell("START REPLICAT RSTRAIT")
    instance.wait()
    for peer in source, target:
        assert peer.rows("SELECT id::text, v FROM t ORDER BY t.id") == [
            ("2.00", "last"), ("3.0", "again")]


def test_two_spellings_of_a_generated_key_stop_the_replicats(new_peers, pair_on_18):
    source, target = pair_on_18
    source.execute("CREATE TABLE t (x real, id real GENERATED ALWAYS AS (x) STORED PRIMARY KEY)")
    instance = new_peers(source, target).start()
    instance.wait()
    assert "unique index public.t_pkey" in instance.sender.events()
    instance.stop()
    source.execute("INSERT INTO t VALUES ('0')")
    target.execute("INSERT INTO t VALUES ('-0')")
    assert '"t_pkey"' in instance.start().sender.run("wait", check=False).stderr
    assert [peer.value("SELECT id::text FROM t") for peer in (source, target)] == ["0", "-0"]


def test_keys_that_their_type_hashes_alike_stay_apart(both_ways, source, target):
    source.execute("CREATE TABLE t (id numeric[] PRIMARY KEY)")
    instance = both_ways()
    instance.stop()
    source.execute("INSERT INTO t VALUES ('{1}'), ('{2.0}')")
    target.execute("INSERT INTO t VALUES ('{-1}'), ('{2}')")
    instance.start().wait()
    for peer in source, target:
        assert peer.column("SELECT id::text FROM t ORDER BY t.id") == ["{-1}", "{1}", "{2}"]


def test_a_truncate_takes_only_the_rows_that_it_had_without_a_key(both_ways, source, target):
    source.execute("""CREATE TABLE log (v date);
                      INSERT INTO log VALUES ('2020-01-02'), (NULL), (NULL)""")
    instance = both_ways()
    instance.stop()
    target.execute("INSERT INTO log VALUES (NULL)")
    source.execute("""SET DateStyle = German; INSERT INTO log VALUES ('2020-03-04'); TRUNCATE log;
                      INSERT INTO log VALUES (NULL)""")
    instance.start().wait()
    assert source.column("TABLE log") == target.column("TABLE log") == [None, None]


def test_what_cannot_be_resolved_is_named_and_its_remedy_works(both_ways, source, target):
    source.execute("""CREATE TABLE log (v text); INSERT INTO log VALUES ('old');
        CREATE TABLE twice (id int PRIMARY KEY, n int,
                            m int GENERATED ALWAYS AS (n * 2) STORED UNIQUE)""")
    instance = both_ways()
    for line in "public.log has no key", "unique index public.twice_m_key":
        assert instance.sender.events().count(line) == 1
    instance.stop()
    source.execute("DELETE FROM log")
    target.execute("UPDATE log SET v = 'new'")
    failure = instance.start().sender.run("wait", check=False).stderr
    assert "public.log (v=old)" in failure and "insert the missing row" in failure.lower()
    instance.stop()
    for database in source, target:
        database.execute("INSERT INTO log VALUES ('old')")
    instance.start().wait()
    assert_equal(source, target)
    assert source.column("TABLE log ORDER BY v") == ["new", "old"]


def test_a_key_freed_since_the_snapshot_takes_a_retry(both_ways, source, target):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, v text); INSERT INTO t VALUES (1, 'old')")
    instance = both_ways()
    begin, insert = "BEGIN ISOLATION LEVEL REPEATABLE READ", "INSERT INTO t VALUES (1, 'new')"
    with source.connect() as session:
        session.execute(f"{begin}; TABLE t")
        source.execute("DELETE FROM t")
        with pytest.raises(psycopg.errors.SerializationFailure):
            session.execute(insert)
        session.execute(f"ROLLBACK; {begin}; {insert}; COMMIT")
    instance.wait()
    assert target.rows("TABLE t") == [(1, "new")]


def test_a_reload_keeps_what_other_peers_have_written(both_ways, source, target):
    source.execute("""CREATE TABLE t (id int PRIMARY KEY, v text);
                      INSERT INTO t SELECT generate_series(1, 5)""")
    instance = both_ways()
    target.execute("SET strait.peer = damage; SELECT pg_replication_origin_create('strait_:0:B0:');"
                   "SELECT pg_replication_origin_session_setup('strait_:0:B0:');"
                   "DELETE FROM t WHERE id = 5")
    with ThreadPoolExecutor() as pool, hold_group(instance.sender, "RSTRAIT21"):
        target.execute("""INSERT INTO t VALUES (6, 'B'); UPDATE t SET v = 'B' WHERE id = 1;
                          DELETE FROM t WHERE id = 2""")
        reload = pool.submit(instance.sender.run, "reload", "t")
        wait_until(lambda: target.rows("SELECT FROM t WHERE id = 5"), "the reload")
    reload.result()
    instance.wait()
    assert source.rows("TABLE t ORDER BY id") == [
        (1, "B"), (3, None), (4, None), (5, None), (6, "B")]
    assert_equal(source, target)


def test_peers_have_no_cutover_and_no_repair(both_ways, source):
    source.execute("CREATE TABLE t (id int PRIMARY KEY)")
    home = both_ways().sender
    for command, remedy in [(["cutover"], "strait remove"),
                            (["verify", "--repair"], "strait reload")]:
        result = home.run(*command, check=False)
        assert result.returncode == 1 and "--both-ways" in result.stderr and remedy in result.stderr
