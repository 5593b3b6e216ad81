"""Medians and ratios of the runs, as data and as Markdown tables."""
import os
import statistics
from pathlib import Path
from typing import Any, Optional

from perf.contenders import Entry
from perf.measure import Figures
from perf.workloads import Workload, scaled

Report = dict[str, Any]

JUDGED = "strait replicate"
LAG_GOAL_MS = 10
SOURCE_CPU_GOAL = 0.6
TRAIL_GOAL = 7

# Heading, figure and its format.
CPU_COLUMNS = [("Source CPU s", "source_cpu", "{:.2f}"), ("Own CPU s", "own_cpu", "{:.2f}"),
               ("Target CPU s", "target_cpu", "{:.2f}"), ("Peak MB", "peak_mb", "{:.0f}")]
SPEED_COLUMNS = [("Seconds", "seconds", "{:.2f}"), ("Per second", "rate", "{:,.0f}"),
                 ("Ratio", "ratio", "{:.2f}x"), ("Same version", "version_ratio", "{:.2f}x"),
                 *CPU_COLUMNS]
LAG_COLUMNS = [("Source tx/s", "source_tps", "{:,.0f}"), ("p50 ms", "lag_p50_ms", "{:.1f}"),
               ("p99 ms", "lag_p99_ms", "{:.1f}"), ("Max ms", "lag_max_ms", "{:.1f}"), *CPU_COLUMNS]


def machine() -> str:
    models = [line.partition(":")[2].strip() for line in Path("/proc/cpuinfo").read_text()
              .splitlines() if line.startswith("model name")]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    return (f"{len(os.sched_getaffinity(0))} CPUs ({models[0] if models else os.uname().machine}), "
            f"{memory:.0f} GiB, Linux {os.uname().release}")


def goal(what: str, value: float, unit: str, bound: float, at_most: bool = False) -> Report:
    return {"what": what, "value": value, "unit": unit, "bound": bound, "at_most": at_most,
            "met": value <= bound if at_most else value >= bound}


def goals(workload: Workload, results: dict[str, Figures]) -> list[Report]:
    judged = results.get(JUDGED, {})
    native = next((each for name, each in results.items() if name.startswith("native")), None)
    found = []
    if workload.goal and "ratio" in judged:
        found.append(goal(workload.title, judged["ratio"], "x", workload.goal))
    if workload.live_rate and judged:
        found.append(goal(f"{workload.title}, p99", judged["lag_p99_ms"], " ms", LAG_GOAL_MS, True))
    if "trail_ratio" in judged:
        found.append(goal("Raw change stream against the trail", judged["trail_ratio"], ":1",
                          TRAIL_GOAL))
        if native:
            share = judged["source_cpu"] / native["source_cpu"]
            found.append(goal("Source CPU against native's", share, "x", SOURCE_CPU_GOAL, True))
    return found


def medians(runs: list[Figures]) -> Figures:
    return {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}


def summarize(workload: Workload, scale: float, entries: list[Entry],
              runs: dict[str, list[Figures]]) -> Report:
    size = scaled(workload.size, scale)
    results = {entry.name: medians(runs[entry.name]) for entry in entries}
    peers = [entry for entry in entries if entry.is_peer]
    for entry in entries if workload.kind != "lag" else ():
        figures = results[entry.name]
        figures["rate"] = size / figures["seconds"]
        alike = [peer for peer in peers if peer.servers.programs == entry.servers.programs]
        for ratio, rivals in ("ratio", peers), ("version_ratio", alike):
            if rivals:
                fastest = min(results[rival.name]["seconds"] for rival in rivals)
                figures[ratio] = fastest / figures["seconds"]
    return {"name": workload.name, "title": workload.title, "kind": workload.kind, "size": size,
            "unit": workload.unit, "results": results, "runs": runs,
            "goals": goals(workload, results)}


def table(lines: list[list[str]]) -> str:
    """The first line is the headings. All columns but the first are set to the right."""
    widths = [max(map(len, column)) for column in zip(*lines)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    padded = ([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]
              for line in [lines[0], rule, *lines[1:]])
    return "".join(f"| {' | '.join(cells)} |\n" for cells in padded)


def cell(form: str, value: Optional[float]) -> str:
    return "" if value is None else form.format(value)


def profile_table(profile: Report) -> str:
    lines = [[part, f"{found['share']:.1%}",
              ", ".join(f"{name} {share:.1%}" for name, share in found["functions"].items())]
             for part, found in profile.items()]
    return "\n" + table([[f"Profile of `{JUDGED}`", "Of all CPUs", "Busiest functions"], *lines])


def row_section(row: Report) -> str:
    columns = LAG_COLUMNS if row["kind"] == "lag" else SPEED_COLUMNS
    lines = [[name, *(cell(form, figures.get(figure)) for _, figure, form in columns)]
             for name, figures in row["results"].items()]
    return (f"### {row['title']}: {row['size']:,} {row['unit']}\n\n"
            + table([["", *(heading for heading, _, _ in columns)], *lines])
            + (profile_table(row["profile"]) if "profile" in row else ""))


def markdown(report: Report) -> str:
    sections = [f"{report['machine']}. Median of {report['runs']}, at scale {report['scale']:g}.\n"
                "Times include start-up and end when the target has flushed the last commit.\n"
                "Ratios are against the fastest peer, and the fastest on the same version of\n"
                "PostgreSQL. Rows were compared after every run.\n",
                *map(row_section, report["rows"])]
    verdicts = [[each["what"], f"{each['value']:.2f}{each['unit']}",
                 f"{'at most' if each['at_most'] else 'at least'} {each['bound']:g}{each['unit']}",
                 "met" if each["met"] else "MISSED"]
                for row in report["rows"] for each in row["goals"]]
    if verdicts:
        sections.append(table([[f"Goals for `{JUDGED}`", "Measured", "Goal", "Result"], *verdicts]))
    sections += [f"FAILED: {name}\n" for name in report["failed"]]
    return "\n".join(sections)
