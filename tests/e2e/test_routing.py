"""Pumps that filter, tables that are split among Replicats, and tables that are merged."""
import pytest

from tests.rig.faults import hold_group
from tests.rig.waiting import wait_until

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, amount int)"
ADD_EXTRACT = """ADD EXTRACT eshop, TRANLOG, BEGIN NOW
                 ADD EXTTRAIL ./dirdat/lt, EXTRACT eshop"""


def test_a_pump_filters_a_load_and_changes_through_crashes(sites, source, target):
    near, far, port = sites
    source.execute("""CREATE TABLE notes (n int, secret text); CREATE TABLE private (n int);
        INSERT INTO notes SELECT n, 'hush' FROM generate_series(1, 1000) n;
        INSERT INTO private VALUES (1)""")
    near.parameters("eshop", f"""EXTRACT eshop
        SOURCEDB '{source.uri}'
        INITIALLOAD PGDUMP {source.server.programs}/pg_dump
        EXTTRAIL ./dirdat/lt
        TABLE public.*;""")
    near.parameters("pshop", f"""EXTRACT pshop
        RMTHOST 127.0.0.1, MGRPORT {port}
        RMTTRAIL ./dirdat/rt
        TABLE public.notes, COLSEXCEPT (secret), FILTER (n \\ 2 = 0);""")
    far.parameters("rshop", f"REPLICAT rshop\nTARGETDB '{target.uri}'\nMAP *.*, TARGET *.*;")
    far("START MGR\nADD REPLICAT rshop, EXTTRAIL ./dirdat/rt\nSTART rshop")
    armed = near.home.arm_crash("sifter-before-checkpoint")
    near(f"""START MGR
        {ADD_EXTRACT}
        ADD EXTRACT pshop, EXTTRAILSOURCE ./dirdat/lt
        ADD RMTTRAIL ./dirdat/rt, EXTRACT pshop
        START ER *""")
    for crashes in 1, 2:
        wait_until(lambda: source.execute("INSERT INTO notes VALUES (1, 'hush'), (2, 'hush')")
                   or near.home.events().count("PSHOP abended") == crashes, "the crash")
        if crashes == 1:
            armed.touch()
        near("START pshop")
    near.home.wait()
    assert target.rows("TABLE notes ORDER BY n") == source.rows(
        "SELECT n, NULL FROM notes WHERE n % 2 = 0 ORDER BY n")
    assert target.rows("TABLE private") == []
    assert "hush" not in far.home.run("logdump", "dirdat/rt").stdout


def test_each_hop_tries_its_lines_on_what_the_one_before_sends(sites, source, target):
    near, far, port = sites
    source.execute("CREATE TABLE notes (n int PRIMARY KEY, secret text, body text)")
    target.execute("CREATE TABLE memos (n int PRIMARY KEY, body text)")
    near.parameters("eshop", f"""EXTRACT eshop
        SOURCEDB '{source.uri}'
        EXTTRAIL ./dirdat/ot
        TABLE public.notes;
        EXTTRAIL ./dirdat/lt
        TABLE public.notes, COLSEXCEPT (secret);""")
    pump = f"EXTRACT pshop\nRMTHOST 127.0.0.1, MGRPORT {port}\nRMTTRAIL ./dirdat/rt\n"
    near.parameters("pshop", f"{pump}TABLE public.notes, TARGET public.memos, COLS (n, secret);")
    far.parameters("rshop", f"""REPLICAT rshop
        TARGETDB '{target.uri}'
        MAP public.memos, TARGET public.memos, COLMAP (n = n, body = @STRUP (body));""")
    far("START MGR\nADD REPLICAT rshop, EXTTRAIL ./dirdat/rt\nSTART rshop")
    near.attempt(f"""START MGR
        {ADD_EXTRACT}
        ADD EXTTRAIL ./dirdat/ot, EXTRACT eshop
        ADD EXTRACT pshop, EXTTRAILSOURCE ./dirdat/lt
        ADD RMTTRAIL ./dirdat/rt, EXTRACT pshop
        START ER *""")
    near.await_event("pshop.prm:4:51: public.notes has no column secret")
    near.await_state("PSHOP", "ABENDED")
    near.parameters("pshop", f"{pump}TABLE public.notes, TARGET public.memos, COLS (n);")
    near("START pshop")
    far.await_event("public.memos has no column body")


def start(shell, source, target, replicats, switch="GETUPDATEBEFORES"):
    shell.parameters("mgr", "PORT 7809")
    shell.parameters("eshop", f"""EXTRACT eshop
        SOURCEDB '{source.uri}'
        {switch}
        EXTTRAIL ./dirdat/lt
        TABLE *.*;""")
    shell(ADD_EXTRACT)
    for name, lines in replicats.items():
        shell.parameters(name, f"REPLICAT {name}\nTARGETDB '{target.uri}'\n{lines}")
        shell(f"ADD REPLICAT {name}, EXTTRAIL ./dirdat/lt")
    shell("START MGR\nSTART ER *")
    shell.home.wait()


def test_ranges_split_a_table_whose_keys_change(shell, source, target):
    source.execute(ORDERS)
    target.execute(ORDERS)
    start(shell, source, target, {
        f"r{i}": f"MAP public.orders, TARGET public.orders, FILTER (@RANGE ({i}, 3));"
        for i in (1, 2, 3)})
    source.execute("""INSERT INTO orders SELECT n, 0 FROM generate_series(1, 900) n;
        UPDATE orders SET amount = id; UPDATE orders SET id = -id WHERE id % 2 = 0;
        UPDATE orders SET id = -id WHERE id % 4 = 0; DELETE FROM orders WHERE id % 5 = 0""")
    shell.home.wait()
    assert target.rows("TABLE orders ORDER BY id") == source.rows("TABLE orders ORDER BY id")
    assert all(shell.group(f"R{i}")["counters"]["rows"] > 500 for i in (1, 2, 3))


def test_a_key_that_is_spelt_anew_stays_in_its_share(shell, source, target):
    for database in source, target:
        database.execute("CREATE TABLE t (n numeric, f float8, c bpchar, PRIMARY KEY (n, f, c))")
    start(shell, source, target, shares(2), switch="")
    source.execute("INSERT INTO t SELECT g * 5, 0, 'a' FROM generate_series(1, 20) g")
    shell.home.wait()
    with hold_group(shell.home, "R1"):
        source.execute("UPDATE t SET n = n * 1.0, f = '-0', c = 'a  '")
        wait_until(lambda: target.rows("SELECT FROM t WHERE scale(n) = 1"), "the other share")
    shell.home.wait()
    query = "SELECT t::text FROM t ORDER BY n"
    assert target.rows(query) == source.rows(query)


def test_ranges_take_over_from_a_replicat_at_its_position(shell, source, target):
    """A value that is stored out of line is not in the new row of an update that leaves it."""
    for database in source, target:
        database.execute(f"""{ORDERS};
            ALTER TABLE orders ADD note text, ALTER note SET STORAGE EXTERNAL""")
    start(shell, source, target, {"r1": "MAP public.orders, TARGET public.orders;"})
    source.execute("""INSERT INTO orders
        SELECT n, 0, repeat(n::text, 3000) FROM generate_series(1, 300) n""")
    shell.home.wait()
    shell("STOP r1")
    source.execute("UPDATE orders SET id = -id WHERE id % 2 = 0")
    for i in 1, 2, 3:
        shell.parameters(f"r{i}", f"""REPLICAT r{i}
            TARGETDB '{target.uri}'
            MAP public.orders, TARGET public.orders, FILTER (@RANGE ({i}, 3));""")
    for name in "r2", "r3":
        shell(f"ADD REPLICAT {name}, EXTTRAIL ./dirdat/lt, {shell.position('r1')}")
    shell("START REPLICAT *")
    source.execute("UPDATE orders SET id = -id, amount = 1 WHERE id % 3 = 0")
    shell.home.wait()
    assert target.rows("TABLE orders ORDER BY id") == source.rows("TABLE orders ORDER BY id")
    assert all(shell.group(f"R{i}")["counters"]["rows"] > 50 for i in (2, 3))


def shares(count, before="", more=""):
    return {f"r{i}": f"{before}\nMAP *.*, TARGET *.*, FILTER (@RANGE ({i}, {count})){more};"
            for i in range(1, count + 1)}


@pytest.mark.parametrize("before, more", [
    ("", ""), ("REPERROR (23514, DISCARD)", ", COLMAP (USEDEFAULTS, note = @STRTRIM (note))")])
def test_shares_hand_over_the_large_values_that_a_key_change_leaves_out(shell, source, target,
                                                                        before, more):
    for database in source, target:
        database.execute(f"""{ORDERS}; ALTER TABLE orders ADD note text, ADD scan bytea,
            ALTER note SET STORAGE EXTERNAL, ALTER scan SET STORAGE EXTERNAL""")
    start(shell, source, target, shares(3, before, more), switch="")
    source.execute(r"""INSERT INTO orders SELECT n, 0, repeat(n || E'"{\\,é', 3000),
            CASE n % 2 WHEN 0 THEN repeat('x', 9000 + n)::bytea END FROM generate_series(1, 40) n;
        UPDATE orders SET id = -id; UPDATE orders SET note = note || id WHERE id % 3 = 0;
        UPDATE orders SET id = -id, amount = 1""")
    shell.home.wait()
    with hold_group(shell.home, "R1"):
        source.execute("UPDATE orders SET id = id + 100")
        wait_until(lambda: target.value("""SELECT count(*) = 2 FROM pg_stat_activity
            WHERE datname = current_database() AND query LIKE 'WITH taken%'"""), "both to wait")
        shell("STOP r2\nSTART r2")
    shell.home.wait()
    assert target.rows("TABLE orders ORDER BY id") == source.rows("TABLE orders ORDER BY id")


def test_a_truncate_leaves_the_rows_of_a_share_that_is_ahead(shell, source, target):
    days = "CREATE TABLE days (day int PRIMARY KEY)"
    source.execute(f"""{ORDERS}; {days} PARTITION BY RANGE (day);
        CREATE TABLE early PARTITION OF days FOR VALUES FROM (0) TO (50);
        CREATE TABLE late PARTITION OF days FOR VALUES FROM (50) TO (200)""")
    target.create_role("keeper")
    target.execute(f"""{ORDERS} PARTITION BY HASH (id); {days};
        CREATE TABLE odd PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        CREATE TABLE even PARTITION OF orders FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE FUNCTION fine(int) RETURNS bool LANGUAGE sql AS 'SELECT true';
        ALTER FUNCTION fine OWNER TO keeper;
        ALTER TABLE orders OWNER TO keeper, ADD CHECK (fine(id))""")
    start(shell, source, target, shares(2), switch="")
    source.execute("""INSERT INTO orders SELECT n, 0 FROM generate_series(1, 12000) n;
                      INSERT INTO days SELECT generate_series(0, 99)""")
    shell.home.wait()
    with hold_group(shell.home, "R1"):
        source.execute("""INSERT INTO orders VALUES (-1, 0), (-2, 0), (-3, 0);
            TRUNCATE orders, early; INSERT INTO days SELECT generate_series(20, 29);
            INSERT INTO orders SELECT n, 1 FROM generate_series(1, 100) n""")
        wait_until(lambda: target.value("SELECT sum(amount) FROM orders"), "the other share")
    shell.home.wait()
    for query in "TABLE orders ORDER BY id", "TABLE days ORDER BY day":
        assert target.rows(query) == source.rows(query)


def test_what_shares_cannot_keep_right_is_refused_at_the_start(shell, source, target):
    for database in source, target:
        database.execute("""CREATE TABLE users (shop int, id int, mail text, PRIMARY KEY (shop, id),
                CONSTRAINT one_mail UNIQUE (shop, mail));
            CREATE TABLE stays (id int PRIMARY KEY, nights int4range,
                CONSTRAINT no_overlap EXCLUDE USING gist (nights WITH &&));
            CREATE TABLE spans (id interval PRIMARY KEY)""")
    start(shell, source, target, {"r1": "MAP public.*, TARGET public.*;"}, switch="DDL")
    users = "MAP public.users, TARGET public.users, FILTER (@RANGE (1, 2, shop))"
    shell("STOP r1")
    for lines, refusal in [
            ("MAP public.users, FILTER (@RANGE (1, 2));", "collide in its index public.one_mail"),
            ("MAP public.stays, FILTER (@RANGE (1, 2));", "collide in its index public.no_overlap"),
            ("MAP public.spans, FILTER (@RANGE (1, 2));", "collide in its index public.spans_pkey"),
            (f"{users};", "the Extract captures DDL, which every share of public.users would run"),
            ("MAP public.users, FILTER (ON INSERT, @RANGE (1, 2, shop));", "at a TRUNCATE of"),
            (f"DDL EXCLUDE ALL\n{users};\nMAP public.users, FILTER (di = 1);", "has no column di")]:
        shell.parameters("r1", f"REPLICAT r1\nTARGETDB '{target.uri}'\n{lines}")
        shell.attempt("START r1")
        shell.await_event(refusal)
        shell.await_state("R1", "ABENDED")


def test_two_tables_merge_under_a_wider_key(shell, source, target):
    for region in "east", "west":
        source.execute(f"CREATE SCHEMA {region}; SET search_path = {region}; {ORDERS}")
    target.execute("CREATE TABLE orders (id int, amount int, region text,"
                   " PRIMARY KEY (region, id))")
    start(shell, source, target, {"rall": "IGNORETRUNCATES\n" + "".join(
        f"MAP {region}.orders, TARGET public.orders, COLMAP (USEDEFAULTS, region = '{region}');"
        for region in ("east", "west"))})
    source.execute("""INSERT INTO east.orders VALUES (1, 1), (2, 2);
                      INSERT INTO west.orders VALUES (1, 1)""")
    shell.home.wait()
    source.execute("UPDATE west.orders SET amount = 5; DELETE FROM east.orders WHERE id = 1")
    shell.home.wait()
    assert target.rows("TABLE orders ORDER BY region") == [(2, 2, "east"), (1, 5, "west")]
