"""`strait check`, and the reference that comes from the same tables."""
import json

from tests.rig.home import program
from tests.rig.system import ROOT, run


def check(*arguments, **options):
    return run(program("strait"), "check", *arguments, check=False, **options)


def test_the_reference_matches_the_tables():
    """To mend it, paste in the output of `strait check --reference`."""
    _, heading, tables = (ROOT / "docs/parameters.md").read_text().partition("## Reference\n\n")
    assert heading and tables == check("--reference").stdout


def test_every_problem_is_reported_in_order(tmp_path):
    (tmp_path / "dirprm").mkdir()
    (tmp_path / "dirprm/more.inc").write_text("MAP a.b TARGET c.d.e.f;\n")
    (tmp_path / "dirprm/r.prm").write_text(
        "REPLICAT r\nHANDLECOLISIONS\nNUMFILES 9\nINCLUDE ./dirprm/more.inc\nGROUPTRANSOPS many\n")
    result = check("dirprm/r.prm", "absent.prm", cwd=tmp_path)
    assert result.returncode == 1
    assert [line.split(": ")[:2] for line in result.stdout.splitlines()] == [
        ["./dirprm/more.inc:1:22", "error"], ["dirprm/r.prm:2:1", "error"],
        ["dirprm/r.prm:3:1", "notice"], ["dirprm/r.prm:5:15", "error"],
        ["dirprm/r.prm", "3 errors"], ["absent.prm:1:1", "error"], ["absent.prm", "1 error"]]
    [report] = json.loads(check("--json", tmp_path / "dirprm/r.prm").stdout)
    assert report["errors"] == 3
    assert "did you mean HANDLECOLLISIONS?" in report["problems"][1]["message"]


def test_what_cannot_start_is_a_warning(tmp_path):
    file = tmp_path / "r.prm"
    file.write_text("REPLICAT r\nDEFERAPPLYINTERVAL 1 HOUR\nMAP *.*, TARGET *.*;\n")
    assert check(file).returncode == 0
    result = check("--strict", file)
    assert result.returncode == 1 and ":2:1: warning: DEFERAPPLYINTERVAL" in result.stdout


def test_the_samples_pass():
    assert check(*(ROOT / "tests/fuzz/params").iterdir()).returncode == 0


def test_an_endless_file_is_refused():
    assert "larger than the limit" in check("/dev/zero").stdout
