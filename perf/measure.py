"""One run of one workload, for all the contenders that share a pair of servers."""
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any, Iterator, Optional

from perf import probe
from perf.contenders import PATIENCE, Contender, Entry, Halves, publish
from perf.profile import sampled
from perf.workloads import Workload, scaled
from tests.rig import pgbench
from tests.rig.compare import row_differences
from tests.rig.postgres import Database, Server
from tests.rig.system import CommandError
from tests.rig.waiting import wait_until

Figures = dict[str, float]

# PostgreSQL's defaults, but for a pause of 5 s that may delay a subscription's start, and with room
# for the replication origins of all the contenders that share a target.
SETTINGS = {"wal_retrieve_retry_interval": "50ms", "max_replication_slots": "32"}


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def metered(contender: Contender, figures: Figures) -> Iterator[None]:
    """Times its body from a clean checkpoint until the target has made the work durable."""
    meters = {"source_cpu": contender.source.server.cpu_seconds, "own_cpu": contender.cpu_seconds,
              "target_cpu": contender.target.server.cpu_seconds}
    contender.source.execute("CHECKPOINT")
    contender.target.execute("CHECKPOINT")
    sampler = nullcontext() if contender.profile is None else sampled(contender, contender.profile)
    with contender.target.connect() as target, sampler:
        before = {name: meter() for name, meter in meters.items()}
        started = time.monotonic()
        yield
        probe.flush(target)
        figures["seconds"] = time.monotonic() - started
        figures.update({name: meter() - before[name] for name, meter in meters.items()})
    if peak := contender.peak_bytes():
        figures["peak_mb"] = peak / 1e6


def catch_up(contender: Contender, figures: Figures) -> None:
    with contender.source.connect() as source, contender.target.connect() as target:
        mark = probe.put_mark(source)
        with metered(contender, figures):
            contender.resume()
            probe.await_mark(target, mark, contender.check)


def catch_up_in_halves(contender: Contender, figures: Figures) -> None:
    """Times capture and apply one after the other, so that neither takes CPU from the other."""
    captured = """SELECT FROM pg_replication_slots
                WHERE active AND starts_with(slot_name, 'strait') AND confirmed_flush_lsn >= %s"""
    with contender.source.connect() as source, contender.target.connect() as target:
        mark = probe.put_mark(source)
        end = contender.source.value("SELECT pg_current_wal_lsn()")
        with metered(contender, figures):
            started = time.monotonic()
            with target.transaction():
                target.execute("LOCK strait.checkpoints")
                contender.resume()
                wait_until(lambda: source.execute(captured, [end]).fetchall(), "the Extract",
                           PATIENCE, interval=0.01)
            figures["capture_seconds"] = time.monotonic() - started
            probe.await_mark(target, mark, contender.check)
    figures["apply_seconds"] = figures["seconds"] - figures["capture_seconds"]
    figures["seconds"] = max(figures["capture_seconds"], figures["apply_seconds"])


def make_backlog(workload: Workload, source: Database, size: int) -> int:
    """Returns the bytes that pgoutput makes of it; counted only for pgbench, since that is slow."""
    assert workload.backlog is not None
    counted = workload.name == "pgbench"
    if counted:
        publish(source, "counted")
        source.execute("SELECT pg_create_logical_replication_slot('counted', 'pgoutput')")
    workload.backlog(source, size)
    source.execute("VACUUM (ANALYZE)")
    return counted and int(source.value("""
        SELECT sum(length(data)) FROM pg_logical_slot_peek_binary_changes(
            'counted', NULL, NULL, 'proto_version', '1', 'publication_names', 'counted')"""))


def measure_backlog(contender: Contender, stream_bytes: int) -> Figures:
    figures: Figures = {}
    before = contender.trail_bytes()
    (catch_up_in_halves if isinstance(contender, Halves) else catch_up)(contender, figures)
    after = contender.trail_bytes()
    if stream_bytes and before is not None and after is not None:
        figures["trail_ratio"] = stream_bytes / (after - before)
    return figures


def measure_load(contender: Contender) -> Figures:
    figures: Figures = {}
    with metered(contender, figures):
        contender.load()
    return figures


def measure_lag(contender: Contender, workload: Workload, seconds: int) -> Figures:
    source, target = contender.source, contender.target
    figures: Figures = {}
    catch_up(contender, {})
    next_xid = "SELECT txid_current()"
    first = source.value(next_xid)
    with metered(contender, figures):
        with pgbench.load(source, workload.live_rate or 0, clients=4, script=workload.live_script):
            figures.update(probe.sample_lag(source, target, seconds, contender.check))
    figures["source_tps"] = (source.value(next_xid) - first) / figures["seconds"]
    with source.connect() as writer, target.connect() as reader:
        probe.await_mark(reader, probe.put_mark(writer), contender.check)
    return figures


def finish(name: str, contender: Contender) -> None:
    differences = row_differences(contender.source, contender.target, "public")
    if differences:
        raise CommandError("\n".join([f"{name} left the target different:", *differences]))
    contender.cleanup.close()


def run_once(workload: Workload, entries: list[Entry], scale: float,
             profile: Optional[dict[str, Any]] = None) -> dict[str, Figures]:
    """The entries have equal `servers`, and take their turns in order. A profile is for one."""
    size = scaled(workload.size, scale)
    with ExitStack() as stack:
        servers = entries[0].servers
        sources, targets = (
            stack.enter_context(Server(servers.programs, **SETTINGS, **dict(servers.settings)))
            for _ in range(2))
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="strait-"))
        source = sources.create_database()
        workload.setup(source, scale)
        source.execute(probe.TABLE)
        source.execute("VACUUM (ANALYZE)")

        contenders = {}
        for entry in entries:
            contender = contenders[entry.name] = entry.create(
                source, targets.create_database(), Path(tempfile.mkdtemp(dir=folder)),
                workload.round_trip)
            stack.enter_context(contender.cleanup)
            contender.profile = profile
            if workload.kind != "load":
                contender.prepare()
                contender.target.execute("VACUUM (ANALYZE)")
        stream_bytes = make_backlog(workload, source, size) if workload.backlog else 0

        results = {}
        for name, contender in contenders.items():
            results[name] = (measure_backlog(contender, stream_bytes) if workload.backlog else
                             measure_load(contender) if workload.kind == "load" else
                             measure_lag(contender, workload, size))
            finish(name, contender)
            say(f"  {name}: {results[name]['seconds']:.2f} s, rows equal")
            if len(results) < len(contenders):  # its upkeep must not slow those after it
                targets.admin.execute(f"DROP DATABASE {contender.target.name} (FORCE)")
    return results
