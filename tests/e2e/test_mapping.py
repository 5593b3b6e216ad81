"""TABLE and MAP clauses between real databases, for loaded rows and for changes."""
import random
import re
from decimal import Decimal

import pytest

from tests.rig.waiting import wait_until

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, amount numeric, note text, secret text);"
LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 400) n)"


def test_a_filtered_map_follows_random_changes(pipeline, source, target):
    source.execute(f"""{ORDERS}
        INSERT INTO orders SELECT n, n % 100, E'a\\tb' || n, 'hush' FROM generate_series(1, 300) n;
        UPDATE orders SET note = {LARGE} WHERE id % 10 = 0""")
    target.execute("""CREATE SCHEMA report; CREATE TABLE report.big
        (code text PRIMARY KEY, amount numeric, gross numeric, note text, own int DEFAULT 7)""")
    pipeline.start(
        tables="TABLE public.orders, COLSEXCEPT (secret), WHERE (amount >= 50);",
        maps="""MAP public.orders, TARGET report.big,
                  COLMAP (USEDEFAULTS, code = @STRCAT ('o-', id), gross = amount * 1.19);""").wait()
    chance = random.Random(1)
    with source.connect() as connection:
        for number in range(1000, 1600):
            connection.execute(chance.choice([
                "UPDATE orders SET amount = %(amount)s WHERE id = %(id)s",
                "UPDATE orders SET id = %(new)s, amount = %(amount)s WHERE id = %(id)s",
                "DELETE FROM orders WHERE id = %(id)s AND amount < %(amount)s",
                "INSERT INTO orders VALUES (%(new)s, %(amount)s, NULL, 'hush')",
            ]), {"id": chance.randint(1, 300), "new": number,
                 "amount": Decimal(chance.randint(0, 9999)) / 100})
    pipeline.wait()
    assert target.rows("SELECT * FROM report.big ORDER BY code ") == source.rows(
        """SELECT 'o-' || id, amount, amount * 1.19, note, 7 FROM orders
           WHERE amount >= 50 ORDER BY 1""")
    blind = pipeline.home.run("verify", check=False)
    assert blind.returncode == 1 and "none of the tables" in blind.stderr
    trail = pipeline.home.run("logdump", "dirdat/lt", "--json", "--table", "orders").stdout
    assert "amount" in trail and "hush" not in trail


def test_a_schema_with_partitions_is_renamed(pipeline, source, target):
    source.execute("""CREATE TABLE days (day int PRIMARY KEY) PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF days FOR VALUES FROM (0) TO (10);
        CREATE TABLE late PARTITION OF days FOR VALUES FROM (10) TO (20);
        INSERT INTO days VALUES (1), (11)""")
    target.execute("CREATE SCHEMA copy; CREATE TABLE copy.of_days (day int PRIMARY KEY)")
    pipeline.start("MAP public.*, TARGET copy.of_*;").wait()
    pipeline.apply("INSERT INTO days VALUES (2), (12); TRUNCATE early")
    assert target.column("SELECT day FROM copy.of_days ORDER BY 1") == [11, 12]
    assert target.value("SELECT to_regclass('public.days')") is None


def test_a_history_has_every_change_beside_the_replica(pipeline, source, target):
    pipeline.create(ORDERS)
    target.execute("""CREATE TABLE log (id int, amount numeric, was numeric, op text,
        at timestamptz, lsn pg_lsn, step int, who text)""")
    pipeline.start(
        tables="""GETUPDATEBEFORES
            TABLE public.*, TOKENS (by = @GETENV ('GGENVIRONMENT', 'GROUPNAME'));""",
        maps="""MAP public.*, TARGET public.*;
            MAP public.orders, TARGET public.log, INSERTALLRECORDS, COLMAP (USEDEFAULTS,
              was = @BEFORE (amount), op = @GETENV ('GGHEADER', 'OPTYPE'), who = @TOKEN ('by'),
              at = @GETENV ('GGHEADER', 'COMMITTIMESTAMP'), lsn = @GETENV ('TRANSACTION', 'CSN'),
              step = @GETENV ('RECORD', 'SEQUENCE'));""").wait()
    pipeline.apply("""INSERT INTO orders VALUES (1, 5); UPDATE orders SET amount = 6;
                      DELETE FROM orders; INSERT INTO orders VALUES (2, 0)""")
    assert target.rows("SELECT op, id, was, amount, who FROM log ORDER BY lsn, step") == [
        ("INSERT", 1, None, 5, "ESTRAIT"), ("UPDATE", 1, 5, 6, "ESTRAIT"),
        ("DELETE", 1, 6, 6, "ESTRAIT"), ("INSERT", 2, None, 0, "ESTRAIT")]
    assert target.value("SELECT bool_and(now() - at BETWEEN '0' AND '5 min') FROM log")
    assert target.column("SELECT id FROM orders") == [2]


def test_deletes_become_flags(pipeline, target):
    pipeline.create(ORDERS)
    target.execute("ALTER TABLE orders ADD gone boolean")
    pipeline.start("""IGNOREDELETES
        MAP public.orders, TARGET public.orders, COLMAP (USEDEFAULTS, gone = 'f');
        IGNOREINSERTS IGNOREUPDATES GETDELETES UPDATEDELETES
        MAP public.orders, TARGET public.orders, COLMAP (USEDEFAULTS, gone = 't');""").wait()
    pipeline.apply("INSERT INTO orders VALUES (1, 5), (2, 6); DELETE FROM orders WHERE id = 1")
    assert target.rows("SELECT amount, gone FROM orders ORDER BY id") == [(5, True), (6, False)]


def test_a_lookup_sees_earlier_changes_and_binds_its_values(pipeline, target):
    pipeline.create(f"{ORDERS} CREATE TABLE names (note text PRIMARY KEY, name text)")
    pipeline.start("""MAP public.*, TARGET public.*;
        MAP public.orders, TARGET public.orders, COLMAP (USEDEFAULTS, secret = @GETVAL (who.name)),
          SQLEXEC (ID who, QUERY 'SELECT name FROM public.names WHERE note = :n',
                   PARAMS (n = note));
        """).wait()
    pipeline.apply("""INSERT INTO names VALUES ('it''s', 'Ann');
                      INSERT INTO orders VALUES (1, 0, 'it''s'), (2, 0, 'other')""")
    assert target.column("SELECT secret FROM orders ORDER BY id") == ["Ann", None]


def test_an_event_stops_the_replicat_after_its_transaction(pipeline, source, target):
    pipeline.create(f"{ORDERS} CREATE TABLE events (name text PRIMARY KEY)")
    maps = """MAP public.orders, TARGET public.orders;
        MAP public.events, TARGET public.events, FILTER (ON INSERT, name = 'halt'),
          EVENTACTIONS (IGNORE, LOG, STOP);"""
    pipeline.start(maps).wait()
    source.execute("INSERT INTO events VALUES ('halt'); INSERT INTO orders VALUES (1)")
    source.execute("INSERT INTO orders VALUES (2)")
    wait_until(lambda: pipeline.home.events().count("RSTRAIT stopped normally") == 2, "the stop")
    assert (target.column("SELECT id FROM orders"), target.rows("TABLE events")) == ([1], [])
    pipeline.start(maps).wait()
    assert target.value("SELECT count(*) FROM orders") == 2


def test_what_cannot_be_mapped_is_named_with_its_line(pipeline):
    pipeline.create(f"{ORDERS} CREATE TABLE more (LIKE orders INCLUDING ALL)")
    failure = pipeline.start(tables="TABLE public.orders, COLS (id, amonut);").failure()
    assert "estrait.prm:" in failure and "did you mean amount?" in failure
    failure = pipeline.start("MAP public.*, TARGET public.orders;").failure()
    assert "would replace the rows" in failure
    failure = pipeline.start("MAP public.orders, TARGET *.*, WHERE (amount > 1);").failure()
    assert "rstrait.prm:" in failure and "ADD TRANDATA public.orders ALLCOLS" in failure


def test_an_unknown_target_column_is_named_before_any_change(pipeline):
    pipeline.create(ORDERS)
    pipeline.start().wait()
    for clause, column in ("COLMAP (USEDEFAULTS, nute = 'x')", "note"), ("KEYCOLS (di)", "id"):
        pipeline.start(f"MAP public.orders, TARGET public.orders, {clause};")
        wait_until(lambda: re.search(rf"rstrait.prm:\d+:.* did you mean {column}\?",
                                     pipeline.home.events()), "the refusal")


def await_refusal(pipeline, text):
    wait_until(lambda: re.search(rf"rstrait.prm:\d+:\d+: .*{text}", pipeline.home.events()), text)


def test_an_unknown_source_column_is_named_before_any_change(pipeline):
    pipeline.create(ORDERS)
    pipeline.start().wait()
    for clause, refusal in [
            ("COLMAP (USEDEFAULTS, note = secert)", "no column secert; did you mean secret"),
            ("FILTER (di > 1)", "no column di; did you mean id"),
            ("WHERE (amount > 1)", "the filter needs the old value of amount"),
            ("SQLEXEC (ID a, QUERY 'SELECT nmae FROM pg_settings')", 'a: column "nmae" does not'),
            ("SQLEXEC (ID b, QUERY 'SELECT 1 AS one'), FILTER (b.two)", "b has no column two"),
            ("COMPARECOLS (ON UPDATE KEYINCLUDING (nute))", "no column nute; did you mean note")]:
        pipeline.start(f"MAP public.ord*, TARGET public.*, {clause};")
        await_refusal(pipeline, refusal)


def test_lines_are_tried_on_the_tables_as_the_backlog_leaves_them(pipeline, source, target):
    """The last line is the slip that shows that all have been tried."""
    tables = "DDL\nTABLE public.*;"
    pipeline.start(tables=tables).wait()
    pipeline.apply(f"{ORDERS} CREATE TABLE zoo (id int PRIMARY KEY)")
    pipeline.stop()
    source.execute("ALTER TABLE orders RENAME secret TO hidden")
    pipeline.start("""MAP public.*, TARGET public.*;
        MAP public.orders, TARGET public.orders, COLMAP (USEDEFAULTS, note = hidden);
        MAP public.orders, TARGET audit.orders, HISTORY;
        MAP public.zoo, TARGET public.zoo, FILTER (di > 1);""", tables)
    await_refusal(pipeline, "public.zoo has no column di")


@pytest.mark.parametrize("clause, change, expected", [
    ("WHERE (id > 1)", "id = 2", "id, note"),
    ("COLMAP (USEDEFAULTS, note = @STRCAT (note, amount))", "amount = 6", "id, note || amount")])
def test_an_extract_gets_the_large_values_that_its_line_needs(pipeline, source, target, clause,
                                                              change, expected):
    pipeline.create(ORDERS)
    pipeline.start(tables=f"TABLE public.orders, {clause};").wait()
    pipeline.apply(f"INSERT INTO orders VALUES (1, 5, {LARGE}); UPDATE orders SET {change}")
    assert target.rows("SELECT id, note FROM orders") == source.rows(
        f"SELECT {expected} FROM orders")


def test_keycols_find_the_row_and_cols_choose_what_travels(pipeline, source, target):
    source.execute(ORDERS)
    target.execute("CREATE TABLE orders (id int, amount numeric, note text UNIQUE, secret text)")
    pipeline.start(tables="GETUPDATEBEFORES\nTABLE public.orders, COLS (id, amount, note);",
                   maps="MAP public.orders, TARGET public.orders, KEYCOLS (note);").wait()
    pipeline.apply("INSERT INTO orders VALUES (1, 5, 'a', 'hush'), (2, 6, 'b', 'hush')")
    target.execute("UPDATE orders SET id = 0")
    pipeline.apply("UPDATE orders SET amount = 7 WHERE id = 1; DELETE FROM orders WHERE id = 2")
    assert target.rows("TABLE orders") == [(1, 7, "a", None)]


def test_updates_and_deletes_become_inserts_with_either_image(pipeline, source, target):
    source.execute(ORDERS)
    target.execute("CREATE TABLE log (old numeric, new numeric, sum numeric)")
    pipeline.start(tables="GETUPDATEBEFORES\nTABLE public.orders;", maps="""
        INSERTUPDATES INSERTDELETES
        MAP public.orders, TARGET public.log, WHERE (amount = @PRESENT),
          COLMAP (old = @BEFOREAFTER (amount), new = @AFTER (amount), sum = @COMPUTE (id + 0.5));
        """).wait()
    pipeline.apply("""INSERT INTO orders VALUES (1, 5); UPDATE orders SET amount = 6;
                      DELETE FROM orders""")
    assert target.rows("SELECT old, new, sum FROM log ORDER BY 1, 2") == [
        (5, 5, 1.5), (5, 6, 1.5), (6, None, 1.5)]


def test_a_lookup_can_run_once_or_insist_on_a_row(pipeline, source, target):
    pipeline.create(ORDERS)
    target.execute("CREATE SEQUENCE runs")
    pipeline.start("""MAP public.orders, TARGET public.orders, COLMAP (USEDEFAULTS, note = run.n),
        SQLEXEC (ID run, QUERY 'SELECT nextval(''public.runs'') AS n', NOPARAMS, EXEC ONCE),
        SQLEXEC (ID small, QUERY 'SELECT 1 WHERE :i < 9', PARAMS (i = id), ERROR RAISE);""").wait()
    pipeline.apply("INSERT INTO orders VALUES (1), (2)")
    assert target.column("SELECT note FROM orders") == ["1", "1"]
    source.execute("INSERT INTO orders VALUES (9)")
    assert "small" in pipeline.failure().lower()


def test_grouptransops_sets_where_a_batch_commits(pipeline, source, target):
    pipeline.create(ORDERS)
    lines = "GROUPTRANSOPS 4\nMAP *.*, TARGET *.*;"
    pipeline.start(lines).wait()
    pipeline.stop()
    for number in range(0, 60, 3):
        source.execute("INSERT INTO orders SELECT %s + n FROM generate_series(1, 3) n", number)
    pipeline.start(lines).wait()
    assert set(target.column("SELECT count(*) FROM orders GROUP BY xmin::text")) <= {3, 6}


def test_a_filter_takes_the_rows_of_a_table_made_from_a_query(pipeline, target):
    pipeline.start(tables="DDL\nTABLE public.*, WHERE (n > 2);").wait()
    pipeline.apply("CREATE TABLE made AS SELECT generate_series(1, 4) AS n")
    pipeline.apply("UPDATE made SET n = 7 - n WHERE n IN (1, 5); DELETE FROM made WHERE n = 3")
    assert target.column("SELECT n FROM made ORDER BY n") == [4, 6]


@pytest.mark.parametrize("ours, key, theirs", [
    ("numeric", "g / 3.0", "numeric(10, 2)"), ("numeric", "g / 3.0", "cents"),
    ("timestamp", "timestamp '2020-01-01' + g * interval '1.3 s'", "timestamp(0)"),
    ("char(8)", "g", "varchar(6)")])
def test_a_key_is_found_as_the_target_has_stored_it(pipeline, source, target, ours, key, theirs):
    source.execute(f"CREATE TABLE t (id {ours} PRIMARY KEY, n int, turn int)")
    target.execute(f"""CREATE DOMAIN cents AS numeric(10, 2);
                       CREATE TABLE t (id {theirs} PRIMARY KEY, n int, turn int)""")
    pipeline.start().wait()
    pipeline.apply(f"INSERT INTO t SELECT {key}, g, 0 FROM generate_series(1, 1000) g")
    for count in 2, 20, 400:
        pipeline.apply(f"""UPDATE t SET turn = turn + 1 WHERE n <= {count};
                           DELETE FROM t WHERE n > 1000 - {count}""")
    query = "SELECT n, turn FROM t ORDER BY n"
    assert target.rows(query) == source.rows(query)


def test_a_null_in_keycols_finds_its_row(pipeline, source, target):
    pipeline.create("CREATE TABLE t (a int, b int, turn int, UNIQUE (a, b))")
    pipeline.start("MAP public.t, TARGET public.t, KEYCOLS (a, b);").wait()
    for statement in (
            "INSERT INTO t SELECT g, nullif(g % 2, 0), 0 FROM generate_series(1, 40) g",
            "UPDATE t SET turn = 1; DELETE FROM t WHERE a > 20",
            "UPDATE t SET b = CASE WHEN b IS NULL THEN 7 END; UPDATE t SET turn = a"):
        pipeline.apply(statement)
        assert target.rows("TABLE t ORDER BY a") == source.rows("TABLE t ORDER BY a")


def test_integers_arrive_however_they_are_spelt(pipeline, source, target):
    plain = ["0", "-1", "007", "9223372036854775807", "-9223372036854775807", None, "42"]
    odd = ["+5", " 6 ", "-9223372036854775808", "00000000000000000000001", "1", "2", "3"]
    source.execute("CREATE TABLE tally (id int PRIMARY KEY, amount text)")
    target.execute("CREATE TABLE tally (id smallint PRIMARY KEY, amount bigint)")
    pipeline.start().wait()
    fill = """INSERT INTO tally SELECT id, amount FROM unnest(%s::text[]) WITH ORDINALITY
              AS given (amount, id) ON CONFLICT (id) DO UPDATE SET amount = excluded.amount"""
    for spellings in plain, odd, plain:
        source.execute(fill, spellings)
        pipeline.wait()
        assert target.column("SELECT amount FROM tally ORDER BY id") == [
            each and int(each) for each in spellings]
    assert pipeline.counter("replays") == 0
    source.execute(fill, ["9223372036854775808", *plain])
    assert "out of range" in pipeline.failure()
