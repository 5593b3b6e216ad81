"""Random changes to a table, each a short list of statements that belong together."""
from random import Random

from tests.generator.schemas import Table
from tests.generator.values import literal


def value(chance: Random, table: Table, column: str) -> str:
    content = table.columns[column]
    return f"CAST({literal(content.pick(chance))} AS {content.type})"


def some_rows(chance: Random, table: Table, most: int = 1) -> str:
    """By place, which also singles out one of several equal rows."""
    return (f"(tableoid, ctid) IN (SELECT tableoid, ctid FROM {table.name} "
            f"OFFSET {chance.randrange(6)} LIMIT {chance.randint(1, most)})")


def insert(chance: Random, table: Table) -> list[str]:
    """Sometimes the same row twice, which a table without a key takes."""
    into = chance.choice([table.name, *(table.relatives if len(table.relatives) == 1 else [])])
    rows = [f"({', '.join(value(chance, table, column) for column in table.columns)})"
            for _ in range(1 if table.deferred else chance.randint(1, 4))]
    rows += rows[:1] if chance.random() < 0.2 else []
    return [f"INSERT INTO {into} ({', '.join(table.columns)}) VALUES {', '.join(rows)} "
            f"{'' if table.deferred else 'ON CONFLICT DO NOTHING'}"]


def assign(chance: Random, table: Table, columns: list[str], most: int) -> list[str]:
    settings = ", ".join(f"{column} = {value(chance, table, column)}" for column in columns)
    return [f"UPDATE {table.name} SET {settings} WHERE {some_rows(chance, table, most)}"]


def update(chance: Random, table: Table) -> list[str]:
    free = [column for column in table.columns if column not in table.unique]
    if not free:
        return touch(chance, table)
    return assign(chance, table, chance.sample(free, chance.randint(1, min(3, len(free)))), 8)


def touch(chance: Random, table: Table) -> list[str]:
    column = chance.choice(list(table.columns))
    return [f"UPDATE {table.name} SET {column} = {column} WHERE {some_rows(chance, table, 20)}"]


def change_key(chance: Random, table: Table) -> list[str]:
    return assign(chance, table, [chance.choice(table.unique)], 1)


def remember_two(chance: Random, table: Table, column: str) -> tuple[str, list[str]]:
    """A statement that keeps a column's value in two rows, and expressions that recall them."""
    keep = ", ".join(
        f"set_config('kept.v{n}', (SELECT {column}::text FROM {table.name} "
        f"OFFSET {2 * chance.randrange(3) + n} LIMIT 1), true)" for n in range(2))
    return f"SELECT {keep}", [
        f"CAST(nullif(current_setting('kept.v{n}'), '') AS {table.columns[column].type})"
        for n in range(2)]


def swap(chance: Random, table: Table) -> list[str]:
    """Exchanges two rows' unique values: at once if that is allowed, or by way of a third."""
    column = chance.choice(table.unique)
    keep, (one, other) = remember_two(chance, table, column)
    start = f"UPDATE {table.name} SET {column} ="
    if table.deferred and chance.random() < 0.7:
        return [keep, f"{start} CASE {column} WHEN {one} THEN {other} ELSE {one} END "
                      f"WHERE {column} = {one} OR {column} = {other}"]
    spare = value(chance, table, column)
    return [keep, *(f"{start} {new} WHERE {column} = {old}"
                    for new, old in ((spare, one), (one, other), (other, spare)))]


def take_over(chance: Random, table: Table) -> list[str]:
    """Deletes a row and gives its unique value to another."""
    column = chance.choice(table.unique)
    keep, (one, other) = remember_two(chance, table, column)
    return [keep, f"DELETE FROM {table.name} WHERE {column} = {one}",
            f"UPDATE {table.name} SET {column} = {one} WHERE {column} = {other}"]


def delete(chance: Random, table: Table) -> list[str]:
    return [f"DELETE FROM {table.name} WHERE {some_rows(chance, table, 3)}"]


def reinsert(chance: Random, table: Table) -> list[str]:
    columns = ", ".join(table.columns)
    return [f"WITH gone AS (DELETE FROM {table.name} WHERE {some_rows(chance, table, 3)} "
            f"RETURNING *) INSERT INTO {table.name} ({columns}) SELECT {columns} FROM gone"]


def truncate(chance: Random, table: Table) -> list[str]:
    return [f"TRUNCATE {chance.choice([table.name, *table.relatives])} CASCADE"]


WEIGHTS = {insert: 30, update: 25, touch: 4, change_key: 12, swap: 8, take_over: 5, delete: 8,
           reinsert: 4, truncate: 0.7}


def any_change(chance: Random, tables: list[Table]) -> list[str]:
    change, = chance.choices(list(WEIGHTS), list(WEIGHTS.values()))
    return change(chance, chance.choice(tables))
