"""Times a cutover under load: from the last commit on the source to the first on the target.

It runs at two sizes, since that time should not grow with the database. It should be under 2 s.
"""
import argparse
import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from perf import report
from perf.contenders import PATIENCE
from perf.measure import say
from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.instance import LINKS, Instance
from tests.rig.postgres import Server, installations, major_version
from tests.rig.system import run_program
from tests.rig.traffic import Writers

GOAL = 2.0  # seconds


def time_cutover(instance: Instance, options: list[str]) -> dict[str, float]:
    source, target, home = instance.source, instance.target, instance.sender
    instance.start().wait(PATIENCE)
    with Writers(source, target, pgbench.TRANSACTION) as writers:
        began = time.monotonic()
        home.run("cutover", "--prepare", *options, timeout=PATIENCE)
        prepared = time.monotonic() - began
        rate = writers.commits[source] / prepared
        home.run("cutover", *options, timeout=PATIENCE)
        writers.move()
    if pgbench.history_rows(target) != writers.commits[source] + writers.commits[target]:
        raise AssertionError("the target does not hold exactly the acknowledged transactions")
    if options:
        instance.wait(PATIENCE)
        assert_equal(source, target)
    return {"rate": rate, "prepare": prepared, "gap": writers.first[target] - writers.last[source]}


def run_once(scale: int, link: str, options: list[str]) -> dict[str, float]:
    with (Server(installations()[0]) as old, Server(installations()[-1]) as new,
          tempfile.TemporaryDirectory(prefix="strait-") as folder,
          Instance(Path(folder), old.create_database(), new.create_database(), link) as instance):
        pgbench.initialize(instance.source, scale)
        result = time_cutover(instance, options)
    say(f"scale {scale}: {result['gap']:.3f} s")
    return result


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m perf.cutover", description=__doc__)
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], help="pgbench's (1 10)")
    parser.add_argument("--link", choices=LINKS, default="none")
    parser.add_argument("--reverse", action="store_true", help="cut over with --reverse")
    parser.add_argument("--runs", type=int, default=3, help="of which the median counts (3)")
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    arguments = parser.parse_args()
    say(f"PostgreSQL {major_version(installations()[0])} to {major_version(installations()[-1])}")
    rows = []
    for scale in arguments.scales:
        runs = [run_once(scale, arguments.link, ["--reverse"] if arguments.reverse else [])
                for _ in range(arguments.runs)]
        rows.append({"scale": scale,
                     **{name: statistics.median(run[name] for run in runs) for name in runs[0]}})
    lines = [[f"{row['scale']}", f"{row['rate']:,.0f}", f"{row['prepare']:.2f}",
              f"{row['gap']:.3f}"] for row in rows]
    heading = ["pgbench scale", "Transactions/s", "Seconds to prepare", "Seconds without writes"]
    print(json.dumps(rows, indent=2) if arguments.json else report.table([heading, *lines]))
    return 0 if all(row["gap"] < GOAL for row in rows) else 1


if __name__ == "__main__":
    sys.exit(run_program(main))
