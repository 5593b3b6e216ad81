"""Measures the link alone: from a trail to its durable, encrypted copy, with no database."""
import argparse
import json
import os
import re
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional

from tests.rig.link import AF_PACKET, FAR, NEAR, Host, Pair, long_wire
from tests.rig.network import INTERFACE, namespace_pair, received
from tests.rig.system import Word, run, words
from tests.rig.waiting import wait_until

FILE_BYTES = 64 << 20
CHANGE_BYTES = 1 << 20  # in each frame that link-tool makes, before compression
LONG_PATH = (50, 1.0, 1000)  # round trip in ms, loss in percent, Mbit/s


@dataclass
class Figure:
    gigabits: float  # of trail bytes, a second
    change_megabytes: Optional[float] = None  # a second, before compression
    cpu_nanoseconds: Optional[float] = None  # for each trail byte, both ends together
    wire_gigabits: Optional[float] = None  # of whole packets, where an interface counts them


class Bench:
    """Holds one trail, which each measurement sends."""

    def __init__(self, folder: Path, frames: int, seconds: float) -> None:
        self.folder, self.seconds = folder, seconds
        self.origin = Host(folder / "origin")
        self.origin.fill(frames, 0, FILE_BYTES)
        self.size = self.origin.trail_bytes("lt")
        self.compression = frames * CHANGE_BYTES / self.size

    def figure(self, size: int, seconds: float, cpu: Optional[float]) -> Figure:
        return Figure(8 * size / seconds / 1e9, size * self.compression / seconds / 1e6,
                      cpu and cpu / size * 1e9)

    @contextmanager
    def scratch(self) -> Iterator[tuple[ExitStack, Path]]:
        with tempfile.TemporaryDirectory(dir=self.folder) as name, ExitStack() as stack:
            yield stack, Path(name)

    def strait(self, transport: str, options: str = "", long: bool = False,
               congestion: Optional[str] = None) -> Figure:
        """Times the whole trail, or as much of it as arrives in the time allowed."""
        with self.scratch() as (stack, folder):
            wire = stack.enter_context(long_wire(*LONG_PATH)) if long else None
            pair = Pair(stack, folder, transport, options=options, wire=wire)
            if congestion:
                run("ip", "-netns", pair.namespaces[0], "route", "add", FAR, "dev", INTERFACE,
                    "congctl", congestion)
            pair.launch()
            pair.sender.await_phase("P", "RUNNING")
            ends = pair.sender.processes() + pair.receiver.processes()
            cpu, start = sum(end.seconds() for end in ends), time.monotonic()
            for file in *self.origin.files("lt"), self.origin.path / "dirdat/lt.head":
                os.link(file, pair.sender.path / "dirdat" / file.name)
            last = pair.receiver.path / f"dirdat/rt{pair.sender.end()[0]:09}"
            wait_until(lambda: (last.exists() and pair.receiver.trail_bytes("rt") == self.size)
                       or time.monotonic() > start + self.seconds, interval=0.01)
            size = pair.receiver.trail_bytes("rt")
            if size == self.size:
                wait_until(lambda: pair.sender.show("P")["done"] == pair.sender.end(), interval=0)
            figure = self.figure(size, time.monotonic() - start,
                                 sum(end.seconds() for end in ends) - cpu)
            if pair.namespaces[1]:
                packet_bytes = received(pair.namespaces[1])["bytes"]
                figure.wire_gigabits = figure.gigabits * packet_bytes / max(size, 1)
            if size == self.size:
                pair.await_copy()
            return figure

    def disk(self) -> Figure:
        """What bounds every copy: as many bytes written here, with a sync for each 16 MiB."""
        with self.scratch() as (_, folder):
            began = time.monotonic()
            run("dd", "if=/dev/zero", f"of={folder}/zeros", "bs=16M", f"count={self.size}",
                "iflag=count_bytes", "oflag=dsync")
            return Figure(8 * self.size / (time.monotonic() - began) / 1e9)

    def testpmd(self, transport: str, packet: int) -> Figure:
        """Bare packets from one dpdk-testpmd to another: no trail, encryption or disk."""
        with self.scratch() as (stack, folder):
            namespaces = stack.enter_context(namespace_pair())
            outputs = []
            for place, (role, mode) in enumerate([("server", "rxonly"), ("client", "txonly")]):
                memif = f"net_memif0,role={role},socket={folder}/memif,bsize=9216,rsize=8"
                device = memif if transport == "memif" else f"{AF_PACKET},framecnt=2048"
                outputs.append(folder / role)
                start(stack, outputs[-1], "ip", "netns", "exec",
                      namespaces[0 if transport == "memif" else place], "stdbuf", "-oL",
                      "dpdk-testpmd", f"--lcores=0@{place},1@{place}", "--no-huge", "--no-shconf",
                      "--no-pci", "-m512", f"--vdev={device}", "--", f"--forward-mode={mode}",
                      "--mbuf-size=9400", f"--txpkts={packet}", "--total-num-mbufs=4096",
                      "--stats-period=1", "--no-mlockall", "--disable-link-check")
                wait_until(lambda: "Rx-pps" in outputs[-1].read_text(), "testpmd to start")

            def rates() -> list[int]:
                found = re.findall(r"Rx-bps: +([1-9]\d*)", outputs[0].read_text())
                return [int(rate) for rate in found[1:]] if len(found) > 2 else []

            gigabits = max(wait_until(rates, "testpmd's figures")) / 1e9
            return Figure(gigabits, wire_gigabits=gigabits)

    def rsync(self) -> Figure:
        """The same files by rsync over ssh, with the same cipher, synced."""
        with self.scratch() as (stack, folder):
            near, far = stack.enter_context(namespace_pair())
            for name, address in (near, NEAR), (far, FAR):
                run("ip", "-netns", name, "address", "add", f"{address}/24", "dev", INTERFACE)
            key, log = folder / "key", folder / "sshd.log"
            run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key)
            Path("/run/sshd").mkdir(exist_ok=True)
            start(stack, log, "ip", "netns", "exec", far, "/usr/sbin/sshd", "-De",
                  "-f/dev/null", "-h", key, f"-oListenAddress={FAR}",
                  f"-oAuthorizedKeysFile={key}.pub", "-oStrictModes=no", "-oUsePAM=yes",
                  "-oPasswordAuthentication=no", "-oKbdInteractiveAuthentication=no")
            wait_until(lambda: "listening" in log.read_text(), "sshd to start")
            ssh = (f"ssh -F/dev/null -i {key} -c aes128-gcm@openssh.com -oBatchMode=yes "
                   f"-oStrictHostKeyChecking=accept-new -oUserKnownHostsFile={folder}/known")
            began = time.monotonic()
            run("ip", "netns", "exec", near, "rsync", "--fsync", "-e", ssh,
                *self.origin.files("lt"), f"{FAR}:{folder}/copy/")
            return self.figure(self.size, time.monotonic() - began, None)


def start(stack: ExitStack, log: Path, *command: Word) -> None:
    with log.open("wb") as output:
        process = subprocess.Popen(words(command), stdin=subprocess.DEVNULL, stdout=output,
                                   stderr=output)
    stack.enter_context(process)
    stack.callback(process.kill)


CASES: dict[str, Callable[[Bench], Figure]] = {
    "memif": lambda bench: bench.strait("memif"),
    "memif-1500": lambda bench: bench.strait("memif", ", MTU 1500"),
    "af_packet": lambda bench: bench.strait("af_packet"),
    "af_packet-mac": lambda bench: bench.strait("af_packet-mac"),
    "kernel-quic": lambda bench: bench.strait("veth-quic"),
    "kernel-tcp": lambda bench: bench.strait("veth-tcp"),
    "testpmd-memif": lambda bench: bench.testpmd("memif", 9000),
    "testpmd-memif-1500": lambda bench: bench.testpmd("memif", 1500),
    "testpmd-af_packet": lambda bench: bench.testpmd("af_packet", 1500),
    "disk": Bench.disk,
    "rsync-ssh": Bench.rsync,
    "long-quic": lambda bench: bench.strait("veth-quic", long=True),
    "long-af_packet": lambda bench: bench.strait("af_packet", long=True),
    "long-tcp-cubic": lambda bench: bench.strait("veth-tcp", long=True, congestion="cubic"),
    "long-tcp-bbr": lambda bench: bench.strait("veth-tcp", long=True, congestion="bbr"),
}

MEMIF_TARGET = 6.0
TARGETS = [("memif", "kernel-quic", 2.0), ("af_packet", "testpmd-af_packet", 0.7),
           ("af_packet-mac", "testpmd-af_packet", 0.7), ("long-quic", "long-tcp-cubic", 5.0)]


def print_figure(name: str, runs: list[Figure]) -> None:
    figure = runs[len(runs) // 2]
    changes, cpu = figure.change_megabytes, figure.cpu_nanoseconds
    print(f"{name:20}{figure.gigabits:9.3f} Gbit/s",
          f"({runs[0].gigabits:.3f} to {runs[-1].gigabits:.3f})",
          f"{figure.wire_gigabits:7.3f} on the wire" if figure.wire_gigabits else "",
          f"{changes:8.0f} MB/s of changes" if changes else "",
          f"{cpu:7.2f} ns of CPU a byte" if cpu else "", flush=True)


def print_targets(figures: dict[str, Figure]) -> None:
    if "memif" in figures:
        print(f"the target of {MEMIF_TARGET:g} Gbit/s on memif is",
              "met" if figures["memif"].gigabits >= MEMIF_TARGET else "missed")
    for ours, theirs, least in TARGETS:
        if ours in figures and theirs in figures:
            mine, other = figures[ours], figures[theirs]
            # All that testpmd moves is whole packets, so Strait's are counted whole too.
            ratio = ((mine.wire_gigabits or 0) if "testpmd" in theirs else mine.gigabits
                     ) / other.gigabits
            print(f"{ours} is {ratio:.2f}x {theirs}; the target of {least:g}x is",
                  "met" if ratio >= least else "missed")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run bench-link", description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of: {', '.join(CASES)}")
    parser.add_argument("--frames", type=int, default=6000, help="of 1 MiB of changes each")
    parser.add_argument("--seconds", type=float, default=10, help="the most for each of Strait's")
    parser.add_argument("--runs", type=int, default=3, help="the median is reported")
    parser.add_argument("--folder", help="for both trails; /dev/shm takes the disk out")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()
    if set(arguments.cases) - set(CASES):
        parser.error(f"the cases are {', '.join(CASES)}")
    if os.geteuid() != 0:
        parser.error("network namespaces need root")
    figures = {}
    with tempfile.TemporaryDirectory(prefix="strait-", dir=arguments.folder) as folder:
        bench = Bench(Path(folder), arguments.frames, arguments.seconds)
        for name in arguments.cases or CASES:
            runs = [CASES[name](bench) for _ in range(arguments.runs)]
            runs.sort(key=lambda figure: figure.gigabits)
            figures[name] = runs[len(runs) // 2]
            if not arguments.json:
                print_figure(name, runs)
    if arguments.json:
        print(json.dumps({name: asdict(figure) for name, figure in figures.items()}, indent=2))
    else:
        print_targets(figures)


if __name__ == "__main__":
    main()
