import json

import pytest

from recsys.logs.own import OwnLog
from recsys.maintenance.rebuild import rebuild
from recsys.maintenance.verify import verify
from recsys.runtime.catch_up import catch_up
from recsys.settings import load
from recsys.store import Write, connect, jobs, key
from recsys.store.fence import Commit, Fence, cursors
from recsys.store.keys import streams
from tests.support.lists import all_scores, clicks, scores


@pytest.mark.parametrize("clustered", [False, True])
def test_verify_finds_damage_and_rebuild_mends_it_from_the_archive(site, request, clustered):
    if clustered:
        site.use(request.getfixturevalue("cluster"))
    lines = clicks("a", 3, channel="1") + clicks("b", 1, channel="2", id="x") * 2
    site.set(events=site.append("e.log", lines), articles=site.append("a.log", ["1,a"]))
    site.run_flow("all")
    site.append("e.log", clicks("unread", 1))
    with connect(load()) as store:
        report = verify(load(), store)
        assert (report.differences, report.failed, report.checked["hot"]) == ([], {}, 2)
        new = all_scores(store, streams.new)

        store.client.zincrby(store.name(streams.hot("1")), 1, "a")
        damaged = site.recsys("verify", "--json", check=False)
        assert damaged.returncode == 1
        assert json.loads(damaged.stdout)["differences"] == [
            {"job": "hot", "key": "1 a", "stored": 4, "recounted": 3}
        ]

        (site.folder / "e.log").unlink()
        (site.folder / "a.log").unlink()
        site.recsys("rebuild")
        assert all_scores(store, streams.hot) == {("1", "a"): 3, ("2", "b"): 1}
        assert all_scores(store, streams.new) == new


def test_rebuild_refuses_to_drop_records_that_it_cannot_read_again(site):
    site.run_flow("hot", events=site.append("e.log", clicks("a", 3)))
    assert "in no log and no archive" in site.recsys("rebuild", check=False).stderr
    assert scores(site.redis) == {"a": 3}


def test_rebuild_beside_running_jobs_spares_a_job_that_declares_no_keys(site):
    flow = site.start_flow("all", events=site.append("e.log", clicks("a", 3)))
    flow.wait_until(lambda: scores(site.redis) == {"a": 3})
    site.set(events="e.log")
    with connect(load()) as store:
        jobs.announce(store, jobs.JobRecord("mine", inputs=("events",)), None)
        Fence(store, "mine", 0).apply(
            Commit("p", 0, 1, 1, 0, [Write("zincr", [key("m")], [1, "a"])])
        )
        site.redis.zadd("ch:default:hot", {"wrong": 1})
        rebuild(load())
        assert (scores(site.redis), scores(site.redis, "m")) == ({"a": 3}, {"a": 1})
        assert cursors(store, "mine") == [{"p": 1}]
    OwnLog(site.home, "events").append([json.dumps(clicks("a", 1)[0]).encode()])
    catch_up(load())
    assert scores(site.redis) == {"a": 4}
