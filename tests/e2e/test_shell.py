"""ggsci without a database: how it reads commands, reports failures and keeps secrets."""
import os
import pty
import select
import subprocess

import pytest

from tests.rig.home import program
from tests.rig.shell import Shell
from tests.rig.system import ROOT, run
from tests.rig.waiting import wait_until

SCRIPT = """\
-- a pump and a Replicat
ADD EXTRACT pshop, EXTTRAILSOURCE ./dirdat/lt
ADD RMTTRAIL ./dirdat/rt, EXTRACT pshop
ADD REPLICAT rshop, EXTTRAIL ./dirdat/rt, CHECKPOINTTABLE public.ckpt
"""


@pytest.fixture
def shell(home):
    return Shell(home)


def test_the_reference_matches_the_table():
    """To mend it, paste in the output of `strait shell --reference`."""
    _, heading, table = (ROOT / "docs/shell.md").read_text().partition("## Reference\n\n")
    assert heading and table == run(program("ggsci"), "--reference").stdout


@pytest.mark.parametrize("text", [
    SCRIPT,
    "\ufeff" + SCRIPT.replace("\n", "\r\n"),
    SCRIPT.replace("\n", "\r"),
    SCRIPT.lower().replace("\n", " -- why\n\n\t").rstrip(),
    SCRIPT.replace(", ", " &\n  "),
    SCRIPT.replace(", ", " ,").replace("\n", ";\n"),
], ids=["plain", "windows", "returns", "untidy", "continued", "punctuated"])
def test_an_obey_file_is_read_however_it_is_written(shell, text):
    (shell.home.path / "setup.oby").write_bytes(text.encode())
    shell("OBEY setup.oby")
    assert shell("STATUS *") == "EXTRACT PSHOP: STOPPED\nREPLICAT RSHOP: STOPPED\n"
    assert "Extract: PSHOP" in shell("INFO RMTTRAIL dirdat/rt")


@pytest.mark.parametrize("command, cause", [
    ("FROB", 'unknown command "FROB"'),
    ("ADD FROB x", "HELP ADD"),
    ("ADD EXTRACT e1", "expected TRANLOG"),
    ("ADD EXTRACT ../e1, TRANLOG", "cannot be the name of a group"),
    ("ADD EXTRACT mgr, TRANLOG", "the Manager's name"),
    ("ADD REPLICAT pshop, EXTTRAIL ./dirdat/rt", "already exists"),
    ("ADD EXTTRAIL ./dirdat/x, EXTRACT pshop, MEGABYTES 0", "a number from 1"),
    ("ALTER REPLICAT rshop, BEGIN 2027-02-30", "a time as"),
    ("ALTER EXTRACT pshop, BEGIN NOW", "a pump cannot skip"),
    ("START REPLICAT pshop", "REPLICAT PSHOP does not exist"),
    ("START rshop", "START MGR"),
    ("START MGR", "mgr.prm does not exist"),
    ("STATS rshop", "not currently running"),
    ("VIEW PARAMS rshop", "rshop.prm"),
    ("SHELL exit 3", "status 3"),
    ("OBEY loop.oby", "nested past the limit"),
])
def test_a_failed_command_is_explained_and_the_script_goes_on(shell, command, cause):
    shell.write("loop.oby", "OBEY loop.oby\nOBEY loop.oby")
    output = shell.refusal(f"{SCRIPT}{command}\nSHELL echo it''s --over")
    assert output.count("ERROR") == 1 and cause in output and output.endswith("its --over\n")


def test_an_endless_line_is_refused(shell):
    assert "limit" in shell.attempt("INFO " + "x" * 1_000_000).stderr


def test_create_subdirs_makes_the_current_folder_a_home(folder):
    environment = {"HOME": str(folder / "nobody")}
    missing = run(program("ggsci"), input="INFO ALL", cwd=folder, env=environment, check=False)
    assert missing.returncode == 1 and "not a Strait home" in missing.stdout
    run(program("ggsci"), input="CREATE SUBDIRS\nINFO ALL", cwd=folder, env=environment)
    assert {path.stat().st_mode & 0o777 for path in folder.glob("dir*")} == {0o700}


def test_edit_params_checks_what_was_written(shell):
    shell.home.environment.pop("VISUAL", None)
    shell.home.environment["EDITOR"] = f"cp {shell.write('typed', 'PROT 7809')}"
    assert "PORT" in shell.refusal("EDIT PARAMS MGR")
    assert "PROT 7809" in shell("VIEW PARAMS mgr")


def test_passwords_are_kept_in_the_store_alone(shell):
    shell.parameters("e1", """
        EXTRACT e1
        SOURCEDB 'postgresql://u:hush1@h/d?password=hush2' USERID u, PASSWORD &
            'two hush3'
        """)
    shell.write("store.oby", "ALTER CREDENTIALSTORE ADD USER gg@shop PASSWORD hush4! ALIAS a")
    output = shell.refusal("""
        OBEY store.oby
        OBEY store.oby
        ALTER CREDENTIALSTORE REPLACE USER gg PASSWORD my hush5
        INFO CREDENTIALSTORE
        VIEW PARAMS e1
        VIEW GGSEVT
        """)
    assert "hush" not in output and "Userid: gg" in output and "already exists" in output
    store = shell.home.path / "dircrd/credentials.db"
    assert b"hush4!" in store.read_bytes() and store.stat().st_mode & 0o777 == 0o600
    shell("ALTER CREDENTIALSTORE DELETE USER gg ALIAS A")
    assert b"hush" not in store.read_bytes()
    store.chmod(0o644)
    assert "open to other users" in shell.refusal("INFO CREDENTIALSTORE")


def test_a_terminal_has_completion_and_a_history_without_passwords(shell):
    shell(SCRIPT)
    keyboard, terminal = pty.openpty()
    screen = bytearray()

    def expect(text):
        def shown():
            if select.select([keyboard], [], [], 0)[0]:
                screen.extend(os.read(keyboard, 4096))
            return text.encode() in screen
        wait_until(shown, text, timeout=10)

    with subprocess.Popen([program("ggsci")], cwd=shell.home.path, stdin=terminal, stdout=terminal,
                          env={"TERM": "dumb"}) as process:
        try:
            for number, keys in enumerate(["statu\t rs\t", "DBLOGIN PASSWORD hush", "exit"], 1):
                expect(f" {number}> ")
                os.write(keyboard, f"{keys}\n".encode())
            assert process.wait(10) == 0
        finally:
            process.kill()
            os.close(keyboard)
            os.close(terminal)
    assert b"REPLICAT RSHOP: STOPPED" in screen
    history = (shell.home.path / "dirchk/history").read_text()
    assert "DBLOGIN" in history and "hush" not in history
