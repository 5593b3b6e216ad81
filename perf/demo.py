"""Replicates pgbench between two throwaway servers over DPDK memif, and compares them."""
import argparse
import shlex
import sys
import tempfile
import time
from pathlib import Path

from perf import probe
from tests.rig import pgbench
from tests.rig.compare import row_differences, schema_differences
from tests.rig.instance import Instance
from tests.rig.postgres import Database, Server
from tests.rig.system import run_program, words

SCALE = 5


def step(text: str) -> None:
    print(f"\n== {text}", flush=True)


def show_commands(instance: Instance) -> None:
    for command in instance.commands.values():
        line = shlex.join(words(["strait", *command]))
        for database in instance.source, instance.target:
            line = line.replace(f":{database.password}", "")
        print(f"$ {line}")


def watch(instance: Instance, seconds: int) -> None:
    """Rate and lag are taken from the databases, not from Strait's own counters."""
    print(f"{'second':>6} {'transactions/s':>15} {'lag, median':>12} {'lag, worst':>11}")
    rows, then = pgbench.history_rows(instance.target), time.monotonic()
    for second in range(1, seconds + 1):
        lag = probe.sample_lag(instance.source, instance.target, 1, instance.check)
        earlier, before = rows, then
        rows, then = pgbench.history_rows(instance.target), time.monotonic()
        print(f"{second:6} {(rows - earlier) / (then - before):15,.0f} "
              f"{lag['lag_p50_ms']:9.1f} ms {lag['lag_max_ms']:8.1f} ms", flush=True)


def prove_equal(source: Database, target: Database) -> bool:
    print(f"{'table':18} {'source rows':>12} {'target rows':>12}")
    for table in "accounts", "branches", "tellers", "history":
        counts = (side.value(f"SELECT count(*) FROM pgbench_{table}") for side in (source, target))
        print(f"pgbench_{table:10}", *(f"{count:12,}" for count in counts))
    differences = row_differences(source, target) + schema_differences(source, target)
    print(*differences or ["Source and target are equal: every row and every definition."],
          sep="\n")
    return not differences


def replicate(instance: Instance, rate: int, seconds: int) -> bool:
    step(f"Starting pgbench at {rate:,} transactions/s, and Strait over DPDK memif")
    with pgbench.load(instance.source, rate, clients=4):
        show_commands(instance)
        started = time.monotonic()
        instance.start().wait()
        print(f"Schema, rows and indexes were loaded in {time.monotonic() - started:.1f} s.")
        step("Streaming")
        watch(instance, seconds)
        for home in reversed(instance.homes):
            print(f"\n$ strait status --home {home.path}\n{home.run('status').stdout}", end="")
    step("Stopping pgbench, and comparing both sides with SQL checksums")
    instance.wait()
    equal = prove_equal(instance.source, instance.target)
    step("Removing Strait, and both servers")
    instance.remove()
    return equal


def main() -> int:
    parser = argparse.ArgumentParser(prog="./run demo", description=__doc__)
    parser.add_argument("--seconds", type=int, default=10, help="how long to stream (10)")
    parser.add_argument("--rate", type=int, default=1000, help="transactions a second (1000)")
    arguments = parser.parse_args()
    step("Starting two PostgreSQL servers, with pgbench's tables on the first")
    with (Server() as sources, Server() as targets,
          tempfile.TemporaryDirectory(prefix="strait-") as folder):
        source, target = sources.create_database(), targets.create_database()
        pgbench.initialize(source, SCALE)
        source.execute(probe.TABLE)
        print(f"PostgreSQL {sources.version}: source on port {sources.port}, "
              f"target on port {targets.port}")
        with Instance(Path(folder), source, target, "memif") as instance:
            return 0 if replicate(instance, arguments.rate, arguments.seconds) else 1


if __name__ == "__main__":
    sys.exit(run_program(main))
