"""Marks: rows committed on the source and looked for on the target, the same for any contender."""
import statistics
import time
from collections import deque
from typing import Callable

from psycopg import pq

from perf.contenders import PATIENCE
from tests.rig.postgres import Connection, Database
from tests.rig.system import CommandError
from tests.rig.waiting import wait_until

TABLE = "CREATE TABLE bench_marks (id int PRIMARY KEY)"
NEXT_MARK = "INSERT INTO bench_marks SELECT coalesce(max(id), 0) + 1 FROM bench_marks RETURNING id"
NEWEST_MARK = "SELECT max(id) FROM bench_marks"
MARK_INTERVAL = 0.01
SHORTEST_POLL = 0.0002


def _prepare(connection: Connection, query: str) -> Callable[[], int]:
    """Goes straight to libpq, since polling takes its CPU from what it measures."""
    pg = connection.pgconn
    pg.prepare(b"", query.encode())

    def ask() -> int:
        result = pg.exec_prepared(b"", None)
        if result.status != pq.ExecStatus.TUPLES_OK:
            raise CommandError(result.error_message.decode())
        return int(result.get_value(0, 0) or 0)

    return ask


def put_mark(source: Connection) -> int:
    return _prepare(source, NEXT_MARK)()


def await_mark(target: Connection, mark: int, check: Callable[[], None]) -> None:
    newest = _prepare(target, NEWEST_MARK)

    def arrived() -> bool:
        check()
        return newest() >= mark

    wait_until(arrived, "the last transaction to arrive", PATIENCE, interval=0.01)


def flush(target: Connection) -> None:
    """A synchronous commit, which makes every commit before it durable too."""
    target.execute("SELECT pg_logical_emit_message(true, 'bench', '')")


def sample_lag(source: Database, target: Database, seconds: float,
               check: Callable[[], None]) -> dict[str, float]:
    """Times marks from commit to visibility. They leave on a schedule, however late others are."""
    waiting: deque[tuple[int, float]] = deque()
    lags = []
    with source.connect() as writer, target.connect() as reader:
        next_mark, newest_mark = _prepare(writer, NEXT_MARK), _prepare(reader, NEWEST_MARK)
        due = time.monotonic()
        end = due + seconds
        while waiting or due < end:
            check()
            if due < end and time.monotonic() >= due:
                waiting.append((next_mark(), time.monotonic()))
                due += MARK_INTERVAL
            newest = newest_mark()
            now = time.monotonic()
            while waiting and waiting[0][0] <= newest:
                lags.append((now - waiting.popleft()[1]) * 1000)
            if waiting and now - waiting[0][1] > PATIENCE:
                raise TimeoutError("a mark did not arrive")
            # Polling slows as lag grows, so that it takes little CPU from what it measures.
            pause = max(SHORTEST_POLL, (now - waiting[0][1]) / 20) if waiting else MARK_INTERVAL
            time.sleep(max(0.0, min(pause, due - now) if due < end else pause))
    return {"lag_p50_ms": statistics.median(lags),
            "lag_p99_ms": statistics.quantiles(lags, n=100, method="inclusive")[98],
            "lag_max_ms": max(lags)}
