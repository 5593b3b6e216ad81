"""Commands, ports and what /proc tells of processes."""
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Optional, Sequence, Union

ROOT = Path(__file__).resolve().parents[2]
TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")

Word = Union[str, int, Path]
Result = subprocess.CompletedProcess[str]


class CommandError(Exception):
    """A command failed; the message has its output."""


def words(command: Sequence[Word]) -> list[str]:
    return [str(word) for word in command]


def run(*command: Word, check: bool = True, **options: Any) -> Result:
    """Runs a command to its end, and captures its output."""
    result = subprocess.run(words(command), capture_output=True, text=True, errors="replace",
                            **options)
    if check and result.returncode != 0:
        raise CommandError(f"{' '.join(result.args)} exited with {result.returncode}:\n"
                           f"{result.stdout}{result.stderr}")
    return result


def run_program(main: Callable[[], int]) -> int:
    """Runs a program's main so that a signal unwinds it, which removes its servers and folders."""
    for number in signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, signal.default_int_handler)
    try:
        return main()
    except KeyboardInterrupt:
        return 130
    except (CommandError, TimeoutError) as error:
        print(error, file=sys.stderr)
        return 1


def free_port() -> int:
    """A loopback port that is free for both TCP and UDP."""
    while True:
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            tcp.bind(("127.0.0.1", 0))
            with suppress(OSError):
                udp.bind(tcp.getsockname())
                return int(tcp.getsockname()[1])


@dataclass(frozen=True)
class Process:
    """A living process, as it was when it was looked at."""

    pid: int
    parent: int
    group: int
    children_seconds: float  # CPU time of the children that it has reaped

    def read(self, name: str) -> str:
        """A file of its /proc folder, or "" if it has ended."""
        try:
            return Path(f"/proc/{self.pid}/{name}").read_text(errors="replace")
        except OSError:
            return ""

    def command(self) -> str:
        return self.read("cmdline").replace("\0", " ").strip()

    def own_seconds(self) -> float:
        """CPU time of all its threads, from its CPU clock, which is finer than /proc's ticks."""
        try:
            return time.clock_gettime((~self.pid << 3) | 2)
        except OSError:
            return 0.0

    def seconds(self) -> float:
        return self.own_seconds() + self.children_seconds

    def peak_bytes(self) -> int:
        _, _, rest = self.read("status").partition("VmHWM:")
        return int(rest.split()[0]) * 1024 if rest else 0

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, number)


def _examine(pid: int) -> Optional[Process]:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return None
    # A leader that shows as a zombie still holds its files while its other threads are ending.
    if not fields or (fields[0] == b"Z" and fields[17] == b"1"):
        return None
    return Process(pid, parent=int(fields[1]), group=int(fields[2]),
                   children_seconds=(int(fields[13]) + int(fields[14])) / TICKS_PER_SECOND)


def processes() -> Iterator[Process]:
    for name in os.listdir("/proc"):
        if name.isdigit() and (process := _examine(int(name))):
            yield process
