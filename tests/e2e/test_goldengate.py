"""Files and commands just as a GoldenGate administrator brings them, with no word of Strait's."""
import json
import os
import random
import shutil
import socket
import time

import pytest

from tests.rig.compare import footprint
from tests.rig.home import Home, program
from tests.rig.pipeline import await_capture
from tests.rig.shell import Shell
from tests.rig.system import free_port
from tests.rig.waiting import wait_until

ORDERS = "CREATE TABLE orders (id int PRIMARY KEY, note text)"


@pytest.fixture
def far(folder, cleanup):
    return Shell(cleanup.enter_context(Home(folder / "far")))


def dsn(name, database):
    return (f"[{name}]\nDatabase={database.name}\nHostName=127.0.0.1\n"
            f"PortNumber={database.server.port}\n")


def set_up(near, far, source, target):
    """The usual set-up, in one home if `near` is `far`. Nothing but the Managers is started."""
    source.execute(ORDERS)
    target.execute(ORDERS)
    login = f"SOURCEDB shop USERID {source.user}, PASSWORD {source.password}"
    port = free_port()
    near.parameters("mgr", f"PORT {free_port()}")
    far.parameters("mgr", f"PORT {port}\nDYNAMICPORTLIST 7810-7820")
    for site in near, far:
        site.write("odbc.ini", dsn("shop", source) + dsn("report", target))
    near.parameters("eshop", f"EXTRACT eshop\n{login}\nEXTTRAIL ./dirdat/lt\nTABLE public.*;")
    near.parameters("pshop", f"""
        EXTRACT pshop
        RMTHOST localhost, MGRPORT {port}, COMPRESS
        RMTTRAIL ./dirdat/rt
        PASSTHRU
        TABLE public.*;
        """)
    far.parameters("rshop", "REPLICAT rshop\nTARGETDB report USERIDALIAS target\n"
                            "MAP public.*, TARGET public.*;")
    near(f"""
        CREATE SUBDIRS
        START MGR
        DBLOGIN {login}
        REGISTER EXTRACT eshop
        ADD TRANDATA public.orders ALLCOLS
        ADD EXTRACT eshop, TRANLOG, BEGIN NOW
        ADD EXTTRAIL ./dirdat/lt, EXTRACT eshop, MEGABYTES 500
        ADD EXTRACT pshop, EXTTRAILSOURCE ./dirdat/lt
        ADD RMTTRAIL ./dirdat/rt, EXTRACT pshop
        """)
    far(f"""
        START MGR
        ALTER CREDENTIALSTORE ADD USER {target.user}, PASSWORD {target.password}, ALIAS target
        DBLOGIN SOURCEDB report USERIDALIAS target
        ADD CHECKPOINTTABLE public.ckpt
        ADD REPLICAT rshop, EXTTRAIL ./dirdat/rt, CHECKPOINTTABLE public.ckpt
        """)
    source.execute("INSERT INTO orders VALUES (1)")
    return port


def assert_arrives(near, target, ids=(1,)):
    near.home.wait()
    assert target.column("SELECT id FROM orders ORDER BY id") == list(ids)


@pytest.mark.parametrize("homes", [1, 2])
def test_one_users_homes_need_no_key(shell, far, source, target, homes):
    far = far if homes == 2 else shell
    port = set_up(shell, far, source, target)
    far("START ER *")
    shell("START ER *")
    assert_arrives(shell, target)
    assert f"listening on 127.0.0.1:{port}" in far.home.events()
    assert "COLLECTOR" not in far("INFO ALL") and "COLLECTOR" in far("INFO ALL, ALLPROCESSES")


def test_another_host_needs_a_copy_of_the_key(shell, far, source, target, folder):
    far.home.environment["XDG_STATE_HOME"] = str(folder / "elsewhere")
    port = set_up(shell, far, source, target)
    far("START ER *")
    far.await_event("listening on")
    key = folder / "state/strait-link.key"
    shell.attempt("START pshop")
    refusal = shell.await_state("PSHOP", "ABENDED")["error"]
    assert f"Copy {key} to dircrd/link.key" in refusal["hint"]
    assert key.stat().st_mode & 0o777 == 0o600 and not list(far.home.path.glob("dirdat/*"))
    shutil.copy(key, far.home.path / "dircrd/link.key")
    far.await_event(f"listening on 0.0.0.0:{port}")
    shell("START ER *")
    assert_arrives(shell, target)


def test_a_port_in_use_is_only_warned_of(shell):
    with socket.create_server(("127.0.0.1", 0)) as other:
        shell.parameters("mgr", f"PORT {other.getsockname()[1]}")
        shell("START MGR")
        shell.await_event("this home accepts no pumps")
    assert "ERROR" not in shell.home.events()


def test_a_static_collector(shell, far, source, target):
    set_up(shell, far, source, target)
    far("START ER *\nSTOP MGR !")
    pump = shell.home.path / "dirprm/pshop.prm"
    pump.write_text(pump.read_text().replace("MGRPORT", "PORT"))
    shell("START ER *")
    hint = shell.await_state("PSHOP", "RETRYING")["error"]["hint"]
    assert "Start the Manager there" in hint and "dircrd/link.key" in hint
    far.home.spawn(program("strait-link"), "--home", far.home.path)
    assert_arrives(shell, target)


def test_a_checkpoint_table_shows_the_checkpoint(shell, source, target):
    set_up(shell, shell, source, target)
    login = "DBLOGIN SOURCEDB report USERIDALIAS target\n"
    shell("START ER *")
    assert_arrives(shell, target)
    shell("STOP rshop")
    rba = int(shell("INFO rshop").partition(" RBA ")[2].split()[0])
    # Heartbeats move the group on without a commit.
    (group, seqno, committed), = target.rows("SELECT group_name, seqno, rba FROM ckpt")
    assert (group, seqno) == ("RSHOP", 0) and 0 < committed <= rba and (rba - committed) % 64 == 0
    assert target.value("SELECT now() - audit_ts BETWEEN '0' AND '1 hour' FROM ckpt")
    assert "ckpt" not in shell(f"{login}LIST TABLES *.*")

    shell.write("GLOBALS", "CHECKPOINTTABLE ckpt")
    assert "Checkpoint table public.ckpt created 20" in shell(f"{login}INFO CHECKPOINTTABLE")
    assert "not one of Strait's" in shell.refusal(f"{login}ADD CHECKPOINTTABLE orders")
    assert "does not exist" in shell.refusal(f"{login}DELETE CHECKPOINTTABLE orders !")
    shell(f"{login}DELETE CHECKPOINTTABLE public.ckpt\ny\nSTART rshop")
    assert target.value("SELECT to_regclass('ckpt')") is None
    assert_arrives(shell, target)

    shell(f'{login}STOP rshop\nADD CHECKPOINTTABLE "My ckpt"\n'
          'ALTER rshop, CHECKPOINTTABLE "My ckpt"\nSTART rshop')
    source.execute("UPDATE orders SET note = 'paid'")
    assert_arrives(shell, target)
    assert target.value('SELECT count(*) FROM "My ckpt"') == 1
    shell("STOP rshop\nDELETE rshop")
    assert target.value('SELECT count(*) FROM "My ckpt"') == 0


@pytest.mark.parametrize("more", ["", "ADD TRANDATA orders ALLCOLS\nADD EXTRACT eshop, TRANLOG"],
                         ids=["alone", "added"])
def test_remove_after_register(shell, source, more):
    source.execute(ORDERS)
    before = footprint(source)
    register = f"DBLOGIN SOURCEDB '{source.uri}'\nREGISTER EXTRACT eshop\n"
    assert source.password not in shell(f"{register}{more}\nINFO CREDENTIALSTORE")
    assert footprint(source) != before
    shell.home.run("remove")
    assert footprint(source) == before
    assert "No credentials" in shell("INFO CREDENTIALSTORE")
    shell(register)


def test_a_replicat_waits_for_a_position_in_a_trail_to_come(shell, source, target):
    set_up(shell, shell, source, target)
    shown = shell("ALTER REPLICAT rshop, EXTSEQNO 12, EXTRBA 4096\nINFO rshop")
    assert "File ./dirdat/rt000000012" in shown and "RBA 4096" in shown
    shell("ALTER REPLICAT rshop, EXTSEQNO 1\nSTART rshop")
    assert "EXTSEQNO 1" in shell.await_state("RSHOP", "RETRYING")["error"]["message"]
    shell("START ER *")
    wait_until(lambda: shell.group("ESHOP")["counters"]["rows"] == 1, "capture")
    shell("SEND eshop, ROLLOVER")
    source.execute("INSERT INTO orders VALUES (2)")
    assert_arrives(shell, target, [2])


def test_an_extract_begins_at_a_time(shell, source, target):
    set_up(shell, shell, source, target)
    moment = source.value("SELECT clock_timestamp()").astimezone()
    begin = f"ALTER EXTRACT eshop, BEGIN {moment:%Y-%m-%d %H:%M:%S.%f}"
    assert "cannot go back" in shell.refusal("ALTER EXTRACT eshop, BEGIN 2001-01-01")
    shell(f"{begin}\nSTART ER *")
    assert_arrives(shell, target, [])
    shell("STOP eshop")
    source.execute("INSERT INTO orders VALUES (2)")
    assert "cannot go back" in shell.refusal(begin)
    shell("START eshop")
    assert_arrives(shell, target, [2])


@pytest.mark.parametrize("option, ids", [("ATCSN", [2, 3]), ("AFTERCSN", [3])])
def test_a_replicat_starts_at_or_after_a_commit(shell, source, target, option, ids):
    set_up(shell, shell, source, target)
    source.execute("INSERT INTO orders VALUES (2)")
    source.execute("INSERT INTO orders VALUES (3)")
    shell("START EXTRACT *")
    await_capture(source)
    dump = shell.home.run("logdump", "--json", shell.home.path / "dirdat/lt").stdout
    inserts = [record for record in map(json.loads, dump.splitlines())
               if record.get("operation") == "insert"]
    shell(f"START REPLICAT rshop, {option} {inserts[1]['position']}")
    assert_arrives(shell, target, ids)


def test_a_time_rule_keeps_files_and_overrides_a_count(shell, source, target):
    port = set_up(shell, shell, source, target)
    shell.parameters("mgr", f"""
        PORT {port}
        PURGEOLDEXTRACTS ./dirdat/*, USECHECKPOINTS, MINKEEPHOURS 2, MINKEEPFILES 9
        """)
    shell("REFRESH MGR\nSTART ER *")
    assert_arrives(shell, target)
    shell("SEND eshop, ROLLOVER\nSEND eshop, ROLLOVER")
    wait_until((shell.home.path / "dirdat/rt000000002").exists, "the third file")
    files = sorted(shell.home.path.glob("dirdat/rt0*"))
    for file, hours in zip(files, (3, 1)):
        os.utime(file, (time.time() - hours * 3600,) * 2)
    shell.await_event("Purged 1 trail file,")
    assert [file.exists() for file in files] == [False, True, True]


def test_a_load_keeps_to_its_budget_and_is_purged_as_it_goes(shell, source, target):
    source.execute("CREATE TABLE noise (text bytea)")
    noise = random.Random(1)
    with source.connect() as connection, connection.cursor().copy("COPY noise FROM STDIN") as copy:
        for _ in range(4000):
            copy.write_row([noise.randbytes(2000)])
    shell.parameters("mgr", "PURGEOLDEXTRACTS ./dirdat/*, MINKEEPDAYS 7")
    shell.parameters("eload", f"""
        EXTRACT eload
        SOURCEDB '{source.uri}'
        INITIALLOAD BUDGETMB 1, RATEMB 6
        EXTTRAIL ./dirdat/lt
        TABLE public.*;
        """)
    shell.parameters("rload", f"REPLICAT rload\nTARGETDB '{target.uri}'\nMAP *.*, TARGET *.*;")
    target.execute("CREATE TABLE noise (text bytea)")
    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK noise IN SHARE MODE")
        shell("""
            START MGR
            ADD EXTRACT eload, TRANLOG, BEGIN NOW
            ADD EXTTRAIL ./dirdat/lt, EXTRACT eload, MEGABYTES 1
            ADD REPLICAT rload, EXTTRAIL ./dirdat/lt
            START ER *
            """)
        wait_until(lambda: "budget" in shell.group("ELOAD")["activity"], "the load to pause")
        assert sum(file.stat().st_size for file in shell.home.path.glob("dirdat/lt0*")) < 5 << 20
    shell.home.wait()
    shell.await_event("which the load has applied")
    assert target.value("SELECT count(*) FROM noise") == 4000


def test_the_home_of_replicate_takes_no_port(instance, source):
    source.execute(ORDERS)
    instance.start().wait()
    instance.stop()
    instance.sender.start("manager")
    instance.sender.wait()
    assert "link:" not in instance.sender.events()
