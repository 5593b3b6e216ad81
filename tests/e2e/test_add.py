"""`strait add` and `strait drop` on a running instance."""
import json

import pytest

from tests.rig.compare import row_differences, strait_objects
from tests.rig.traffic import Writers

TABLES = """
    CREATE TABLE a (id serial PRIMARY KEY); CREATE TABLE "B b" (id serial, note text);
    CREATE TABLE log_1 (id int); CREATE TABLE log_2 (id int);
    INSERT INTO "B b" (note) SELECT 'old' FROM generate_series(1, 1000)"""
WRITE = 'INSERT INTO a DEFAULT VALUES; INSERT INTO "B b" DEFAULT VALUES'


@pytest.mark.parametrize("link", ["none", "tcp"])
def test_tables_come_and_go_and_the_choice_lasts(new_instance, source, target, link):
    source.execute(TABLES)
    instance = new_instance(source, target, link, ["--table", "a"]).start()
    home = instance.sender
    instance.wait()
    with Writers(source, target, WRITE, pause=0.005):
        added = json.loads(home.run("add", "--json", "public.*").stdout)["added"]
        assert len(added) == 3 and target.value('SELECT count(*) FROM "B b"') >= 1000
    instance.wait()
    assert row_differences(source, target) == []

    home.run("drop", '"B b"')
    assert source.value("SELECT relreplident FROM pg_class WHERE relname = 'B b'") == "d"
    kept = target.value('SELECT count(*) FROM "B b"')
    instance.stop()
    source.execute(WRITE + "; INSERT INTO log_1 VALUES (1)")
    instance.start().wait()
    assert target.value('SELECT count(*) FROM "B b"') == kept
    assert target.column("TABLE log_1") == [1]

    assert "already holds rows" in home.run("add", '"B b"', check=False).stderr
    target.execute('TRUNCATE "B b"')
    home.run("add", 'public."B b"')
    assert row_differences(source, target) == []
    instance.remove()
    assert strait_objects(source) == strait_objects(target) == []


def test_what_cannot_be_added_changes_nothing(new_instance, source, target):
    source.execute(TABLES)
    instance = new_instance(source, target, options=["--exclude", "log_*"]).start()
    instance.wait()
    parameters = instance.sender.path / "dirprm/estrait.prm"
    before = parameters.read_text()
    for table, cause in ("nothing", "no table"), ("log_1", "also covers other tables"):
        result = instance.sender.run("add", table, check=False)
        assert result.returncode == 1 and cause in result.stderr
    assert parameters.read_text() == before
    instance.sender.run("add", "log_?")
    assert row_differences(source, target) == []
