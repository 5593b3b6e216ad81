"""Awkward rows, values and layouts. The cases of cases/*.sql share an instance, a schema each.

A case has its setup, and then sections: `target` prepares the target, `changes` and `more changes`
run while Strait does, and `compare` is a query to use in place of comparing whole tables.
"""
import re
from collections import Counter
from pathlib import Path

import pytest

from tests.rig.compare import SETTINGS, assert_equal, row_differences
from tests.rig.postgres import installations, major_version
from tests.rig.waiting import wait_until

ODD_SETTINGS = {
    "source": {"DateStyle": "SQL, DMY", "IntervalStyle": "sql_standard", "TimeZone": "Asia/Kolkata",
               "extra_float_digits": "-3", "bytea_output": "escape", "statement_timeout": "50s",
               "logical_decoding_work_mem": "64kB"},
    "target": {"DateStyle": "German, MDY", "IntervalStyle": "iso_8601", "array_nulls": "off",
               "TimeZone": "America/Lima", "xmloption": "document", "extra_float_digits": "-9",
               "standard_conforming_strings": "off", "transform_null_equals": "on"}}


def read_cases():
    cases = {}
    for path in sorted((Path(__file__).parent / "cases").glob("*.sql")):
        for text in path.read_text().split("-- case: ")[1:]:
            name, body = text.split("\n", 1)
            setup, *rest = re.split(r"^-- ([a-z ]+)\n", body, flags=re.MULTILINE)
            cases[re.sub(r"\W", "_", name)] = {"setup": setup, **dict(zip(rest[::2], rest[1::2]))}
    return cases


CASES = read_cases()


def run_section(database, section, create=False):
    script = "".join(
        f"{f'CREATE SCHEMA {schema};' if create else ''} SET search_path = {schema};\n"
        + case[section]
        for schema, case in CASES.items() if section in case)
    database.client("psql", "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", input=script)


def chosen_rows(database, schema, query):
    with database.connect() as connection:
        connection.execute(f"{SETTINGS}; SET search_path = {schema}")
        return Counter(connection.execute(query))


def differences(source, target):
    found = []
    for schema, case in CASES.items():
        if "compare" not in case:
            found += row_differences(source, target, schema)
            continue
        left, right = (chosen_rows(each, schema, case["compare"]) for each in (source, target))
        if left != right or not left:
            found.append(f"{schema}: source only {left - right}, target only {right - left}")
    return found


def empty_target(target):
    tables = target.column("""
        SELECT oid::regclass::text FROM pg_class
        WHERE relkind = 'r' AND relname <> 'remark' AND relnamespace::regnamespace::text = ANY (%s)
        """, list(CASES))
    target.execute("SET session_replication_role = replica;" +
                   "".join(f"DELETE FROM {table};" for table in tables))


def run_cases(source, target, instance, backlog):
    run_section(source, "setup", create=True)
    run_section(target, "target", create=True)
    for database, settings in zip((source, target), ODD_SETTINGS.values()):
        database.execute(";".join(f"ALTER DATABASE {database.name} SET {name} = '{value}'"
                                  for name, value in settings.items()))
    instance.start().wait()
    if backlog:
        instance.stop()
    run_section(source, "changes")
    if not backlog:
        instance.wait()
    run_section(source, "more changes")
    instance.start().wait()
    assert differences(source, target) == []
    assert "not compared" not in instance.sender.run("verify").stdout
    if not backlog:
        empty_target(target)
        assert "reload" not in instance.sender.run("verify", "--repair").stdout
        assert differences(source, target) == []


def test_cases_arrive_as_they_happen(new_database, new_instance, programs):
    source, target = new_database("source", programs), new_database("target", programs)
    run_cases(source, target, new_instance(source, target), backlog=False)


def test_cases_arrive_from_a_backlog_on_the_newest_version(new_database, new_instance):
    oldest, *_, newest = sorted(installations() * 2, key=major_version)
    source, target = new_database("source", oldest), new_database("target", newest)
    run_cases(source, target, new_instance(source, target), backlog=True)


def encoded(new_database, role, encoding):
    return new_database(role, options=f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0")


@pytest.mark.parametrize("ours, theirs, written, expected", [
    ("SQL_ASCII", "SQL_ASCII", r"E'\351\377'", b"\xe9\xff"),
    ("LATIN1", "UTF8", r"E'\351'", "é".encode()),
    ("UTF8", "WIN1251", "'ж'", b"\xe6"),
])
def test_text_crosses_encodings(new_database, new_instance, ours, theirs, written, expected):
    source, target = encoded(new_database, "source", ours), encoded(new_database, "target", theirs)
    source.execute(f"""
        CREATE TABLE word (id int PRIMARY KEY, body text); INSERT INTO word VALUES (1, {written});
        CREATE TABLE unkeyed AS TABLE word""")
    instance = new_instance(source, target).start()
    instance.wait()
    source.execute(f"INSERT INTO word VALUES (2, {written}); UPDATE unkeyed SET id = 3")
    instance.wait()
    assert target.rows("""
        SELECT id, convert_to(body, current_setting('server_encoding'))
        FROM (TABLE word UNION ALL TABLE unkeyed) AS words ORDER BY id
        """) == [(1, expected), (2, expected), (3, expected)]
    instance.sender.run("verify")
    target.execute("UPDATE word SET body = 'plain' WHERE id = 1; DELETE FROM unkeyed")
    assert "2 repaired" in instance.sender.run("verify", "--repair").stdout


@pytest.mark.parametrize("loaded", [True, False])
def test_bytes_that_do_not_convert_name_their_table(new_database, new_instance, target, loaded):
    source = encoded(new_database, "source", "SQL_ASCII")
    source.execute("CREATE TABLE word (id int PRIMARY KEY, body text)")
    instance = new_instance(source, target)
    if not loaded:
        instance.start().wait()
    source.execute(r"INSERT INTO word VALUES (1, E'caf\351')")
    failure = instance.start().sender.run("wait", check=False)
    assert failure.returncode == 1
    assert "public.word" in failure.stderr and "UTF8" in failure.stderr
    assert target.value("SELECT count(*) FROM word") == 0


def test_a_value_of_a_hundred_megabytes(source, target, instance):
    source.execute("CREATE TABLE film (id int PRIMARY KEY, plays int, reel text)")
    instance.start().wait()
    source.execute("INSERT INTO film VALUES (1, 0, repeat('0123456789', 10000000)), (2, 0, 'next')")
    source.execute("UPDATE film SET plays = 1, id = id + 10")
    instance.wait()
    digest = "SELECT id, plays, length(reel), md5(reel) FROM film ORDER BY id"
    assert target.rows(digest) == source.rows(digest)


def test_a_batch_scans_a_table_without_a_key_once(source, target, instance):
    source.execute("CREATE TABLE heap AS SELECT g AS n, 0 AS turn FROM generate_series(1, 5000) g")
    instance.start().wait()
    instance.stop()
    source.execute("""DO $$ BEGIN FOR i IN 1..200 LOOP
        UPDATE heap SET turn = 1 WHERE n = i; COMMIT; END LOOP; END $$""")
    counts = "SELECT seq_scan, n_tup_upd FROM pg_stat_user_tables WHERE relname = 'heap'"
    others = """SELECT pid FROM pg_stat_activity WHERE datname = current_database()
        AND backend_type = 'client backend' AND pid <> pg_backend_pid()"""
    wait_until(lambda: not target.rows(others), "the load's backends to report their scans")
    before = target.rows(counts)[0][0]
    instance.start().wait()
    batches = max(group["counters"]["batches"] for group in instance.sender.status()["groups"])
    instance.stop()
    wait_until(lambda: target.rows(counts)[0][1] == 200, "the target's statistics")
    assert target.rows(counts)[0][0] - before <= min(batches, 100)
    assert_equal(source, target)
