"""What `--both-ways` costs the application: the time that its triggers add to a changed row.

Strait is stopped meanwhile, and one client works in one transaction, so only the triggers count.
"""
import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.rig.instance import Instance
from tests.rig.postgres import Database, Server
from tests.rig.system import run_program

KEYS = {"bigint": "n", "timestamptz": "to_timestamp(n)"}
ONE_BY_ONE = "DO $$ BEGIN FOR n IN 1..{{rows}} LOOP {}; END LOOP; END $$"
WORK = {
    "one-row inserts": ONE_BY_ONE.format("INSERT INTO {table} VALUES ({key}, 0)"),
    "one-row updates": ONE_BY_ONE.format("UPDATE {table} SET v = 1 WHERE id = {key}"),
    "bulk update": "UPDATE {table} SET v = 2",
    "bulk delete": "DELETE FROM {table}",
}


def time_work(database: Database, table: str, key: str, rows: int) -> list[float]:
    """Microseconds for a row of each kind of work."""
    times = []
    with database.connect() as connection:
        for statement in WORK.values():
            began = time.monotonic()
            connection.execute(statement.format(table=table, key=key, rows=rows).encode())
            times.append((time.monotonic() - began) / rows * 1e6)
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    runs = range(arguments.runs)
    with Server() as server, tempfile.TemporaryDirectory(prefix="strait-") as folder:
        plain, first, second = (server.create_database() for _ in range(3))
        for database in plain, first:
            database.execute(";".join(f"CREATE TABLE {kind}_{run} (id {kind} PRIMARY KEY, v int)"
                                      for kind in KEYS for run in runs))
        with Instance(Path(folder), first, second, options=["--both-ways"]) as instance:
            instance.start().wait()
            instance.stop()
        print(f"{'µs a row':30}{'plain':>8}{'peer':>8}{'added':>8}")
        for kind, key in KEYS.items():
            medians = [map(statistics.median, zip(*(
                time_work(database, f"{kind}_{run}", key, arguments.rows) for run in runs)))
                for database in (plain, first)]
            for name, without, stamped in zip(WORK, *medians):
                label = f"{kind}, {name}"
                print(f"{label:30}{without:8.1f}{stamped:8.1f}{stamped - without:8.1f}")
    return 0


if __name__ == "__main__":
    sys.exit(run_program(main))
