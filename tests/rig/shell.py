"""A home as a GoldenGate administrator drives it: parameter files, and commands piped to ggsci."""
import re
import textwrap
from pathlib import Path
from typing import Any

from tests.rig.home import Home, program
from tests.rig.system import CommandError, Result, run
from tests.rig.waiting import PATIENCE, wait_until


class Shell:
    def __init__(self, home: Home) -> None:
        self.home = home
        (home.path / "dirprm").mkdir(parents=True, exist_ok=True)

    def write(self, name: str, text: str) -> Path:
        """Writes a file of the home."""
        (self.home.path / name).write_text(textwrap.dedent(text).lstrip())
        return self.home.path / name

    def parameters(self, group: str, text: str) -> Path:
        return self.write(f"dirprm/{group}.prm", text)

    def attempt(self, commands: str) -> Result:
        result = run(*self.home.wrapper, program("ggsci"), input=textwrap.dedent(commands),
                     check=False, cwd=self.home.path, env=self.home.environment, timeout=PATIENCE)
        if "Manager started" in result.stdout:
            self.home.adopt(self.home.status()["manager"]["pid"])
        return result

    def __call__(self, commands: str) -> str:
        """The output of commands that must all succeed."""
        result = self.attempt(commands)
        if result.returncode != 0:
            raise CommandError(f"ggsci failed:\n{result.stdout}{result.stderr}{self.home.story()}")
        return result.stdout

    def refusal(self, commands: str) -> str:
        """The output of commands of which one must fail."""
        result = self.attempt(commands)
        if result.returncode != 1:
            raise CommandError(f"ggsci exited with {result.returncode}:\n{result.stdout}")
        return result.stdout

    def group(self, name: str) -> Any:
        """Its entry in `strait status --json`."""
        return next(group for group in self.home.status()["groups"] if group["name"] == name)

    def position(self, name: str) -> str:
        """The options of ADD or ALTER for the position that INFO prints."""
        [(file, rba), *_] = re.findall(r"File \S+?(\d{9})\n.* RBA (\d+)", self(f"INFO {name}"))
        return f"EXTSEQNO {int(file)}, EXTRBA {rba}"

    def await_state(self, name: str, state: str) -> Any:
        def reached() -> Any:
            group = self.group(name)
            return group if group["state"] == state else None

        return wait_until(reached, f"{name} to be {state}")

    def await_event(self, text: str) -> None:
        wait_until(lambda: text in self.home.events(), f"the event {text!r}")


def words_after(output: str, start: str) -> list[str]:
    """The words of the first line that starts so, as a monitoring script splits them."""
    return next(line.split() for line in output.splitlines() if line.lstrip().startswith(start))
