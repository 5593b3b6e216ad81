"""A whole path from a source to a target, over any link."""
from contextlib import ExitStack
from pathlib import Path
from typing import Sequence

from tests.rig.home import Home, program
from tests.rig.network import INTERFACE, namespace_pair
from tests.rig.postgres import Database
from tests.rig.system import CommandError, Process, Word, free_port, run
from tests.rig.waiting import PATIENCE

LINKS = ("none", "tcp", "quic", "memif", "af_packet")

# Known only to the two DPDK ports, which are joined to nothing else.
SENDER_IP, RECEIVER_IP = "192.0.2.1", "192.0.2.2"


class Instance:
    """`replicate` in one home if the link is "none"; otherwise `send` and `receive` in two.

    `sender` is the source's home and `receiver` the target's. `commands` holds what each home
    runs, and may be changed before `start`. `options` go to `replicate` or `send`.
    """

    def __init__(self, folder: Path, source: Database, target: Database, link: str = "none",
                 options: Sequence[Word] = ()) -> None:
        self.source, self.target, self.link = source, target, link
        self.key = folder / "link.key"
        self._cleanup = ExitStack()
        self.sender = Home(folder / ("home" if link == "none" else "sender"))
        self.receiver = self.sender if link == "none" else Home(folder / "receiver")
        self.commands = self._plan(folder, options)
        for home in self.homes:
            home.prefer_programs(source.server.programs)
            self._cleanup.enter_context(home)

    def _plan(self, folder: Path, options: Sequence[Word]) -> dict[Home, list[Word]]:
        if self.link == "none":
            return {self.sender: ["replicate", *options, self.source.uri, self.target.uri]}
        run(program("strait"), "keygen", self.key)
        address, sending, receiving = self._plan_link(folder)
        source, target = (database.socket_uri if self.sender.wrapper else database.uri
                          for database in (self.source, self.target))
        return {
            self.receiver: ["receive", "--key", self.key, "--listen", address, *receiving, target],
            self.sender: ["send", "--key", self.key, "--to", address, *sending, *options, source]}

    def _plan_link(self, folder: Path) -> tuple[str, list[str], list[str]]:
        """The receiver's address, and the flags of each half."""
        if self.link in ("tcp", "quic"):
            return f"127.0.0.1:{free_port()}", ["--link", self.link], ["--link", self.link]
        if self.link == "memif":
            sending, receiving = (f"net_memif0,role={role},socket={folder / 'memif'}"
                                  for role in ("client", "server"))
        elif self.link == "af_packet":
            names = self._cleanup.enter_context(namespace_pair())
            for home, name in zip((self.sender, self.receiver), names):
                home.wrapper = ["ip", "netns", "exec", name]
            sending = receiving = f"net_af_packet0,iface={INTERFACE}"
        else:
            raise ValueError(f"{self.link} is not one of {', '.join(LINKS)}")
        return (f"{RECEIVER_IP}:7809", ["--dpdk", sending, "--ip", f"{SENDER_IP}/24"],
                ["--dpdk", receiving, "--ip", f"{RECEIVER_IP}/24"])

    def __enter__(self) -> "Instance":
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def homes(self) -> list[Home]:
        """The receiver first."""
        return list(self.commands)

    def start(self, *homes: Home) -> "Instance":
        """Starts each home, or each named one, that is not running."""
        for home in homes or self.homes:
            if not home.running():
                verb, *arguments = self.commands[home]
                home.start(str(verb), *arguments)
        return self

    def wait(self, timeout: float = PATIENCE) -> None:
        """Until the target has all that the source has committed."""
        try:
            self.sender.wait(timeout)
        except CommandError as error:
            if self.receiver is self.sender:
                raise
            raise CommandError(f"{error}{self.receiver.story()}") from None

    def check(self) -> None:
        """Raises if a started home has ended."""
        for home in self.homes:
            if not home.running():
                raise CommandError(f"strait has ended{home.story()}")

    def stop(self) -> None:
        """Stops each running home with SIGTERM, which must end it cleanly."""
        for home in reversed(self.homes):
            if home.running() and home.stop() != 0:
                raise CommandError(f"strait did not stop cleanly{home.story()}")

    def kill(self) -> None:
        for home in self.homes:
            home.kill()

    def remove(self) -> None:
        for home in reversed(self.homes):
            home.run("remove")

    def processes(self) -> list[Process]:
        return [process for home in self.homes for process in home.processes()]

    def cpu_seconds(self) -> float:
        """Used so far by the running processes and the children that they have reaped."""
        return sum(process.seconds() for process in self.processes())
