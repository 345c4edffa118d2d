"""From logs and from served lists to the report."""

import json
from collections import Counter, defaultdict

import httpx
import pytest

from recsys import Recommender
from recsys.demo.generate import News, events
from recsys.experiments.sums import place
from recsys.settings import load
from recsys.store import arms, connect
from tests.support.traces import trace_lines
from tests.support.up import Up

NEWS = News(readers=1500, articles=200, seconds=3600)
FRESH = """
[experiments.fresh]
control = { share = 50 }
newest = { share = 50, ranking = { source = "new" } }
"""


def figures(report):
    return {arm["arm"]: (arm["users"], arm["impressions"], arm["clicks"]) for arm in report["arms"]}


@pytest.mark.parametrize("deployment", ["single", "cluster"])
def test_the_report_equals_a_recount_and_finds_the_lift(site, deployment, request):
    if deployment == "cluster":
        site.use(request.getfixturevalue("cluster"))
    rows = list(events(NEWS, 40_000, arms={"C1": 1.0, "C2": 1.3}))
    fields = ("user", "item", "action", "time", "request_id", "variant")
    log = site.append("events.log", [{name: getattr(e, name) for name in fields} for e in rows])
    site.run_flow("attribution", events=log)

    users, counts = defaultdict(set), Counter((e.variant, e.action) for e in rows)
    for event in rows:
        users[event.variant].add(event.user)
    [report] = site.json("experiments")
    assert figures(report) == {
        arm: (len(users[arm]), counts[arm, "exposure"], counts[arm, "click"]) for arm in users
    }
    low, high = report["arms"][1]["interval"]
    assert 0 < low < 0.3 < high and report["warning"] is None


def test_a_click_trace_log_whose_split_is_off_gets_a_warning(site):
    def dropped(line):
        param = json.loads(line)["param"]
        return param["algorithmCombine"] == "C2" and int(param["userId"]) % 3 == 0

    lines = [line for line in trace_lines(NEWS, 10_000) if not dropped(line)]
    site.run_flow("all", events=site.append("trace.log", lines))
    output = site.recsys("experiments").stdout
    assert "C1" in output and "C2" in output and "Warning: the split is off" in output


def test_served_lists_and_their_clicks_reach_the_report(site):
    site.append("recsys.toml", [FRESH])
    expected = {"control": [0, 0, 0], "newest": [0, 0, 0]}
    running = Up(site)
    with httpx.Client(base_url=running.url, timeout=30) as api:
        for item in "abcde":
            api.put(f"/v1/items/{item}", json={"channels": ["news"]}).raise_for_status()
        running.child.wait_until(lambda: len(api.get("/v1/channels/news/new").json()["items"]) == 5)
        with Recommender() as recommender:
            for user in map(str, range(20)):
                page = api.get(f"/v1/users/{user}/recommendations?n=3").json()
                assert page["variant"] == recommender.recommend(user).variant
                click = {"user": user, "item": page["items"][0]["id"]}
                clicks = [click | {"request_id": page["request_id"]}] * (int(user) % 3)
                api.post("/v1/events", json=clicks).raise_for_status()
                sums = expected[page["variant"].removeprefix("fresh:")]
                sums[:] = sums[0] + 1, sums[1] + len(page["items"]), sums[2] + bool(clicks)
        assert site.json("recommend", user)["variant"] == page["variant"]

        def reported():
            [report] = api.get("/dashboard/overview").json()["experiments"]["value"]
            return figures(report) == {arm: tuple(sums) for arm, sums in expected.items()}

        running.child.wait_until(reported, "the report")

        def marked():
            digest = place(user).digest
            return any(site.redis.sismember(k, digest) for k in site.redis.keys("recsys:arm:*:*:*"))

        assert marked()
        api.delete(f"/v1/users/{user}").raise_for_status()
        assert not marked()


def test_a_log_with_endless_variants_gives_a_short_report(site):
    shown = [
        {"user": "1", "item": "a", "action": "exposure", "time": 1e9, "request_id": str(n)}
        for n in range(300)
    ]
    log = site.append("events.log", [event | {"variant": event["request_id"]} for event in shown])
    site.run_flow("attribution", events=log)
    with connect(load()) as store:
        assert len(arms.sums(store)["variant"]) == arms.MOST_ARMS


def test_an_empty_report_says_how_to_begin(site):
    assert "[experiments.NAME.ARM]" in site.recsys("experiments").stdout
