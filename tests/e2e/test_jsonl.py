"""The jsonl target."""
import json
from types import SimpleNamespace

import pytest

from tests.rig import pgbench
from tests.rig.waiting import wait_until


@pytest.fixture
def writer(new_instance, source, folder):
    """`replicate` into files of one megabyte, not yet started."""
    return new_instance(source, SimpleNamespace(uri=f"jsonl:{folder}/out?megabytes=1"))


def events(folder):
    return [json.loads(line) for file in sorted((folder / "out").glob("*.jsonl"))
            for line in file.read_bytes().splitlines()]


def test_events_have_the_envelope(writer, source, folder):
    source.execute(r"""CREATE TABLE t
        (id int PRIMARY KEY, ok bool, n numeric, f float8, b bytea, s text);
        INSERT INTO t VALUES (1, true, 1.50, 'NaN', '\x00ff', E'"é\t\\')""")
    writer.start().wait()
    source.execute("INSERT INTO t (id, f) VALUES (2, 1e30); UPDATE t SET id = 3 WHERE id = 2;"
                   "DELETE FROM t WHERE id = 3; TRUNCATE t")
    writer.wait()
    read, created, updated, deleted, truncated = found = events(folder)
    assert [event["op"] for event in found] == list("rcudt")
    assert read["after"] == {"id": 1, "ok": True, "n": "1.50", "f": "NaN", "b": "00ff",
                             "s": '"é\t\\'}
    assert (created["before"], created["after"]["f"]) == (None, 1e30)
    assert (updated["before"]["id"], updated["after"]["id"], deleted["after"]) == (2, 3, None)
    assert (read["source"]["snapshot"], truncated["source"]["table"]) == ("true", "t")
    writer.stop()
    writer.remove()
    assert len(events(folder)) == 5


def test_each_row_is_written_once_through_a_load_and_crashes(writer, source, folder):
    pgbench.initialize(source)
    with pgbench.load(source):
        writer.start()
        for point in ["replicat-before-commit", "replicat-after-commit"] * 2:
            armed = writer.sender.arm_crash(point)
            wait_until(lambda: not armed.exists(), point)
    writer.wait()
    accounts, history = {}, 0
    for event in events(folder):
        history += event["source"]["table"] == "pgbench_history"
        if event["source"]["table"] == "pgbench_accounts":
            assert (event["after"]["aid"] in accounts) == (event["op"] == "u")
            accounts[event["after"]["aid"]] = event["after"]["abalance"]
    assert accounts == dict(source.rows("SELECT aid, abalance FROM pgbench_accounts"))
    assert history == source.value("SELECT count(*) FROM pgbench_history")
    assert len(list((folder / "out").glob("*.jsonl"))) > 1
    assert not list((folder / "out").glob(".load-*"))


def test_verify_names_the_group_that_it_cannot_compare(writer, source):
    source.execute("CREATE TABLE t (id int PRIMARY KEY)")
    writer.start().wait()
    result = writer.sender.run("verify", check=False)
    assert "*.*: not compared: RSTRAIT writes to files" in result.stdout
    assert "none of the tables could be compared" in result.stderr
