"""Where the machine's time goes during a run, from perf's samples of every CPU."""
import os
import re
import subprocess
import tempfile
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

from perf.contenders import Contender
from tests.rig.system import CommandError, processes, run, words

FUNCTIONS_SHOWN = 5
PARTS = ("source", "target", "own code", "own zstd", "own kernel", "other", "idle")

FORK = re.compile(r"PERF_RECORD_FORK\((\d+):\d+\):\((\d+):")
SAMPLE = re.compile(r"\s*(\d+)\s+[0-9a-f]+ (.*) \((.*)\)$")


def own_part(library: str) -> str:
    return ("own kernel" if library.startswith("[kernel") else
            "own zstd" if "libzstd" in library else "own code")


def attribute(lines: list[str], owners: dict[int, str]) -> dict[str, Any]:
    """Each part's share of the samples, and its busiest functions. A child has its parent's owner,
    but those of the benchmark itself are the contender."""
    functions: dict[str, Counter[str]] = {part: Counter() for part in PARTS}
    for line in lines:
        if fork := FORK.search(line):
            child, parent = int(fork[1]), int(fork[2])
            if child not in owners:  # perf also reports the processes that were there before
                owners[child] = "own" if parent == os.getpid() else owners.get(parent, "other")
        elif sample := SAMPLE.match(line):
            owner = owners.get(int(sample[1]), "other")
            functions[own_part(sample[3]) if owner == "own" else owner][sample[2]] += 1
    total = sum(counts.total() for counts in functions.values())
    return {part: {"share": counts.total() / total,
                   "functions": {name: count / total for name, count
                                 in (counts - Counter({"[unknown]": total}))
                                 .most_common(FUNCTIONS_SHOWN)}}
            for part, counts in functions.items()}


@contextmanager
def sampled(contender: Contender, profile: dict[str, Any]) -> Iterator[None]:
    """Fills the profile for its body, in which the contender must start."""
    servers = {contender.source.server.pid: "source", contender.target.server.pid: "target"}
    with tempfile.TemporaryDirectory(prefix="strait-") as folder:
        data = Path(folder) / "samples"
        # perf samples for as long as its command runs, which says when it has begun.
        command = words(["perf", "record", "--quiet", "--all-cpus", "--event=cpu-clock",
                         "--freq=500", "--no-buildid", "--output", data, "sh", "-c", "echo; cat"])
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as perf:
            if perf.stdout is None or not perf.stdout.readline():
                raise CommandError("perf cannot sample every CPU: run --profile as root")
            owners = {0: "idle"}
            for each in processes():
                owners[each.pid] = servers.get(each.pid, servers.get(each.parent, "other"))
            yield
        script = run("perf", "script", "--input", data, "--show-task-events",
                     "--fields=pid,ip,sym,dso")
    profile.update(attribute(script.stdout.splitlines(), owners))
