"""SIGKILL at any moment loses and doubles nothing. STRAIT_TEST_SEED varies the moments."""
import os
import random
import signal
import time

import pytest

from tests.rig import pgbench
from tests.rig.compare import assert_equal, schema_differences
from tests.rig.waiting import wait_until

SEED = os.environ.get("STRAIT_TEST_SEED", "1")

TRAIL_CRASH_POINTS = ["trail-recovered", "trail-file-created", "trail-file-synced",
                      "trail-before-write", "trail-after-sync", "trail-after-head"]


def kill_and_restart(instance, victims):
    print("killing", [victim.command() for victim in victims])
    for victim in victims:
        victim.signal(signal.SIGKILL)
    killed = {victim.pid for victim in victims}
    wait_until(lambda: not killed & {each.pid for each in instance.processes()}, "them to die")
    instance.start()


def own_processes(instance):
    """Without pg_dump, whose death is an error to report and not a crash to recover from."""
    return [each for each in instance.processes() if each.read("comm").strip() != "pg_dump"]


def await_progress(target):
    rows = pgbench.history_rows(target)
    wait_until(lambda: pgbench.history_rows(target) > rows, "changes to arrive again")


@pytest.mark.parametrize("link", ["none", "tcp", "memif"])
def test_kills_during_the_load(new_instance, source, target, link):
    chance = random.Random(f"{SEED} {link}")
    pgbench.initialize(source, scale=2)
    instance = new_instance(source, target, link)
    with pgbench.load(source, rate=300):
        instance.start()
        for turn in range(6):
            time.sleep(chance.uniform(0, 0.15 * (turn + 1)))
            living = own_processes(instance)
            kill_and_restart(instance, living if turn % 3 == 2 else [chance.choice(living)])
        instance.wait()
    instance.wait()
    assert_equal(source, target)
    assert schema_differences(source, target) == []


@pytest.mark.parametrize("link", ["none", "quic", "memif"])
def test_kills_while_streaming(new_instance, source, target, link):
    chance = random.Random(f"{SEED} {link}")
    pgbench.initialize(source)
    instance = new_instance(source, target, link).start()
    instance.wait()
    # Each process once, by its command, and then all of them together.
    turns = sorted({process.command() for process in instance.processes()})
    chance.shuffle(turns)
    with pgbench.load(source, rate=500), pgbench.balances_watched(target):
        for command in [*turns, ""]:
            time.sleep(chance.uniform(0, 0.2))
            victims = [each for each in instance.processes() if command in ("", each.command())]
            assert victims
            kill_and_restart(instance, victims)
            await_progress(target)
    instance.wait()
    assert_equal(source, target)


def test_a_crash_at_each_durability_boundary_of_both_trails(new_instance, source, target):
    source.execute("CREATE TABLE tally (n serial)")
    instance = new_instance(source, target, "tcp")
    points = [home.arm_crash(name) for home in instance.homes for name in TRAIL_CRASH_POINTS[:3]]
    instance.start().wait()
    for name in TRAIL_CRASH_POINTS[3:]:
        points += [home.arm_crash(name) for home in instance.homes]
        source.execute("INSERT INTO tally DEFAULT VALUES")
        instance.wait()
    assert [point for point in points if point.exists()] == []
    assert_equal(source, target)
