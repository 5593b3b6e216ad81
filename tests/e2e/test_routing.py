"""Pumps that filter, tables that are split among Replicats, and tables that are merged."""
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
    near.parameters("pshop", f"{pump}TABLE public.notes, COLS (n, secret);")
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
    near.await_event("pshop.prm:4:30: public.notes has no column secret")
    near.await_state("PSHOP", "ABENDED")
    near.parameters("pshop", f"{pump}TABLE public.notes, TARGET public.memos, COLS (n);")
    near("START pshop")
    far.await_event("public.memos has no column body")


def start(shell, source, target, replicats):
    shell.parameters("mgr", "PORT 7809")
    shell.parameters("eshop", f"""EXTRACT eshop
        SOURCEDB '{source.uri}'
        GETUPDATEBEFORES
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
