"""One wrong clock changes no other event's meaning: live, in an old log, and after a rebuild."""

import time

import pytest

from recsys.maintenance.rebuild import rebuild
from recsys.serve.recommender import Recommender
from recsys.settings import load
from tests.analytics import flows
from tests.analytics.flows import DAY, NOON

HOUR = 3600
CLICKS = "CREATE VIEW clicks AS SELECT count(*), sum(clicked::INT) FROM attributions;"


def events(action, users, at, item="A"):
    return [{"user": f"u{n}", "item": item, "action": action, "time": at} for n in users]


def figures(site):
    hourly = [row[1:] for row in flows.rows(site, "visitors_by_item_hour")]
    return flows.rows(site, "clicks"), [row for row in hourly if row[0] == "A"]


@pytest.mark.parametrize(
    ("live", "lead", "wrong"),
    [(True, 23 * HOUR, 1), (True, 23 * HOUR, 500), (False, 23 * HOUR, 1), (False, 300 * DAY, 24)],
    ids=["live", "a live producer", "an old log", "a producer in an old log"],
)
def test_exposures_then_a_fast_clock_then_clicks(site, live, lead, wrong):
    start = time.time() // HOUR * HOUR - HOUR if live else NOON
    flows.define(site, CLICKS)
    first = events("exposure", range(100), start) + events("share", range(90, 100), start)
    fast = events("click", range(wrong), start + lead, "B")
    for part in (first, fast, events("click", range(50), start + 60)):
        flows.run(site, "all", events=part)
    assert figures(site) == ([(100, 50)], [("A", 60)])
    if wrong == 24:
        rebuild(load())
        assert figures(site) == ([(100, 50)], [("A", 60)])


def test_a_replay_outlasts_a_run_of_thousands_and_a_producer_of_every_other_record(site):
    flows.define(site, CLICKS)
    site.set(stream_batch_records=500)
    right = events("exposure", range(4000), NOON)
    wrong = events("share", range(6000), NOON + 23 * HOUR, "B")
    mixed = [event for pair in zip(right, wrong, strict=False) for event in pair]
    flows.run(site, "all", events=mixed + wrong + events("click", range(2000), NOON + 60))
    assert figures(site) == ([(4000, 2000)], [("A", 2000)])


def test_a_fast_clock_holds_back_no_change_of_a_dimension(site):
    file = site.append("items.csv", ["item,section", "A,old"])
    site.append("recsys.toml", ["[dimensions.items]", 'source = "items.csv"'])
    view = "SELECT section, count(*) FROM events JOIN items USING (item) GROUP BY 1"
    flows.define(site, f"CREATE VIEW v AS {view}")
    fast = events("click", [0], NOON + 23 * HOUR)
    flows.run(site, "views", events=events("click", range(5), NOON) + fast)
    file.write_text("item,section\nA,new\n")
    flows.run(site, "views", events=events("click", range(3), NOON + 60))
    assert flows.rows(site, "v") == [("new", 3), ("old", 6)]
    site.redis.flushdb()
    flows.run(site, "views")
    assert flows.rows(site, "v") == [("new", 3), ("old", 6)]


def test_one_users_fast_clock_in_an_old_log_does_not_decide_what_trends(site):
    past = events("click", range(20), NOON - 30 * DAY, "C")
    fast = events("click", [99], NOON + 300 * DAY, "B")
    flows.run(site, "trends", events=past + fast + events("click", range(10), NOON))
    with Recommender(load()) as recommender:
        assert recommender.trending("default", n=1).items[0].id == "A"
