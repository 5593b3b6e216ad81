"""`strait reload` replaces one table's rows while the rest streams."""
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.rig import pgbench
from tests.rig.compare import assert_equal
from tests.rig.waiting import wait_until

TABLES = """
    CREATE TABLE shelf (id int PRIMARY KEY, n int);
    CREATE TABLE book (id int PRIMARY KEY, shelf int REFERENCES shelf ON DELETE CASCADE);
    INSERT INTO shelf SELECT g, 0 FROM generate_series(1, 50) g; INSERT INTO book VALUES (1, 1);
    CREATE TABLE visit (id int PRIMARY KEY)"""


def test_reload_mends_a_table_under_load(source, target, instance):
    pgbench.initialize(source)
    instance.start().wait()
    target.execute("INSERT INTO pgbench_history (tid, delta) VALUES (1, 5);"
                   "UPDATE pgbench_tellers SET filler = 'wrong'")
    with pgbench.load(source, rate=300):
        assert "public.pgbench_history" in instance.sender.run("reload", "pgbench_history").stdout
        report = json.loads(instance.sender.run("reload", "--json", "public.*_tellers").stdout)
    assert report == {"reloaded": ["public.pgbench_tellers"]}
    instance.wait()
    assert_equal(source, target)


@pytest.mark.parametrize("link, side", [("none", "sender"), ("tcp", "sender"), ("tcp", "receiver")])
def test_reload_starts_a_replicat_that_stopped_on_the_table(new_instance, source, target, link,
                                                            side):
    source.execute(TABLES)
    instance = new_instance(source, target, link).start()
    instance.wait()
    target.execute("DELETE FROM shelf WHERE id = 7")
    source.execute("UPDATE shelf SET n = 1; INSERT INTO book VALUES (2, 7)")
    assert "strait reload public.shelf" in instance.sender.run("wait", check=False).stderr
    getattr(instance, side).run("reload", "shelf")
    assert_equal(source, target)


def test_reload_fails_with_the_cause_of_a_pump_that_abended(new_instance, source, target):
    source.execute(TABLES)
    instance = new_instance(source, target, "tcp").start()
    instance.wait()
    instance.key.write_text(f"{instance.key.read_text().strip()} other\n")
    wait_until(lambda: "ABENDED" in instance.sender.run("status").stdout, "the pump to abend")
    refusal = instance.sender.run("reload", "shelf", check=False)
    assert refusal.returncode == 1 and "may not write the remote trail" in refusal.stderr


def test_a_table_is_marked_and_keeps_its_rows_until_they_are_replaced(source, target, instance):
    source.execute(TABLES)
    instance.start().wait()
    target.execute("INSERT INTO shelf VALUES (99, 0)")
    with ThreadPoolExecutor() as pool, source.connect(autocommit=False) as blocker:
        blocker.execute("LOCK shelf")
        reload = pool.submit(instance.sender.run, "reload", "shelf")
        wait_until(lambda: "public.shelf" in instance.sender.run("status").stdout, "the mark")
        source.execute("INSERT INTO visit VALUES (1)")
        wait_until(lambda: target.rows("TABLE visit"), "the rest to stream")
        assert target.value("SELECT count(*) FROM shelf") == 51 and not reload.done()
        blocker.rollback()
        reload.result()
    assert_equal(source, target)


def test_reload_refuses_a_name_that_matches_nothing(source, instance):
    source.execute(TABLES)
    instance.start().wait()
    refusal = instance.sender.run("reload", "shelves", check=False)
    assert refusal.returncode == 1 and "shelves" in refusal.stderr


def test_a_stop_right_after_the_load_repeats_no_table(source, target, instance):
    source.execute("CREATE TABLE heap AS SELECT g AS n FROM generate_series(1, 100) g")
    instance.start().wait()
    instance.stop()
    written_by = "SELECT DISTINCT xmin::text FROM heap"
    before = target.rows(written_by)
    instance.start().wait()
    assert target.rows(written_by) == before
