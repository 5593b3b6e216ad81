"""The kinds of work. Each has tables to set up, work to do on them, and a goal."""
import os
from dataclasses import dataclass
from typing import Callable, Optional

from tests.rig import pgbench
from tests.rig.postgres import Database
from tests.rig.system import run

# Does something to the source, at a scale: 1 is the size that the goals are stated for.
Step = Callable[[Database, float], None]


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    setup: Step
    size: int  # at scale 1, in `unit`
    unit: str
    goal: Optional[float] = None  # the ratio to the fastest peer that `replicate` must reach
    backlog: Optional[Callable[[Database, int], None]] = None  # takes the scaled size
    live_rate: Optional[int] = None  # measure lag under this load for `size` seconds; 0: flat out
    live_script: Optional[str] = None  # for pgbench, in place of its own
    round_trip: float = 0.0  # seconds, on the way to the target
    keyless: bool = False

    @property
    def kind(self) -> str:
        return "backlog" if self.backlog else "load" if self.live_rate is None else "lag"


def scaled(size: int, scale: float) -> int:
    return max(1, round(size * scale))


def tables(statements: str, rows: int = 0) -> Step:
    """Runs SQL in which {rows} stands for the scaled number of rows."""
    return lambda source, scale: source.execute(statements.format(rows=scaled(rows, scale)))


def transactions(body: str, each: int = 1) -> Callable[[Database, int], None]:
    """Commits PL/pgSQL once for every `each` units, with `i` counting from 0 and `size` set."""
    def work(source: Database, size: int) -> None:
        with source.connect() as connection:
            # A plan made while a table was empty would scan it for every row.
            connection.execute("SET enable_seqscan = off; SET jit = off")
            connection.execute("SET synchronous_commit = off; SELECT setseed(0.5)")
            connection.execute(f"""
                DO $$ DECLARE size int := {size}; n int; BEGIN
                    FOR i IN 0..(size - 1) / {each} LOOP {body}; COMMIT; END LOOP;
                END $$""")
    return work


def pgbench_tables(source: Database, scale: float) -> None:
    pgbench.initialize(source, scaled(10, scale))


def pgbench_backlog(source: Database, size: int) -> None:
    source.client("pgbench", "--no-vacuum", "--protocol=prepared", "--random-seed=1", "--client=4",
                  "--jobs=2", f"--transactions={max(1, size // 4)}",
                  env={**os.environ, "PGOPTIONS": "-c synchronous_commit=off"})


def sysbench(source: Database, rows: int, *arguments: str) -> None:
    run("sysbench", "oltp_write_only", "--db-driver=pgsql", f"--pgsql-host={source.server.folder}",
        f"--pgsql-port={source.server.port}", f"--pgsql-user={source.user}",
        f"--pgsql-db={source.name}", "--tables=4", f"--table-size={rows}", "--rand-seed=1",
        *arguments, env={**os.environ, "PGOPTIONS": "-c synchronous_commit=off"})


def sysbench_tables(source: Database, scale: float) -> None:
    sysbench(source, scaled(100_000, scale), "prepare")


def sysbench_backlog(source: Database, size: int) -> None:
    rows = source.value("SELECT count(*) FROM sbtest1")
    sysbench(source, rows, "--threads=2", "--time=0", f"--events={size}", "run")


def many_tables(source: Database, scale: float) -> None:
    transactions("""
        EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, hits int, note text)', i);
        EXECUTE format('INSERT INTO t%s SELECT g, 0, md5(g::text) FROM generate_series(1, 100) g',
                       i)""")(source, scaled(1000, scale))


ITEMS = """
    CREATE TABLE items (id bigint PRIMARY KEY, owner int, hits int, note text, made timestamptz);
    CREATE INDEX ON items (owner);"""
ITEM = "g, hashint4(g) % 100000, 0, md5(g::text), '2020-01-01'::timestamptz + g * interval '1 s'"
FILLED_ITEMS = f"{ITEMS} INSERT INTO items SELECT {ITEM} FROM generate_series(1, {{rows}}) g"
PICK_ITEM = "n := 1 + floor(random() * (SELECT max(id) FROM items))"

KEYLESS = """
    CREATE TABLE events (number int, hits int, note text);
    ALTER TABLE events REPLICA IDENTITY FULL;
    INSERT INTO events SELECT g, 0, md5(g::text) FROM generate_series(1, {rows}) g"""

SHOP = """
    CREATE TABLE customers (id int PRIMARY KEY, email text UNIQUE, spent numeric);
    CREATE TABLE orders (id int PRIMARY KEY, code text UNIQUE, state text,
                         customer int REFERENCES customers);
    CREATE TABLE lines (of_order int REFERENCES orders, place int, amount numeric,
                        PRIMARY KEY (of_order, place));
    INSERT INTO customers SELECT g, g || '@example.org', 0 FROM generate_series(1, {rows}) g"""
SHOP_ORDER = """
    n := 1 + floor(random() * (SELECT max(id) FROM customers));
    INSERT INTO orders VALUES (i, md5(i::text), 'new', n);
    INSERT INTO lines SELECT i, g, g * 1.25 FROM generate_series(1, 3) g;
    UPDATE orders SET state = 'paid' WHERE id = i - 50;
    UPDATE customers SET spent = spent + 7.5,
                         email = CASE WHEN i % 20 = 0 THEN i || '@example.net' ELSE email END
    WHERE id = n"""

WIDE_COLUMNS = range(1, 200)
WIDE = "CREATE TABLE wide (id int PRIMARY KEY, {})".format(
    ", ".join(f"c{n} {'int' if n % 2 else 'text'}" for n in WIDE_COLUMNS))
WIDE_CHANGE = """
    INSERT INTO wide VALUES (i, {});
    n := floor(random() * i);
    UPDATE wide SET c1 = c1 + 1 WHERE id = n""".format(
    ", ".join(f"i * {n}" if n % 2 else f"'v' || i * {n}" for n in WIDE_COLUMNS))

DOCUMENT_CHANGE = """
    INSERT INTO documents SELECT i, 0, jsonb_object_agg('field' || g, md5(i || '.' || g))
    FROM generate_series(1, 170) g;
    n := floor(random() * i);
    UPDATE documents SET hits = hits + 1,
                         body = CASE WHEN i % 2 = 0 THEN body || '{"seen": true}' ELSE body END
    WHERE id = n"""

ONE_UPDATE = """
    \\set aid random(1, 100000)
    UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :aid;"""

WORKLOADS = {workload.name: workload for workload in [
    Workload("pgbench", "pgbench backlog", pgbench_tables, 100_000, "transactions", 2,
             pgbench_backlog),
    Workload("updates", "Scattered one-row updates", tables(FILLED_ITEMS, 1_000_000), 250_000,
             "transactions", 2,
             transactions(f"{PICK_ITEM}; UPDATE items SET hits = hits + 1 WHERE id = n")),
    Workload("inserts", "Bulk inserts, two indexes", tables(ITEMS), 1_000_000, "rows", 1.5,
             transactions(f"""
                 INSERT INTO items SELECT {ITEM}
                 FROM generate_series(i * 10000 + 1, least(size, (i + 1) * 10000)) g""", 10_000)),
    Workload("keyless", "Updates and deletes without a key", tables(KEYLESS, 200_000), 2000,
             "rows", 20, keyless=True, backlog=transactions("""
                 UPDATE events SET hits = hits + 1 WHERE number % size = i * 2 + 1;
                 DELETE FROM events WHERE number % size = i * 2 + 2""", 200)),
    Workload("load", "Initial load, indexed", tables(FILLED_ITEMS, 2_000_000), 2_000_000, "rows",
             2),
    Workload("sysbench", "sysbench oltp_write_only", sysbench_tables, 50_000, "transactions", 1.2,
             sysbench_backlog),
    Workload("constraints", "Foreign keys and second unique indexes", tables(SHOP, 100_000),
             50_000, "transactions", 1.2, transactions(SHOP_ORDER)),
    Workload("tables", "1,000 tables", many_tables, 100_000, "transactions", 1.2, transactions("""
                 n := floor(random() * greatest(1, size / 100));
                 EXECUTE format('UPDATE t%s SET hits = hits + 1 WHERE id = $1', n)
                     USING 1 + floor(random() * 100)::int;
                 EXECUTE format('INSERT INTO t%s VALUES ($1, 0, md5($1::text))', n)
                     USING 101 + i""")),
    Workload("wide", "200 columns", tables(WIDE), 40_000, "transactions", 1.2,
             transactions(WIDE_CHANGE)),
    Workload("jsonb", "8 kB jsonb rows",
             tables("CREATE TABLE documents (id int PRIMARY KEY, hits int, body jsonb)"), 15_000,
             "transactions", 1.2, transactions(DOCUMENT_CHANGE)),
    Workload("huge", "One 5-million-row transaction",
             tables("CREATE TABLE readings (id int PRIMARY KEY, sensor int, value float8)"),
             5_000_000, "rows", 1.2, transactions("""
                 INSERT INTO readings SELECT g, g % 1000, random() FROM generate_series(1, size) g
                 """, 1 << 30)),
    Workload("deletes", "Deletes", tables(FILLED_ITEMS, 1_000_000), 500_000, "rows", 1.2,
             transactions("""
                 DELETE FROM items WHERE id = ANY (ARRAY(
                     SELECT 1 + g * 7919::bigint % (size * 2)
                     FROM generate_series(i * 10, i * 10 + 9) g))""", 10)),
    Workload("distant", "pgbench backlog, target 20 ms away", pgbench_tables, 100_000,
             "transactions", None, pgbench_backlog, round_trip=0.02),
    Workload("lag", "Lag at 2,000 transactions/s", pgbench_tables, 15, "seconds", live_rate=2000,
             live_script=ONE_UPDATE),
    Workload("flat-out", "Lag under pgbench flat out", pgbench_tables, 15, "seconds", live_rate=0),
]}
