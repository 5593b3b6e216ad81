"""An application that keeps writing through a cutover."""
import threading
import time
from collections import Counter
from typing import Any

import psycopg

from tests.rig.postgres import Database
from tests.rig.waiting import wait_until


class Writers:
    """Threads that run a transaction over and over, and reconnect after an error.

    They ask for READ WRITE, as some drivers do. `first` and `last` hold the times of commits.
    """

    def __init__(self, source: Database, target: Database, transaction: Any, pause: float = 0,
                 clients: int = 2) -> None:
        self.commits: Counter[Database] = Counter()
        self.first: dict[Database, float] = {}
        self.last: dict[Database, float] = {}
        self._database, self._target = source, target
        self._transaction, self._pause = transaction, pause
        self._lock, self._ended = threading.Lock(), threading.Event()
        self._threads = [threading.Thread(target=self._run) for _ in range(clients)]

    def __enter__(self) -> "Writers":
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        for thread in self._threads:
            thread.join()

    def move(self) -> None:
        """Turns to the target, and waits for the first commit there."""
        self._database = self._target
        wait_until(lambda: self.commits[self._target], "a write on the target")

    def _run(self) -> None:
        while not self._ended.is_set():
            try:
                self._write(self._database)
            except (psycopg.OperationalError, psycopg.errors.ReadOnlySqlTransaction):
                self._ended.wait(0.01)

    def _write(self, database: Database) -> None:
        with database.connect() as connection:
            while database is self._database and not self._ended.wait(self._pause):
                connection.execute(f"BEGIN READ WRITE; {self._transaction}; COMMIT")
                with self._lock:
                    self.commits[database] += 1
                    self.last[database] = time.monotonic()
                    self.first.setdefault(database, self.last[database])
