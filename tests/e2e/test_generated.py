"""A short run of the seeded generator. `python3 -m tests.generator` runs a long one."""
from collections import Counter

import pytest

from tests.generator.rounds import PARALLEL, run_round


def test_generated_work_arrives_equal(new_database, new_instance, programs):
    source, target = new_database("source", programs), new_database("target", programs)
    first = 100 * source.server.version
    counts = Counter()
    problems = run_round(new_instance(source, target), range(first, first + 15), counts)
    assert not problems, "\n".join(problems)
    assert counts["commits"] > 100 and counts["changes"] > counts["refused changes"]


def test_generated_ddl_arrives_equal(instance):
    counts = Counter()
    problems = run_round(instance, range(1, 6), counts, ddl=True)
    assert not problems, "\n".join(problems)
    assert counts["definitions"] > 20


@pytest.mark.parametrize("more", ["", "MAXTRANSOPS 4"])
def test_generated_work_arrives_equal_in_parallel(instance, more):
    counts = Counter()
    problems = run_round(instance, range(21, 27), counts, ddl=not more,
                         parameters=f"{PARALLEL}\n{more}")
    assert not problems, "\n".join(problems)
    assert counts["parallel batches"] > 0
