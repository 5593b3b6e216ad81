"""Runs an example of the docs as it stands: its parameter files, and its ggsci commands."""
import random
import re
import signal
from contextlib import ExitStack
from pathlib import Path
from typing import Callable

from tests.rig.home import Home, program
from tests.rig.postgres import Database
from tests.rig.shell import Shell
from tests.rig.system import ROOT, free_port, run

MANAGER = "PORT 7809\nAUTORESTART ER *, RETRIES 100, WAITSECONDS 1\n"


def read_example(page: str, heading: str) -> str:
    text = (ROOT / "docs" / page).read_text()
    return text[text.index(f"## {heading}\n"):].split("```\n")[1]


class Example:
    """Makes each database that the text names, with `schema` in it. Hosts become loopback."""

    def __init__(self, text: str, schema: str, folder: Path, cleanup: ExitStack,
                 new_database: Callable[[str], Database]) -> None:
        text = re.sub(r"\w+\.example", "127.0.0.1", text)
        text = text.replace("link.key", str(folder / "link.key"))
        for port in "7810", "7811":
            text = text.replace(port, f"<{port}>")
        for port in "7810", "7811":
            text = text.replace(f"<{port}>", str(free_port()))
        run(program("strait"), "keygen", folder / "link.key")
        names = sorted(set(re.findall(r"^(?:SOURCE|TARGET)DB (\w+)", text, re.MULTILINE)))
        self.databases = {name: new_database(("source", "target")[place % 2])
                          for place, name in enumerate(names)}
        for database in self.databases.values():
            database.execute(schema)
        self.shells: dict[str, Shell] = {}
        self._commands: list[tuple[Shell, str]] = []
        parts = re.split(r"^-- (\w+): (\S+)\n", text, flags=re.MULTILINE)
        for home, file, body in zip(parts[1::3], parts[2::3], parts[3::3]):
            if home not in self.shells:
                self.shells[home] = self._open(folder / home, cleanup)
            if file == "ggsci":
                self._commands.append((self.shells[home], body))
            else:
                self.shells[home].write(f"dirprm/{file}", body)

    def _open(self, path: Path, cleanup: ExitStack) -> Shell:
        shell = Shell(cleanup.enter_context(Home(path)))
        cleanup.callback(lambda: print(shell.home.story()))
        shell.parameters("mgr", MANAGER)
        shell.write("odbc.ini", "".join(
            f"[{name}]\nDatabase={each.name}\nHostName=127.0.0.1\nPortNumber={each.server.port}\n"
            f"LogonID={each.user}\nPassword={each.password}\n"
            for name, each in self.databases.items()))
        return shell

    def start(self) -> "Example":
        for shell, commands in self._commands:
            shell(commands)
        self.wait()
        return self

    def wait(self) -> None:
        for shell in self.shells.values():
            if any(path.suffix == ".source" for path in shell.home.path.glob("dirchk/*")):
                shell.home.wait()

    def kill_a_worker(self, chance: random.Random) -> None:
        home = chance.choice(list(self.shells.values())).home
        manager = home.status()["manager"]["pid"]
        workers = [each for each in home.processes() if each.pid != manager]
        if workers:
            chance.choice(workers).signal(signal.SIGKILL)
