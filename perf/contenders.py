"""Strait and its peers, behind one interface."""
import os
import resource
import subprocess
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Callable, Optional

from psycopg import sql

from perf.delay import delayed
from perf.workloads import Workload
from tests.rig.instance import LINKS, Instance
from tests.rig.network import namespaces_allowed
from tests.rig.postgres import Database, installations, major_version
from tests.rig.system import CommandError, run, words
from tests.rig.waiting import wait_until

PATIENCE = 1800.0


def copy_with_dump(source: Database, target: Database, *options: str) -> None:
    """pg_dump | psql, of the user's tables alone."""
    command = words([source.server.programs / "pg_dump", "--table=public.*", *options, source.uri])
    with subprocess.Popen(command, stdout=subprocess.PIPE) as dump:
        run(target.server.programs / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", target.uri,
            stdin=dump.stdout)
    if dump.returncode != 0:
        raise CommandError("pg_dump failed")


def publish(source: Database, name: str) -> None:
    tables = source.value("""
        SELECT string_agg(format('%I', tablename), ', ') FROM pg_tables
        WHERE schemaname = 'public'""")
    source.execute(f"CREATE PUBLICATION {name} FOR TABLE {tables}")


class Contender:
    """One way to get the source's rows into a target database of its own."""

    def __init__(self, source: Database, target: Database, folder: Path, round_trip: float) -> None:
        self.source, self.target, self.folder = source, target, folder
        self.round_trip = round_trip
        self.cleanup = ExitStack()
        self.profile: Optional[dict[str, Any]] = None  # if set, its timed work fills it

    def distant(self, database: Database) -> Database:
        """The database as it is reached across the path between source and target."""
        if not self.round_trip:
            return database
        proxy = delayed(database.server.port, self.round_trip)
        return replace(database, proxy_port=self.cleanup.enter_context(proxy))

    def load(self) -> None:
        """Fills the empty target, indexes included."""
        raise NotImplementedError

    def prepare(self) -> None:
        """As `load`, by any means, and then stopped with its place in the source's log kept."""
        raise NotImplementedError

    def resume(self) -> None:
        raise NotImplementedError

    def check(self) -> None:
        """Raises if it is known to have failed."""

    def cpu_seconds(self) -> float:
        """A running total for its processes outside the servers."""
        return 0.0

    def peak_bytes(self) -> Optional[int]:
        return None

    def trail_bytes(self) -> Optional[int]:
        return None


class Strait(Contender):
    def __init__(self, source: Database, target: Database, folder: Path, round_trip: float,
                 link: str) -> None:
        super().__init__(source, target, folder, round_trip)
        self.instance = self.cleanup.enter_context(
            Instance(folder, source, self.distant(target), link))

    def load(self) -> None:
        self.instance.start().wait(PATIENCE)

    def prepare(self) -> None:
        self.load()
        self.instance.stop()

    def resume(self) -> None:
        self.instance.start()

    def check(self) -> None:
        self.instance.check()

    def cpu_seconds(self) -> float:
        return self.instance.cpu_seconds()

    def peak_bytes(self) -> int:
        return max(process.peak_bytes() for process in self.instance.processes())

    def trail_bytes(self) -> int:
        return sum(path.stat().st_size for path in self.instance.sender.path.glob("dirdat/lt0*"))


class Halves(Strait):
    """`replicate`, whose Replicat is held back until the Extract has finished."""


class Native(Contender):
    def _subscribe(self, options: str) -> None:
        publish(self.source, "native")
        self.target.execute(sql.SQL(
            "CREATE SUBSCRIPTION native CONNECTION {} PUBLICATION native WITH ({})"
        ).format(self.distant(self.source).uri, sql.SQL(options)))
        self.cleanup.callback(self.target.execute, "DROP SUBSCRIPTION native")

    def load(self) -> None:
        copy_with_dump(self.source, self.target, "--schema-only")
        self._subscribe("copy_data")
        with self.target.connect() as connection:
            copying = "SELECT FROM pg_subscription_rel WHERE srsubstate NOT IN ('s', 'r')"
            wait_until(lambda: not connection.execute(copying).fetchall(), "the copy", PATIENCE)

    def prepare(self) -> None:
        copy_with_dump(self.source, self.target)
        self._subscribe("copy_data = false, enabled = false")

    def resume(self) -> None:
        self.target.execute("ALTER SUBSCRIPTION native ENABLE")


class Pglogical(Contender):
    def _subscribe(self, copy: bool) -> None:
        for name, database in ("provider", self.source), ("subscriber", self.target):
            database.execute("CREATE EXTENSION pglogical")
            database.execute("SELECT pglogical.create_node(%s, %s)", name, database.uri)
        self.source.execute("""
            SELECT pglogical.replication_set_add_table(
                CASE WHEN relhasindex THEN 'default' ELSE 'default_insert_only' END, oid)
            FROM pg_class WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace""")
        self.target.execute(
            "SELECT pglogical.create_subscription('peer', %s, synchronize_data => %s)",
            self.distant(self.source).uri, copy)
        self.cleanup.callback(self.target.execute, "SELECT pglogical.drop_subscription('peer')")
        with self.target.connect() as connection:
            ready = "SELECT FROM pglogical.show_subscription_status() WHERE status = 'replicating'"
            wait_until(lambda: connection.execute(ready).fetchall(), "pglogical", PATIENCE)

    def load(self) -> None:
        copy_with_dump(self.source, self.target, "--schema-only")
        self._subscribe(copy=True)

    def prepare(self) -> None:
        copy_with_dump(self.source, self.target)
        self._subscribe(copy=False)
        self.target.execute("SELECT pglogical.alter_subscription_disable('peer', true)")
        wait_until(lambda: not self.source.rows("SELECT FROM pg_replication_slots WHERE active"),
                   "pglogical to stop")

    def resume(self) -> None:
        self.target.execute("SELECT pglogical.alter_subscription_enable('peer', true)")


class Dump(Contender):
    def load(self) -> None:
        copy_with_dump(self.source, self.target)

    def cpu_seconds(self) -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime


class Pgcopydb(Dump):
    def load(self) -> None:
        path = f"{self.source.server.programs}:{os.environ['PATH']}"
        run("pgcopydb", "clone", "--dir", self.folder / "work", "--source", self.source.uri,
            "--target", self.target.uri, env={**os.environ, "PATH": path})


@dataclass(frozen=True)
class Servers:
    """Contenders with equal `Servers` share a source, and so drain the very same backlog."""

    programs: Path = field(default_factory=lambda: installations()[0])
    settings: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Entry:
    name: str
    create: Callable[[Database, Database, Path, float], Contender]
    servers: Servers = field(default_factory=Servers)
    is_peer: bool = True
    can_do: Callable[[Workload], bool] = lambda workload: True


def strait_entry(link: str) -> Entry:
    return Entry(
        "strait replicate" if link == "none" else f"strait {link}",
        lambda source, target, folder, trip: Strait(source, target, folder, trip, link),
        is_peer=False,
        # The delaying proxy cannot be reached from another network namespace.
        can_do=lambda work: link != "af_packet" or (namespaces_allowed() and not work.round_trip))


HALVES = Entry("strait, slower half",
               lambda source, target, folder, trip: Halves(source, target, folder, trip, "none"),
               is_peer=False, can_do=lambda work: work.kind == "backlog")


def strait_beside(peers: list[Entry]) -> list[Entry]:
    """`replicate` on each further PostgreSQL that a peer runs on."""
    return [replace(strait_entry("none"), name=f"strait on {major_version(each)}",
                    servers=Servers(each))
            for each in installations()[1:] if any(peer.servers.programs == each for peer in peers)]


def pglogical_servers() -> Servers:
    settings = [("shared_preload_libraries", "pglogical")]
    known = run(installations()[0] / "postgres", "--describe-config").stdout
    if "output_plugin_libraries" in known:
        settings.append(("output_plugin_libraries", "pgoutput,pglogical_output"))
    return Servers(settings=tuple(settings))


def native_entries(folders: list[Path]) -> list[Entry]:
    return [Entry(f"native {major_version(each)}", Native, Servers(each)) for each in folders]


STRAIT_LINKS = {**{"replicate" if link == "none" else link: strait_entry(link) for link in LINKS},
                "halves": HALVES}

PEERS: dict[str, Callable[[], list[Entry]]] = {
    "native": lambda: native_entries(installations()[:1]),
    "native-others": lambda: native_entries(installations()[1:]),
    "pglogical": lambda: [Entry("pglogical", Pglogical, pglogical_servers(),
                                can_do=lambda work: not work.keyless)],
    "pg_dump": lambda: [Entry("pg_dump and psql", Dump, can_do=lambda work: work.kind == "load")],
    "pgcopydb": lambda: [Entry("pgcopydb", Pgcopydb, can_do=lambda work: work.kind == "load")],
}
