"""Compares two databases with SQL alone: none of Strait's code takes part."""
import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Optional

from tests.rig.postgres import Connection, Database

# Makes the text of a value the same, whatever each database's own settings are.
SETTINGS = """
    SET DateStyle = ISO; SET IntervalStyle = postgres; SET TimeZone = UTC; SET search_path = '';
    SET extra_float_digits = 3; SET bytea_output = hex; SET lc_monetary = 'C'"""

USER_SCHEMAS = """
    SELECT oid FROM pg_namespace
    WHERE nspname !~ '^pg_' AND nspname NOT IN ('information_schema', 'strait', 'pglogical')
      AND nspname = coalesce(%(schema)s::text, nspname)"""

TABLES = f"""
    SELECT oid::regclass::text FROM pg_class
    WHERE relkind = 'r' AND relpersistence = 'p' AND relnamespace IN ({USER_SCHEMAS})"""

DEFINITIONS = f"""
    WITH schemas AS ({USER_SCHEMAS}),
         relations AS (SELECT * FROM pg_class WHERE relnamespace IN (TABLE schemas))
    SELECT concat_ws(' ', 'relation', oid::regclass, relkind, pg_get_partkeydef(oid),
                     pg_get_expr(relpartbound, oid), obj_description(oid, 'pg_class'))
    FROM relations
    UNION ALL SELECT concat_ws(' ', 'column', attrelid::regclass, attname, attnotnull, attidentity,
                     attgenerated, format_type(atttypid, atttypmod), pg_get_expr(adbin, adrelid))
    FROM pg_attribute JOIN relations r ON r.oid = attrelid AND relkind IN ('r', 'p', 'v', 'm', 'c')
    LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
    WHERE attnum > 0 AND NOT attisdropped
    UNION ALL SELECT concat_ws(' ', pg_get_indexdef(indexrelid), indisvalid)
    FROM pg_index WHERE indrelid IN (SELECT oid FROM relations)
    UNION ALL SELECT concat_ws(' ', conrelid::regclass, conname, pg_get_constraintdef(oid))
    FROM pg_constraint WHERE connamespace IN (TABLE schemas) AND contype <> 'n' AND conparentid = 0
    UNION ALL SELECT concat_ws(' ', pg_get_triggerdef(oid), tgenabled)
    FROM pg_trigger WHERE NOT tgisinternal AND tgrelid IN (SELECT oid FROM relations)
    UNION ALL SELECT concat_ws(' ', 'function', oid::regprocedure, prosrc)
    FROM pg_proc WHERE pronamespace IN (TABLE schemas)
    UNION ALL SELECT concat_ws(' ', 'type', oid::regtype, typtype, ARRAY(
        SELECT enumlabel FROM pg_enum WHERE enumtypid = t.oid ORDER BY enumsortorder))
    FROM pg_type t WHERE typnamespace IN (TABLE schemas) AND typtype IN ('d', 'e', 'r')"""

DUMP_OPTIONS = "-c standard_conforming_strings=on -c TimeZone=UTC -c bytea_output=hex"

SHOWN_ROWS = 5


def _connect(database: Database) -> Connection:
    connection = database.connect()
    connection.execute(SETTINGS)
    return connection


def _digests(database: Database, schema: Optional[str]) -> dict[str, Any]:
    """Each table's row count, and the sum of its rows' hashes, which no order changes."""
    with _connect(database) as connection:
        return {table: connection.execute(f"""
                    SELECT count(*), sum(('x' || left(md5(convert_to(ROW(whole.*)::text, 'UTF8')),
                                                      16))::bit(64)::bigint)
                    FROM ONLY {table} whole""").fetchone()
                for table, in connection.execute(TABLES, {"schema": schema}).fetchall()}


def _lines(database: Database, query: str, values: Optional[dict[str, Any]]) -> Counter[str]:
    with _connect(database) as connection:
        return Counter(line for line, in connection.execute(query, values))


def _unmatched(source: Database, target: Database, query: str,
               values: Optional[dict[str, Any]] = None) -> list[str]:
    left, right = _lines(source, query, values), _lines(target, query, values)
    return [f"only on the {side}: {line[:300]}"
            for side, lines in (("source", left - right), ("target", right - left))
            for line in sorted(lines)[:SHOWN_ROWS]]


def row_differences(source: Database, target: Database, schema: Optional[str] = None) -> list[str]:
    """Empty if both have the same tables with the same rows, duplicates counted."""
    with ThreadPoolExecutor() as pool:
        left, right = pool.map(_digests, (source, target), (schema, schema))
    found = [f"{table} is on one side only" for table in sorted(left.keys() ^ right.keys())]
    for table in sorted(left.keys() & right.keys()):
        if left[table] != right[table]:
            found.append(f"{table} differs: {left[table][0]} rows against {right[table][0]}")
            rows = f"SELECT ROW(whole.*)::text FROM ONLY {table} whole"
            found += _unmatched(source, target, rows)
    return found


def schema_differences(source: Database, target: Database) -> list[str]:
    """Compares relations, columns, indexes, constraints, triggers, functions and types."""
    return _unmatched(source, target, DEFINITIONS, {"schema": None})


def assert_equal(source: Database, target: Database) -> None:
    differences = row_differences(source, target)
    if differences:
        raise AssertionError("\n".join(differences))


def footprint(database: Database) -> list[str]:
    """All that replication could add or alter, to compare before and after."""
    return sorted(database.column("""
        SELECT 'slot ' || slot_name FROM pg_replication_slots
        UNION ALL SELECT 'origin ' || roname FROM pg_replication_origin
        UNION ALL SELECT 'publication ' || pubname FROM pg_publication
        UNION ALL SELECT 'event trigger ' || evtname FROM pg_event_trigger
        UNION ALL SELECT 'schema ' || nspname FROM pg_namespace WHERE nspname !~ '^pg_'
        UNION ALL SELECT 'function ' || proname FROM pg_proc WHERE oid >= 16384
        UNION ALL SELECT concat_ws(' ', 'relation', oid::regclass, relreplident) FROM pg_class
                  WHERE oid >= 16384 AND relnamespace <> 'pg_toast'::regnamespace"""))


def strait_objects(database: Database) -> list[str]:
    """The part of the footprint that bears Strait's name."""
    return [line for line in footprint(database) if "strait" in line]


def dumped_schema(database: Database) -> list[str]:
    """What pg_dump says of the schema, less Strait's own objects."""
    dump = database.client("pg_dump", "--schema-only", "--no-publications",
                           "--exclude-schema=strait", env={**os.environ, "PGOPTIONS": DUMP_OPTIONS}
                           ).stdout
    entries = (entry.strip() for entry in dump.split("\n--\n-- Name: ")[1:])
    return sorted(entry.split("\n--\n-- PostgreSQL database dump complete")[0].strip()
                  for entry in entries if not entry.startswith("strait_"))


def dump_differences(source: Database, target: Database) -> list[str]:
    with ThreadPoolExecutor() as pool:
        left, right = pool.map(dumped_schema, (source, target))
    return ([f"only on the source: {entry}" for entry in left if entry not in right] +
            [f"only on the target: {entry}" for entry in right if entry not in left])


def assert_same_dump(source: Database, target: Database) -> None:
    differences = dump_differences(source, target)
    if differences:
        raise AssertionError("\n".join(differences))
