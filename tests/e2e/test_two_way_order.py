"""Among three peers, DDL keeps its place between the changes that come by other trails."""
import re

import pytest

from tests.rig.compare import assert_equal
from tests.rig.faults import add_parameters
from tests.rig.shell import Shell
from tests.rig.waiting import wait_until

REWRITE = "ALTER TABLE t ALTER v TYPE bigint USING v * 100"
WRITES = """INSERT INTO t VALUES (3, 300); UPDATE t SET v = 7 WHERE id = 1;
            DELETE FROM t WHERE id = 2"""


class Trio:
    def __init__(self, instance, peers):
        self.instance, self.peers, self.shell = instance, peers, Shell(instance.sender)
        self.beats = 0

    def run(self, place, sql, seen_by):
        """Runs it on one peer, and waits until another has it. Peers are numbered from 1."""
        self.beats += 1
        self.peers[place - 1].execute(f"INSERT INTO beats VALUES ({self.beats}); {sql}")
        wait_until(lambda: self.has_last(seen_by), f"peer {seen_by} to have it")

    def has_last(self, place):
        return self.beats in self.peers[place - 1].column("TABLE beats")

    def await_waiting(self, group, laggard):
        """Fails if the third peer takes the last transaction instead."""
        wait_until(lambda: self.has_last(3) or
                   re.match(f"waiting for ({laggard}),", self.shell.group(group)["activity"]),
                   f"{group} to wait")
        assert not self.has_last(3)

    def converge(self):
        self.shell.attempt("START ER *")
        self.instance.wait()
        for peer in self.peers[1:]:
            assert_equal(self.peers[0], peer)
        assert "ERROR" not in self.instance.sender.events()
        return self.peers[2].rows("SELECT id, v FROM t ORDER BY id")


@pytest.fixture
def trio(both_ways, new_database, source, target):
    source.execute("""CREATE TABLE t (id int PRIMARY KEY, v int); CREATE TABLE beats (n int);
                      INSERT INTO t VALUES (1, 1), (2, 2)""")
    third = new_database("target")
    return Trio(both_ways(third), [source, target, third])


@pytest.mark.parametrize("ddl, rows", [
    (REWRITE, [(1, 7), (3, 300)]),
    ("ALTER TABLE t DROP v; ALTER TABLE t ADD v int", [(1, 7), (3, 300)]),
    ("DROP TABLE t; CREATE TABLE t (id int PRIMARY KEY, v int)", [(3, 300)]),
], ids=["rewrite", "column", "table"])
def test_a_write_waits_for_the_ddl_that_it_followed(trio, ddl, rows):
    trio.shell("STOP rstrait13")
    trio.run(1, ddl, seen_by=2)
    trio.run(2, WRITES, seen_by=1)
    trio.await_waiting("RSTRAIT23", "RSTRAIT13")
    trio.shell("STOP rstrait23\nSTART rstrait23")
    trio.await_waiting("RSTRAIT23", "RSTRAIT13")
    assert trio.converge() == rows


def test_ddl_waits_for_the_writes_that_it_followed(trio):
    trio.shell("STOP rstrait23")
    trio.run(2, WRITES, seen_by=1)
    trio.run(1, REWRITE, seen_by=2)
    trio.await_waiting("RSTRAIT13", "RSTRAIT23|another Replicat")  # It may have applied nothing.
    assert trio.converge() == [(1, 700), (3, 30000)]


@pytest.mark.parametrize("parameter", [None, "REPERROR (23514, DISCARD)"])
def test_two_backlogs_that_wait_for_each_other_take_turns(trio, parameter):
    for group in ["RSTRAIT13", "RSTRAIT23"] if parameter else []:
        add_parameters(trio.instance.sender, group, parameter)
    trio.shell("STOP rstrait13\nSTOP rstrait23")
    for place, other in [(1, 2), (2, 1)] * 3:
        trio.run(place, "UPDATE t SET v = v + 1", seen_by=other)
        trio.run(place, "ALTER TABLE t ALTER v TYPE bigint USING v * 10", seen_by=other)
    assert trio.converge() == [(1, 2111110), (2, 3111110)]


def test_a_write_may_overtake_a_truncate(trio):
    trio.shell("STOP rstrait13")
    trio.run(1, "TRUNCATE t; INSERT INTO t VALUES (1, 1), (2, 2)", seen_by=2)
    trio.run(2, WRITES, seen_by=3)
    assert trio.converge() == [(1, 7), (3, 300)]


def test_a_write_waits_for_the_load_that_brought_its_table(trio):
    trio.shell("STOP rstrait13")
    trio.peers[0].execute("""CREATE TEMP TABLE mould (id int PRIMARY KEY);
                             CREATE TABLE loaded (LIKE mould INCLUDING ALL);
                             INSERT INTO loaded VALUES (1)""")
    wait_until(lambda: trio.peers[1].value(
        "SELECT to_regclass('loaded') IS NOT NULL AND NOT strait.is_held(to_regclass('loaded'))"),
        "peer 2 to open the table")
    trio.run(2, "UPDATE loaded SET id = 2", seen_by=1)
    trio.await_waiting("RSTRAIT23", "RSTRAIT13")
    trio.converge()
    assert trio.peers[2].column("TABLE loaded") == [2]
