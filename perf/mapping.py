"""What mapping costs: one backlog, drained with a plain MAP line and with two others."""
import argparse
import re
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from perf.workloads import transactions
from tests.rig.instance import Instance
from tests.rig.postgres import Database, Server
from tests.rig.system import CommandError, run_program

TABLE = """CREATE TABLE sales (id bigint PRIMARY KEY, shop int, quantity int, price numeric,
    tax numeric, state text, buyer text, code text, day text, note text)"""
WORK = """
    INSERT INTO sales SELECT g, g % 50, g % 9, g % 1000 * 0.1, 0.19, 'n', md5(g::text),
        'c' || g, '20240229', 'plain' FROM generate_series(i * 100, i * 100 + 79) g;
    UPDATE sales SET state = 'p' WHERE id BETWEEN i / 2 * 100 AND i / 2 * 100 + 19"""

LINES = {
    "plain": "MAP public.sales, TARGET public.sales;",
    "ten columns and a filter": """MAP public.sales, TARGET public.sales, FILTER (id \\ 100 < 90),
        COLMAP (id = id + 1, shop = shop * 2, quantity = @IF (quantity > 5, 5, quantity),
          price = price * quantity, tax = price * tax, state = @CASE (state, 'n', 'new', 'paid'),
          buyer = @STRUP (buyer), code = @STRCAT (code, '-', shop),
          day = @DATE ('YYYY-MM-DD', 'YYYYMMDD', day), note = @STREXT (note, 1, 4));""",
    "REPERROR": "MAP public.sales, TARGET public.sales, REPERROR (DEFAULT, DISCARD);",
}


def prepare(instance: Instance, lines: str) -> None:
    instance.start().wait()
    instance.stop()
    file = instance.receiver.path / "dirprm/rstrait.prm"
    file.write_text(re.sub(r"(?m)^MAP .*$", lambda _: lines, file.read_text()))


def drain(instance: Instance) -> float:
    started = time.monotonic()
    instance.start().wait(1800)
    seconds = time.monotonic() - started
    instance.stop()
    count = "SELECT count(*) FROM sales"
    if instance.target.value(count) != instance.source.value(count):
        raise CommandError("the target lacks rows")
    instance.remove()
    return seconds


def measure(source: Database, targets: Server, changes: int) -> dict[str, float]:
    source.execute(TABLE)
    with ExitStack() as stack:
        instances = {}
        for name, lines in LINES.items():
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="strait-")))
            target = targets.create_database()
            instances[name] = stack.enter_context(Instance(folder, source, target))
            prepare(instances[name], lines)
        transactions(WORK, each=100)(source, changes)
        seconds = {name: drain(instance) for name, instance in instances.items()}
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--changes", type=int, default=400_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with Server() as sources, Server() as targets:
        runs = [measure(sources.create_database(), targets, arguments.changes)
                for _ in range(arguments.runs)]
    rates = {name: arguments.changes / statistics.median(run[name] for run in runs)
             for name in LINES}
    for name, rate in rates.items():
        print(f"{name:26}{rate:10,.0f} changes/s{rate / rates['plain']:6.0%}")
    return 0


if __name__ == "__main__":
    sys.exit(run_program(main))
