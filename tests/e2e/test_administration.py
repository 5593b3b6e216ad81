"""Homes that are set up and run as in GoldenGate: from parameter files and obey files."""
import re
import signal

import pytest

from tests.rig.compare import footprint, row_differences
from tests.rig.relay import Relay
from tests.rig.shell import words_after
from tests.rig.system import processes
from tests.rig.waiting import wait_until

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, note text)"


@pytest.fixture
def local(shell, source, target):
    """One home in which ESHOP and RSHOP replicate `orders`, started."""
    source.execute(ORDERS)
    target.execute(ORDERS)
    shell.parameters("mgr", "PORT 7809")
    shell.parameters("eshop", f"""
        EXTRACT eshop
        SOURCEDB '{source.uri}'
        WARNLONGTRANS 1s, CHECKINTERVAL 1s
        EXTTRAIL ./dirdat/lt
        TABLE public.*;
        """)
    shell.parameters("rshop", f"""
        REPLICAT rshop
        TARGETDB '{target.uri}'
        REPORTCOUNT EVERY 2 RECORDS, RATE
        MAP public.*, TARGET public.*;
        """)
    shell("""
        START MGR
        ADD EXTRACT eshop, TRANLOG, BEGIN NOW
        ADD EXTTRAIL ./dirdat/lt, EXTRACT eshop, MEGABYTES 10
        ADD REPLICAT rshop, EXTTRAIL ./dirdat/lt
        START ER *
        """)
    return shell


def insert(source, *ids):
    """One transaction a row."""
    for number in ids:
        source.execute("INSERT INTO orders VALUES (%s, 'new')", number)


def ids(target):
    return target.column("SELECT id FROM orders ORDER BY id")


def trail_files(shell, prefix):
    return sorted(int(path.name[-9:]) for path in shell.home.path.glob(f"dirdat/{prefix}0*"))


def kill(pid):
    next(process for process in processes() if process.pid == pid).signal(signal.SIGKILL)


def set_up_two_homes(sites, source, target, port):
    near, far, _ = sites
    near.write("odbc.ini", f"""
        [shop]
        Database={source.name}
        HostName=127.0.0.1
        PortNumber={source.server.port}
        """)
    near.parameters("eshop", """
        EXTRACT eshop
        SOURCEDB shop USERIDALIAS gg
        EXTTRAIL ./dirdat/lt
        TABLE public.*;
        """)
    near.parameters("pshop", f"""
        EXTRACT pshop
        RMTHOST 127.0.0.1, MGRPORT {port}
        RMTTRAIL ./dirdat/rt
        TABLE public.*;
        """)
    near.write("setup.oby", f"""
        CREATE SUBDIRS
        START MGR
        ADD CREDENTIALSTORE
        ALTER CREDENTIALSTORE ADD USER {source.user}, PASSWORD {source.password} ALIAS gg
        DBLOGIN SOURCEDB shop USERIDALIAS gg
        REGISTER EXTRACT eshop
        ADD TRANDATA public.orders ALLCOLS
        ADD EXTRACT eshop, TRANLOG, BEGIN NOW
        ADD EXTTRAIL ./dirdat/lt, EXTRACT eshop, MEGABYTES 500
        ADD EXTRACT pshop, EXTTRAILSOURCE ./dirdat/lt
        ADD RMTTRAIL ./dirdat/rt, EXTRACT pshop
        """)
    far.parameters("rshop", f"""
        REPLICAT rshop
        TARGETDB '{target.uri}'
        MAP public.*, TARGET public.*;
        """)
    far.write("setup.oby", f"""
        CREATE SUBDIRS
        START MGR
        DBLOGIN SOURCEDB '{target.uri}'
        ADD CHECKPOINTTABLE public.ckpt
        ADD REPLICAT rshop, EXTTRAIL ./dirdat/rt, CHECKPOINTTABLE public.ckpt
        START ER *
        """)
    near("OBEY setup.oby")
    far("OBEY setup.oby")


def test_an_administrators_week(sites, source, target, cleanup):
    near, far, port = sites
    network = cleanup.enter_context(Relay(port))
    source.execute(f"{ORDERS}; CREATE TABLE refunds (id int PRIMARY KEY)")
    target.execute(ORDERS)
    before = footprint(source)

    # Capture begins when the Extract is registered, and not when it is started.
    set_up_two_homes(sites, source, target, network.port)
    insert(source, 1)
    near("START ER *")
    near.home.wait()
    assert ids(target) == [1]

    # A network outage is no abend, and capture rides it out.
    network.connected = False
    near.await_state("PSHOP", "RETRYING")
    insert(source, 2)
    wait_until(lambda: near.group("ESHOP")["counters"]["rows"] == 2, "capture")
    assert near("INFO ALL").count("RUNNING") == 3
    network.connected = True
    near.home.wait()
    assert ids(target) == [1, 2]

    # A missing target table is named; mended, the Replicat goes on.
    source.execute("INSERT INTO refunds VALUES (1)")
    far.await_state("RSHOP", "ABENDED")
    assert "refunds" in far("INFO rshop") and "refunds" in far("VIEW REPORT rshop")
    assert "refunds" in near.home.run("wait", check=False).stderr
    target.execute("CREATE TABLE refunds (id int PRIMARY KEY)")
    far("START rshop")
    wait_until(lambda: near.group("PSHOP")["target_error"] is None, "the news")
    near.home.wait()

    # A full discard file stops the Replicat, which loses nothing and goes on once there is room.
    parameters = far.home.path / "dirprm/rshop.prm"
    discarding = "REPERROR (DEFAULT, DISCARD)\nDISCARDFILE ./dirrpt/r.dsc, APPEND, MAXBYTES 1000\n"
    parameters.write_text(parameters.read_text().replace("MAP", f"{discarding}MAP"))
    far("STOP rshop\nSTART rshop")
    target.execute("INSERT INTO refunds SELECT generate_series(10, 29)")
    for number in range(10, 30):
        source.execute("INSERT INTO refunds VALUES (%s)", number)
    assert "r.dsc" in far.await_state("RSHOP", "ABENDED")["error"]["message"]
    parameters.write_text(parameters.read_text().replace("MAXBYTES 1000", "MEGABYTES 1"))
    far("START rshop")
    wait_until(lambda: near.group("PSHOP")["target_error"] is None, "the news")
    near.home.wait()
    assert far.group("RSHOP")["state"] == "RUNNING"
    far("STOP rshop")
    parameters.write_text(parameters.read_text().replace("DISCARD)", "ABEND)"))
    far("START rshop")

    # Purging never passes a stopped reader.
    near("STOP pshop")
    near("SEND eshop, ROLLOVER\nSEND eshop, ROLLOVER\nSTOP eshop\nALTER eshop, ETROLLOVER")
    near("START eshop")
    wait_until(lambda: 3 in trail_files(near, "lt"), "the new epoch")
    assert trail_files(near, "lt") == [0, 1, 2, 3]
    near("START pshop")
    wait_until(lambda: trail_files(near, "lt") == [2, 3], "purging")

    # Groups outlive the Manager, and the next one finds them.
    running = [group["pid"] for group in near.home.status()["groups"]]
    kill(near.home.status()["manager"]["pid"])
    insert(source, 3)
    near.home.wait()
    assert "Manager is DOWN" in near("INFO MGR\nSTART MGR\nSTART ER *")
    assert [group["pid"] for group in near.home.status()["groups"]] == running

    # The position that INFO prints is one that ALTER takes, exactly.
    far("STOP rshop")
    place = far.position("rshop")
    insert(source, 4, 5)
    far("START rshop")
    near.home.wait()
    far("STOP rshop")
    target.execute("DELETE FROM orders WHERE id > 3")
    far(f"ALTER REPLICAT rshop, {place}")
    assert far.position("rshop") == place
    far("START rshop")
    near.home.wait()
    far(f"STOP rshop\nDBLOGIN SOURCEDB '{target.uri}'\nDELETE CHECKPOINTTABLE public.ckpt !")
    assert row_differences(source, target) == []

    for site, database in (near, source), (far, target):
        assert database.password not in site("VIEW GGSEVT\nVIEW REPORT mgr\nINFO CREDENTIALSTORE")
        assert not any(database.password in report.read_text()
                       for report in site.home.path.glob("dirrpt/*"))
    near("STOP ER *\nDELETE ER * !\nSTOP MGR !")
    assert footprint(source) == before
    wait_until(lambda: not near.home.processes(), "all processes to end")


def test_layouts_by_word_position(local, source):
    insert(source, 1, 2, 3)
    source.execute("UPDATE orders SET note = 'paid' WHERE id < 3; DELETE FROM orders WHERE id = 1")
    local.home.wait()

    lines = local("INFO ALL").split("\n")
    assert lines[:4] == ["", "Program     Status      Group       Lag at Chkpt  Time Since Chkpt",
                         "", "MANAGER     RUNNING"]
    assert re.fullmatch(r"EXTRACT     RUNNING     ESHOP       00:00:\d\d      00:00:\d\d", lines[4])
    assert lines[5].split()[:3] == ["REPLICAT", "RUNNING", "RSHOP"] and lines[6:] == [""] * 3

    assert re.search(
        r"^REPLICAT   RSHOP     Last Started \d{4}-\d\d-\d\d \d\d:\d\d   Status RUNNING\n"
        r"Checkpoint Lag       00:00:\d\d \(updated 00:00:\d\d ago\)\n"
        rf"Process ID           {local.group('RSHOP')['pid']}\n"
        r"Log Read Checkpoint  File \./dirdat/lt000000000\n"
        r" {21}\S+ \S+\.\d{6}  RBA \d+$", local("INFO REPLICAT rshop"), re.M)
    detail = local("INFO EXTRACT eshop, DETAIL, SHOWCH")
    assert words_after(detail, "Replication Slot")[2] == source.value(
        "SELECT slot_name FROM pg_replication_slots WHERE database = current_database()")
    for label in "Slot Restart LSN", "Slot Flush LSN", "Current Log Position":
        assert re.fullmatch(r"[0-9A-F]+/[0-9A-F]+", words_after(detail, label)[3])
    assert words_after(detail, "./dirdat/lt")[3:] == ["10", "EXTTRAIL"]
    assert words_after(detail, "Sequence #:")[2] == "0"
    assert re.search(r"Manager is running \(IP port TCP:\S+\.7809, Process ID \d+\)\.",
                     local("INFO MGR"))
    assert re.search(r"Sending GETLAG request to EXTRACT ESHOP \.\.\.\nLast record lag \d+ seconds",
                     local("LAG eshop"))
    assert local("STATUS *") == "EXTRACT ESHOP: RUNNING\nREPLICAT RSHOP: RUNNING\n"

    for group, verb in ("eshop", "Extracting"), ("rshop", "Replicating"):
        stats = local(f"STATS {group}, TOTAL, TABLE public.orders")
        assert f"{verb} from public.orders to public.orders:" in stats
        assert [words_after(stats, f"Total {kind}")[2] for kind in
                ("inserts", "updates", "deletes", "operations")] == ["3.00", "2.00", "1.00", "6.00"]
    assert words_after(local("STATS rshop, LATEST, RESET"), "Total operations")[2] == "0.00"
    wait_until(lambda: re.search(r" 6 records processed as of \S+ \S+ \(rate \d+,delta \d+\)",
                                 local("VIEW REPORT rshop")), "REPORTCOUNT")
    for line in local.home.events().splitlines():
        assert re.match(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d  (INFO   |WARNING|ERROR  ) \S+  \S", line)


def test_a_replicat_starts_where_it_is_told(local, source, target):
    def resume(command, expected):
        local(command)
        local.home.wait()
        assert ids(target) == expected
        local("STOP rshop")

    target.execute("INSERT INTO orders VALUES (2, 'in the way')")
    insert(source, 1, 2, 3)
    local.await_state("RSHOP", "ABENDED")
    resume("START rshop, SKIPTRANSACTION", [1, 2, 3])
    assert target.value("SELECT note FROM orders WHERE id = 2") == "in the way"

    insert(source, 4)
    after_four = source.value("SELECT pg_current_wal_insert_lsn()")
    insert(source, 5)
    resume(f"START rshop, AFTERCSN {after_four}", [1, 2, 3, 5])

    insert(source, 6)
    moment = source.value("SELECT clock_timestamp()").astimezone()
    insert(source, 7)
    resume(f"ALTER rshop, BEGIN {moment:%Y-%m-%d %H:%M:%S.%f}\nSTART rshop", [1, 2, 3, 5, 7])

    target.execute("TRUNCATE orders")
    assert "RBA" in local.refusal("ALTER REPLICAT rshop, EXTSEQNO 0, EXTRBA 7")
    resume("ALTER REPLICAT rshop, EXTSEQNO 0, EXTRBA 0\nSTART rshop", [1, 2, 3, 4, 5, 6, 7])


def test_an_extract_skips_ahead_and_rolls_over(local, source, target):
    insert(source, 1)
    local.home.wait()
    assert "running" in local.refusal("ALTER EXTRACT eshop, BEGIN NOW")
    local("STOP eshop")
    here = words_after(local("INFO eshop"), "Current Log Position")[3]
    assert "cannot go back" in local.refusal("ALTER EXTRACT eshop, LSN 0/1")
    local(f"ALTER EXTRACT eshop, LSN {here}")
    insert(source, 2)
    local("ALTER EXTRACT eshop, BEGIN NOW, ETROLLOVER")
    insert(source, 3)
    local("START eshop")
    local.home.wait()
    assert ids(target) == [1, 3] and trail_files(local, "lt") == [0, 1]

    local(f"STOP eshop\nDBLOGIN SOURCEDB '{source.uri}'\nUNREGISTER EXTRACT eshop")
    assert "gap" in local.refusal("START eshop")


def test_an_extract_writes_several_trails_and_a_replicat_ends_at_runtime(local, source, target):
    refunds = "CREATE TABLE refunds (id int PRIMARY KEY)"
    local("STOP ER *")
    source.execute(refunds)
    target.execute(refunds)
    local.parameters("eshop", f"""
        EXTRACT eshop
        SOURCEDB '{source.uri}'
        EXTTRAIL ./dirdat/lt
        TABLE public.orders;
        EXTTRAIL ./dirdat/l2
        TABLE public.refunds;
        """)
    local.parameters("rtwo", f"""
        REPLICAT rtwo
        TARGETDB '{target.uri}'
        END RUNTIME
        MAP public.*, TARGET public.*;
        """)
    local("ADD EXTTRAIL ./dirdat/l2, EXTRACT eshop\nADD REPLICAT rtwo, EXTTRAIL ./dirdat/l2")
    local("START ?shop")
    source.execute("INSERT INTO orders VALUES (1); INSERT INTO refunds VALUES (1)")
    assert "RTWO" in local.home.run("wait", "--timeout", "0.3", check=False).stderr
    local("START rtwo")
    local.await_event("REPLICAT RTWO stopped normally")
    assert row_differences(source, target) == []


def test_open_transactions_are_shown_and_warned_of(local, source):
    assert "No transactions found" in local("SEND eshop, SHOWTRANS")
    with source.connect(autocommit=False) as connection:
        xid = connection.execute("INSERT INTO orders VALUES (1) RETURNING xmin").fetchone()[0]
        assert words_after(local("SEND eshop, SHOWTRANS"), "XID")[1] == xid
        local.await_event(f"Long Running Transaction: XID {xid}")


def test_restart_and_lag_rules(local, source, target):
    def starts():
        return local.home.events().count("REPLICAT RSHOP started")

    kill(local.group("RSHOP")["pid"])
    local.await_event("was killed")
    assert words_after(local("INFO ALL"), "REPLICAT")[1] == "ABENDED"

    local.parameters("mgr", "AUTORESTRAT ER *")
    assert "mgr.prm:1:1" in local.refusal("REFRESH MGR")
    local.parameters("mgr", "AUTORESTART ER *, RETRIES 2, WAITSECONDS 0\nLAGCRITICALSECONDS 1")
    local("REFRESH MGR\nSTART rshop\nKILL rshop")
    assert "RSHOP is already stopped" in local("STOP rshop")
    assert starts() == 2

    local("START rshop")
    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK orders")
        insert(source, 1)
        wait_until(lambda: re.search(r"WARNING .* Lag for REPLICAT RSHOP", local.home.events()))
    target.execute("INSERT INTO orders VALUES (2)")
    insert(source, 2)
    local.await_event("retries are used up")
    assert starts() == 3 + 1 + 2
    assert (local.home.path / "dirrpt/RSHOP4.rpt").exists()


def test_a_group_cannot_run_twice(local):
    assert "ESHOP is running" in local.home.run("worker", "ESHOP", check=False).stderr
    assert "already running" in local.home.run("manager", check=False).stderr
    assert "already written by ESHOP" in local.refusal(
        "ADD EXTRACT other, TRANLOG\nADD EXTTRAIL dirdat//./lt, EXTRACT other")
    assert local.group("ESHOP")["state"] == "RUNNING"


def test_an_extract_sends_without_a_pump(sites, source, target):
    near, far, port = sites
    source.execute(ORDERS)
    target.execute(ORDERS)
    near.parameters("direct", f"""
        EXTRACT direct
        SOURCEDB '{source.uri}'
        RMTHOST 127.0.0.1, MGRPORT {port}
        RMTTRAIL ./dirdat/rt
        TABLE public.orders;
        """)
    far.parameters("rshop", f"REPLICAT rshop\nTARGETDB '{target.uri}'\nMAP *.*, TARGET *.*;")
    far("START MGR\nADD REPLICAT rshop, EXTTRAIL ./dirdat/rt\nSTART rshop")
    near("""
        START MGR
        ADD EXTRACT direct, TRANLOG, BEGIN NOW
        ADD RMTTRAIL ./dirdat/rt, EXTRACT direct
        """)
    for row in 1, 2:
        insert(source, row)
        near("START direct")
        near.home.wait()
        far.parameters("mgr", (far.home.path / "dirprm/mgr.prm").read_text() + ", MAXMBITS 900")
        far("REFRESH MGR")
        assert near("INFO ALL").count("EXTRACT") == 1
        near("STOP direct")
        assert {group["state"] for group in near.home.status()["groups"]} == {"STOPPED"}
    assert ids(target) == [1, 2]
    assert far.home.events().count("listening on") == 2, "new settings restart the link, once"


@pytest.mark.parametrize("route", ["RMTTASK", "RMTFILE", "EXTFILE"])
def test_a_load_runs_as_tasks(sites, source, target, route):
    near, far, port = sites
    source.execute(f"{ORDERS}; INSERT INTO orders SELECT generate_series(1, 5000)")
    target.execute(ORDERS)
    before = footprint(source)
    remote = f"RMTHOST 127.0.0.1, MGRPORT {port}\n"
    output = {"RMTTASK": f"{remote}RMTTASK REPLICAT, GROUP rload",
              "RMTFILE": f"{remote}RMTFILE ./dirdat/load.dat",
              "EXTFILE": "EXTFILE ./dirdat/load.dat"}[route]
    reading = "" if route == "RMTTASK" else "SPECIALRUN\nEND RUNTIME\nEXTFILE ./dirdat/load.dat\n"
    applier = near if route == "EXTFILE" else far
    near.parameters("eload", f"EXTRACT eload\nSOURCEDB '{source.uri}'\n{output}\nTABLE public.*;")
    applier.parameters("rload",
                       f"REPLICAT rload\nTARGETDB '{target.uri}'\n{reading}MAP *.*, TARGET *.*;")
    applier("START MGR\nADD REPLICAT rload, SPECIALRUN")
    near("START MGR\nADD EXTRACT eload, SOURCEISTABLE\nSTART eload")
    near.await_event("EXTRACT ELOAD stopped normally")
    if route != "RMTTASK":
        applier("START rload")
    applier.await_event("REPLICAT RLOAD stopped normally")
    assert row_differences(source, target) == []
    assert footprint(source) == before
    assert "ELOAD" not in near("INFO ALL") and "ELOAD" in near("INFO ALL TASKS")


def test_trandata(shell, source):
    def identities():
        return source.column("SELECT relreplident FROM pg_class"
                             " WHERE relname IN ('Log', 'orders') ORDER BY relname")

    source.execute(f'{ORDERS}; CREATE TABLE "Log" (line text)')
    before = footprint(source)
    login = f"DBLOGIN SOURCEDB '{source.uri}'\n"
    assert "DBLOGIN" in shell.refusal("ADD TRANDATA public.orders")
    assert "no table matches" in shell.refusal(f"{login}ADD TRANDATA public.log")
    assert "Found 2 tables" in shell(f"{login}LIST TABLES public.*")
    assert "disabled" in shell(f'{login}INFO TRANDATA public."Log"')
    shell(f"{login}ADD SCHEMATRANDATA public")
    assert identities() == ["f", "d"]
    shell(f"{login}ADD TRANDATA orders ALLCOLS")
    assert identities() == ["f", "f"]
    shell(f"{login}DELETE SCHEMATRANDATA public")
    assert identities() == ["d", "d"] and footprint(source) == before
