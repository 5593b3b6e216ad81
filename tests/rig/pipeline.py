"""An Extract and a Replicat in one home, with TABLE and MAP lines of the test's own."""
import re
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from tests.rig.faults import hold_group
from tests.rig.instance import Instance
from tests.rig.postgres import Database
from tests.rig.system import Result
from tests.rig.waiting import wait_until

WITHOUT_DDL = "EXTRACT ESTRAIT\nUSERIDALIAS source\nINITIALLOAD\nEXTTRAIL ./dirdat/lt\nTABLE *.*;\n"


def await_capture(source: Database) -> None:
    """Until the trail holds all that the source has committed."""
    end = source.value("SELECT pg_current_wal_lsn()")
    behind = """SELECT FROM pg_replication_slots
                WHERE database = current_database() AND confirmed_flush_lsn < %s"""
    wait_until(lambda: not source.rows(behind, end), "the Extract")


class Pipeline:
    """`replicate` registers the groups while the source is empty. Tables that the source has at the
    next start are loaded, and the test makes their targets.
    """

    def __init__(self, instance: Instance) -> None:
        self.source, self.target, self.home = instance.source, instance.target, instance.sender
        self.parameters("estrait").parent.mkdir(parents=True)
        self.parameters("estrait").write_text(WITHOUT_DDL)
        instance.start().wait()
        instance.stop()
        self._heads = {name: re.sub(r"(?m)^(TABLE|MAP) .*\n", "", self.parameters(name).read_text())
                       for name in ("estrait", "rstrait")}
        self.parameters("mgr").write_text("AUTOSTART ER *\n")

    def parameters(self, name: str) -> Path:
        return self.home.path / f"dirprm/{name}.prm"

    def create(self, statements: str) -> None:
        """Runs the statements on both sides."""
        self.source.execute(statements)
        self.target.execute(statements)

    def start(self, maps: str = "MAP *.*, TARGET *.*;", tables: str = "TABLE *.*;") -> "Pipeline":
        """Starts the groups, or restarts them, with these lines."""
        self.stop()
        for name, lines in ("estrait", tables), ("rstrait", maps):
            self.parameters(name).write_text(f"{self._heads[name]}{lines}\n")
        starts = self.home.events().count("Manager started")
        self.home.start("manager")
        wait_until(lambda: self.home.events().count("Manager started") > starts, "the Manager")
        return self

    def stop(self) -> None:
        self.home.kill()

    def wait(self) -> None:
        """Also until the Extract has recorded its loads, which a kill would otherwise repeat."""
        self.home.wait()
        wait_until(lambda: not any(group["loading"] for group in self.home.status()["groups"]),
                   "the loads to be recorded")

    def apply(self, statements: str) -> None:
        """Runs them on the source, and waits until the target has the result."""
        self.source.execute(statements)
        self.wait()

    @contextmanager
    def backlog(self) -> Iterator[None]:
        """The Replicat finds all that the body commits in its trail at once."""
        with hold_group(self.home, "RSTRAIT"):
            yield
            await_capture(self.source)

    def failure(self) -> str:
        """Waits for a group to abend, and returns what `wait` then says."""
        result: Result = self.home.run("wait", "--timeout", 30, check=False)
        assert result.returncode == 1 and "timed out" not in result.stderr, self.home.story()
        return result.stderr

    def discards(self) -> str:
        file = self.home.path / "dirrpt/RSTRAIT.dsc"
        return file.read_text() if file.exists() else ""

    def counter(self, name: str) -> int:
        """One of the Replicat's."""
        [group] = [each for each in self.home.status()["groups"] if each["name"] == "RSTRAIT"]
        return int(group["counters"][name])
