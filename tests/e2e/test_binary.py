"""Values that Strait sends in binary end up as they would have from their text."""
import pytest

from tests.rig.compare import assert_equal
from tests.rig.postgres import installations, major_version
from tests.rig.waiting import wait_until

SOME_TIME = "timestamp '0001-01-01' + random() * interval '3652058 days'"
# Each type's edges, and an expression for other values.
VALUES = {
    "int2": (["-32768", "32767", "0"], "random() * 65534 - 32767"),
    "int4": (["-2147483648", "2147483647"], "(random() - 0.5) * 10 ^ (random() * 9)"),
    "int8": (["-9223372036854775808", "9223372036854775807"], "(random() - 0.5) * 1e19"),
    "bool": (["t", "f"], "random() < 0.5"),
    "float4": (["-0", "3.4028235e+38", "1.1754944e-38"], "(random() - 0.5) * 10 ^ (g % 60 - 30)"),
    "float8": (["-0", "1.7976931348623157e+308"], "(random() - 0.5) * 10 ^ (g % 600 - 300)"),
    "numeric": (["0", "0.00", "10000", "-0.0001", "0.00001", "9999.9999", "1" + "0" * 300],
                "round(((random() - 0.5) * 10 ^ (g % 23 - 6))::numeric, g % 11)"),
    "numeric(7, 2)": (["-99999.99"], "random() * 1000"),
    "date": (["0001-01-01", "9999-12-31", "2000-02-29", "1999-12-31", "infinity", "-infinity"],
             SOME_TIME),
    "timestamp": (["0001-01-01 00:00", "9999-12-31 23:59:59.999999", "2000-01-01 00:00:00.1",
                   "infinity", "-infinity"], SOME_TIME),
    "timestamptz(3)": (["1969-12-31 23:59:59.999+00", "infinity", "-infinity"], SOME_TIME),
    "uuid": (["ffffffff-ffff-ffff-ffff-ffffffffffff"], "md5(random()::text)"),
    "text": (["", "\\N", "a\tb\nc\r\\.", "žluťoučký"], "md5(random()::text)"),
    "varchar(5)": (["", "ab  "], "g"),
    "char(5)": (["", "ab"], "g"),
    "json": (['{"a":  1, "a": 2}', "null"], "to_json(random())"),
    "jsonb": (['"\\t"', "null"], "jsonb_build_object('n', g)"),
    "positive": (["0.5"], "g"),
}
# Which PostgreSQL writes, but Strait leaves as text.
RARE = {"float4": "1e-45", "float8": "NaN", "numeric": "-Infinity", "date": "0044-03-15 BC",
        "timestamp": "12345-01-01", "timestamptz(3)": "0001-12-31 12:00+00 BC"}


def fill(database, first, count):
    columns = ", ".join(
        f"CASE WHEN random() < 0.1 THEN NULL WHEN g %% 2 = 0 THEN (%s::text[])"
        f"[1 + g / 2 %% {len(edges)}]::{name} ELSE ({other.replace('%', '%%')})::{name} END"
        for name, (edges, other) in VALUES.items())
    changed = ", ".join(f"c{n} = excluded.c{n}" for n in range(len(VALUES)))
    with database.connect() as connection:
        connection.execute(f"SELECT setseed({count} / 1e5)")
        connection.execute(f"""
            INSERT INTO kinds SELECT g, {columns}
            FROM generate_series({first}, {first + count - 1}) g
            ON CONFLICT (id) DO UPDATE SET {changed}""", [edges for edges, _ in VALUES.values()])


def count_replays(instance):
    return sum(group["counters"].get("replays", 0) for group in instance.sender.status()["groups"])


@pytest.mark.parametrize("programs", installations(), ids=major_version)
def test_each_type_arrives_in_a_load_and_in_sets(source, private_server, new_instance, programs):
    server = private_server(programs, log_statement="mod")
    target = server.create_database()
    columns = ", ".join(f"c{n} {name}" for n, name in enumerate(VALUES))
    source.execute(f"""CREATE DOMAIN positive AS numeric CHECK (VALUE > 0);
                       CREATE TABLE kinds (id int PRIMARY KEY, {columns})""")
    fill(source, 1, 3000)
    instance = new_instance(source, target).start()
    instance.wait()
    assert_equal(source, target)
    for first, count in (3001, 1000), (4001, 50), (1, 2500), (1, 40):
        fill(source, first, count)
        instance.wait()
        assert_equal(source, target)
    lines = [line for line in server.log.read_text().splitlines() if '"public"."kinds"' in line]
    copies = [line for line in lines if "FROM STDIN" in line]
    sets = [line for line in lines if "unnest(" in line]
    assert len(copies) >= 2 and all("(FORMAT binary)" in line for line in copies)
    assert len(sets) >= 3 and all("::timestamptz[]" in line for line in sets)

    for turn, (name, value) in enumerate(RARE.items(), 1):
        column = f"c{list(VALUES).index(name)}"
        source.execute(f"""
            CREATE TEMP TABLE more AS SELECT * FROM kinds WHERE id BETWEEN 3001 AND 3300;
            UPDATE more SET id = id + {turn * 10000},
                            {column} = CASE id WHEN 3200 THEN '{value}' ELSE {column} END;
            INSERT INTO kinds TABLE more;
            UPDATE kinds SET {column} = '{value}' WHERE id % 100 = {turn} AND id < 3000""")
        instance.wait()
    assert_equal(source, target)
    assert count_replays(instance) == 0


def test_a_load_with_rare_values_goes_as_text(source, target, instance):
    source.execute("""CREATE TABLE days AS SELECT g AS id, date '0003-01-01' - g AS day
                      FROM generate_series(1, 1000) g""")
    instance.start().wait()
    assert_equal(source, target)


SPELLINGS = {
    "numeric": ["5.", ".5", "1e3", "+1", "-0.0", "007.10", " 1"],
    "float8": ["1e5", "1E5", "+.5", "5.", "inf", "0x10"],
    "bool": ["true", "0", "T"],
    "uuid": ["A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "a0eebc999c0b4ef8bb6d6bb9bd380a11"],
    "date": ["2020-01-02 03:04:05", "20200102", "epoch"],
    "timestamp": ["2020-01-02", "2020-01-02 24:00:00", "2020-01-02 23:59:60",
                  "2020-01-02 03:04:05+00", "2020-01-02 03:04:05.1234567", "2020-01-02T03:04:05"],
    "timestamptz": ["2020-01-02 03:04:05", "2020-01-02 03:04:05+02", "2020-01-02 03:04:05+00:00"],
}


def test_other_spellings_are_left_to_the_server(pipeline, source, target):
    source.execute(";".join(f"CREATE TABLE of_{name} (id int PRIMARY KEY, value text)"
                            for name in SPELLINGS))
    target.execute(";".join(f"CREATE TABLE of_{name} (id int PRIMARY KEY, value {name})"
                            for name in SPELLINGS))
    target.execute(f"ALTER DATABASE {target.name} SET TimeZone = UTC")
    pipeline.start().wait()
    for turn in range(max(map(len, SPELLINGS.values()))):
        given = {name: texts[turn] for name, texts in SPELLINGS.items() if turn < len(texts)}
        pipeline.apply(";".join(
            f"INSERT INTO of_{name} SELECT {turn} * 100 + g, '{text}' FROM generate_series(0, 9) g"
            for name, text in given.items()))
        for name, text in given.items():
            assert target.column(f"SELECT value::text FROM of_{name} WHERE id / 100 = {turn}") == [
                target.value(f"SELECT '{text}'::{name}::text")] * 10
    assert pipeline.counter("replays") == 0


@pytest.mark.parametrize("name, text, complaint", [
    ("date", "2021-02-29", "out of range"), ("timestamp", "0000-01-01 00:00:00", "out of range"),
    ("int2", "32768", "out of range"), ("float4", "1e39", "out of range"),
    ("numeric", "1.2.3", "invalid input"), ("numeric(3, 1)", "100", "overflow")])
def test_a_value_that_its_column_refuses_stops_the_group(pipeline, source, target, name, text,
                                                         complaint):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, day date, value text)")
    target.execute(f"CREATE TABLE t (id int PRIMARY KEY, day date, value {name})")
    pipeline.start().wait()
    source.execute(f"""INSERT INTO t SELECT g, '2020-01-01', CASE g WHEN 250 THEN '{text}' END
                       FROM generate_series(1, 300) g""")
    failure = pipeline.failure()
    assert complaint in failure and "id=250" in failure


def test_a_column_that_is_altered_on_the_target_is_not_misread(source, target, instance):
    source.execute("CREATE TABLE t (id int PRIMARY KEY, day date, amount bigint)")
    instance.start().wait()
    more = "INSERT INTO t SELECT g, '2020-01-01', g FROM generate_series(%s::int, %s::int) g"
    source.execute(more, 1, 500)
    instance.wait()
    target.execute("ALTER TABLE t ALTER amount TYPE float8")
    source.execute(more, 501, 1000)
    instance.wait()
    assert target.rows("SELECT count(*) FROM t WHERE amount = id") == [(1000,)]


def test_a_load_needs_no_right_to_the_schema_of_a_type(new_instance, source, target, owner_of):
    source.execute("CREATE TABLE t (amount numeric); INSERT INTO t VALUES (1.5)")
    owner = owner_of(target)
    target.execute("""CREATE SCHEMA types; CREATE DOMAIN types.amount AS numeric;
                      CREATE TABLE t (amount types.amount); ALTER TABLE t OWNER TO keeper""")
    new_instance(source, owner).start().wait()
    assert target.column("SELECT amount::text FROM t") == ["1.5"]


def rows_read_for(instance, updates):
    instance.stop()
    counts = """SELECT n_tup_upd, seq_tup_read + idx_tup_fetch FROM pg_stat_user_tables
                WHERE relname = 't'"""
    wait_until(lambda: instance.target.rows(counts)[0][0] == updates, "the target's statistics")
    return instance.target.rows(counts)[0][1]


def test_a_small_set_looks_up_all_columns_of_its_key(source, target, instance):
    source.execute("""CREATE TABLE t (shop int, id int, turn int, PRIMARY KEY (shop, id))
                          WITH (autovacuum_enabled = off);
                      INSERT INTO t SELECT g, 1, 0 FROM generate_series(1, 5000) g""")
    instance.start().wait()
    for statement in ("INSERT INTO t SELECT 0, g, 0 FROM generate_series(1, 2000) g",
                      "UPDATE t SET turn = 1 WHERE shop = 0 AND id <= 100"):
        source.execute(statement)
        instance.wait()
    assert rows_read_for(instance, 100) < 20000


def test_a_join_prepared_for_a_tiny_table_goes_by_index_once_it_has_grown(source, target, instance):
    source.execute("""CREATE TABLE t (id int PRIMARY KEY, turn int) WITH (autovacuum_enabled = off);
                      INSERT INTO t VALUES (1, 0)""")
    instance.start().wait()
    for statement in ("INSERT INTO t SELECT g, 0 FROM generate_series(2, 8) g",
                      "UPDATE t SET turn = 1",
                      "INSERT INTO t SELECT g, 0 FROM generate_series(9, 20000) g",
                      "UPDATE t SET turn = 2 WHERE id <= 8"):
        source.execute(statement)
        instance.wait()
    assert rows_read_for(instance, 16) < 1000
