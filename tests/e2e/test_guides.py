"""The guides' commands run as they are printed, and the manual matches the programs."""
import re
import subprocess

from tests.rig.compare import assert_equal
from tests.rig.home import program
from tests.rig.system import ROOT, free_port, run
from tests.rig.waiting import PATIENCE

BUILT = ROOT / "build/control/cli"


def follow(guide, home, **values):
    """Runs a guide's sh blocks in one shell, with `values` in place of the reader's own."""
    blocks = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs" / guide).read_text(), re.M | re.S)
    script = re.sub(rf"^({'|'.join(values)})=.*\n", "", "".join(blocks), flags=re.M)
    home.prefer_programs(program("strait").parent)
    output = home.path.with_suffix(".guide")
    with output.open("w") as file:
        shell = subprocess.Popen(
            ["bash", "-eo", "pipefail", "-c", script + "wait"], cwd=home.path.parent, stdout=file,
            stderr=file, env={**home.environment, **values, "no_proxy": "127.0.0.1"},
            start_new_session=True)
    home.adopt(shell.pid)
    assert shell.wait(2 * PATIENCE) == 0, output.read_text()
    return output.read_text()


def follow_replication(guide, home, source, target, **values):
    source.execute("CREATE TABLE orders AS SELECT generate_series(1, 100) AS id")
    home.prefer_programs(source.server.programs)
    output = follow(guide, home, SOURCE=source.uri, TARGET=target.uri, **values)
    assert_equal(source, target)
    assert source.value("SELECT count(*) FROM pg_replication_slots") == 0
    return output


def test_first_replication(home, source, target):
    assert "across the strait" in follow_replication("first-replication.md", home, source, target)


def test_two_hosts(home, source, target):
    output = follow_replication("two-hosts.md", home, source, target,
                                RECEIVER=f"127.0.0.1:{free_port()}")
    assert re.search(r"PSTRAIT +pump +RUNNING", output)


def test_dpdk_appliance(home, source, target):
    assert "QUIC on DPDK" in follow_replication("dpdk-appliance.md", home, source, target)


def test_monitoring(instance, source):
    source.execute("CREATE TABLE orders (id int PRIMARY KEY)")
    instance.start().wait()
    output = follow("monitoring.md", instance.sender, STRAIT_HOME=str(instance.sender.path))
    assert "STRAIT OK" in output and 'strait_lag_seconds{group="RSTRAIT"' in output


def test_troubleshooting_quotes_real_messages():
    programs = program("strait").read_bytes() + program("strait-link").read_bytes()
    quoted = re.findall(r"^\| `([^`]+)` \|", (ROOT / "docs/troubleshooting.md").read_text(), re.M)
    assert quoted and [words for words in quoted if words.encode() not in programs] == []


def test_the_man_page_and_completion_know_every_verb():
    def complete(*words):
        return run("bash", "-c", '. "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _strait "$1";'
                   ' echo "${COMPREPLY[@]}"', BUILT / "strait.bash", *words).stdout.split()

    verbs = re.findall(r"^  (\w+)  ", run(program("strait"), "--help").stdout, re.M)
    assert re.findall(r"^\.SS strait (\w+)", (BUILT / "strait.1").read_text(), re.M) == verbs
    assert complete("strait", "") == ["--help", "--version", *verbs]
    assert complete("strait", "status", "--ch") == ["--check"]
    assert complete("strait", "tune", "comp") == ["compression_level"]


def test_the_changelogs_have_this_version():
    version = run(program("strait"), "--version").stdout.split()[1]
    assert f"\n## {version}\n" in (ROOT / "CHANGELOG.md").read_text()
    assert (ROOT / "debian/changelog").read_text().startswith(f"strait ({version}) ")
