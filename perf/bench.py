"""Measures Strait beside its peers, on throwaway servers.

With no option it drains one pgbench backlog with a native subscription, with `strait replicate`,
and with `send` and `receive` over DPDK memif. Lists are separated by commas, or are "all".
"""
import argparse
import json
import sys
from pathlib import Path
from typing import Callable, Collection

import psycopg

from perf import chart, report
from perf.contenders import PEERS, STRAIT_LINKS, Entry, strait_beside
from perf.measure import Figures, run_once, say
from perf.workloads import WORKLOADS, Workload
from tests.rig.system import ROOT, CommandError, run_program


def some_of(choices: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = list(choices) if text == "all" else [name for name in text.split(",") if name]
        for name in names:
            if name not in choices:
                raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(choices)}")
        return list(dict.fromkeys(names))
    return parse


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("--matrix", action="store_true",
                        help="all rows and peers, through replicate, memif and tcp")
    lists: dict[str, Collection[str]] = {"rows": WORKLOADS, "peers": PEERS, "links": STRAIT_LINKS}
    for flag, choices in lists.items():
        parser.add_argument(f"--{flag}", type=some_of(choices), help=", ".join(choices))
    parser.add_argument("--runs", type=int, default=3, help="take the median of so many (3)")
    parser.add_argument("--scale", type=float, default=1, help="multiplies every size (1)")
    parser.add_argument("--profile", action="store_true",
                        help="sample one more run of replicate with perf, as root")
    parser.add_argument("--json", action="store_true", help="print JSON instead of tables")
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench",
                        help="the folder for results.md, results.json and chart.svg (build/bench)")
    parser.set_defaults(rows=["pgbench"], peers=["native"], links=["replicate", "memif"])
    if parser.parse_args().matrix:
        parser.set_defaults(rows=list(WORKLOADS), peers=list(PEERS),
                            links=["replicate", "memif", "tcp"])
    arguments = parser.parse_args()
    if arguments.runs < 1 or not arguments.scale > 0:
        parser.error("--runs and --scale must be above 0")
    return arguments


def measure_row(workload: Workload, entries: list[Entry], runs: int, scale: float) -> report.Report:
    taken: dict[str, list[Figures]] = {entry.name: [] for entry in entries}
    for number in range(runs):
        say(f"{workload.title}: run {number + 1} of {runs}")
        for servers in dict.fromkeys(entry.servers for entry in entries):
            group = [entry for entry in entries if entry.servers == servers]
            first = number % len(group)  # so that nobody always goes first
            for name, figures in run_once(workload, group[first:] + group[:first], scale).items():
                taken[name].append(figures)
    return report.summarize(workload, scale, entries, taken)


def profile_row(workload: Workload, scale: float) -> report.Report:
    """A run of its own, since sampling slows what it samples."""
    say(f"{workload.title}: profile")
    profile: report.Report = {}
    run_once(workload, [STRAIT_LINKS["replicate"]], scale, profile)
    return profile


def main() -> int:
    arguments = parse_arguments()
    entries = [entry for name in arguments.peers for entry in PEERS[name]()]
    beside = strait_beside(entries) if "replicate" in arguments.links else []
    entries += [STRAIT_LINKS[name] for name in arguments.links] + beside
    whole = {"machine": report.machine(), "runs": arguments.runs, "scale": arguments.scale,
             "rows": [], "failed": []}
    arguments.output.mkdir(parents=True, exist_ok=True)
    for workload in (WORKLOADS[name] for name in arguments.rows):
        able = [entry for entry in entries if entry.can_do(workload)]
        try:
            whole["rows"].append(measure_row(workload, able, arguments.runs, arguments.scale))
            if arguments.profile and workload.kind != "lag":
                whole["rows"][-1]["profile"] = profile_row(workload, arguments.scale)
        except (CommandError, TimeoutError, psycopg.Error) as error:
            say(f"{workload.title} failed: {error}")
            whole["failed"].append(workload.name)
        # After each row, so that an interrupted matrix leaves what it has measured.
        (arguments.output / "results.json").write_text(json.dumps(whole, indent=2) + "\n")
        (arguments.output / "results.md").write_text(report.markdown(whole))
        (arguments.output / "chart.svg").write_text(chart.draw(whole))
    print(json.dumps(whole, indent=2) if arguments.json else report.markdown(whole))
    return 1 if whole["failed"] else 0


if __name__ == "__main__":
    sys.exit(run_program(main))
