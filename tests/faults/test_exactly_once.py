from dataclasses import replace
from pathlib import Path

import pytest

from tests.faults import faults, harness
from tests.faults.harness import WrongResults, surviving
from tests.faults.lists import ALL, HOT, stored_lists

# A short run meets each kind of fault at least once. A long run meets them all in each place.
PLACES = {
    ("files", "single"): None,
    ("kafka", "single"): [faults.kill_worker, faults.cut_aof, *faults.OF_SOURCES["kafka"]],
    ("files", "sentinel"): [faults.fail_over],
    ("kafka", "cluster"): [faults.second_copy, faults.lose_node, faults.change_workers],
}
if harness.LONG_RUN:
    PLACES |= {("kafka", "sentinel"): None, ("files", "cluster"): None}


@pytest.mark.parametrize(
    ("source", "store"),
    [
        pytest.param(*place, marks=[pytest.mark.slow] if "kafka" in place else [])
        for place in PLACES
    ],
)
def test_hot_lists_equal_a_recount(tmp_path, source, store):
    with surviving(HOT, tmp_path, source, store, PLACES[source, store]) as site:
        site.recsys("verify")


@pytest.mark.parametrize("source", ["files", "kafka"] if harness.LONG_RUN else ["files"])
def test_the_archive_kept_under_faults_rebuilds_the_same_lists(tmp_path, source):
    kinds = [faults.kill_worker, faults.second_copy, faults.cut_aof]
    with surviving(ALL, tmp_path, source, kinds=kinds) as site:
        before = stored_lists(site.redis, "*")
        site.redis.flushall()
        for log in (tmp_path / "logs").glob("events-*.log*"):
            log.unlink()
        site.recsys("rebuild")
        assert stored_lists(site.redis, "*") == before


def test_without_the_fence_the_harness_fails(tmp_path):
    unfenced = replace(HOT, flow=f"{Path(__file__).with_name('unfenced.py')}:flow")
    with (
        pytest.raises(WrongResults, match="results are wrong"),
        surviving(unfenced, tmp_path, kinds=[faults.lose_replies]),
    ):
        pass
