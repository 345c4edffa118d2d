"""`dataflows.hot` and `dataflows.new`, run as a user runs them."""

import signal
import time

import pytest

from tests.support.lists import TRACE, clicks, scores
from tests.support.processes import wait_until


def test_the_documented_lines_count_once_however_often_the_jobs_run(site):
    site.set(events=site.append("e.log", [TRACE]), articles=site.append("a.log", ["18,13891"]))
    found = []
    for _ in range(2):
        site.run_flow("hot")
        site.run_flow("new")
        found.append((scores(site.redis, "ch:18:hot"), scores(site.redis, "ch:18:new")))
    assert found[0] == found[1] == ({"14299": 1}, {"13891": pytest.approx(time.time(), abs=120)})


def test_reading_the_article_log_again_makes_no_article_newer(site):
    edits = [{"id": 2, "channels": [18], "published": when} for when in (500, 900)]
    site.set(articles=site.append("a.log", ["18,1", *edits, "18,2", {"id": 3, "hidden": True}]))
    site.run_flow("new")
    first = scores(site.redis, "ch:18:new")
    site.redis.flushdb()
    site.append("a.log", ["18,1"])
    site.run_flow("new")
    assert scores(site.redis, "ch:18:new") == first == {"1": first["1"], "2": 900}
    assert scores(site.redis, "ch:default:new") == {}


def test_only_exposures_and_reads_add_nothing(site):
    actions = ["exposure", "read", "click", "share", "collect", "buy"]
    site.set(events=site.append("e.log", [{"user": 1, "item": a, "action": a} for a in actions]))
    site.run_flow("hot")
    assert scores(site.redis) == dict.fromkeys(actions[2:], 1)


def test_repeats_of_an_id_count_once_across_files_batches_and_workers(site):
    events = [each | {"id": f"e{n}"} for n, each in enumerate(clicks("a", 9000))]
    site.append("0.log", [*events, events[-1], *events[:10], *clicks("b", 1) * 2])
    site.append("1.log", events[::-1])
    site.run_flow("hot", workers=2, events="*.log", stream_batch_records=700)
    assert scores(site.redis) == {"a": 9000, "b": 2}


def test_bad_lines_are_counted_and_the_newest_kept_with_their_place(site):
    site.set(events=site.append("e.log", ["{bad}"] * 1500 + clicks("a", 1) + ['{"user": 1}']))
    assert "1501 rejected" in site.run_flow("hot").output
    status = site.json("status")
    assert scores(site.redis) == {"a": 1}
    assert (status["jobs"][0]["rejects"], site.redis.llen("recsys:job:hot:rejects")) == (1501, 1000)
    newest = status["dead_letters"][0]
    assert (site.folder / "e.log").read_bytes()[newest["offset"] :] == b'{"user": 1}\n'
    assert "`item`" in newest["reason"]
    site.append("e.log", ["12345"])
    assert site.json("status")["jobs"][0]["lag_bytes"] == 6


def test_a_missing_file_is_an_error_without_a_traceback(site):
    flow = site.run_flow("hot", check=False, events="nothing.log")
    assert flow.returncode == 1
    assert flow.output == f"error: EVENTS: no file matches {site.folder / 'nothing.log'}\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_following_job_finds_new_files_and_stops_cleanly(site, number):
    flow = site.start_flow("hot", events="*.log")
    site.append("a.log", clicks("a", 3))
    flow.wait_until(lambda: scores(site.redis) == {"a": 3})
    site.append("b.log", clicks("b", 2))
    flow.wait_until(lambda: scores(site.redis) == {"a": 3, "b": 2})
    flow.send_signal(number)
    assert "panic" not in flow.wait().output
    assert "Traceback" not in flow.output


def test_an_outage_is_waited_out_and_lost_writes_come_back(site, own_redis):
    site.use(own_redis)
    flow = site.start_flow("hot", events=site.append("e.log", clicks("a", 3)))
    flow.wait_until(lambda: scores(site.redis) == {"a": 3})
    own_redis.kill()
    flow.wait_until(lambda: "Redis is unavailable" in flow.output)
    own_redis.start()
    own_redis.client.flushall()
    wait_until(lambda: scores(own_redis.client) == {"a": 3})


def test_a_rate_limit_holds_a_replay_back(site):
    site.set(events=site.append("e.log", clicks("a", 50_000)), stream_rate_limit=10)
    flow = site.start_flow("hot")
    flow.wait_until(lambda: scores(site.redis))
    flow.send_signal(signal.SIGTERM)
    flow.wait()
    assert 0 < scores(site.redis)["a"] <= 1000
