"""Ways to harm a running instance, for the fault tests and the soak."""
import signal
from contextlib import contextmanager
from pathlib import Path
from typing import Iterator

from tests.rig.home import Home
from tests.rig.system import Process
from tests.rig.waiting import wait_until


def trail_files(home: Home, trail: str) -> list[Path]:
    return sorted((home.path / "dirdat").glob(trail + "[0-9]" * 9))


def flip_a_bit(file: Path, offset: int = 1000) -> None:
    with file.open("r+b") as opened:
        opened.seek(offset)
        byte = opened.read(1)[0]
        opened.seek(offset)
        opened.write(bytes([byte ^ 4]))


@contextmanager
def hold(process: Process) -> Iterator[None]:
    process.signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.signal(signal.SIGCONT)


@contextmanager
def hold_group(home: Home, group: str) -> Iterator[None]:
    """Keeps a group's process from running."""
    found = wait_until(
        lambda: [each for each in home.processes() if each.command().endswith(group)],
        f"{group} to run")
    with hold(found[0]):
        yield
