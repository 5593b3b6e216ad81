"""Includes point one way, and each outside library is known to one part."""
import re

import pytest

from tests.rig.system import ROOT

# A folder may include from itself and from those before it.
LAYERS = ["dataplane/base", "dataplane/io", "dataplane/trail", "dataplane/flow", "dataplane/port",
          "dataplane/link", "drivers", "control"]

OWNERS = {
    r"rte_": "dataplane/port/",
    r"liburing|hwloc": "dataplane/io/",
    r"libpq|postgres_ext": "drivers/postgres/",
}

INCLUDES = [(str(path.relative_to(ROOT)), bracket, header)
            for top in ("control", "dataplane", "drivers") for path in (ROOT / top).rglob("*.[ch]")
            for bracket, header in re.findall(r'^\s*#\s*include\s*([<"])([^>"]+)',
                                              path.read_text(), re.MULTILINE)]


def layer(path):
    found = [place for place, folder in enumerate(LAYERS) if path.startswith(f"{folder}/")]
    assert found, f"{path} is in no layer, or is not named from the top of the tree"
    return found[0]


def users(library):
    return {path for path, _, header in INCLUDES if re.search(rf"(^|/)({library})", header)}


def test_includes_point_one_way():
    assert [(path, header) for path, bracket, header in INCLUDES
            if bracket == '"' and layer(header) > layer(path)] == []


def test_a_driver_is_reached_only_through_its_interface():
    assert [(path, header) for path, _, header in INCLUDES
            if re.match(r"drivers/\w+/", header) and not path.startswith("drivers/")] == []


@pytest.mark.parametrize("library", OWNERS)
def test_a_library_stays_in_its_folder(library):
    assert users(library)
    assert {path for path in users(library) if not path.startswith(OWNERS[library])} == set()


def test_ngtcp2_stays_in_one_file():
    assert len(users("ngtcp2/")) == 1
