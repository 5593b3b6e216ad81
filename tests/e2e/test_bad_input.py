"""Each mistake gets one message with its remedy, a failing exit, and leaves nothing behind."""
import re
from dataclasses import replace

import pytest

from tests.rig.compare import assert_equal, footprint
from tests.rig.postgres import installations, major_version
from tests.rig.system import free_port

TABLE = "CREATE TABLE notes (id int PRIMARY KEY, note text)"
SOURCE = f"{TABLE}; INSERT INTO notes VALUES (1, 'ours'); CREATE TABLE keyless (note text)"


@pytest.fixture
def source(source):
    source.execute(SOURCE)
    return source


def assert_refused(instance, databases, cause, remedy):
    """`cause` and `remedy` are patterns for what the source's half prints."""
    before = [footprint(database) for database in databases]
    instance.start()
    assert instance.sender.exit_status() != 0
    output = instance.sender.output()
    assert len([line for line in output.splitlines() if re.search(cause, line)]) in (1, 2), output
    assert re.search(remedy, output), output
    assert instance.sender.processes() == []
    assert [footprint(database) for database in databases] == before
    for home in instance.homes:
        for database in instance.source, instance.target:
            assert database.password not in home.output() + home.events()


@pytest.mark.parametrize("side", ["source", "target"])
@pytest.mark.parametrize("mistake, cause, remedy", [
    (lambda right: replace(right, password="not-the-right-one"), "authentication failed",
     "(?i)hint.*password"),
    (lambda right: replace(right, name="absent"), '"absent" does not exist', "(?i)hint"),
    (lambda right: replace(right, proxy_port=free_port()), "Connection refused", "(?i)hint"),
], ids=["password", "database", "port"])
def test_a_wrong_login(new_instance, source, target, side, mistake, cause, remedy):
    logins = {"source": source, "target": target}
    logins[side] = mistake(logins[side])
    assert_refused(new_instance(**logins), [source, target], cause, remedy)


def test_a_malformed_uri(instance, source, target):
    instance.commands[instance.sender][-2] = f"{source.uri}?colour=blue"
    assert_refused(instance, [source, target], "not a valid URI", "postgresql://")


@pytest.mark.parametrize("link", ["tcp", "quic", "memif"])
def test_a_wrong_key(new_instance, source, target, link):
    instance = new_instance(source, target, link)
    other = new_instance(source, target, link).key
    command = instance.commands[instance.sender]
    command[command.index(instance.key)] = other
    assert_refused(instance, [source, target], "(?i)key", "(?i)hint")
    assert instance.receiver.running()


def test_wal_level_too_low(private_server, new_instance, target):
    source = private_server(wal_level="replica").create_database()
    source.execute(SOURCE)
    assert_refused(new_instance(source, target), [source, target], "wal_level", "logical")


def test_no_free_slot(instance, source, target):
    source.execute("""
        SELECT pg_create_physical_replication_slot('taken_' || n)
        FROM generate_series(1, current_setting('max_replication_slots')::int) n""")
    assert_refused(instance, [source, target], "slot", "max_replication_slots")


@pytest.mark.parametrize("options, cause, remedy", [
    ("", "(?i)replication", "ALTER (ROLE|USER)"),
    ("REPLICATION", "visitor", "GRANT|OWNER"),
], ids=["replication", "tables"])
def test_a_missing_privilege_on_the_source(new_instance, source, target, options, cause, remedy):
    instance = new_instance(source.create_role("visitor", options), target)
    assert_refused(instance, [source, target], cause, remedy)


def test_a_missing_privilege_on_the_target(new_instance, source, target):
    instance = new_instance(source, target.create_role("visitor"))
    assert_refused(instance, [source, target], "visitor", "GRANT")


def test_an_older_pg_dump(new_database, new_instance):
    by_age = sorted(installations(), key=major_version)
    if len(by_age) < 2:
        pytest.skip("STRAIT_TEST_PG names one version only")
    source, target = new_database("source", by_age[-1]), new_database("target", by_age[-1])
    source.execute(SOURCE)
    instance = new_instance(source, target)
    instance.sender.prefer_programs(by_age[0])
    assert_refused(instance, [source, target], "pg_dump", f"{source.server.version}")


@pytest.mark.parametrize("link", ["none", "tcp"])
def test_a_target_table_that_holds_rows(new_instance, source, target, link):
    target.execute(f"{TABLE}; INSERT INTO notes VALUES (7, 'theirs')")
    instance = new_instance(source, target, link)
    assert_refused(instance, [source, target], "notes", "(?i)truncate|empty")
    assert target.rows("TABLE notes") == [(7, "theirs")]

    assert instance.receiver.exit_status() != 0
    target.execute("TRUNCATE notes")
    instance.start().wait()
    assert_equal(source, target)
