"""Runs pgbench through `send` and `receive`, with a random fault every few seconds.

It passes if both databases end equal, and if no kind of process uses clearly more memory or more
descriptors in the last third of the run than in the first. Faults that would restart every process
are kept to the middle third, so that the others show what long-lived processes gather.
"""
import argparse
import os
import random
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from contextlib import ExitStack, suppress
from itertools import pairwise
from pathlib import Path
from typing import Callable

from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.faults import flip_a_bit, trail_files
from tests.rig.home import Home
from tests.rig.instance import LINKS, Instance
from tests.rig.postgres import Database, Server
from tests.rig.system import CommandError, Process

CRASH_POINTS = ["trail-before-write", "trail-after-sync", "trail-after-head"]
MEMORY_SLACK, DESCRIPTOR_SLACK = 16 << 20, 2


class Soak:
    def __init__(self, instance: Instance, seed: int, rate: int) -> None:
        self.instance, self.rate = instance, rate
        self.random = random.Random(seed)
        self.load = ExitStack()
        self.counts: Counter[str] = Counter()
        self.fault_times: list[float] = []
        self.arrivals: dict[int, float] = {}  # when the target was first seen with that many rows
        # By kind of process and third of the run: resident bytes and descriptors.
        self.samples: dict[str, dict[int, list[tuple[int, int]]]] = defaultdict(
            lambda: defaultdict(list))

    def restart_load(self) -> None:
        self.stop_load()
        self.load.enter_context(pgbench.load(self.instance.source, self.rate))

    def stop_load(self) -> None:
        with suppress(CommandError):  # a fault may have ended it
            self.load.close()

    def any_home(self) -> Home:
        return self.random.choice(self.instance.homes)

    def any_database(self) -> Database:
        return self.random.choice([self.instance.source, self.instance.target])

    def any_process(self) -> Process:
        return self.random.choice(self.instance.processes())

    def kill_a_process(self) -> None:
        self.any_process().signal(signal.SIGKILL)

    def kill_a_host(self) -> None:
        self.any_home().kill()

    def reach_a_crash_point(self) -> None:
        self.any_home().arm_crash(self.random.choice(CRASH_POINTS))

    def freeze_a_process(self) -> None:
        """Further faults come while it is frozen. The longest time outlasts a link's patience."""
        process = self.any_process()
        process.signal(signal.SIGSTOP)
        threading.Timer(self.random.choice([0.5, 1, 2, 12]), process.signal,
                        [signal.SIGCONT]).start()

    def crash_a_server(self) -> None:
        server = self.any_database().server
        server.stop(immediate=True)
        server.start()
        self.restart_load()

    def end_the_sessions(self) -> None:
        self.any_database().execute("""
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND pid <> pg_backend_pid()""")
        self.restart_load()

    def damage_the_remote_trail(self) -> None:
        """In the file that the Replicat reads again when it reconnects."""
        with suppress(IndexError, FileNotFoundError):  # a repair is under way
            file = trail_files(self.instance.receiver, "rt")[-1]
            flip_a_bit(file, self.random.randrange(file.stat().st_size + 1))

    def sample(self, third: int) -> None:
        self.arrivals.setdefault(pgbench.history_rows(self.instance.target), time.monotonic())
        for home in self.instance.homes:
            for process in home.processes():
                command = process.command().split()
                with suppress(OSError, IndexError):
                    kind = ("link" if command[0].endswith("link") else
                            command[-1] if command[1] == "worker" else "manager")
                    resident = int(process.read("statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")
                    descriptors = len(os.listdir(f"/proc/{process.pid}/fd"))
                    self.samples[f"{home.path.name} {kind}"][third].append((resident, descriptors))

    def run(self, seconds: float) -> None:
        mild: list[Callable[[], None]] = [self.freeze_a_process, self.crash_a_server,
                                          self.end_the_sessions, self.damage_the_remote_trail]
        deadly = [self.kill_a_process, self.kill_a_host, self.reach_a_crash_point]
        start = last_fault = time.monotonic()
        with self.load:
            self.restart_load()
            while (third := int(3 * (time.monotonic() - start) / seconds)) < 3:
                time.sleep(max(last_fault + self.random.uniform(1, 5) - time.monotonic(), 0.5))
                self.sample(third)
                self.instance.start()
                fault = self.random.choice(mild + 2 * deadly if third == 1 else mild)
                self.counts[fault.__name__.replace("_", " ")] += 1
                self.fault_times.append(last_fault := time.monotonic())
                fault()
            self.stop_load()

    def print_pace(self) -> None:
        gaps = [later - earlier for earlier, later in pairwise(self.fault_times)]
        stalls = pairwise([*self.arrivals.values(), self.fault_times[-1]])
        print(f"a fault came every {statistics.mean(gaps):.1f} s, {max(gaps):.1f} s apart at most;",
              f"the target stood still for {max(b - a for a, b in stalls):.0f} s at most")

    def is_flat(self) -> bool:
        flat = True
        for kind, thirds in sorted(self.samples.items()):
            (memory, files), (later_memory, later_files) = (
                [float(statistics.median(column)) for column in zip(*thirds[third])]
                for third in (0, 2))
            grew = later_memory > memory + MEMORY_SLACK or later_files > files + DESCRIPTOR_SLACK
            print(f"{kind:18}{memory / 2**20:5.0f} to {later_memory / 2**20:3.0f} MiB, "
                  f"{files:3.0f} to {later_files:3.0f} descriptors", "GREW" if grew else "")
            flat &= not grew
        return flat


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run soak", description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--link", choices=LINKS[1:], default="memif")
    parser.add_argument("--rate", type=int, default=500, help="transactions a second")
    parser.add_argument("--seed", type=int, default=random.randrange(1 << 32))
    arguments = parser.parse_args()
    print(f"seed {arguments.seed}", flush=True)
    with ExitStack() as stack:
        source, target = (stack.enter_context(Server()).create_database() for _ in range(2))
        pgbench.initialize(source)
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="strait-")))
        instance = stack.enter_context(Instance(folder, source, target, arguments.link)).start()
        instance.wait()
        soak = Soak(instance, arguments.seed, arguments.rate)
        soak.run(60 * arguments.minutes)
        instance.start().wait(600)
        assert_equal(source, target)
        print(f"equal after {pgbench.history_rows(target)} transactions and these faults:",
              *(f"{count:5} {name}" for name, count in sorted(soak.counts.items())), sep="\n")
        soak.print_pace()
        flat = soak.is_flat()
    sys.exit(0 if flat else 1)


if __name__ == "__main__":
    main()
