"""Concurrent transactions. One thread takes turns among the sessions, so a seed replays."""
from collections import Counter
from random import Random

import psycopg

from tests.rig.postgres import Database

# What random statements earn by themselves: a broken constraint, a row that another session has
# locked or moved, a key too long for its index, TRUNCATE before a deferred check. Any other error
# is a failure.
EXPECTED = (psycopg.IntegrityError, psycopg.errors.LockNotAvailable, psycopg.errors.ObjectInUse,
            psycopg.errors.SerializationFailure, psycopg.errors.ProgramLimitExceeded)
# DDL also meets columns that are there or not, and views that stand in its way.
EXPECTED_OF_DDL = (*EXPECTED, psycopg.errors.DuplicateColumn, psycopg.errors.UndefinedColumn,
                   psycopg.errors.DuplicateTable, psycopg.errors.DatatypeMismatch,
                   psycopg.errors.FeatureNotSupported)

Errors = tuple[type[Exception], ...]


class Session:
    def __init__(self, database: Database, counts: Counter[str]) -> None:
        self.connection = database.connect()
        # A session never waits for another, which could not go on meanwhile.
        self.connection.execute("SET lock_timeout = '1ms'")
        self.connection.prepare_threshold = None
        self.counts = counts
        self.state = "idle"  # or "open" or "prepared"
        self.savepoints = 0
        self.name = f"'session {self.connection.info.backend_pid}'"

    def attempt(self, statements: list[str], expected: Errors = EXPECTED) -> bool:
        try:
            self.connection.execute("; ".join(statements))
        except expected:
            return False
        return True

    def change(self, chance: Random, statements: list[str], ddl: bool = False) -> None:
        if self.state == "prepared":
            self.finish(chance)
        if self.state == "idle":
            self.connection.execute("BEGIN")
            self.state, self.savepoints = "open", 0
        guarded = chance.random() < 0.8
        if guarded:
            self.connection.execute("SAVEPOINT guard")
        done = self.attempt(statements, EXPECTED_OF_DDL if ddl else EXPECTED)
        self.counts[f"{'' if done else 'refused '}{'definitions' if ddl else 'changes'}"] += 1
        if guarded:
            self.connection.execute(f"{'' if done else 'ROLLBACK TO guard;'} RELEASE guard")
        elif not done:
            self.undo()

    def mark(self) -> None:
        if self.state == "open":
            self.connection.execute(f"SAVEPOINT s{self.savepoints}")
            self.savepoints += 1

    def undo(self) -> None:
        """Rolls back to the last savepoint, or else the whole transaction."""
        if self.state != "open":
            return
        self.counts["rollbacks"] += 1
        if self.savepoints:
            self.savepoints -= 1
            self.connection.execute(f"ROLLBACK TO s{self.savepoints}")
        else:
            self.connection.execute("ROLLBACK")
            self.state = "idle"

    def finish(self, chance: Random) -> None:
        """Takes the transaction one step towards its end."""
        if self.state == "open" and chance.random() < 0.1:
            prepared = self.attempt([f"PREPARE TRANSACTION {self.name}"])
            self.state = "prepared" if prepared else "idle"
        elif self.state == "open":
            self.counts["commits"] += self.attempt(["COMMIT"])
            self.state = "idle"
        elif self.state == "prepared":
            verb = chance.choice(["COMMIT", "COMMIT", "ROLLBACK"])
            self.connection.execute(f"{verb} PREPARED {self.name}")
            self.state = "idle"
