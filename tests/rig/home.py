"""One home folder of Strait, driven through the command line alone."""
import json
import os
import signal
import subprocess
from pathlib import Path
from typing import Any, Optional

from tests.rig.system import ROOT, CommandError, Process, Result, Word, processes, run, words
from tests.rig.waiting import PATIENCE, wait_until


def program(name: str) -> Path:
    """One of Strait's programs, from the folder that STRAIT_TEST_BIN names or from the build."""
    return Path(os.environ.get("STRAIT_TEST_BIN", ROOT / "build/control/cli")).resolve() / name


class Home:
    """Runs verbs in a home, and keeps track of every process that they leave running."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.wrapper: list[Word] = []  # goes before each command, as "ip netns exec" does
        self.crash_points = path.with_suffix(".crash")
        self.crash_points.mkdir(parents=True, exist_ok=True)
        self.environment = {**os.environ, "STRAIT_CRASH_POINTS": str(self.crash_points),
                            "XDG_STATE_HOME": str(path.parent / "state")}
        self.daemon: Optional[subprocess.Popen[bytes]] = None
        self._output = path.with_suffix(".out")
        self._groups: set[int] = set()

    def __enter__(self) -> "Home":
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def prefer_programs(self, folder: Path) -> None:
        """Puts a folder first on the PATH, where Strait looks for pg_dump."""
        self.environment["PATH"] = f"{folder}:{self.environment['PATH']}"

    def _command(self, verb: str, arguments: tuple[Word, ...]) -> list[Word]:
        return [*self.wrapper, program("strait"), verb, "--home", self.path, *arguments]

    def run(self, verb: str, *arguments: Word, check: bool = True, timeout: float = 2 * PATIENCE,
            **options: Any) -> Result:
        """Runs a verb that ends by itself and leaves nothing running."""
        return run(*self._command(verb, arguments), check=check, env=self.environment,
                   timeout=timeout, **options)

    def start(self, verb: str, *arguments: Word) -> None:
        """Starts `replicate`, `send`, `receive` or `manager` in the background."""
        self.spawn(*self._command(verb, arguments))

    def spawn(self, *command: Word) -> None:
        """The same for any command."""
        with self._output.open("ab") as output:
            self.daemon = subprocess.Popen(
                words(command), env=self.environment,
                stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True)
        self._groups.add(self.daemon.pid)

    def adopt(self, group: int) -> None:
        """Tracks a process group that was started some other way."""
        self._groups.add(group)

    def running(self) -> bool:
        return self.daemon is not None and self.daemon.poll() is None

    def exit_status(self) -> int:
        """Waits for the started verb to end."""
        assert self.daemon is not None
        return self.daemon.wait(PATIENCE)

    def stop(self, number: int = signal.SIGTERM) -> int:
        """Signals the started verb alone, and returns its exit status."""
        assert self.daemon is not None
        self.daemon.send_signal(number)
        return self.exit_status()

    def processes(self) -> list[Process]:
        """The started verbs and their workers, also those that have outlived a Manager."""
        found = [each for each in processes() if each.group in self._groups]
        # An empty group's number may be given to a stranger.
        self._groups = {each.group for each in found}
        return found

    def kill(self) -> None:
        """Sends SIGKILL to all of this home's processes, and waits until they are gone."""
        def all_gone() -> bool:
            living = self.processes()
            for process in living:
                process.signal(signal.SIGKILL)
            return not living

        wait_until(all_gone, "killed processes to end")
        if self.daemon is not None:
            self.daemon.wait()

    def arm_crash(self, name: str) -> Path:
        """The next process to reach the crash point dies there, and the returned file is gone."""
        (self.crash_points / name).touch()
        return self.crash_points / name

    def wait(self, timeout: float = PATIENCE) -> None:
        """`strait wait`, which must succeed."""
        result = self.run("wait", "--timeout", int(timeout), check=False, timeout=timeout + 30)
        if result.returncode != 0:
            raise CommandError(f"strait wait failed: {result.stdout}{result.stderr}{self.story()}")

    def status(self) -> Any:
        return json.loads(self.run("status", "--json", check=False).stdout)

    def output(self) -> str:
        """What the started verbs have printed."""
        return self._output.read_text(errors="replace") if self._output.exists() else ""

    def events(self) -> str:
        log = self.path / "ggserr.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def story(self) -> str:
        """The end of the output and of the event log, to explain a failure."""
        return (f"\n--- {self.path.name}: output\n{self.output()[-2000:]}"
                f"\n--- {self.path.name}: ggserr.log\n{self.events()[-4000:]}")
