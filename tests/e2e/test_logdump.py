"""logdump on a trail of three files, each with five transactions of five records."""
import json
import os
import subprocess

import pytest

from tests.rig.home import program
from tests.rig.link import tool
from tests.rig.system import run

UTC = {**os.environ, "TZ": "UTC"}


def append(trail, first, count=5):
    run(tool("sample-trail"), trail, first, count)


@pytest.fixture
def trail(tmp_path):
    for first in 1, 6, 11:
        append(tmp_path / "lt", first)
    return tmp_path / "lt"


def file(trail, number):
    return trail.with_name(f"lt{number:09}")


def logdump(*arguments, **options):
    return run(program("logdump"), *arguments, env=UTC, **options)


def records(*arguments, **options):
    lines = logdump("--json", *arguments, **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def test_json_has_every_value(trail):
    insert, update, delete, first, second = records(trail, "--limit", 5)
    assert insert["after"] == {"id": "1", "note": "a\n\x1b[0mé"}
    assert (insert["time"], insert["tokens"]) == ("2024-01-01 00:01:00.000000", {"who": "me"})
    assert (update["after"], update["unchanged"]) == ({"id": "1"}, ["note"])
    assert (delete["table"], delete["before"]) == ("Items", {"id": "1"})
    assert [first["after"]["note"], second["after"]["note"]] == ["x\ty", None]


@pytest.mark.parametrize("flags, count", [
    ([], 75),
    (["--table", "orders"], 30),
    (["--table", 'shop."I*"', "--operation", "delete", "--operation", "insert"], 15),
    (["--since", "2024-01-01 00:14", "--until", "2024-01-01 01:14:00+01"], 5),
    (["--from", "1", "--to", "1"], 25),
    (["--xid", "3", "--contains", "é"], 1),
])
def test_filters_count(trail, flags, count):
    assert records(trail, "--count", *flags)[0]["records"] == count


def test_a_printed_position_selects_its_transaction(trail):
    record = records(trail, "--xid", 8)[0]
    position = f"{record['seqno']}:{record['rba']}"
    assert {each["xid"] for each in records(trail, "--from", position, "--to", position)} == {8}


def test_a_file_describes_itself(trail, tmp_path):
    alone = tmp_path / "copy"
    alone.write_bytes(file(trail, 2).read_bytes())
    orders, items = records(alone, "--definitions")
    assert orders["table"] == "orders"
    assert items["columns"][0] == {"name": "id", "type": "integer", "key": True}
    assert "has 25 records" in logdump(alone, "--check").stdout


@pytest.mark.parametrize("inside", [0, 70], ids=["header", "body"])
def test_damage_is_skipped_and_named(trail, inside):
    start, end = (records(trail, "--xid", xid)[0]["rba"] for xid in (7, 8))
    data = bytearray(file(trail, 1).read_bytes())
    data[start + inside] ^= 0xff
    file(trail, 1).write_bytes(data)
    result = logdump(trail, "--count", check=False)
    assert result.returncode == 1
    assert "has 70 records" in result.stdout
    assert f"lt000000001: skipped {end - start} bytes from RBA {start} to {end}" in result.stderr


@pytest.mark.parametrize("number, size", [(1, None), (2, None), (1, 300), (2, 300), (0, 0)])
def test_lost_bytes_fail_the_check(trail, number, size):
    if size is None:
        file(trail, number).unlink()
    else:
        os.truncate(file(trail, number), size)
    assert logdump(trail, "--check", check=False).returncode == 1


def test_bytes_past_the_head_are_not_shown(trail):
    with file(trail, 2).open("ab") as torn:
        torn.write(b"half a frame")
    assert "has 75 records" in logdump(trail, "--check").stdout


def test_follow_sees_new_files(trail):
    command = [program("logdump"), trail, "--follow", "--json", "--operation", "insert",
               "--limit", "16"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as follower:
        try:
            for xid in range(1, 16):
                assert json.loads(follower.stdout.readline())["xid"] == xid
            append(trail, 16, 1)
            assert json.loads(follower.communicate(timeout=30)[0])["xid"] == 16
        finally:
            follower.kill()


def test_commands(trail):
    def output(commands):
        return logdump(input=f"\ufeffopen {file(trail, 0)}\r\n{commands}").stdout

    shown = output("ghdr on\ndetail data\nusertoken on\nfileheader on\nn")
    assert "*FileHeader*" in shown and "XID        : 1" in shown and "who : me" in shown
    assert "note = a\\n\\x1b[0mé" in shown
    assert "note = a... (8 bytes)" in output("detail data\nreclen 1\nn")
    assert "2024-01-01 00:02:00.000000 Insert" in output("n\nsfet")
    rba = records(trail, "--xid", 4)[0]["rba"]
    assert "00:04:00.000000 Insert" in output(f"pos {rba - 1}\nsfh")
    assert "00:03:00.000000 Insert" in output(f"pos {rba}\nsfh prev")
    assert "has 10 records" in output(f"pos {rba}\ncount")
    assert "has 5 records" in output("filter filename orders; filter exc rectype update\ncount")
    assert "00:08:00.000000 Insert" in output("nt\nfilter inc starttime 2024-01-01 00:08\nn")
    assert "End of file" in output("pos eof\nn")


@pytest.mark.parametrize("commands, message", [
    ("n", "no trail file is open"), ("cuont", "did you mean COUNT?"), ("open nowhere", "no trail")])
def test_a_failed_command_fails_a_script(commands, message):
    result = logdump(input=commands, check=False)
    assert result.returncode == 1 and message in result.stdout
