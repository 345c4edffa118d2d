"""The popular list against a plain recount, and a user's history in pages."""

import time
from collections import Counter
from datetime import datetime, timedelta
from random import Random
from zoneinfo import ZoneInfo

import pytest

from recsys.errors import InputError
from recsys.events.columns import Events
from recsys.events.records import Event
from recsys.serve.state import daily_counts
from recsys.settings import load
from recsys.store import popular
from tests.support.shop import Shop, ids

ZONE = "Asia/Kathmandu"  # Its midnight is at 18:15 UTC.
ACTIONS = ["click", "purchase", "read", "dislike", "exposure", "1:odd"]


def generated(count, seed, items=60):
    random, now = Random(seed), time.time()
    return [
        Event(
            f"u{random.randrange(20)}",
            f"i{int(items * random.random() ** 2)}",
            now - 100 * 86400 * random.random() ** 3,
            random.choice(ACTIONS),
            id=f"{seed}-{number}" if number % 2 else None,
        )
        for number in range(count)
    ]


def recount(events, days, action=None):
    zone = ZoneInfo(ZONE)
    first = datetime.now(zone).date() - timedelta(days - 1)
    wanted = [action] if action else ["click", "purchase", "1:odd"]
    return Counter(
        e.item
        for e in events
        if e.action in wanted and datetime.fromtimestamp(e.time, zone).date() >= first
    )


def scores(page):
    found = [each.score for each in page.items]
    assert found == sorted(found, reverse=True) and not page.degraded
    return {each.id: each.score for each in page.items}


@pytest.fixture
def shop(site):
    site.set(timezone=ZONE)
    with Shop(load()) as opened:
        yield opened


def count(shop, events):
    additions = popular.Additions()
    popular.add(shop.settings.zone, additions, Events(events).without({"exposure"}))
    shop.apply(popular.writes(additions))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_the_dataflow_counts_repeats_once_and_is_recounted(site, request, on_cluster):
    if on_cluster:
        site.use(request.getfixturevalue("cluster"))
    events = generated(3000, 0)
    lines = events + [event for event in events[::3] if event.id]
    fields = ("user", "item", "time", "action", "id")
    log = site.append("e.log", [{name: getattr(e, name) for name in fields} for e in lines])
    site.set(timezone=ZONE, events=log)
    site.run_flow("popular")
    with Shop(load()) as shop:
        recommender = shop.recommender()
        for days in (1, 2, 7, 90):
            for action in (None, "purchase", "dislike", "1:odd"):
                page = recommender.popular(100, days=days, action=action)
                assert scores(page) == recount(events, days, action)
    verified = site.json("verify")
    assert verified["ok"] and verified["checked"]["popular"] > 1000
    [best] = site.json("popular", "--days", 30, "--action", "purchase", "-n", 1)["items"]
    assert best["score"] == max(recount(events, 30, "purchase").values())


def test_a_server_follows_every_change_even_when_the_feed_breaks(shop, site, monkeypatch):
    monkeypatch.setattr(daily_counts, "_LEADERS", 8)
    recommender, events, random = shop.recommender(), [], Random(1)
    for step in range(60):
        if step % 20 == 19:  # As a rebuild does.
            site.redis.delete(*site.redis.keys("recsys:popular:*"))
            events = []
        events += (more := generated(random.choice([1, 5, 200]), step, 60 + 40 * step))
        count(shop, more)
        if step % 7 == 6:
            site.redis.xtrim("recsys:popular:changes", 1, approximate=False)
        days, action = random.choice([1, 7, 90]), random.choice([None, "purchase"])
        n, expected = random.choice([3, 50]), recount(events, days, action)
        found = scores(recommender.popular(n, days=days, action=action))
        assert [*found.values()] == [score for _, score in expected.most_common(n)]
        assert found == {id: expected[id] for id in found}


def test_the_catalogue_gives_the_channel_and_takedowns_hold(shop):
    recommender, now = shop.recommender(), time.time()
    shop.put("a", "b", "gone", channels=("hats",))
    shop.put("c", channels=("socks",))
    clicks = {"gone": 9, "c": 8, "unlisted": 7, "b": 2, "a": 1}
    events = [Event("u", id, now, channel="hats") for id, n in clicks.items() for _ in range(n)]
    shop.send(events)
    count(shop, events)
    shop.put("gone", hidden=True)
    assert ids(recommender.popular(channel="hats")) == ["b", "a"]
    first = recommender.popular(2, exclude=["b"])
    assert ids(first) == ["c", "unlisted"]
    assert ids(recommender.popular(5, cursor=first.cursor)) == ["b", "a"]
    assert ids(recommender.popular(1, explain=True)) == ["c"]
    for wrong in ({"days": 0}, {"days": 91}, {"action": "exposure"}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            recommender.popular(**wrong)


def test_pages_of_a_history_hold_each_action_once_while_new_ones_arrive(shop):
    recommender = shop.recommender()
    events = [Event("u", f"i{n % 7}", 1000.5 + n // 5, "purchase") for n in range(53)]
    shop.send(events + events[:9])
    found, cursor = [], None
    for step in range(14):
        page = recommender.history("u", 4, cursor)
        found, cursor = found + [(each.id, each.time) for each in page.items], page.cursor
        shop.send([Event("u", f"new{step}", events[-1].time + step)])
    assert cursor is None
    assert found == [(event.item, event.time) for event in events[::-1]]
    with pytest.raises(InputError, match="cursor"):
        recommender.history("u", 4, "nan_1")
