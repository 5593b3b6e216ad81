"""Faults around real processes and servers. After each, both databases must be equal."""
import os
import select
import shutil
import socket
import stat
import threading
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.faults import flip_a_bit, hold_group, trail_files
from tests.rig.system import run
from tests.rig.waiting import wait_until

TABLE = "CREATE TABLE notes (text text)"  # keyless, so that a doubled row would stay doubled


def add_rows(source, count=100, text="row"):
    source.execute(f"INSERT INTO notes SELECT '{text} ' || md5(random()::text) "
                   f"FROM generate_series(1, {count})")


def started(new_instance, source, target, link="none"):
    source.execute(TABLE)
    instance = new_instance(source, target, link).start()
    add_rows(source)
    instance.wait()
    return instance


def finish(instance):
    add_rows(instance.source)
    instance.wait()
    assert_equal(instance.source, instance.target)


@pytest.mark.parametrize("side", ["source", "target"])
def test_a_server_is_stopped_immediately(new_instance, private_server, source, target, side):
    server = private_server()
    databases = {"source": source, "target": target, side: server.create_database()}
    pgbench.initialize(databases["source"])
    instance = started(new_instance, databases["source"], databases["target"])
    for _ in range(2):
        before = pgbench.history_rows(instance.target)
        with suppress(pgbench.CommandError), pgbench.load(instance.source, rate=1000):
            wait_until(lambda: pgbench.history_rows(instance.target) > before + 100)
            server.stop(immediate=True)
            server.start()
    finish(instance)


class ForgetfulProxy:
    """Passes connections to a server. Once `armed`, it drops the reply to a COMMIT and hangs up."""

    def __init__(self, port):
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.armed = port, False
        threading.Thread(target=self.accept, daemon=True).start()

    def accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.relay, args=self.listener.accept()[:1],
                                 daemon=True).start()

    def relay(self, client):
        server = socket.create_connection(("127.0.0.1", self.port))
        with suppress(OSError), client, server:
            while True:
                sender = select.select([client, server], [], [])[0][0]
                data = sender.recv(1 << 16)
                if sender is server and self.armed and b"COMMIT\0" in data:
                    self.armed = False
                    return
                if not data:
                    return
                (server if sender is client else client).sendall(data)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()


def test_the_reply_to_a_commit_is_lost(new_instance, source, target, cleanup):
    proxy = ForgetfulProxy(target.server.port)
    cleanup.callback(proxy.close)
    behind_proxy = replace(target, proxy_port=proxy.listener.getsockname()[1])
    instance = started(new_instance, source, behind_proxy)
    for _ in range(3):
        with hold_group(instance.receiver, "RSTRAIT"):
            add_rows(source)
            proxy.armed = True
        wait_until(lambda: not proxy.armed, "a commit")
        instance.wait()
    assert "retrying" in instance.receiver.events()
    finish(instance)


def test_a_full_target_database_is_waited_for(new_instance, private_server, source):
    server = private_server()
    space = server.folder / "small"
    space.mkdir()
    owner = server.data.stat()
    options = f"size=4m,mode=700,uid={owner.st_uid},gid={owner.st_gid}"
    if run("mount", "-t", "tmpfs", "-o", options, "small", space, check=False).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        target = server.create_database()
        server.admin.execute(f"CREATE TABLESPACE small LOCATION '{space}'")
        instance = started(new_instance, source, target)
        target.execute("ALTER TABLE notes SET TABLESPACE small")
        add_rows(source, 100_000)
        wait_until(lambda: "No space left" in instance.receiver.events(), "the event")
        run("mount", "-o", "remount,size=1g", space)
        finish(instance)
        assert "abended" not in instance.receiver.events()
    finally:
        run("umount", "--lazy", space)


def harm_unapplied(instance, trail):
    """Flips a bit of a trail, in rows that its Replicat has not read."""
    with hold_group(instance.receiver, "RSTRAIT"):
        file = trail_files(instance.receiver, trail)[-1]
        before = file.stat().st_size
        add_rows(instance.source, 5000, "harmed")
        wait_until(lambda: file.stat().st_size > before + 50_000, "the rows to reach the trail")
        flip_a_bit(file, before + 20_000)
    return file


@pytest.mark.sanitized
def test_a_flipped_bit_in_a_local_trail_is_never_applied(new_instance, source, target):
    instance = started(new_instance, source, target)
    file = harm_unapplied(instance, "lt")
    wait_until(lambda: "abended" in instance.receiver.events(), "the Replicat to stop")
    assert file.name in instance.receiver.events() and "checksum" in instance.receiver.events()
    assert target.value("SELECT count(*) FROM notes") == 100


@pytest.mark.sanitized
def test_a_flipped_bit_in_a_remote_trail_is_fetched_again(new_instance, source, target):
    instance = started(new_instance, source, target, "memif")
    harm_unapplied(instance, "rt")
    finish(instance)
    assert "fetching the trail again" in instance.receiver.events()


def test_the_replicat_waits_while_its_file_is_slowly_fetched_again(new_instance, source, target):
    instance = started(new_instance, source, target, "tcp")
    sender, receiver = instance.sender, instance.receiver
    for _ in range(4):
        add_rows(source, 5000)
        instance.wait()
    instance.stop()
    flip_a_bit(trail_files(receiver, "rt")[-1])
    parameters = sender.path / "dirprm/mgr.prm"
    parameters.write_text(parameters.read_text().replace("LINK ", "LINK MAXMBITS 1, ", 1))
    instance.commands = {receiver: ["manager"], sender: ["manager"]}
    instance.start()
    wait_until(lambda: "fetching the trail again" in receiver.events(), "the repair")
    finish(instance)
    assert "abended" not in receiver.events()


@pytest.mark.parametrize("crash", [None, "trail-cut-back"])
def test_a_missing_remote_file_is_fetched_again(new_instance, source, target, crash):
    instance = started(new_instance, source, target, "tcp")
    instance.receiver.stop()
    add_rows(source)
    trail_files(instance.receiver, "rt")[-1].unlink()
    point = crash and instance.receiver.arm_crash(crash)
    finish(instance.start())
    assert not (point and point.exists())


def lose_the_head(file):
    file.with_name("rt.head").unlink()


def lose_everything(file):
    for each in file.parent.glob("rt*"):
        each.unlink()


def keep_only_the_file_header(file):
    """As a restart finds a trail that is being fetched again."""
    os.truncate(file, 64 + int.from_bytes(file.read_bytes()[16:20], "little"))
    lose_the_head(file)


@pytest.mark.parametrize("harm", [lose_the_head, lose_everything, keep_only_the_file_header])
def test_a_replicat_waits_for_a_remote_trail_to_come_back(new_instance, source, target, harm):
    instance = started(new_instance, source, target, "tcp")
    instance.stop()
    harm(trail_files(instance.receiver, "rt")[-1])
    instance.start(instance.receiver)
    wait_until(lambda: "fetched again" in instance.receiver.events(), "the Replicat to wait")
    finish(instance.start())
    assert "abended" not in instance.receiver.events()


@pytest.mark.parametrize("harm", [lose_the_head, lose_everything])
def test_a_remote_trail_is_removed_under_its_collector(new_instance, source, target, harm):
    instance = started(new_instance, source, target, "tcp")
    with hold_group(instance.receiver, "RSTRAIT"):
        harm(trail_files(instance.receiver, "rt")[-1])
    finish(instance)
    assert "abended" not in instance.receiver.events()


def test_the_pump_dies_between_a_receipt_and_its_checkpoint(new_instance, source, target):
    instance = started(new_instance, source, target, "quic")
    point = instance.sender.arm_crash("pump-acknowledged")
    add_rows(source)
    wait_until(lambda: not point.exists(), "the crash")
    finish(instance)


@pytest.mark.parametrize("name", [
    "load-before-chunk-commit", "load-before-state", "extract-before-acknowledge",
    "replicat-before-commit", "replicat-after-commit"])
def test_a_crash_at_a_boundary_with_a_database(new_instance, source, target, name):
    source.execute(TABLE)
    add_rows(source)
    instance = new_instance(source, target)
    if not name.startswith("load"):
        instance.start().wait()
    point = instance.sender.arm_crash(name)
    instance.start()
    add_rows(source)
    wait_until(lambda: not point.exists(), "the crash")
    finish(instance)


def test_a_target_is_restored_to_an_earlier_point(new_instance, private_server, source):
    server = private_server()
    instance = started(new_instance, source, server.create_database(), "tcp")
    backup = server.folder / "backup"
    server.stop()
    run("cp", "-a", server.data, backup)
    server.start()
    finish(instance)
    server.stop(immediate=True)
    shutil.rmtree(server.data)
    backup.rename(server.data)
    server.start()
    finish(instance)


def test_the_clock_jumps(new_instance, source, target, folder):
    libraries = list(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))
    if not libraries:
        pytest.skip("libfaketime is not installed")
    offset = folder / "clock"
    offset.write_text("+0")
    source.execute(TABLE)
    instance = new_instance(source, target, "quic")
    for home in instance.homes:
        home.environment.update(
            LD_PRELOAD=str(libraries[0]), FAKETIME_TIMESTAMP_FILE=str(offset),
            FAKETIME_NO_CACHE="1", FAKETIME_DONT_FAKE_MONOTONIC="1", NO_FAKE_STAT="1")
    instance.start().wait()
    for jump in "+400d", "-400d", "+0":
        (folder / "next").write_text(jump)
        (folder / "next").replace(offset)
        finish(instance)
    assert not any("abended" in home.events() for home in instance.homes)


def test_trails_are_encrypted_at_rest(new_instance, source, target):
    instance = started(new_instance, source, target, "tcp")
    sender, receiver = instance.sender, instance.receiver
    instance.stop()
    parameters = sender.path / "dirprm/estrait.prm"
    text = parameters.read_text()
    parameters.write_text(text.replace("EXTTRAIL", "ENCRYPTTRAIL AES256\nEXTTRAIL"))
    instance.commands = {receiver: ["manager"], sender: ["manager"]}
    instance.start()
    source.execute("INSERT INTO notes VALUES ('a secret')")
    wait_until(lambda: "Copy the trail key" in receiver.events(), "the Replicat to ask for the key")
    shutil.copy(sender.path / "dircrd/trail.key", receiver.path / "dircrd")
    receiver.stop()
    instance.start()
    wait_until(lambda: target.rows("SELECT FROM notes WHERE text = 'a secret'"), "the row")
    finish(instance)
    for file in trail_files(sender, "lt") + trail_files(receiver, "rt"):
        assert b"a secret" not in file.read_bytes()


def test_homes_are_private_whatever_the_umask(new_instance, source, target):
    umask = os.umask(0)
    try:
        instance = started(new_instance, source, target, "tcp")
    finally:
        os.umask(umask)
    assert [path for home in instance.homes for path in [home.path, *home.path.rglob("*")]
            if path.exists() and stat.S_IMODE(path.stat().st_mode) & 0o077] == []
