"""status, top, tune and the alert command, on running instances."""
import json
import os
import pty
import re
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.rig.compare import assert_equal
from tests.rig.home import program
from tests.rig.shell import Shell
from tests.rig.system import run
from tests.rig.waiting import wait_until

TABLE = "CREATE TABLE notes (id serial PRIMARY KEY, note text)"


def write_backlog(source):
    """Over 3 MB of changes in small transactions, which compress to 1.7 MB."""
    with source.connect() as connection:
        for _ in range(100):
            connection.execute("INSERT INTO notes (note) SELECT md5(random()::text) ||"
                               " md5(random()::text) FROM generate_series(1, 500)")


def group(status, name):
    return next(each for each in status["groups"] if each["name"] == name)


def await_bottleneck(home, words):
    def named():
        status = home.status()
        return status if words in (status["bottleneck"] or {}).get("reason", "") else None

    return wait_until(named, f"a bottleneck with '{words}'", interval=0.1)


def check(home, *options):
    result = home.run("status", "--check", "--disk-warning", 0, "--disk-critical", 0, *options,
                      check=False)
    assert result.stdout.count("\n") == 1
    return result.returncode, result.stdout


def tune(home, *words):
    return json.loads(home.run("tune", "--json", *words).stdout)


def test_a_stalled_stage_is_named_and_its_lag_grows(instance, source, target):
    source.execute(TABLE)
    instance.start().wait()
    home = instance.sender
    wait_until(lambda: home.status()["lag_seconds"] < 1 and check(home)[0] == 0, "a calm pipeline")

    with target.connect(autocommit=False) as blocker:
        blocker.execute("LOCK notes")
        source.execute("INSERT INTO notes (note) VALUES ('held up')")
        status = await_bottleneck(home, "look for a lock")
        assert status["bottleneck"]["group"] == "RSTRAIT"
        assert status["bottleneck"]["catch_up_seconds"] is None
        assert group(status, "ESTRAIT")["compression_ratio"] > 0
        assert group(status, "RSTRAIT")["backlog_bytes"] > 0
        wait_until(lambda: home.status()["disk"]["full_seconds"], "a time until the disk is full")
        assert home.status()["lag_seconds"] > status["lag_seconds"] >= 2
        assert re.search("Bottleneck: RSTRAIT.*Time to catch up.*Time until the disk is full",
                         home.run("status").stdout, re.S)
        assert check(home, "--warning", 1)[0] == 1
        code, line = check(home, "--critical", "1.5")
        assert code == 2 and re.match(r"STRAIT CRITICAL - lag is .* at RSTRAIT.* \| lag=", line)
    instance.wait()

    extract = group(status, "ESTRAIT")["pid"]
    os.kill(extract, signal.SIGSTOP)
    assert await_bottleneck(home, "the source may be")["bottleneck"]["group"] == "ESTRAIT"

    instance.kill()
    code, line = check(home)
    assert code == 2 and "the Manager is not running" in line
    table, = group(json.loads(home.run("status", "--details").stdout), "RSTRAIT")["tables"]
    assert (table["source"], table["inserts"], table["transactions"], table["bytes"]) == (
        "public.notes", 1, 1, len("1held up"))


def test_the_sender_learns_why_the_target_is_retrying(new_instance, source, target):
    source.execute(TABLE)
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    admin = target.server.create_database()
    sender, cause = instance.sender, "not currently accepting"
    admin.execute(f"ALTER DATABASE {target.name} ALLOW_CONNECTIONS false")
    admin.execute("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = %s",
                  target.name)
    source.execute("INSERT INTO notes DEFAULT VALUES")
    pump = group(await_bottleneck(sender, cause), "PSTRAIT")
    assert pump["target_error"] is None and cause in pump["target_retry"]["message"]
    assert "has a waiting target" in sender.run("status", "--check", check=False).stdout
    wait_until(lambda: re.search(f"timed out.*RSTRAIT is retrying.*{cause}", sender.run(
        "wait", "--timeout", 0.2, check=False).stderr), "a timeout with the cause")
    admin.execute(f"ALTER DATABASE {target.name} ALLOW_CONNECTIONS true")
    instance.wait()
    assert_equal(source, target)


def test_the_sender_learns_that_the_replicat_is_stopped(new_instance, source, target):
    source.execute(TABLE)
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    Shell(instance.receiver)("STOP RSTRAIT")
    source.execute("INSERT INTO notes DEFAULT VALUES")
    await_bottleneck(instance.sender, "REPLICAT RSTRAIT is stopped")
    Shell(instance.receiver)("START RSTRAIT")
    instance.wait()
    wait_until(lambda: not group(instance.sender.status(), "PSTRAIT")["target_retry"], "the news")


def test_a_check_that_cannot_be_made_is_unknown(home):
    assert check(home)[0] == 3
    assert check(home, "--warning", "soon") == (
        3, 'STRAIT UNKNOWN - --warning takes a number that is not negative, not "soon"\n')
    assert home.run("status", "--warning", 5, check=False).returncode == 2


def test_skewed_clocks_do_not_distort_lag(new_instance, source, target):
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    if not libraries:
        pytest.skip("libfaketime is not installed")
    source.execute(TABLE)
    instance = new_instance(source, target, "tcp")
    skews = {instance.sender: 3600, instance.receiver: -7200}
    for home, skew in skews.items():
        home.environment.update(LD_PRELOAD=str(libraries[0]), FAKETIME=f"{skew:+}",
                                FAKETIME_DONT_FAKE_MONOTONIC="1", NO_FAKE_STAT="1")
    instance.start().wait()
    for home, skew in skews.items():
        wait_until(lambda: all(
            abs(each["counters"]["clock_offset_microseconds"] / 1e6 - skew) < 2
            and 0 < each["lag_seconds"] < 2 for each in home.status()["groups"]),
            "each group to know the source's clock", interval=0.1)
    pump = group(instance.sender.status(), "PSTRAIT")["counters"]
    assert pump["packets_sent"] > 0 and pump["round_trip_microseconds"] > 0


def test_tuning_acts_on_running_groups_and_lasts(new_instance, source, target):
    source.execute(TABLE)
    instance = new_instance(source, target, "quic").start()
    instance.wait()
    sender, receiver = instance.sender, instance.receiver
    pids = {process.pid for process in instance.processes()}

    tune(sender, "bandwidth_mbits", 1)
    tune(receiver, "rstrait.BATCH_MB", 1)
    write_backlog(source)
    status = await_bottleneck(sender, "bandwidth cap")
    assert status["bottleneck"]["group"] == "PSTRAIT"
    wait_until(lambda: (sender.status()["bottleneck"] or {}).get("catch_up_seconds"), "an estimate")
    assert group(status, "PSTRAIT")["counters"]["packets_received"] > 0
    assert tune(sender, "bandwidth_mbits", "default")["settings"][0]["value"] == 0
    instance.wait()
    assert {process.pid for process in instance.processes()} == pids

    writer, = (thread for thread in tune(sender)["threads"] if thread["name"] == "trail-writer")
    assert "NUMA node" in writer["reason"] and writer["cpus"] != ""

    # The backlog would be one batch by default.
    shell = Shell(receiver)
    shell("STOP RSTRAIT")
    batches = shell.group("RSTRAIT")["counters"]["batches"]
    write_backlog(source)
    wait_until(lambda: group(receiver.status(), "RSTRAIT")["backlog_bytes"] > 1_600_000)
    shell("START RSTRAIT")
    instance.wait()
    assert shell.group("RSTRAIT")["counters"]["batches"] >= batches + 3
    setting, = tune(receiver, "batch_mb")["settings"]
    assert (setting["value"], setting["default"], setting["from"]) == (1, 32, "tune")
    assert_equal(source, target)

    for words, status, message in [(["batch_md", 5], 2, "did you mean batch_mb"),
                                   (["compression_level", 20], 2, "from 1 to 19"),
                                   (["compression_level", "3x"], 2, "whole number"),
                                   (["batch_mb", 5], 1, "no group of this home")]:
        result = sender.run("tune", *words, check=False)
        assert result.returncode == status and message in result.stderr


def test_a_reload_is_shown_and_follows_its_settings(instance, source, target):
    source.execute("CREATE TABLE wide AS SELECT repeat('x', 1000) FROM generate_series(1, 30000)")
    instance.start().wait()
    home = instance.sender
    for name, value in ("load_rate_mb", 1), ("read_parallelism", 9), ("write_parallelism", 10):
        tune(home, name, value)
    with ThreadPoolExecutor() as pool:
        reload = pool.submit(home.run, "reload", "wide")
        wait_until(lambda: re.search("RSTRAIT: loading: .*public.wide", home.run("status").stdout),
                   "the table to show as loading")
        wait_until(lambda: Counter(thread["name"] for thread in tune(home)["threads"])
                   >= Counter({"load-reader": 9, "load-writer": 10}), "more threads")
        tune(home, "load_rate_mb", 0)
        reload.result()
    instance.wait()
    assert_equal(source, target)


def test_top_draws_on_a_terminal_until_q(instance, source):
    source.execute(TABLE)
    instance.start().wait()
    child, terminal = pty.fork()
    if child == 0:
        os.execve(program("strait"), ["strait", "top", "--home", instance.sender.path],
                  {"TERM": "xterm", "LANG": "C.UTF-8"})
    screen = b""
    while b"RSTRAIT" not in screen or "▁".encode() not in screen:
        screen += os.read(terminal, 4096)
    os.write(terminal, b"q")
    assert os.waitpid(child, 0)[1] == 0
    os.close(terminal)
    assert "rows/s, peak" in instance.sender.run("top", "--count", 1).stdout


def test_the_alert_command_gets_each_kind_of_event(instance, source, target):
    source.execute(TABLE)
    instance.start().wait()
    home, shell = instance.sender, Shell(instance.sender)
    for name, lines in [("mgr", "ALERTCOMMAND 'cat >> alerts; exit 7'\nLAGCRITICALSECONDS 2\n"
                                "LOWDISKMB 100000000\n"),
                        ("estrait", "WARNLONGTRANS 1 S, CHECKINTERVAL 1 S\n")]:
        with (home.path / f"dirprm/{name}.prm").open("a") as file:
            file.write(lines)
    shell("REFRESH MANAGER\nSTOP ESTRAIT\nSTART ESTRAIT")
    os.kill(shell.group("ESTRAIT")["pid"], signal.SIGKILL)
    os.kill(shell.group("RSTRAIT")["pid"], signal.SIGSTOP)
    (home.path / "alerts").touch()

    def alerts():
        lines = (home.path / "alerts").read_text().split("\n")[:-1]
        found = {each["alert"]: each for each in map(json.loads, lines)}
        return found if len(found) == 4 else None

    with source.connect(autocommit=False) as lingering:
        lingering.execute("INSERT INTO notes DEFAULT VALUES")
        found = wait_until(alerts, "four kinds of alert", interval=0.1)
    assert set(found) == {"abend", "lag", "long_transaction", "low_disk"}
    assert "ESTRAIT" in found["abend"]["message"] and found["abend"]["home"] == str(home.path)
    shell.await_event("ALERTCOMMAND failed: it ended with status 7")


def test_the_stage_boundaries_have_probes():
    notes = run("readelf", "--notes", program("strait"), program("strait-link")).stdout
    assert set(re.findall(r"Provider: strait\s+Name: (\w+)", notes)) == {
        "frame_sealed", "trail_synced", "frame_sent", "frame_received", "frame_read",
        "batch_committed"}
