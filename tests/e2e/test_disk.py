"""The trail's disk in a running instance: its thread, a refused io_uring, and no space."""
import os
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.rig.compare import assert_equal
from tests.rig.system import run
from tests.rig.waiting import wait_until

NOISE = "INSERT INTO noise SELECT gen_random_uuid() FROM generate_series(1, 20000)"


@pytest.fixture
def source(source):
    source.execute(f"CREATE TABLE noise (id uuid); {NOISE}")
    return source


def test_each_trail_has_a_pinned_writer(new_instance, source, target):
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    for home in instance.homes:
        writers = [int(task.name) for process in home.processes()
                   for task in Path(f"/proc/{process.pid}/task").iterdir()
                   if process.read(f"task/{task.name}/comm") == "trail-writer\n"]
        assert len(writers) == 1
        cpus = os.sched_getaffinity(writers[0])
        assert f"runs on CPU {min(cpus)} on NUMA node" in home.events()
        core = Path(f"/sys/devices/system/cpu/cpu{min(cpus)}/topology/core_cpus").read_text()
        assert all(int(core.replace(",", ""), 16) >> cpu & 1 for cpu in cpus)


def test_a_refused_io_uring_is_said_once(instance, source, target):
    instance.sender.wrapper = [sys.executable, Path(__file__).parent / "without_io_uring.py"]
    instance.start().wait()
    source.execute(NOISE)
    instance.wait()
    assert_equal(source, target)
    assert instance.sender.events().count("io_uring") == 1
    assert instance.sender.output().count("io_uring") == 1


@pytest.mark.parametrize("side", ["sender", "receiver"])
def test_a_full_trail_disk_loses_nothing(new_instance, source, target, cleanup, side):
    instance = new_instance(source, target, "tcp")
    home = getattr(instance, side)
    trails = home.path / "dirdat"
    trails.mkdir(parents=True)
    if run("mount", "-t", "tmpfs", "-o", "size=8m", "trails", trails, check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    cleanup.callback(run, "umount", "--lazy", trails)
    instance.start().wait()

    with suppress(OSError), open(trails / "ballast", "wb", buffering=0) as ballast:
        for _ in range(8):
            ballast.write(bytes(1 << 20))

    def is_full():
        source.execute(NOISE)
        return "No space left" in home.events()

    wait_until(is_full, "the disk to fill", interval=0.1)
    wait_until(lambda: "RETRYING" in home.run("status").stdout, "the state")
    source.execute(NOISE)
    wait_until(lambda: "waiting for disk space" in instance.sender.run(
        "wait", "--timeout", 0.2, check=False).stderr, "a timeout with the cause")
    run("mount", "-o", "remount,size=1g", trails)
    instance.wait()
    assert_equal(source, target)
    assert "has room again" in home.events()
