"""Commits that do not wait for their flush are applied again after the target has lost them."""
import pytest

from tests.rig.compare import assert_equal
from tests.rig.waiting import wait_until


@pytest.mark.parametrize("setting", ["WAIT", "NOWAIT"])
def test_a_crash_of_the_target_loses_nothing(private_server, new_instance, source, setting):
    server = private_server(wal_writer_delay="10s")
    target = server.create_database()
    source.execute("CREATE TABLE entries (n int)")
    instance = new_instance(source, target).start()
    instance.wait()
    instance.stop()
    parameters = instance.sender.path / "dirprm/rstrait.prm"
    parameters.write_text(f"{parameters.read_text()}COMMIT_WAIT {setting}\n")
    instance.start().wait()

    with source.connect() as connection:
        for number in range(300):
            connection.execute("INSERT INTO entries VALUES (%s)", [number])
            if number == 150:
                wait_until(lambda: target.value("SELECT count(*) > 100 FROM entries"), "rows")
                server.stop(immediate=True)
                server.start()
    instance.wait()

    # What `wait` has reported is flushed.
    instance.kill()
    server.stop(immediate=True)
    server.start()
    assert_equal(source, target)
