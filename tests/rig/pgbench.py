"""pgbench's tables, its load, and the rule that its balances keep."""
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Iterator, Optional

from tests.rig.postgres import Database
from tests.rig.system import CommandError, words
from tests.rig.waiting import wait_until

# Each transaction adds one amount to all four, so every state of the source has them equal.
BALANCES = """
    SELECT (SELECT sum(abalance) FROM pgbench_accounts),
           (SELECT sum(tbalance) FROM pgbench_tellers),
           (SELECT sum(bbalance) FROM pgbench_branches),
           (SELECT coalesce(sum(delta), 0) FROM pgbench_history)"""

# pgbench's own transaction, for a client that has to outlive its connection.
TRANSACTION = """
    DO $$ DECLARE
        scale int = (SELECT count(*) FROM pgbench_branches);
        account int = 1 + floor(random() * 100000 * scale);
        teller int = 1 + floor(random() * 10 * scale);
        branch int = 1 + floor(random() * scale);
        amount int = floor(random() * 10001) - 5000;
    BEGIN
        UPDATE pgbench_accounts SET abalance = abalance + amount WHERE aid = account;
        UPDATE pgbench_tellers SET tbalance = tbalance + amount WHERE tid = teller;
        UPDATE pgbench_branches SET bbalance = bbalance + amount WHERE bid = branch;
        INSERT INTO pgbench_history VALUES (teller, branch, account, amount, now());
    END $$"""

LONGEST_LOAD = 600  # seconds


def initialize(database: Database, scale: int = 1) -> None:
    database.client("pgbench", "--initialize", "--quiet", f"--scale={scale}")


def history_rows(database: Database) -> int:
    return int(database.value("SELECT count(*) FROM pgbench_history"))


@contextmanager
def load(database: Database, rate: int = 0, clients: int = 2,
         script: Optional[str] = None) -> Iterator[None]:
    """Runs transactions in the background, `rate` a second or, with 0, flat out."""
    command = words([database.server.programs / "pgbench", "--no-vacuum", "--protocol=prepared",
                     f"--client={clients}", f"--time={LONGEST_LOAD}",
                     *([f"--rate={rate}"] if rate else []), database.socket_uri])
    if script is not None:
        path = database.server.folder / "pgbench.sql"
        path.write_text(script)
        command.insert(1, f"--file={path}")
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          start_new_session=True) as process:
        try:
            yield
            ended_early = process.poll() is not None
        finally:
            process.terminate()
        output = process.communicate()[0]
    if ended_early or "error" in output:
        raise CommandError(f"pgbench failed:\n{output}")
    sessions = """
        SELECT FROM pg_stat_activity
        WHERE application_name = 'pgbench' AND datname = current_database()"""
    wait_until(lambda: not database.rows(sessions), "pgbench's sessions to end")


@contextmanager
def balances_watched(target: Database) -> Iterator[None]:
    """Reads the target all the while, and fails if it ever shows a state the source never had."""
    done = threading.Event()

    def watch() -> set[Any]:
        states = set()
        with target.connect() as connection:
            while not done.wait(0.05):
                states.add(connection.execute(BALANCES).fetchone())
        return states

    with ThreadPoolExecutor() as pool:
        watcher = pool.submit(watch)
        try:
            yield
        finally:
            done.set()
    assert len(watcher.result()) > 1
    assert [state for state in watcher.result() if len(set(state)) > 1] == []
