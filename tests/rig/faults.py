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


def find_group(home: Home, group: str) -> Process:
    return wait_until(
        lambda: next((each for each in home.processes() if each.command().endswith(group)), None),
        f"{group} to run")


def kill_group(home: Home, group: str) -> None:
    """Returns once the Manager has started it again."""
    starts = wait_until(lambda: home.events().count(f"{group} started"), f"{group} to start")
    find_group(home, group).signal(signal.SIGKILL)
    wait_until(lambda: home.events().count(f"{group} started") > starts, f"{group} to restart")


def add_parameters(home: Home, group: str, lines: str) -> None:
    """Has a running group restarted with them."""
    find_group(home, group)
    with (home.path / f"dirprm/{group.lower()}.prm").open("a") as file:
        file.write(f"{lines}\n")
    kill_group(home, group)


@contextmanager
def hold_group(home: Home, group: str) -> Iterator[None]:
    """Keeps a group's process from running."""
    with hold(find_group(home, group)):
        yield
