"""`meson install` gives programs that work from wherever they are put."""
import pytest

from tests.rig.compare import assert_equal
from tests.rig.home import program
from tests.rig.system import ROOT, run


@pytest.fixture
def installed(folder, monkeypatch):
    run("meson", "install", "-C", ROOT / "build", "--no-rebuild", "--destdir", folder / "a prefix")
    strait, = folder.glob("a prefix/**/bin/strait")
    monkeypatch.setenv("STRAIT_TEST_BIN", str(strait.parent))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)


def test_installed_programs_replicate_over_dpdk(installed, new_instance, source, target):
    for name in "strait", "ggsci", "logdump":
        assert "usage" in run(program(name), "--help").stdout.lower()
    source.execute("CREATE TABLE notes AS SELECT 'installed' AS note")
    instance = new_instance(source, target, "memif").start()
    instance.wait()
    assert_equal(source, target)
    assert not any(str(ROOT) in process.read("maps") for process in instance.processes())
