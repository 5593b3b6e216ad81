"""Rows and schema arrive equal over each link, while the source takes writes."""
import signal
import time
from pathlib import Path

from tests.rig import pgbench
from tests.rig.compare import assert_equal, footprint, schema_differences
from tests.rig.postgres import installations, major_version
from tests.rig.waiting import wait_until

LIBRARY = (Path(__file__).parent / "library.sql").read_text()
LIBRARY_CHANGES = [
    "UPDATE book SET price = price + 1 WHERE id % 3 = 0",
    "UPDATE branch SET id = id + 10",
    "DELETE FROM member WHERE id BETWEEN 1100 AND 1120",
    "UPDATE loan SET lent = lent + 365 WHERE id % 10 = 0",
    "INSERT INTO book (title, summary) VALUES ('Ünïcödé', repeat('long ', 5000))",
    """UPDATE archive."Visitors' book" SET mood = 2
       WHERE ctid = (SELECT min(ctid) FROM archive."Visitors' book")""",
    "TRUNCATE loan_2021",
]
NOTES = "CREATE TABLE notes (id int PRIMARY KEY); INSERT INTO notes VALUES (1)"


def test_library_and_pgbench_arrive_equal(new_instance, source, target, link):
    source.execute(LIBRARY)
    pgbench.initialize(source)
    instance = new_instance(source, target, link)
    with pgbench.load(source, rate=300):
        instance.start().wait()
        for change in LIBRARY_CHANGES:
            source.execute(change)
        loaded = pgbench.history_rows(target)
        wait_until(lambda: pgbench.history_rows(target) > loaded + 50, "changes to stream")
    instance.wait()
    assert_equal(source, target)
    assert schema_differences(source, target) == []
    assert target.value("SELECT count(*) FROM pg_stats WHERE tablename = 'pgbench_accounts'") > 0


def test_each_version_sends_to_itself_and_newer_ones(new_database, new_instance, programs):
    for older in installations():
        if major_version(older) > major_version(programs):
            continue
        source, target = new_database("source", older), new_database("target", programs)
        source.execute(LIBRARY)
        instance = new_instance(source, target).start()
        instance.wait()
        for change in LIBRARY_CHANGES:
            source.execute(change)
        instance.wait()
        assert_equal(source, target)
        assert schema_differences(source, target) == []


def test_a_stopped_instance_resumes_and_is_removed(new_instance, source, target, link):
    source.execute(f"{NOTES}; CREATE TABLE keyless (note text)")
    before = footprint(source)
    instance = new_instance(source, target, link).start()
    instance.wait()
    assert instance.sender.stop(signal.SIGINT) == 0
    assert "WAL" in instance.sender.output()
    instance.stop()
    assert instance.processes() == []

    source.execute("INSERT INTO notes VALUES (2); INSERT INTO keyless VALUES ('once')")
    instance.start().wait()
    assert_equal(source, target)

    instance.remove()
    wait_until(lambda: not instance.processes(), "the instance to stop")
    assert footprint(source) == footprint(target) == before
    assert_equal(source, target)


def test_an_idle_path_uses_under_two_percent_of_a_core(new_instance, source, target, link):
    source.execute(NOTES)
    instance = new_instance(source, target, link).start()
    instance.wait()
    shares = []

    def is_quiet():
        """CPU time depends far less than speed on what else the machine is doing."""
        used, started = instance.cpu_seconds(), time.monotonic()
        time.sleep(1)
        shares.append((instance.cpu_seconds() - used) / (time.monotonic() - started))
        return shares[-1] < 0.02

    assert any(is_quiet() for _ in range(5)), shares
    source.execute("INSERT INTO notes VALUES (2)")
    wait_until(lambda: target.value("SELECT max(id) FROM notes") == 2, "the path to wake")
