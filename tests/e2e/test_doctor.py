"""`strait doctor`, and running on no more than it asks for."""
import json
import shutil
import subprocess
from dataclasses import replace

import pytest

from tests.rig.compare import assert_equal, footprint
from tests.rig.system import free_port, words
from tests.rig.waiting import wait_until


def examine(home, source, target, *options):
    home.prefer_programs(source.server.programs)
    result = home.run("doctor", "--json", *options, source.uri, target.uri, check=False)
    report = json.loads(result.stdout)
    assert result.returncode == (0 if report["ready"] else 1)
    return report


def found(report, level):
    return "\n".join(f"{check['message']}: {check['remedy']}"
                     for check in report["checks"] if check["level"] == level)


def test_doctor_names_each_fault_and_changes_nothing(home, source, target):
    source.execute("""
        CREATE TABLE narrow (id bigint PRIMARY KEY, lost int); CREATE TABLE taken (id int);
        CREATE UNLOGGED TABLE scratch (id int); CREATE MATERIALIZED VIEW digest AS SELECT 1;
        SELECT lo_create(0)""")
    target.execute("CREATE TABLE narrow (id text); CREATE TABLE taken AS SELECT 1 AS id")
    before = footprint(source), footprint(target)
    report = examine(home, source, target)
    assert not report["ready"]
    for expected in ("column lost", "public.taken already holds rows"):
        assert expected in found(report, "problem")
    for expected in ("public.scratch", "public.digest", "large objects", "max_slot_wal_keep_size"):
        assert expected in found(report, "warning")
    assert "public.taken has no usable key" in found(report, "ok")
    assert "disk space" in [check["subject"] for check in report["checks"]]

    text = home.run("doctor", "--exclude", "narrow", "--exclude=taken", source.uri, target.uri)
    assert "Ready" in text.stdout and source.password not in text.stdout
    assert not examine(home, source, target, "--table", "nowhere")["ready"]
    assert (footprint(source), footprint(target)) == before and not home.path.exists()


def test_the_script_grants_all_that_is_needed(new_database, new_instance, home, programs):
    admins = source_admin, target_admin = [new_database(role, programs)
                                           for role in ("source", "target")]
    for admin in admins:
        admin.execute("CREATE ROLE app")
    source_admin.execute("""
        CREATE SCHEMA tools; CREATE EXTENSION pageinspect SCHEMA tools;
        CREATE SCHEMA shop AUTHORIZATION app;
        CREATE TABLE of_superuser (n int); INSERT INTO of_superuser VALUES (1);
        SET ROLE app;
        CREATE TABLE shop.client (id serial PRIMARY KEY);
        CREATE TABLE shop.sale (client int REFERENCES shop.client ON DELETE CASCADE);
        INSERT INTO shop.client VALUES (1), (2); INSERT INTO shop.sale VALUES (1), (2);
        ALTER TABLE shop.client ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY""")
    source, target = (admin.create_role("mover") for admin in admins)
    assert "REPLICATION" in found(examine(home, source, target), "problem")
    for side, admin in zip(("source", "target"), admins):
        admin.execute(home.run("doctor", "--script", side, source.uri, target.uri).stdout)
    assert found(examine(home, source, target), "problem") == ""

    instance = new_instance(source, target).start()
    instance.wait()
    source_admin.execute("DELETE FROM shop.client WHERE id = 1; UPDATE of_superuser SET n = 2")
    instance.sender.run("reload", "shop.client")
    assert_equal(source_admin, target_admin)
    instance.remove()
    assert source_admin.value("SELECT count(*) FROM pg_replication_slots") == 0


def test_doctor_checks_the_host_for_a_nic(home, source, target):
    report = examine(home, source, target, "--dpdk", "ffff:ff:1f.7")
    assert "no PCI device ffff:ff:1f.7" in found(report, "problem")


def test_owning_the_tables_is_enough(new_instance, source, target, owner_of):
    owners = owner_of(source), owner_of(target)
    target.execute("ALTER ROLE keeper NOREPLICATION")
    owners[0].execute("CREATE TABLE note (body text); INSERT INTO note VALUES ('first')")
    instance = new_instance(*owners).start()
    instance.wait()
    owners[0].execute("UPDATE note SET body = 'second'")
    instance.wait()
    assert_equal(source, target)


def test_the_sender_hears_the_targets_warnings(new_instance, source, target):
    source.execute("CREATE ROLE absent; CREATE TABLE note (id int PRIMARY KEY);"
                   "ALTER TABLE note OWNER TO absent")
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    wait_until(lambda: "role absent does not exist" in instance.sender.output(), "the warning")


@pytest.mark.skipif(not shutil.which("pgbouncer", path="/usr/sbin"), reason="needs pgbouncer")
def test_a_pooler_is_refused_and_its_clients_inherit_nothing(home, source, target, cleanup):
    port, server = free_port(), target.server
    settings = server.folder / "pool.ini"
    (server.folder / "pool.users").write_text(f'"postgres" "{target.password}"\n')
    settings.write_text(
        f"[databases]\n* = host={server.folder} port={server.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = plain\nauth_file = {server.folder}/pool.users\n"
        "pool_mode = transaction\ndefault_pool_size = 1\n")
    pool = cleanup.enter_context(subprocess.Popen(
        words([*server.as_owner("postgres")[:-1], "/usr/sbin/pgbouncer", "--quiet", settings])))
    cleanup.callback(pool.terminate)
    pooled = replace(target, proxy_port=port)

    def settings_seen():
        return subprocess.run([server.programs / "psql", "-XAtc", "SHOW search_path", "-c",
                               "SHOW session_replication_role", pooled.uri],
                              capture_output=True, check=False).stdout

    before = wait_until(settings_seen, "the pooler")
    for pair in ((source, pooled), (pooled, source)):
        assert "direct connection" in found(examine(home, *pair), "problem")
    assert settings_seen() == before
