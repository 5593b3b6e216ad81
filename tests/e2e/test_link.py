"""The link, with real processes and ports and no database."""
import os
import random
import shutil
import socket
import stat
import struct
from pathlib import Path

import pytest

from tests.rig.faults import flip_a_bit, hold
from tests.rig.home import program
from tests.rig.link import FAR, NEAR, TRANSPORTS, Host, Pair
from tests.rig.network import INTERFACE, join, namespaces_allowed, received
from tests.rig.system import CommandError, run
from tests.rig.waiting import PATIENCE, wait_until

everywhere = pytest.mark.parametrize("transport", TRANSPORTS)
on_kernel = pytest.mark.parametrize("transport", ["tcp", "quic"])


@pytest.fixture
def new_pair(folder, cleanup):
    def create(near="tcp", far=None, **options):
        if near not in ("tcp", "quic", "memif") and not namespaces_allowed():
            pytest.skip("network namespaces need root")
        pair = Pair(cleanup, folder, near, far, **options)
        cleanup.callback(lambda: print(pair.sender.story(), pair.receiver.story()))
        return pair

    return create


def second_sender(pair, cleanup, remote="./dirdat/rt"):
    host = cleanup.enter_context(Host(pair.folder / "second"))
    host.configure(pair.near_link)
    host.add_pump("P", pair.address, pair.port, remote)
    return host


def replace_key(host, text):
    host.key.unlink()
    host.key.touch(0o600)
    host.key.write_text(text)


def new_key(host, name):
    host.run("keygen", host.path / name)
    return (host.path / name).read_text().strip()


def test_keygen_writes_a_private_key_and_never_overwrites(home, folder):
    home.run("keygen", folder / "key")
    first = (folder / "key").read_text()
    assert stat.S_IMODE((folder / "key").stat().st_mode) == 0o600
    again = home.run("keygen", folder / "key", check=False)
    assert again.returncode == 1 and "exists already" in again.stderr
    assert (folder / "key").read_text() == first


@everywhere
def test_a_trail_is_copied_through_the_death_of_either_end(new_pair, transport):
    pair = new_pair(transport, options=", MAXMBITS 400")
    sender, receiver = pair.sender, pair.receiver
    sender.launch("P")
    sender.await_phase("P", "RETRYING")
    receiver.launch()
    for victim, pumps in (receiver, []), (sender, ["P"]), (receiver, []):
        before = receiver.trail_bytes("rt")
        sender.fill(100)
        wait_until(lambda: receiver.trail_bytes("rt") > before + 1_000_000, interval=0.002)
        victim.kill()
        victim.launch(*pumps)
    pair.await_copy()
    assert sender.stop() == 0 and receiver.stop() == 0
    assert sender.show("P")["checkpoint"] == sender.end()
    assert sender.output() + receiver.output() == ""


@pytest.mark.sanitized
@everywhere
def test_requests_and_progress_cross_both_ways(new_pair, cleanup, transport):
    pair = new_pair(transport)
    sender, receiver = pair.sender, pair.receiver
    sender.stand_in(cleanup, "extract", "E", "lt")
    receiver.stand_in(cleanup, "replicat", "R", "rt")
    pair.launch()
    sender.await_phase("P", "RUNNING")
    large = {"request": "target.check", "text": "é" * 100_000, "applied": 77}
    assert sender.ask("P", **large) == large
    wait_until(lambda: sender.show("P")["applied"] == 77)
    assert receiver.ask("CRT", request="source.mark") == {"request": "source.mark"}
    with pytest.raises(CommandError, match="no such thing\nA remedy"):
        sender.ask("P", request="target.check", fail="no such thing")
    with pytest.raises(CommandError, match="does not carry"):
        sender.ask("P", request="source.mark")


def test_a_request_of_16_mib_crosses(new_pair, cleanup):
    pair = new_pair("quic")
    pair.receiver.stand_in(cleanup, "replicat", "R", "rt")
    pair.launch()
    pair.sender.await_phase("P", "RUNNING")
    largest = {"request": "target.check", "text": "x" * (16 << 20)}
    assert pair.sender.ask("P", **largest) == largest


@everywhere
def test_a_wrong_key_abends_the_pump_and_writes_nothing(new_pair, transport):
    pair = new_pair(transport)
    replace_key(pair.sender, new_key(pair.sender, "other"))
    pair.sender.fill(1)
    pair.launch()
    assert "same link key" in pair.sender.await_phase("P", "ABENDED")["error"]
    pair.receiver.await_event("same link key")
    assert pair.receiver.running() and not list((pair.receiver.path / "dirdat").iterdir())


@pytest.mark.parametrize("near, far", [("af_packet", "veth-quic"), ("veth-quic", "af_packet"),
                                       ("veth-quic", "af_packet-mac")])
def test_dpdk_talks_to_kernel_udp(new_pair, near, far):
    pair = new_pair(near, far)
    pair.sender.fill(100)
    pair.launch()
    pair.await_copy()


def test_af_packet_with_its_own_mac_keeps_out_of_the_kernels_ip_stack(new_pair):
    pair = new_pair("af_packet-mac")
    pair.sender.fill(10)
    pair.launch()
    pair.await_copy()
    lines = run(*pair.receiver.wrapper, "grep", "^Ip:", "/proc/net/snmp").stdout.splitlines()
    assert dict(zip(*map(str.split, lines)))["InReceives"] == "0"


def test_a_device_with_rss_checksums_and_link_state(new_pair):
    """DPDK's tap driver offers what a NIC does, and the kernel behind it verifies checksums."""
    pair = new_pair("af_packet", "veth-quic")
    sender, receiver, near = pair.sender, pair.receiver, pair.namespaces[0]
    sender.configure(f"QUIC, DPDK 'net_tap0,iface=tap0', IP {NEAR}/24")
    pumps = {"P": "rt", "Q": "qt", "R": "st", "S": "ut"}
    for name in "QRS":
        sender.add_pump(name, FAR, pair.port, f"./dirdat/{pumps[name]}")
    sender.launch()
    assert "4 queues; it computes checksums" in sender.events()
    pages = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
    if pages.exists() and int(pages.read_text()) >= 256:
        assert "packets lie in hugepages" in sender.events()
        assert "HugetlbPages: 0 kB" not in " ".join(sender.processes()[0].read("status").split())
    run("ip", "-netns", near, "address", "add", f"{FAR}/24", "dev", "tap0")
    receiver.enter(near)
    receiver.launch()
    for name in pumps:
        sender.ask("link", request="start", group=name)
    sender.fill(10)
    pair.await_copy()
    for state in "down", "up":
        run("ip", "-netns", near, "link", "set", "tap0", state)
        wait_until(lambda: sender.events().rpartition("device's link is ")[2].startswith(state))
        sender.fill(10)
    for name, trail in pumps.items():
        pair.await_copy(pump=name, remote=trail)


def test_a_memif_server_replaces_its_stale_socket_file(new_pair):
    pair = new_pair("memif")
    for host in pair.sender, pair.receiver:
        parameters = host.path / "dirprm/mgr.prm"
        parameters.write_text(parameters.read_text().replace("/memif", "/memif,socket-abstract=no"))
    pair.receiver.launch()
    pair.receiver.kill()
    assert (pair.folder / "memif").is_socket()
    pair.sender.fill(10)
    pair.launch()
    pair.await_copy()
    for thread in os.listdir(f"/proc/{pair.sender.daemon.pid}/task"):
        assert os.sched_getaffinity(int(thread)) == os.sched_getaffinity(0)


@pytest.mark.sanitized
def test_a_memif_server_outlives_clients_that_left_before_it_answered(new_pair):
    pair = new_pair("memif")
    pair.sender.fill(10)
    pair.receiver.launch()
    with hold(pair.receiver.processes()[0]):
        for _ in range(3):
            pair.sender.launch("P")
            pair.sender.await_phase("P", "RETRYING")
            assert pair.sender.stop() == 0
        pair.sender.launch("P")
    pair.await_copy()
    assert pair.receiver.stop() == 0


def test_a_memif_server_answers_a_client_that_came_while_it_was_starting(new_pair, cleanup):
    pair = new_pair("memif")
    client = cleanup.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
    client.settimeout(PATIENCE)
    pair.receiver.start("link")
    wait_until(lambda: client.connect_ex(f"\0{pair.folder}/memif") == 0, interval=0)
    acknowledgement, hello, init, version = 1, 2, 3, 0x200
    assert client.recv(128)[0] == hello
    client.send(struct.pack("<HH124x", init, version))
    assert client.recv(128)[0] == acknowledgement


def test_a_memif_refusal_is_explained(new_pair):
    pair = new_pair("memif")
    pair.sender.configure(f"{pair.near_link}, QUEUES 2")
    pair.launch()
    for host in pair.sender, pair.receiver:
        host.await_event("the same id, secret and number of queues")


@pytest.mark.sanitized
def test_stopping_one_pump_leaves_the_others(new_pair):
    pair = new_pair()
    pair.sender.add_pump("Q", pair.address, pair.port, "./dirdat/qt")
    pair.receiver.launch()
    pair.sender.launch("P", "Q")
    pair.sender.await_phase("P", "RUNNING")
    pair.sender.ask("P", request="stop")
    pair.sender.await_phase("P", "STOPPED")
    pair.sender.fill(5)
    pair.await_copy(pump="Q", remote="qt")
    assert pair.receiver.files("rt") == []
    pair.sender.ask("link", request="start", group="P")
    pair.await_copy()


def test_a_copy_of_another_trail_is_not_continued(new_pair, cleanup):
    pair = new_pair()
    pair.sender.fill(3)
    pair.launch()
    pair.await_copy()
    other = second_sender(pair, cleanup)
    shutil.copy(pair.sender.key, other.key)
    other.fill(3)
    other.launch("P")
    assert "copy of another trail" in other.await_phase("P", "ABENDED")["error"]
    pair.sender.fill(3)
    pair.await_copy()


@pytest.mark.parametrize("purged", [False, True])
def test_a_lost_remote_trail_is_sent_again_only_whole(new_pair, purged):
    pair = new_pair()
    pair.sender.fill(100)
    pair.launch()
    pair.await_copy()
    assert pair.receiver.stop() == 0 and pair.sender.stop() == 0
    for file in (pair.receiver.path / "dirdat").iterdir():
        file.unlink()
    if purged:
        pair.sender.files("lt")[0].unlink()
    pair.launch()
    if purged:
        assert "cannot be continued" in pair.sender.await_phase("P", "ABENDED")["error"]
        assert pair.receiver.files("rt") == []
    else:
        wait_until(lambda: pair.receiver.trail_bytes("rt") == pair.sender.trail_bytes("lt"))
        pair.await_copy()


@pytest.mark.parametrize("remote", ["./dirdat/../dirprm/x", "../escape", "{folder}/escape",
                                    "./dirdat/deep/rt", "./dirdat/..", "./dirdat/.rt"])
def test_a_remote_trail_cannot_leave_dirdat(new_pair, remote):
    pair = new_pair()
    pair.sender.add_pump("Q", pair.address, pair.port, remote.format(folder=pair.folder))
    pair.sender.fill(1)
    pair.receiver.launch()
    pair.sender.launch("Q")
    assert "directly under dirdat" in pair.sender.await_phase("Q", "ABENDED")["error"]
    assert list(pair.folder.rglob("*000000000")) == pair.sender.files("lt")


@pytest.mark.sanitized
@on_kernel
def test_strangers_do_not_disturb_a_stream(new_pair, cleanup, transport):
    pair = new_pair(transport)
    pair.launch()
    pair.sender.await_phase("P", "RUNNING")
    noise = random.Random(1)
    kind = socket.SOCK_STREAM if transport == "tcp" else socket.SOCK_DGRAM
    strangers = [cleanup.enter_context(socket.socket(type=kind)) for _ in range(200)]
    for number, stranger in enumerate(strangers):
        stranger.settimeout(30)
        stranger.connect((pair.address, pair.port))
        opening = [b"", b"\x16\x03\x03\xff\xff", b"\xc0\0\0\0\1\x08" + noise.randbytes(8) + b"\0\0"]
        if number > 150 or transport == "quic":
            stranger.send(opening[number % 3] + noise.randbytes(1300))
    pair.sender.fill(50)
    pair.await_copy()
    pair.receiver.await_event("refused")
    assert "RETRYING" not in pair.sender.events().upper()
    if transport == "tcp":
        assert strangers[0].recv(1) == b"", "the longest silent stranger has made room"


def test_each_key_writes_only_its_own_trails(new_pair, cleanup):
    pair = new_pair()
    other = second_sender(pair, cleanup, "./dirdat/b1")
    other.add_pump("Q", pair.address, pair.port, "./dirdat/rt")
    first, second = pair.sender.key.read_text().strip(), new_key(other, "link.key").upper()
    replace_key(pair.receiver, f"\ufeff# two hosts\r\n{first} rt\r\n\r\n{second} b*")
    pair.sender.fill(2)
    other.fill(2)
    pair.launch()
    other.launch("P", "Q")
    assert "may not write" in other.await_phase("Q", "ABENDED")["error"]
    pair.await_copy()
    pair.await_copy(other, remote="b1")


@on_kernel
def test_keys_rotate_while_running(new_pair, transport):
    pair = new_pair(transport)
    old, new = pair.sender.key.read_text(), new_key(pair.sender, "new")
    pair.launch()
    pair.sender.await_phase("P", "RUNNING")
    replace_key(pair.receiver, old + new)
    replace_key(pair.sender, new)
    replace_key(pair.receiver, new)
    pair.receiver.await_event("its key no longer allows it")
    pair.sender.fill(2)
    pair.await_copy()


@pytest.mark.parametrize("left", ["", "strait-key-1 typo\n", None])
def test_the_last_key_can_be_revoked(new_pair, left):
    pair = new_pair()
    pair.launch()
    pair.sender.await_phase("P", "RUNNING")
    if left is None:
        pair.receiver.key.unlink()
    else:
        replace_key(pair.receiver, left)
    assert "same link key" in pair.sender.await_phase("P", "ABENDED")["error"]
    pair.receiver.await_event("accepting 0 keys")


@on_kernel
def test_a_pump_outlasts_a_key_file_that_is_being_written(new_pair, transport):
    pair = new_pair(transport)
    key = pair.sender.key.read_text()
    replace_key(pair.receiver, key)
    pair.receiver.launch()
    pair.sender.launch()
    with pair.receiver.key.open("w") as file:
        pair.sender.ask("link", request="start", group="P")
        wait_until(lambda: pair.sender.show("P")["error"], "the pump to be turned away")
        file.write(key)
    pair.sender.await_phase("P", "RUNNING")


def test_a_faulty_key_file_leaves_the_other_keys_working(new_pair):
    pair = new_pair()
    pair.launch()
    pair.sender.await_phase("P", "RUNNING")
    replace_key(pair.receiver, "typo\n" + pair.sender.key.read_text())
    replace_key(pair.sender, "")
    pair.receiver.await_event("accepting 1 key")
    pair.sender.fill(2)
    pair.await_copy()


@pytest.mark.parametrize("rules, allowed", [
    (["IPADDR 127.0.0.*, ALLOW", "IPADDR *, DENY"], True),
    (["IPADDR 192.0.2.0/24, ALLOW", "PROG *, IPADDR *, DENY"], False),
    (["IPADDR *, ALLOW", "PROG SERVER, IPADDR 127.0.0.0/8, PRI 1, DENY"], False),
    (["PROG GGSCI, IPADDR *, DENY"], True)])
def test_access_rules(new_pair, rules, allowed):
    pair = new_pair(far_lines="\n".join(f"ACCESSRULE, {rule}" for rule in rules))
    pair.sender.fill(1)
    pair.launch()
    if allowed:
        pair.await_copy()
    else:
        pair.receiver.await_event("ACCESSRULE denies")
        assert pair.receiver.files("rt") == []


def test_one_port_serves_64_trails_fairly(new_pair):
    pair = new_pair("memif", options=", QUEUES 4, MAXMBITS 100")
    names = [f"T{number}X" for number in range(64)]
    for name in names:
        pair.sender.add_pump(name, pair.address, pair.port, f"./dirdat/{name}")
    pair.receiver.launch()
    pair.sender.launch(*names)
    for name in names:
        pair.sender.await_phase(name, "RUNNING")
    pair.sender.fill(40, 30_000)
    whole = pair.sender.trail_bytes("lt")
    wait_until(lambda: any(pair.receiver.trail_bytes(name) == whole for name in names))
    assert min(pair.receiver.trail_bytes(name) for name in names) > whole / 2
    for name in names:
        pair.await_copy(pump=name, remote=name)


@pytest.mark.parametrize("transport, option, path_mtu", [
    ("af_packet", "VLAN 7", 1500), ("af_packet", "QUEUES 2", 1500), ("af_packet", "MTU 9000", 9000),
    ("veth-quic", "MTU 9000", 1500)])
def test_port_options(new_pair, transport, option, path_mtu):
    pair = new_pair(transport, options=f", {option}")
    run("ip", "-netns", pair.namespaces[0], "link", "set", INTERFACE, "mtu", 9000)
    run("ip", "-netns", pair.namespaces[1], "link", "set", INTERFACE, "mtu", path_mtu)
    pair.sender.fill(50)
    pair.launch()
    pair.await_copy()
    counted = received(pair.namespaces[1])
    assert (counted["bytes"] / counted["packets"] > 1518) == (path_mtu == 9000)


def test_dpdk_reaches_another_network_through_its_gateway(new_pair):
    pair = new_pair("af_packet", "veth-quic")
    remote = "198.51.100.1"
    run("ip", "-netns", pair.namespaces[1], "address", "add", remote, "dev", "lo")
    run("ip", "-netns", pair.namespaces[1], "link", "set", "lo", "up")
    pair.receiver.configure(f"QUIC, LISTEN {remote}", f"PORT {pair.port}")
    pair.sender.add_pump("Q", remote, pair.port)
    pair.sender.fill(5)
    pair.receiver.launch()
    pair.sender.launch("Q")
    assert "no route" in pair.sender.await_phase("Q", "ABENDED")["error"]
    pair.sender.stop()
    pair.sender.configure(f"{pair.near_link}, GATEWAY {FAR}")
    pair.sender.launch("Q")
    pair.await_copy(pump="Q")


def test_a_dpdk_port_answers_ping_and_outlives_a_flap(new_pair):
    pair = new_pair("af_packet", "veth-quic", options=", MAXMBITS 200")
    pair.sender.fill(100)
    pair.launch()
    run(*pair.receiver.wrapper, "ping", "-c1", "-w20", "-s1001", NEAR)
    wait_until(lambda: pair.receiver.trail_bytes("rt"), interval=0.002)
    for namespace in pair.namespaces:
        for state in "down", "up":
            run("ip", "-netns", namespace, "link", "set", INTERFACE, state)
    pair.sender.fill(10)
    pair.await_copy()


@pytest.mark.parametrize("transport", ["af_packet", "af_packet-mac"])
def test_af_packet_follows_an_interface_that_is_made_again(new_pair, transport):
    pair = new_pair(transport)
    pair.sender.fill(2)
    pair.launch()
    pair.await_copy()
    run("ip", "-netns", pair.namespaces[0], "link", "delete", INTERFACE)
    for host in pair.sender, pair.receiver:
        host.await_event("link is down")
    join(*pair.namespaces)
    pair.sender.fill(2)
    pair.await_copy()
    assert pair.sender.stop() == 0 and pair.receiver.stop() == 0


@pytest.mark.parametrize("link, cause", [
    ("DPDK 'net_nothing0', IP 192.0.2.1/24", "cannot open the device net_nothing0"),
    ("DPDK 'net_memif0', IP 192.0.2.1", "no address for a DPDK port"),
    ("DPDK 'net_memif0', IP 192.0.2.1/24, GATEWAY 198.51.100.1", "not on the network"),
    ("DPDK 'net_memif0', IP 192.0.2.1/24, LISTEN 192.0.2.9", "cannot listen on 192.0.2.9"),
    ("DPDK 'net_memif0,role=server,socket=missing/memif,socket-abstract=no', IP 192.0.2.1/24",
     "cannot open the memif socket"),
    ("DPDK 'net_af_packet0,iface=missing,mac=1:0:0:0:0:0', IP 192.0.2.1/24", "no MAC address"),
    ("LISTEN 127.0.0.1", "cannot listen on 127.0.0.1")])
def test_a_port_that_cannot_open_is_one_clear_error(new_pair, link, cause):
    host = new_pair().receiver
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        host.configure(link, f"PORT {occupant.getsockname()[1]}")
        host.start("link")
        assert host.exit_status() == 1
    assert cause in host.show("link")["error"] and cause in host.events()
    assert "EAL" not in host.output().replace(host.show("link")["error"], "")


@pytest.mark.parametrize("file, harm", [
    (0, flip_a_bit), (1, flip_a_bit), (1, os.unlink), (2, os.unlink),
    (1, lambda file: os.truncate(file, 80 + 100_064))])
def test_a_damaged_remote_trail_is_fetched_again(new_pair, file, harm):
    pair = new_pair()
    pair.sender.fill(100)
    pair.launch()
    pair.await_copy()
    assert pair.receiver.ask("CRT", request="trail.damaged", file=0) == {}
    harm(pair.receiver.files("rt")[file])
    with pytest.raises(CommandError, match="being fetched again"):
        pair.receiver.ask("CRT", request="trail.damaged", file=0)
    pair.receiver.await_event(f"file {file} of the remote trail")
    pair.sender.fill(1)
    pair.await_copy()


def test_a_repair_goes_back_over_older_damage_that_nobody_had_met(new_pair):
    pair = new_pair()
    pair.sender.fill(100)
    pair.launch()
    pair.await_copy()
    for file in pair.receiver.files("rt")[1:]:
        flip_a_bit(file)
    with pytest.raises(CommandError, match="being fetched again"):
        pair.receiver.ask("CRT", request="trail.damaged", file=2)
    pair.receiver.await_event("of the remote trail")
    assert "file 1 of the remote trail" in pair.receiver.events()
    pair.sender.fill(1)
    pair.await_copy()


@pytest.mark.sanitized
def test_damage_in_the_newest_file_is_mended_at_the_start(new_pair):
    pair = new_pair()
    pair.sender.fill(100)
    pair.launch()
    pair.await_copy()
    pair.receiver.stop()
    flip_a_bit(pair.receiver.files("rt")[-1])
    pair.receiver.launch()
    pair.sender.fill(1)
    pair.await_copy()


def test_a_remote_trail_is_not_cut_if_the_source_has_purged_the_file(new_pair):
    pair = new_pair()
    pair.sender.fill(100)
    pair.launch()
    pair.await_copy()
    pair.sender.files("lt")[0].unlink()
    flip_a_bit(pair.receiver.files("rt")[0])

    def refusal():
        result = pair.receiver.tool("ask", "CRT", check=False,
                                    input='{"request": "trail.damaged", "file": 0}')
        return "source no longer has file 0" in result.stderr

    wait_until(refusal)
    assert len(pair.receiver.files("rt")) == 3


def test_a_pump_with_encrypttrail_sends_no_plain_frame(new_pair):
    pair = new_pair()
    parameters = pair.sender.path / "dirprm/p.prm"
    parameters.write_text(parameters.read_text().replace("PASSTHRU", "PASSTHRU\nENCRYPTTRAIL"))
    pair.sender.fill(1)
    pair.launch()
    assert "is not encrypted" in pair.sender.await_phase("P", "ABENDED")["error"]
    assert pair.receiver.trail_bytes("rt") < 1000


@pytest.mark.skipif(os.geteuid() != 0, reason="the other memif tests show it")
def test_memif_needs_no_privilege(new_pair):
    pair = new_pair("memif")
    pair.sender.fill(5)
    shutil.copy(program("strait-link"), pair.folder)
    run("chown", "-R", "nobody", pair.folder)
    for host in pair.sender, pair.receiver:
        host.wrapper = ["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]
        host.program = pair.folder / "strait-link"
    pair.launch()
    pair.await_copy()
    assert pair.sender.output() + pair.receiver.output() == ""
