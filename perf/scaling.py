"""Times start-up and the tools at one size and at ten times that size.

Time should grow about tenfold at most, and no process should pass 256 MB.
"""
import argparse
import json
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterator

from perf import report
from perf.bench import some_of
from perf.contenders import PATIENCE
from perf.measure import say
from perf.workloads import FILLED_ITEMS, scaled, transactions
from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.instance import Instance
from tests.rig.postgres import Server
from tests.rig.shell import Shell
from tests.rig.system import run_program

# pg_dump locks every table in one transaction.
SETTINGS = {"max_locks_per_transaction": "512"}


class Stopwatch:
    """Gathers the seconds of each named step, and the largest process of the instance after it."""

    def __init__(self, instance: Instance) -> None:
        self.instance = instance
        self.steps: dict[str, dict[str, float]] = {}

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self.steps[name] = {"seconds": time.monotonic() - started}
        if peaks := [process.peak_bytes() for process in self.instance.processes()]:
            self.steps[name]["peak_mb"] = max(peaks) / 1e6
        say(f"  {name}: {self.steps[name]['seconds']:.2f} s")

    def restart(self) -> None:
        self.instance.stop()
        with self.step("restart"):
            self.instance.start().wait(PATIENCE)

    @contextmanager
    def tool(self, name: str) -> Iterator[None]:
        """A step of one command, whose own memory counts too."""
        home = self.instance.sender
        kilobytes = home.path.with_suffix(".peak")
        home.wrapper = ["time", "--format=%M", "--output", kilobytes]
        with self.step(name):
            yield
        home.wrapper = []
        self.steps[name]["tool_mb"] = int(kilobytes.read_text()) * 1024 / 1e6

    def verb(self, verb: str, *arguments: Any) -> None:
        with self.tool(verb):
            self.instance.sender.run(verb, *arguments, timeout=PATIENCE)


def with_tables(watch: Stopwatch, count: int) -> None:
    instance = watch.instance
    transactions("""
        EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, hits int)', i);
        EXECUTE format('INSERT INTO t%s VALUES (1, 0)', i)""")(instance.source, count)
    with watch.step("first start"):
        instance.start().wait(PATIENCE)
    watch.restart()
    transactions("EXECUTE format('UPDATE t%s SET hits = 1', i)")(instance.source, count)
    with watch.step("a change to each"):
        instance.wait(PATIENCE)
    watch.verb("verify")
    assert_equal(instance.source, instance.target)


def with_rows(watch: Stopwatch, count: int) -> None:
    instance = watch.instance
    instance.source.execute(FILLED_ITEMS.format(rows=count))
    instance.start().wait(PATIENCE)
    instance.source.execute("UPDATE items SET hits = 1")
    instance.wait(PATIENCE)
    watch.verb("verify")
    with watch.step("checksums in SQL, for comparison"):
        assert_equal(instance.source, instance.target)
    watch.verb("logdump", "--count", instance.sender.path / "dirdat/lt")


def with_trail_files(watch: Stopwatch, count: int) -> None:
    instance = watch.instance
    instance.source.execute(FILLED_ITEMS.format(rows=1))
    instance.start().wait()
    # An idle Extract would start each file only with its next heartbeat.
    with pgbench.load(instance.source, rate=500, script="UPDATE items SET hits = hits + 1"):
        for _ in range(count):
            Shell(instance.sender)("SEND ESTRAIT, ROLLOVER")
    instance.wait()
    watch.restart()
    watch.verb("status")
    watch.verb("logdump", "--count", instance.sender.path / "dirdat/lt")


def with_groups(watch: Stopwatch, count: int) -> None:
    shell = Shell(watch.instance.sender)
    shell("".join(f"""ADD EXTRACT E{n}, TRANLOG, BEGIN NOW
                      ADD EXTTRAIL ./dirdat/t{n}x, EXTRACT E{n}
                      ADD REPLICAT R{n}, EXTTRAIL ./dirdat/t{n}x
                      """ for n in range((count + 1) // 2)))
    with watch.tool("INFO ALL"):
        shell("INFO ALL")


CASES: dict[str, tuple[Callable[[Stopwatch, int], None], int]] = {
    "tables": (with_tables, 10_000),
    "rows": (with_rows, 2_000_000),
    "files": (with_trail_files, 1000),
    "groups": (with_groups, 200),
}


def run_case(name: str, count: int) -> dict[str, dict[str, float]]:
    say(f"{count:,} {name}")
    with (Server(None, **SETTINGS) as sources, Server(None, **SETTINGS) as targets,
          tempfile.TemporaryDirectory(prefix="strait-") as folder,
          Instance(Path(folder), sources.create_database(), targets.create_database()) as instance):
        watch = Stopwatch(instance)
        CASES[name][0](watch, count)
    return watch.steps


def run_median(name: str, count: int, runs: int) -> dict[str, dict[str, float]]:
    taken = [run_case(name, count) for _ in range(runs)]
    return {step: report.medians([each[step] for each in taken]) for step in taken[0]}


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m perf.scaling", description=__doc__)
    parser.add_argument("--cases", type=some_of(CASES), default=list(CASES), help=", ".join(CASES))
    parser.add_argument("--runs", type=int, default=3, help="take the median of so many (3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size (1)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    arguments = parser.parse_args()
    if arguments.runs < 1 or not arguments.scale > 0:
        parser.error("--runs and --scale must be above 0")
    rows: list[dict[str, Any]] = []
    for name in arguments.cases:
        count = scaled(CASES[name][1], arguments.scale)
        small, large = (run_median(name, size, arguments.runs)
                        for size in (scaled(count, 0.1), count))
        rows += [{"case": name, "count": count, "step": step, "tenth": small[step],
                  "whole": large[step]} for step in large]
    lines = [[f"{row['count']:,} {row['case']}: {row['step']}", f"{row['tenth']['seconds']:.3f}",
              f"{row['whole']['seconds']:.3f}",
              f"{row['whole']['seconds'] / row['tenth']['seconds']:.1f}x",
              *(report.cell("{:.0f}", row["whole"].get(peak)) for peak in ("peak_mb", "tool_mb"))]
             for row in rows]
    headings = ["", "Seconds at a tenth", "Seconds", "Growth", "Instance MB", "Tool MB"]
    print(json.dumps(rows, indent=2) if arguments.json else report.table([headings, *lines]))
    return 0


if __name__ == "__main__":
    sys.exit(run_program(main))
