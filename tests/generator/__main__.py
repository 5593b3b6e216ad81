"""Replicates random schemas and transactions, and compares source and target.

A seed fixes the tables and statements. Where batches end also depends on timing, so a failure
may take a few tries to come back.
"""
import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.generator.rounds import PARALLEL, Scenario, run_round
from tests.rig.instance import LINKS, Instance
from tests.rig.postgres import QUICK, Server
from tests.rig.system import run_program


def main() -> int:
    parser = argparse.ArgumentParser(prog="python3 -m tests.generator", description=__doc__)
    parser.add_argument("--first", type=int, default=1, help="the first seed (1)")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds (1000)")
    parser.add_argument("--together", type=int, default=20, help="seeds for each instance (20)")
    parser.add_argument("--link", choices=LINKS, default="none")
    parser.add_argument("--kills", action="store_true", help="also kill workers at random")
    parser.add_argument("--ddl", action="store_true", help="mix DDL into the work")
    parser.add_argument("--parallel", action="store_true", help="apply on four connections")
    parser.add_argument("--split", action="store_true", help="cut transactions with MAXTRANSOPS")
    parser.add_argument("--show", action="store_true", help="print the first seed's tables only")
    arguments = parser.parse_args()
    if arguments.show:
        print(*Scenario(arguments.first).definitions, sep=";\n")
        return 0

    seeds = range(arguments.first, arguments.first + arguments.count)
    parameters = "\n".join([PARALLEL] * arguments.parallel + ["MAXTRANSOPS 4"] * arguments.split)
    counts: Counter[str] = Counter({"failed rounds": 0})
    with Server(None, **QUICK) as sources, Server(None, **QUICK) as targets:
        for start in range(0, len(seeds), arguments.together):
            some = seeds[start:start + arguments.together]
            source, target = sources.create_database(), targets.create_database()
            with (tempfile.TemporaryDirectory(prefix="strait-") as folder,
                  Instance(Path(folder), source, target, arguments.link) as instance):
                problems = run_round(instance, some, counts, arguments.kills, arguments.ddl,
                                     parameters)
            print(f"seeds {some[0]} to {some[-1]}: {'FAILED' if problems else 'equal'}", *problems,
                  sep="\n", flush=True)
            counts["failed rounds"] += bool(problems)
            sources.reset()
            targets.reset()
    print(", ".join(f"{count:,} {what}" for what, count in sorted(counts.items())))
    return 1 if counts["failed rounds"] else 0


if __name__ == "__main__":
    sys.exit(run_program(main))
