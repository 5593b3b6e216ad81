"""`strait verify` finds exactly the rows that differ, however busy the source, and mends them."""
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.waiting import wait_until

TABLES = """
    CREATE TABLE part (id int PRIMARY KEY, name text);
    INSERT INTO part SELECT g, 'part ' || g FROM generate_series(1, 30000) g;
    CREATE TABLE hot (id int PRIMARY KEY, hits int, manual text);
    ALTER TABLE hot ALTER manual SET STORAGE EXTERNAL;
    INSERT INTO hot SELECT g, 0, repeat('m', 5000) FROM generate_series(1, 8) g;
    CREATE TABLE tick (n int, note text);
    INSERT INTO tick VALUES (-1, NULL), (-1, NULL), (-2, 'once');
    CREATE TABLE gauge (id int, level int);
    INSERT INTO gauge SELECT g, 0 FROM generate_series(1, 8) g"""
# The clients never wait for each other, so their commits can show out of order.
TRAFFIC = """
    BEGIN;
    UPDATE hot SET hits = hits + 1 WHERE id = :client_id + 1;
    UPDATE gauge SET level = level + 1 WHERE id = :client_id + 1;
    INSERT INTO tick VALUES (:client_id);
    COMMIT;"""


def verify(home, *options):
    result = home.run("verify", "--json", *options, check=False)
    assert result.stdout, result.stderr
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["equal"] else 1)
    return {table["table"].removeprefix("public."): table for table in report["tables"]}


def unequal(tables):
    return {name: (table["verdict"],
                   *(f"{row['kind']} {row['key']}" for row in table["differences"]))
            for name, table in tables.items() if table["verdict"] != "equal"}


@pytest.mark.parametrize("link", ["none", "quic"])
def test_a_busy_source_gives_no_false_alarm_and_hides_nothing(new_instance, source, target, link):
    source.execute(TABLES)
    instance = new_instance(source, target, link).start()
    instance.wait()
    with pgbench.load(source, rate=1500, clients=8, script=TRAFFIC):
        for home in instance.homes * 3:
            assert unequal(verify(home)) == {}
        target.execute("""
            DELETE FROM part WHERE id = 17; UPDATE part SET name = NULL WHERE id = 20000;
            INSERT INTO part VALUES (30001, 'stray');
            DELETE FROM tick WHERE ctid = (SELECT min(ctid) FROM tick WHERE n = -1);
            INSERT INTO tick VALUES (-2, '')""")
        target.execute("UPDATE hot SET manual = 'torn' WHERE id = 3")
        expected = {"part": ("missing (17)", "changed (20000)", "extra (30001)"),
                    "hot": ("changed (3)",), "tick": ("missing (-1,)", 'extra (-2,"")')}
        assert unequal(verify(instance.receiver)) == {
            name: ("different", *keys) for name, keys in expected.items()}
        text = instance.sender.run("verify", "--table", "part", check=False)
        assert text.returncode == 1 and "public.part (id)=(20000)" in text.stdout
        assert "public.hot" not in text.stdout

        repaired = verify(instance.sender, "--repair")
        assert unequal(repaired) == {name: ("repaired", *keys) for name, keys in expected.items()}
        assert {repaired[name]["repair"] for name in expected} == {"keys"}
    instance.wait()
    assert_equal(source, target)


def test_lag_open_transactions_and_truncation_raise_no_alarm(source, target, instance):
    source.execute(TABLES)
    instance.start().wait()
    with (ThreadPoolExecutor() as pool, source.connect(autocommit=False) as idle,
          target.connect(autocommit=False) as blocker):
        idle.execute("DELETE FROM part WHERE id < 100")
        blocker.execute("LOCK hot IN SHARE MODE")
        source.execute("UPDATE hot SET hits = 1")
        report = pool.submit(verify, instance.sender)
        wait_until(lambda: target.rows("SELECT FROM pg_locks WHERE NOT granted"), "the lag")
        blocker.rollback()
        assert unequal(report.result()) == {}
        with pgbench.load(source, rate=20, clients=1,
                          script="TRUNCATE tick; INSERT INTO tick VALUES (random() * 1000);"):
            for _ in range(3):
                assert verify(instance.sender)["tick"]["verdict"] in ("equal", "not compared")


def test_many_differences_are_sampled_and_mended_by_a_reload(source, target, instance):
    source.execute(TABLES)
    instance.start().wait()
    target.execute("UPDATE part SET name = 'wrong' WHERE id % 2 = 0")
    part = verify(instance.sender, "--repair")["part"]
    assert (part["verdict"], part["repair"], part["complete"]) == ("repaired", "reload", False)
    assert {int(row["key"].strip("()")) % 2 for row in part["differences"]} == {0}
    assert_equal(source, target)


def test_a_table_that_cannot_be_read_fails(source, target, instance):
    source.execute(TABLES)
    instance.start().wait()
    target.execute("DROP TABLE gauge; ALTER TABLE hot DROP manual")
    tables = verify(instance.sender)
    assert unequal(tables) == {"gauge": ("failed",), "hot": ("failed",)}
    assert "manual" in tables["hot"]["reason"]
    assert "matches" in instance.sender.run("verify", "--table", "nowhere", check=False).stderr
    instance.stop()
    assert "not running" in instance.sender.run("verify", check=False).stderr


def test_renamed_tables_are_compared_and_filtered_ones_named(pipeline, source, target):
    source.execute(TABLES)
    target.execute("""CREATE TABLE piece (name text, id int PRIMARY KEY);
                      CREATE TABLE hot (id int PRIMARY KEY, hits int, manual text);
                      CREATE TABLE gauge (id int, level int)""")
    pipeline.start(
        tables="TABLE public.part; TABLE public.hot; TABLE public.gauge, WHERE (id < 3);",
        maps="""MAP public.part, TARGET public.piece; MAP public.gauge, TARGET public.gauge;
                MAP public.hot, TARGET public.hot, FILTER (id > 4);""").wait()
    target.execute("DELETE FROM piece WHERE id = 5")
    assert unequal(verify(pipeline.home, "--repair")) == {
        "piece": ("repaired", "missing (5)"), "hot": ("not compared",), "gauge": ("not compared",)}
    assert target.rows("SELECT (SELECT count(*) FROM piece), count(*) FROM hot") == [(30000, 4)]
