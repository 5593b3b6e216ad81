"""What APPLY_PARALLELISM gains: backlogs in the trail, applied to a target over a delayed path."""
import argparse
import statistics
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from perf import probe
from perf.delay import delayed
from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.faults import add_parameters, hold_group
from tests.rig.instance import Instance
from tests.rig.pipeline import await_capture
from tests.rig.postgres import Database, Server
from tests.rig.system import run_program


@dataclass(frozen=True)
class Work:
    """`transaction` is PL/pgSQL that runs `count` times, as `i`. Without `tables`, pgbench's."""

    tables: str
    transaction: str
    count: int
    parameters: str = ""


WARM_UP = 50  # transactions, in which a Replicat looks each table up
ROWS = """CREATE TABLE items (id int PRIMARY KEY, amount int {}, note text);
    INSERT INTO items SELECT n, n, md5(n::text) FROM generate_series(0, 299999) n"""
SCATTERED = """UPDATE items SET note = md5(note)
    WHERE id = ANY (ARRAY(SELECT (i * 100 + n) * 7919::bigint % 300000
                          FROM generate_series(0, 99) n))"""
BANK = pgbench.TRANSACTION.replace("DO $$", "").replace("$$", "")

WORKS = {
    "updates": Work(ROWS.format(""), SCATTERED, 3000),
    "tables": Work(
        """DO $$ BEGIN FOR t IN 0..49 LOOP
            EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, note text)', t);
        END LOOP; END $$""",
        """EXECUTE format('INSERT INTO t%s SELECT n, md5(n::text)
            FROM generate_series($1 * 100, $1 * 100 + 99) n', i % 50) USING i""", 6000),
    "small-batches": Work("", BANK, 10_000, "GROUPTRANSOPS 250"),
    "pgbench": Work("", BANK, 40_000),
    "second-unique": Work(ROWS.format("UNIQUE"), SCATTERED, 3000),
}


def write(source: Database, work: Work, first: int, count: int) -> None:
    with source.connect() as connection:
        connection.execute("SET synchronous_commit = off")
        connection.execute(f"""DO $work$ BEGIN FOR i IN {first}..{first + count - 1} LOOP
            {work.transaction}; COMMIT; END LOOP; END $work$""")


def drain(work: Work, first: int, instances: list[Instance]) -> list[float]:
    """Each applies the same backlog, one after another."""
    source, seconds = instances[0].source, []
    with ExitStack() as stack:
        holds = [stack.enter_context(ExitStack()) for _ in instances]
        for hold, instance in zip(holds, instances):
            instance.wait()
            hold.enter_context(hold_group(instance.receiver, "RSTRAIT"))
        write(source, work, first, work.count)
        with source.connect() as connection:
            mark = probe.put_mark(connection)
        await_capture(source)
        for hold, instance in zip(holds, instances):
            instance.target.execute("CHECKPOINT")
            with instance.target.connect() as connection:
                started = monotonic()
                hold.close()
                probe.await_mark(connection, mark, instance.check)
                seconds.append(monotonic() - started)
    return seconds


def measure(work: Work, source: Database, targets: list[Database], connections: int,
            runs: int) -> list[float]:
    """The median seconds on one connection and on several, which take turns at going first."""
    if work.tables:
        source.execute(work.tables)
    else:
        pgbench.initialize(source, scale=2)
    source.execute(probe.TABLE)
    with ExitStack() as stack:
        instances = []
        for target in targets:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="strait-")))
            instances.append(stack.enter_context(Instance(folder, source, target)).start())
        for instance, width in zip(instances, (1, connections)):
            instance.wait(600)
            add_parameters(instance.receiver, "RSTRAIT",
                           f"APPLY_PARALLELISM {width}\n{work.parameters}")
        write(source, work, 0, WARM_UP)
        with source.connect() as connection:
            probe.put_mark(connection)
        results = []
        for run in range(runs):
            order = -1 if run % 2 else 1
            results.append(drain(work, WARM_UP + run * work.count, instances[::order])[::order])
        for target in targets:
            assert_equal(source, target)
    return [statistics.median(seconds) for seconds in zip(*results)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("works", nargs="*", metavar="WORK", help=f"of {', '.join(WORKS)} (all)")
    parser.add_argument("--delay", type=float, default=5, help="the round trip in ms (5)")
    parser.add_argument("--connections", type=int, default=4, help="to compare with one (4)")
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if unknown := set(arguments.works) - set(WORKS):
        parser.error(f"no such work: {', '.join(unknown)}")
    for name in arguments.works or WORKS:
        with (Server() as sources, Server() as targets,
              delayed(targets.port, arguments.delay / 1000) as port):
            pair = [replace(targets.create_database(), proxy_port=port if arguments.delay else None)
                    for _ in range(2)]
            one, many = measure(WORKS[name], sources.create_database(), pair,
                                arguments.connections, arguments.runs)
        print(f"{name:14}{one:6.2f} s on 1{many:6.2f} s on {arguments.connections}"
              f"{one / many:6.2f}x", flush=True)
    return 0


if __name__ == "__main__":
    sys.exit(run_program(main))
