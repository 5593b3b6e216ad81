"""Random tables: their columns, keys, constraints, partitions and triggers."""
from dataclasses import dataclass, field
from random import Random

from tests.generator import values
from tests.generator.values import Values

ODD_NAMES = ["select", "Mixed Case", 'quo"te', "dot.ted", "ünï", "semi;colon --", "back\\slash",
             "it's", "$1", "%s"]


@dataclass
class Table:
    name: str  # quoted, as are all names here
    columns: dict[str, Values] = field(default_factory=dict)  # those that statements set
    key: list[str] = field(default_factory=list)
    unique: list[str] = field(default_factory=list)  # each column that some constraint is on
    deferred: bool = False
    referable: bool = False
    relatives: list[str] = field(default_factory=list)  # its partitions, or tables that inherit


class TableMaker:
    """Makes one table, and the statements that create it."""

    def __init__(self, chance: Random, schema: str, number: int) -> None:
        self.chance, self.schema, self.number = chance, schema, number
        self.table = Table(f"{schema}.{self.name(f't{number}')}")
        self.definitions: list[str] = []
        self.afterwards: list[str] = []

    def sometimes(self, share: float) -> bool:
        return self.chance.random() < share

    def name(self, plain: str) -> str:
        name = f"{self.chance.choice(ODD_NAMES)} {plain}" if self.sometimes(0.15) else plain
        return '"' + name.replace('"', '""') + '"'

    def alter(self, action: str) -> None:
        self.afterwards.append(f"ALTER TABLE {self.table.name} {action}")

    def add_column(self, content: Values, constraint: str = "") -> str:
        name = self.name(f"c{len(self.definitions)}")
        self.table.columns[name] = content
        self.definitions.append(f"{name} {content.type} {constraint}")
        if content.type in ("text", "varchar") and self.sometimes(0.6):
            self.alter(f"ALTER {name} SET STORAGE EXTERNAL")
        return name

    def deferral(self) -> str:
        if not self.sometimes(0.25):
            return ""
        self.table.deferred = True
        return self.chance.choice(["DEFERRABLE", "DEFERRABLE INITIALLY DEFERRED"])

    def add_key(self, partitioned: bool) -> None:
        table = self.table
        width = self.chance.choice([1, 1, 1, 2])
        table.key = [self.add_column(values.keys(self.chance, 30 if width == 1 else 6), "NOT NULL")
                     for _ in range(width)]
        table.unique += table.key
        listed = ", ".join(table.key)
        style = self.chance.choice(["primary"] * 5 + ["full", "index", "unique", "none", "none"])
        if style in ("primary", "full"):
            self.alter(f"ADD PRIMARY KEY ({listed}) {self.deferral()}")
        elif style != "none":
            self.alter(f"ADD CONSTRAINT identity{self.number} UNIQUE ({listed})")
        if style == "full":
            self.alter("REPLICA IDENTITY FULL")
        elif style == "index" and not partitioned:
            self.alter(f"REPLICA IDENTITY USING INDEX identity{self.number}")
        table.referable = style != "none" and width == 1 and not table.deferred

    def add_constraints(self) -> None:
        if self.sometimes(0.35):
            column = self.add_column(values.keys(self.chance, 50, nullable=True))
            self.alter(f"ADD UNIQUE ({column}) {self.deferral()}")
            self.table.unique.append(column)
        if self.sometimes(0.15):
            column = self.add_column(values.spans())
            self.alter(f"ADD EXCLUDE USING gist ({column} WITH &&) {self.deferral()}")
            self.table.unique.append(column)

    def add_reference(self, parent: Table) -> None:
        content = parent.columns[parent.key[0]]
        column = self.add_column(Values(
            content.type, lambda chance: content.pick(chance) if chance.random() < 0.4 else None))
        action = self.chance.choice(["CASCADE", "SET NULL"])
        self.alter(f"ADD FOREIGN KEY ({column}) REFERENCES {parent.name} ({parent.key[0]}) "
                   f"ON UPDATE CASCADE ON DELETE {action}")

    def add_filled_columns(self, partitioned: bool) -> None:
        """Columns that no statement sets."""
        if self.sometimes(0.2):
            self.definitions.append("gone text DEFAULT 'gone'")
            self.alter("DROP gone")
        if self.sometimes(0.2) and not partitioned:
            self.definitions.append("ticket bigint GENERATED ALWAYS AS IDENTITY")
        if self.sometimes(0.2):
            self.definitions.append(
                f"filled int GENERATED ALWAYS AS (num_nonnulls({', '.join(self.table.columns)})) "
                "STORED")
        if self.sometimes(0.2):
            self.definitions.append("touches int DEFAULT 0")
            self.afterwards.append(f"CREATE TRIGGER touch BEFORE INSERT OR UPDATE ON "
                                   f"{self.table.name} FOR EACH ROW EXECUTE FUNCTION count_touch()")

    def add_relative(self, definition: str) -> None:
        name = f"{self.schema}.t{self.number}_{len(self.table.relatives)}"
        self.table.relatives.append(name)
        self.afterwards.append(f"CREATE TABLE {name} {definition}")

    def make(self, earlier: list[Table]) -> list[str]:
        table = self.table
        partitioned = self.sometimes(0.15)
        self.add_key(partitioned)
        if not partitioned:
            self.add_constraints()
        parents = [each for each in earlier if each.referable]
        if parents and self.sometimes(0.4):
            self.add_reference(self.chance.choice(parents))
        for _ in range(self.chance.randint(0, 6)):
            self.add_column(values.large() if self.sometimes(0.2) else values.plain(self.chance))
        self.add_filled_columns(partitioned)
        for part in range(3 if partitioned else 0):
            self.add_relative(f"PARTITION OF {table.name} "
                              f"FOR VALUES WITH (MODULUS 3, REMAINDER {part})")
        if not partitioned and self.sometimes(0.1):
            self.add_relative(f"(LIKE {table.name} INCLUDING ALL, own int DEFAULT 1)")
            self.afterwards.append(f"ALTER TABLE {table.relatives[0]} INHERIT {table.name}")
        self.chance.shuffle(self.definitions)
        layout = f"PARTITION BY HASH ({table.key[0]})" if partitioned else ""
        return [f"CREATE TABLE {table.name} ({', '.join(self.definitions)}) {layout}",
                *self.afterwards]


def make_schema(chance: Random, schema: str) -> tuple[list[Table], list[str]]:
    tables: list[Table] = []
    statements = [f"CREATE SCHEMA {schema}"]
    for number in range(chance.randint(1, 3)):
        maker = TableMaker(chance, schema, number)
        statements += maker.make(tables)
        tables.append(maker.table)
    return tables, statements
