"""Column types, each with awkward values."""
import hashlib
from dataclasses import dataclass
from random import Random
from typing import Callable, Optional

# Made once in each source database.
SHARED_TYPES = """
    CREATE EXTENSION citext;
    CREATE EXTENSION hstore;
    CREATE TYPE mood AS ENUM ('sad', 'so, so', 'it''s "fine"');
    CREATE TYPE pair AS (left_side numeric, right_side text);
    CREATE DOMAIN even AS int CHECK (VALUE % 2 = 0);
    CREATE DOMAIN numbers AS int[];
    CREATE FUNCTION count_touch() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN NEW.touches := NEW.touches + 1; RETURN NEW; END $$"""

TEXTS = ["", " ", "NULL", "\\N", "\\.", "a\tb", "line\nbreak\r\n", "it's", '"{,}"', "back\\slash",
         "ünï 漢字 🙂", "$1 %s", "\x01\x7f"]
FLOATS = ["0", "-0", "NaN", "Infinity", "-Infinity", "0.1", "1e-37", "3.4e38", "16777217"]

SAMPLES = {
    "boolean": ["t", "f"],
    "smallint": ["-32768", "0", "32767"],
    "bigint": ["-9223372036854775808", "1", "9223372036854775807"],
    "numeric": ["1", "1.0", "1.00", "NaN", "Infinity", "1e-40", "-123456789012345678901234.5"],
    "numeric(8, 2)": ["0", "1.005", "-999999.99"],
    "real": FLOATS,
    "double precision": [*FLOATS, "5e-324", "1.7976931348623157e308"],
    "money": ["0", "-92233720368547758.08", "12.34"],
    "text": TEXTS,
    "varchar(40)": TEXTS,
    "char(16)": TEXTS,
    '"char"': ["a", "", "\\"],
    "name": TEXTS,
    "citext": ["case", "CASE", "Case"],
    "bytea": ["\\x", "\\x00", "\\x5c4e0a09ff"],
    "bit(3)": ["000", "101"],
    "varbit": ["", "1", "0010"],
    "date": ["2024-02-29", "infinity", "0044-03-15 BC", "2001-02-03"],
    "time": ["00:00", "24:00", "12:34:56.789012"],
    "timetz": ["12:00+05:45", "06:15+00"],
    "timestamp": ["-infinity", "1999-12-31 23:59:59.999999", "294276-01-01"],
    "timestamptz": ["infinity", "2021-03-28 02:30+01", "1883-11-18 12:00-04:56:02"],
    "interval": ["1 day", "24 hours", "-1 year +2 mons -3 days 4:05:06.7", "0"],
    "uuid": ["00000000-0000-0000-0000-000000000000", "0f0e0d0c-0b0a-4908-8706-050403020100"],
    "json": ['{"a": 1, "a": 2}', '{"a":1,  "a":2}', "null", '"\\u00e9\\n"', "[1.0]"],
    "jsonb": ['{"a": [1.0, null]}', '{"a": [1.00, null]}', "null", '"\\\\"', "{}"],
    "jsonpath": ["$.a[*] ? (@ > 1)", "strict $"],
    "xml": ["<a b='c'>d</a>", "plain <b/> content", ""],
    "hstore": ["", 'a=>NULL, "b c"=>"\\""'],
    "inet": ["192.0.2.1", "192.0.2.1/24", "::1"],
    "macaddr": ["02:00:00:00:00:01"],
    "point": ["(0,0)", "(0,1e-9)", "(NaN,-0)"],
    "box": ["(1,4),(0,0)", "(2,2),(0,0)", "(4,1),(0,0)"],
    "circle": ["<(0,0),1>", "<(5,5),1>"],
    "polygon": ["((0,0),(1,1),(1,0))", "((1,1),(1,0),(0,0))"],
    "tsvector": ["", "'it''s':1A b:2"],
    "pg_lsn": ["0/0", "FFFFFFFF/FFFFFFFF"],
    "numrange": ["empty", "[1.0,2)", "[1,2.00)", "(,)"],
    "int4multirange": ["{}", "{[1,3),[5,)}"],
    "int[]": ["{}", "{1,NULL}", "[0:1]={1,2}", "{{1,2},{3,4}}"],
    "text[]": ['{"",NULL,"NULL"}', '{"a\\\\b","c\\"d"," "}'],
    "box[]": ["{(1,1),(0,0);(2,2),(0,0)}", "{}"],
    "mood": ["sad", "so, so", 'it\'s "fine"'],
    "mood[]": ['{sad,"so, so"}', "{}"],
    "pair": ["(,)", '(1.0,"")', '(1.00,"")', '(2,"a ""b"", c")'],
    "pair[]": ['{"(1,x)",NULL,"(,)"}'],
    "even": ["0", "-2"],
    "numbers": ["{}", "{1,2}", "{{1},{2}}"],
}


def noise(number: int, size: int) -> str:
    """Text that does not compress away."""
    return hashlib.shake_128(str(number).encode()).hexdigest(size // 2)


# The nth value of a type that can be a key. Some spell one value in several ways.
KEYS: dict[str, Callable[[int, Random], str]] = {
    "int": lambda n, _: str(n - 3),
    "bigint": lambda n, _: str(n << 33),
    "text": lambda n, _: f"{TEXTS[n % len(TEXTS)]}{n // len(TEXTS) or ''}",
    "varchar": lambda n, _: noise(n, 2200 if n % 2 else 8),  # long enough to be stored out of line
    "char(8)": lambda n, chance: f"{n}{' ' * chance.randrange(2)}",
    "citext": lambda n, chance: f"{chance.choice(['key', 'KEY'])}{n}",
    "numeric": lambda n, chance: f"{n}{chance.choice(['', '.0', '.00'])}",
    "double precision": lambda n, chance: str(n / 10) if n else chance.choice(["0", "-0"]),
    "interval": lambda n, chance: chance.choice([f"{n} days", f"{24 * n} hours"]),
    "date": lambda n, _: f"{1000 + n}-01-02",
    "uuid": lambda n, _: noise(n, 32),
    "bytea": lambda n, _: f"\\x00{n:04x}",
    "int[]": lambda n, _: f"{{{n // 4},{n % 4}}}",
}


def literal(text: Optional[str]) -> str:
    return "NULL" if text is None else "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Values:
    """A column's type, and what to put in it."""

    type: str
    pick: Callable[[Random], Optional[str]]


def plain(chance: Random) -> Values:
    name = chance.choice(list(SAMPLES))
    return Values(name, lambda chance: chance.choice([None, *SAMPLES[name]]))


def large() -> Values:
    return Values("text", lambda chance: chance.choice(
        [None, "short", noise(chance.randrange(3), chance.choice([3000, 9000, 70_000]))]))


def keys(chance: Random, count: int, nullable: bool = False) -> Values:
    """Few enough values that keys are often freed and taken again."""
    name = chance.choice(["int", "int", "int", *KEYS])
    return Values(name, lambda chance: None if nullable and chance.random() < 0.2
                  else KEYS[name](chance.randrange(count), chance))


def spans() -> Values:
    return Values("int4range", lambda chance: (
        f"[{(start := chance.randrange(120))},{start + chance.randint(0, 3)})"))
