"""Throwaway PostgreSQL servers, which run for root and for an ordinary user alike."""
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Optional
from urllib.parse import quote

import psycopg
from psycopg import sql

from tests.rig.system import CommandError, Result, Word, free_port, processes, run, words
from tests.rig.waiting import wait_until

Connection = psycopg.Connection[tuple[Any, ...]]

SETTINGS = {"listen_addresses": "127.0.0.1", "wal_level": "logical"}
# For tests, which kill servers but not the machine.
QUICK = {"fsync": "off", "full_page_writes": "off", "shared_buffers": "32MB", "jit": "off",
         "max_replication_slots": "32", "max_wal_senders": "32", "max_prepared_transactions": "8"}


def installations() -> list[Path]:
    """The bin folders that STRAIT_TEST_PG names, or else Debian's; the first is the default."""
    named = os.environ.get("STRAIT_TEST_PG")
    if named:
        return [Path(folder) for folder in named.split(":")]
    found = sorted(path.parent for path in Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    if not found:
        raise CommandError("no PostgreSQL is installed: name its bin folder in STRAIT_TEST_PG")
    return found


def major_version(programs: Path) -> int:
    return int(run(programs / "postgres", "--version").stdout.split()[2].split(".")[0])


class Server:
    """A running cluster in a folder of its own. TCP needs a password; its private socket not."""

    def __init__(self, programs: Optional[Path] = None, **settings: str) -> None:
        self.programs = programs or installations()[0]
        self.folder = Path(tempfile.mkdtemp(prefix="strait-pg-"))
        self.data = self.folder / "data"
        self.log = self.folder / "log"
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.settings = {**SETTINGS, **settings}
        self.admin = Database(self, "postgres", "postgres", self.password)
        self._process: Optional[subprocess.Popen[bytes]] = None
        self._databases = 0
        try:
            self._create()
        except BaseException:
            self.close()
            raise

    def _create(self) -> None:
        if os.geteuid() == 0:
            shutil.chown(self.folder, "nobody")
        run(*self.as_owner("initdb"), "--no-sync", "--username=postgres", "--encoding=UTF8",
            "--locale=C", "--auth-local=trust", "--auth-host=scram-sha-256", self.data,
            cwd=self.folder)
        self.version = int((self.data / "PG_VERSION").read_text())
        self.start()
        self.admin.execute(f"ALTER ROLE postgres PASSWORD '{self.password}'")

    def as_owner(self, program: str) -> list[Word]:
        """The command for a server program, which will not run as root, nor outlive this one."""
        command: list[Word] = ["setpriv", "--pdeathsig=QUIT"]
        if os.geteuid() == 0:
            owner = pwd.getpwnam("nobody")
            command += [f"--reuid={owner.pw_uid}", f"--regid={owner.pw_gid}", "--clear-groups"]
        return [*command, self.programs / program]

    def start(self, **settings: str) -> None:
        self.settings.update(settings)
        command = [*self.as_owner("postgres"), "-D", self.data, "-p", self.port, "-k", self.folder,
                   *(f"--{name}={value}" for name, value in self.settings.items())]
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(words(command), stdout=log, stderr=log,
                                             cwd=self.folder, start_new_session=True)
        wait_until(self._accepts, "PostgreSQL to start")

    def _accepts(self) -> bool:
        if self._process is None or self._process.poll() is not None:
            raise CommandError(f"PostgreSQL did not start:\n{self.log.read_text()}")
        try:
            return bool(self.admin.value("SELECT true"))
        except psycopg.OperationalError:
            return False

    def stop(self, immediate: bool = False) -> None:
        """With `immediate`, as in a crash."""
        if self._process is not None:
            self._process.send_signal(signal.SIGQUIT if immediate else signal.SIGINT)
            self._process.wait()
            self._process = None

    def close(self) -> None:
        self.stop(immediate=True)
        shutil.rmtree(self.folder)

    def __enter__(self) -> "Server":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def pid(self) -> Optional[int]:
        return self._process.pid if self._process else None

    def cpu_seconds(self) -> float:
        """Used so far by the server's processes, living and ended."""
        return sum(each.seconds() for each in processes() if self.pid in (each.pid, each.parent))

    def create_database(self, options: str = "") -> "Database":
        """`options` is SQL, such as "ENCODING LATIN1 TEMPLATE template0"."""
        self._databases += 1
        name = f"db{self._databases}"
        self.admin.execute(f"CREATE DATABASE {name} {options}")
        return replace(self.admin, name=name)

    def reset(self) -> None:
        """Drops the databases, slots, origins and roles that have been made."""
        if self._process is None:
            self.start()
        for name in self.admin.column("SELECT DISTINCT database FROM pg_prepared_xacts"):
            database = replace(self.admin, name=name)
            for gid in database.column("SELECT gid FROM pg_prepared_xacts WHERE database = %s",
                                       name):
                database.execute(sql.SQL("ROLLBACK PREPARED {}").format(gid))
        end_sessions = """
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE backend_type IN ('client backend', 'walsender') AND pid <> pg_backend_pid()"""
        wait_until(lambda: not self.admin.rows(end_sessions), "the server's sessions to end")
        with self.admin.connect() as connection:
            connection.execute("""
                SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots;
                SELECT pg_replication_origin_drop(roname) FROM pg_replication_origin""")
            for statement, in connection.execute("""
                    SELECT format('DROP DATABASE %I (FORCE)', datname) FROM pg_database
                    WHERE oid >= 16384
                    UNION ALL SELECT format('DROP OWNED BY %1$I; DROP ROLE %1$I', rolname)
                    FROM pg_roles WHERE oid >= 16384""").fetchall():
                connection.execute(statement)


@dataclass(frozen=True)
class Database:
    """A database as one role sees it. Each query method uses a connection of its own."""

    server: Server
    name: str
    user: str
    password: str
    proxy_port: Optional[int] = None  # `uri` leads here instead of to the server

    @property
    def uri(self) -> str:
        """Over TCP, with the password."""
        user, password, name = (quote(part, safe="")
                                for part in (self.user, self.password, self.name))
        port = self.proxy_port or self.server.port
        return f"postgresql://{user}:{password}@127.0.0.1:{port}/{name}"

    @property
    def socket_uri(self) -> str:
        """Over the Unix socket, which reaches into other network namespaces too."""
        return (f"postgresql://{quote(self.user, safe='')}@/{quote(self.name, safe='')}"
                f"?host={quote(str(self.server.folder))}&port={self.server.port}")

    def connect(self, autocommit: bool = True) -> Connection:
        return psycopg.connect(self.socket_uri, autocommit=autocommit, client_encoding="UTF8")

    def execute(self, statements: Any, *values: Any) -> None:
        """Several statements run as one transaction, and take no values."""
        with self.connect() as connection:
            connection.execute(statements, values or None)

    def rows(self, query: Any, *values: Any) -> list[tuple[Any, ...]]:
        with self.connect() as connection:
            return connection.execute(query, values or None).fetchall()

    def column(self, query: Any, *values: Any) -> list[Any]:
        return [row[0] for row in self.rows(query, *values)]

    def value(self, query: Any, *values: Any) -> Any:
        """The first column of the first row, or None without a row."""
        return next(iter(self.column(query, *values)), None)

    def create_role(self, name: str, options: str = "") -> "Database":
        """Makes a role that can log in, and returns this database as that role sees it."""
        password = secrets.token_hex(12)
        self.execute(sql.SQL("CREATE ROLE {} LOGIN PASSWORD {} {}").format(
            sql.Identifier(name), password, sql.SQL(options)))
        return replace(self, user=name, password=password)

    def client(self, program: str, *arguments: Word, **options: Any) -> Result:
        """Runs psql, pgbench or pg_dump on this database."""
        return run(self.server.programs / program, *arguments, self.socket_uri, **options)
