"""Random DDL. It leaves a table's first columns and its name as they were, so that the changes
around it still fit, whether it commits or not."""
from random import Random

from tests.generator import changes
from tests.generator.schemas import Table

DEFAULTS = ["int", "int DEFAULT 7", "text NOT NULL DEFAULT 'a;b'", "timestamptz DEFAULT now()",
            "float8 DEFAULT random()", "uuid DEFAULT gen_random_uuid()", "serial",
            "date DEFAULT '01/02/2003'", "mood DEFAULT 'sad'"]


def extra(chance: Random) -> str:
    return f"x{chance.randrange(3)}"


def beside(chance: Random, table: Table, kind: str) -> str:
    return f"{table.name.split('.')[0]}.{kind}{chance.randrange(2)}"


def add_column(chance: Random, table: Table) -> list[str]:
    return [f"ALTER TABLE {table.name} ADD {extra(chance)} {chance.choice(DEFAULTS)}"]


def drop_column(chance: Random, table: Table) -> list[str]:
    return [f"ALTER TABLE {table.name} DROP IF EXISTS {extra(chance)} CASCADE"]


def retype(chance: Random, table: Table) -> list[str]:
    column = extra(chance)
    using = chance.choice(["", f"USING {column}::text || random()"])
    return [f"ALTER TABLE {table.name} ALTER {column} DROP DEFAULT, "
            f"ALTER {column} TYPE text {using}"]


def rename_column(chance: Random, table: Table) -> list[str]:
    return [f"ALTER TABLE {table.name} RENAME {extra(chance)} TO {extra(chance)}"]


def rename_and_back(chance: Random, table: Table) -> list[str]:
    schema, name = table.name.split(".", 1)
    change, = changes.insert(chance, table)
    change = change.replace(f"INTO {table.name} ", f"INTO {schema}.aside ")
    return [f"ALTER TABLE {table.name} RENAME TO aside", change,
            f"ALTER TABLE {schema}.aside RENAME TO {name}"]


def index(chance: Random, table: Table) -> list[str]:
    name = beside(chance, table, "index")
    return [f"DROP INDEX IF EXISTS {name}",
            f"CREATE INDEX {name.split('.')[1]} ON {table.name} ({chance.choice(table.key)})"]


def copy(chance: Random, table: Table) -> list[str]:
    name = beside(chance, table, "copy")
    keying = [f"ALTER TABLE {name} ADD id serial PRIMARY KEY"] if chance.random() < 0.5 else []
    return [f"DROP TABLE IF EXISTS {name} CASCADE",
            f"CREATE TABLE {name} AS SELECT *, random() AS r FROM {table.name}",
            f"UPDATE {name} SET r = 0 WHERE r < 0.5",
            *keying,
            f"DELETE FROM {name} WHERE r > 0.9"]


def view(chance: Random, table: Table) -> list[str]:
    name = beside(chance, table, "view")
    return [f"DROP VIEW IF EXISTS {name}", f"CREATE VIEW {name} AS TABLE {table.name}"]


def identity(chance: Random, table: Table) -> list[str]:
    return [f"ALTER TABLE {table.name} REPLICA IDENTITY "
            f"{chance.choice(['DEFAULT', 'FULL', 'NOTHING'])}"]


KINDS = [add_column, add_column, add_column, drop_column, retype, rename_column, rename_and_back,
         index, copy, view, identity]


def any_definition(chance: Random, tables: list[Table]) -> list[str]:
    statements = chance.choice(KINDS)(chance, chance.choice(tables))
    if chance.random() < 0.3:
        return [f"DO $block$ BEGIN {'; '.join(statements)}; END $block$"]
    return statements
