"""What `replicate`, `wait`, `status` and `remove` promise about homes, restarts and messages."""
import re
import signal
from dataclasses import replace

import pytest

from tests.rig.compare import assert_equal
from tests.rig.home import program
from tests.rig.relay import Relay
from tests.rig.shell import Shell
from tests.rig.system import run
from tests.rig.waiting import wait_until


@pytest.fixture
def running(instance, source):
    source.execute("CREATE TABLE orders (id int PRIMARY KEY); INSERT INTO orders VALUES (1)")
    instance.start().wait()
    return instance


def pids(home):
    return [group["pid"] for group in home.status()["groups"]]


@pytest.mark.parametrize("words", [
    "", "frob", "--home x status", "status --frob", "status extra", "replicate a",
    "wait --timeout soon", "send --key k a", "send --key k --to nowhere a",
    "receive --key k --listen h:0 a", "receive --key k --listen h:1 --link sctp a",
    "send --key k --to h:1 --dpdk net_null0 a", "replicate --table a.b.c.d a b",
])
def test_wrong_usage_exits_2_and_makes_nothing(folder, words):
    result = run(program("strait"), *words.split(), check=False, cwd=folder,
                 env={"STRAIT_HOME": str(folder / "home")})
    assert (result.returncode, result.stdout) == (2, "") and "--help" in result.stderr
    assert list(folder.iterdir()) == []


def test_every_verb_has_help():
    verbs = re.findall(r"^  (\w+)  ", run(program("strait"), "--help").stdout, re.M)
    assert {"replicate", "wait", "shell"} <= set(verbs)
    for verb in verbs:
        assert run(program("strait"), verb, "--help").stdout.startswith(f"Usage: strait {verb}")


def test_a_refused_first_start_is_told_once_and_can_be_corrected(instance, source, target):
    source.execute("CREATE TABLE kept (id int); CREATE TABLE taken (id int)")
    target.execute("CREATE TABLE taken (id int); INSERT INTO taken VALUES (1)")
    home = instance.sender
    refused = home.run("replicate", source.uri, target.uri, check=False)
    assert refused.returncode == 1 and refused.stderr.count("strait: error:") == 1
    assert "taken" in refused.stderr and "taken" not in refused.stdout
    assert "taken" in home.run("wait", check=False).stderr

    # `wait` may well look before the new command has wiped that abend.
    home.start("replicate", "--exclude", "taken", source.uri, target.uri)
    home.wait()
    assert target.value("SELECT to_regclass('kept')") == "kept"


def test_a_home_resumes_only_what_it_was_set_up_for(running, source, target, new_database, cleanup):
    home = running.sender
    assert "already running" in home.run("replicate", source.uri, target.uri, check=False).stderr
    assert home.stop(signal.SIGINT) == 0 and "holds WAL" in home.output()
    home.run("keygen", running.key)
    for words, cause in [
        (("replicate", source.uri, new_database("target").uri), "set up with the target"),
        (("replicate", "--table", "orders", source.uri, target.uri), "other tables"),
        (("send", "--key", running.key, "--to", "127.0.0.1:1", source.uri), "strait replicate"),
        (("replicate", replace(source, password="wrong").uri, target.uri), "password"),
    ]:
        result = home.run(*words, check=False)
        assert result.returncode == 1 and cause in result.stderr

    parameters = home.path / "dirprm/estrait.prm"
    edited = parameters.read_text() + "COMPRESSIONLEVEL 3\n"
    parameters.write_text(edited)
    moved = replace(target, proxy_port=cleanup.enter_context(Relay(target.server.port)).port)
    source.execute("INSERT INTO orders VALUES (2)")
    home.start("replicate", source.uri, moved.uri)
    home.wait()
    assert_equal(source, target)
    assert parameters.read_text() == edited
    assert not any(source.password in process.read("cmdline") for process in home.processes())
    assert not any(source.password in path.read_text() for path in home.path.glob("dirprm/*"))


def test_workers_are_restarted_and_adopted(running, source, target):
    home = running.sender
    for number in [signal.SIGKILL] * 5 + [signal.SIGTERM]:
        before = pids(home)
        for process in home.processes():
            if process.pid in before:
                process.signal(number)
        wait_until(lambda: not {None, 0, *before} & set(pids(home)), "new workers")
        home.wait()

    before = pids(home)
    home.stop(signal.SIGKILL)
    assert home.run("replicate", source.uri, source.uri, check=False).returncode == 1
    home.wait()
    running.start()
    wait_until(lambda: home.status()["manager"]["state"] == "RUNNING", "the Manager")
    assert pids(home) == before
    running.stop()
    assert pids(home) == [None, None]


def test_a_later_abend_is_shown_while_capture_goes_on(running, source, target):
    home = running.sender
    target.execute("INSERT INTO orders VALUES (2)")
    source.execute("INSERT INTO orders VALUES (2)")
    failed = home.run("wait", check=False)
    assert failed.returncode == 1 and "RSTRAIT abended" in failed.stderr
    wait_until(lambda: "RSTRAIT abended" in home.output(), "the message")
    assert re.search(r"RSTRAIT: error: .*orders", home.run("status").stdout)
    assert Shell(home).group("ESTRAIT")["state"] == "RUNNING"

    target.execute("DELETE FROM orders WHERE id = 2")
    wait_until(lambda: target.value("SELECT count(*) FROM orders") == 2, "the retry")


def test_wait_times_out_with_what_it_was_waiting_for(running):
    Shell(running.sender)("STOP rstrait")
    result = running.sender.run("wait", "--timeout", "0.2", check=False)
    assert result.returncode == 1 and "RSTRAIT: it is not running" in result.stderr


def test_remove_stops_the_command_and_frees_the_home(running, source, target):
    running.remove()
    assert running.sender.exit_status() == 0 and running.sender.status()["groups"] == []
    running.remove()
    target.execute("TRUNCATE orders")
    running.start().wait()
    assert_equal(source, target)
