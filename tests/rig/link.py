"""Link processes with made-up trails and no database."""
import filecmp
import json
import os
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Iterator, Optional

from tests.rig.faults import trail_files
from tests.rig.home import Home, program
from tests.rig.network import INTERFACE, namespace_pair
from tests.rig.system import Result, Word, free_port, run, words
from tests.rig.waiting import wait_until

TRANSPORTS = ["tcp", "quic", "memif", "af_packet"]
NEAR, FAR = "192.0.2.1", "192.0.2.2"
AF_PACKET = f"net_af_packet0,iface={INTERFACE}"


def tool(name: str) -> Path:
    return program("strait").parents[2] / "tests" / name


@contextmanager
def long_wire(round_trip_ms: int, loss_percent: float, megabits: int) -> Iterator[tuple[str, str]]:
    """Like namespace_pair, with delay, loss in both directions and a bottleneck between them."""
    with namespace_pair() as (near, far):
        run("ip", "-netns", near, "link", "delete", INTERFACE)
        command = words(["ip", "netns", "exec", near, tool("long-wire"), INTERFACE, "far",
                         round_trip_ms, str(loss_percent), megabits])
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as wire:
            assert wire.stdout and wire.stdout.readline(), "the wire did not start"
            run("ip", "-netns", near, "link", "set", "far", "netns", far, "name", INTERFACE)
            for name in near, far:
                run("ip", "-netns", name, "link", "set", INTERFACE, "txqueuelen", 10000, "up")
            yield near, far


class Host(Home):
    """A home whose link process is run directly."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.key = path / "link.key"
        self.program = program("strait-link")
        self.tool("make")

    def _command(self, verb: str, arguments: tuple[Word, ...]) -> list[Word]:
        if verb == "link":
            return [*self.wrapper, self.program, "--home", self.path]
        return super()._command(verb, arguments)

    def tool(self, *arguments: Word, **options: Any) -> Result:
        return run(tool("link-tool"), self.path, *arguments, **options)

    def configure(self, link: str, more: str = "") -> None:
        (self.path / "dirprm/mgr.prm").write_text(f"LINK KEYFILE link.key, {link}\n{more}\n")

    def enter(self, namespace: str, address: Optional[str] = None) -> None:
        """Moves into a network namespace, whose kernel gets `address` if that is given."""
        self.wrapper = ["ip", "netns", "exec", namespace]
        if address:
            run("ip", "-netns", namespace, "address", "add", f"{address}/24", "dev", INTERFACE)

    def launch(self, *pumps: str) -> None:
        self.start("link")
        wait_until(lambda: not self.running() or self.show("link")["phase"] == "RUNNING",
                   "the link process to start")
        assert self.running(), self.story()
        for pump in pumps:
            self.ask("link", request="start", group=pump)

    def show(self, group: str) -> dict[str, object]:
        return dict(json.loads(self.tool("show", group).stdout))

    def await_phase(self, group: str, phase: str) -> Any:
        wait_until(lambda: self.show(group)["phase"] == phase, f"{group} to be {phase}")
        return self.show(group)

    def await_event(self, text: str) -> None:
        wait_until(lambda: text in self.events(), f"the event {text!r}")

    def ask(self, name: str, **request: Any) -> Any:
        return json.loads(self.tool("ask", name, input=json.dumps(request)).stdout)

    def add_pump(self, name: str, host: str, port: int, remote: str = "./dirdat/rt",
                 local: str = "lt") -> None:
        self.tool("add", "pump", name, f"dirdat/{local}")
        (self.path / f"dirprm/{name.lower()}.prm").write_text(
            f"EXTRACT {name}\nPASSTHRU\nRMTHOST {host}, MGRPORT {port}\nRMTTRAIL {remote}\n"
            "TABLE *.*;\n")

    def stand_in(self, stack: ExitStack, kind: str, name: str, trail: str) -> None:
        """Runs a group that answers each request with the request itself."""
        self.tool("add", kind, name, f"dirdat/{trail}")
        stack.enter_context(subprocess.Popen(
            words([tool("link-tool"), self.path, "answer", name]), stdin=subprocess.PIPE))
        self.await_phase(name, "RUNNING")

    def fill(self, frames: int, size: int = 100_000, file_size: int = 4_000_000,
             trail: str = "lt") -> None:
        self.tool("fill", f"dirdat/{trail}", frames, size, file_size)

    def files(self, trail: str) -> list[Path]:
        return trail_files(self, trail)

    def trail_bytes(self, trail: str) -> int:
        return sum(file.stat().st_size for file in self.files(trail))

    def end(self, trail: str = "lt") -> list[int]:
        last = self.files(trail)[-1]
        return [int(last.name[-9:]), last.stat().st_size]


class Pair:
    """A sending host with the pump P, and a receiving host. Neither has been launched.

    Each side's transport is one of TRANSPORTS; "af_packet-mac" has a MAC address of its own, and
    "veth-quic" and "veth-tcp" are the kernel's, in a network namespace. `options` go on both LINK
    lines; `wire` names namespaces to use."""

    def __init__(self, stack: ExitStack, folder: Path, near: str, far: Optional[str] = None,
                 options: str = "", far_lines: str = "",
                 wire: Optional[tuple[str, str]] = None) -> None:
        self.folder, self.port = folder, free_port()
        self.sender, self.receiver = Host(folder / "sender"), Host(folder / "receiver")
        self.address = "127.0.0.1" if near in ("tcp", "quic") else FAR
        self.namespaces = ("", "")
        if near.startswith(("af_packet", "veth")):
            self.namespaces = wire or stack.enter_context(namespace_pair())
        stack.push(self.sender)
        stack.push(self.receiver)
        self.sender.run("keygen", self.sender.key)
        os.link(self.sender.key, self.receiver.key)
        self.near_link = self._place(self.sender, near, NEAR, self.namespaces[0]) + options
        self.far_link = self._place(self.receiver, far or near, FAR, self.namespaces[1]) + options
        self.sender.configure(self.near_link)
        self.receiver.configure(f"{self.far_link}, LISTEN {self.address}",
                                f"PORT {self.port}\n{far_lines}")
        self.sender.add_pump("P", self.address, self.port)

    def _place(self, host: Host, transport: str, address: str, namespace: str) -> str:
        if namespace:
            host.enter(namespace, address if transport.startswith("veth") else None)
        role = "server" if host is self.receiver else "client"
        devices = {"memif": f"net_memif0,role={role},socket={self.folder}/memif",
                   "af_packet": AF_PACKET,
                   "af_packet-mac": f"{AF_PACKET},mac=02:00:00:00:00:0{address[-1]}"}
        if transport in devices:
            return f"QUIC, DPDK '{devices[transport]}', IP {address}/24"
        return transport.removeprefix("veth-")

    def launch(self) -> None:
        self.receiver.launch()
        self.sender.launch("P")

    def await_copy(self, sender: Optional[Host] = None, pump: str = "P", local: str = "lt",
                   remote: str = "rt") -> None:
        """Waits until all is acknowledged, and then requires the same files at both ends."""
        host = sender or self.sender
        wait_until(lambda: host.show(pump)["done"] == host.end(local), "the trail to be delivered")
        ours, theirs = host.files(local), self.receiver.files(remote)
        assert [file.name[-9:] for file in ours] == [file.name[-9:] for file in theirs]
        assert all(filecmp.cmp(a, b, shallow=False) for a, b in zip(ours, theirs))
