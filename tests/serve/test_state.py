"""What the three jobs keep in Redis."""

import time
from itertools import permutations
from random import Random

import pytest

from recsys.events.items import Item
from recsys.events.records import ERASED, Event
from recsys.settings import load
from recsys.store import profiles, trends
from recsys.store.keys import ranking as keys
from tests.support.shop import LONG_AGO, Shop, ids

ODD = ['a"b\\', "c,d]", "line\nbreak", "中文/😀", "007", "7", "{tag}", " "]


@pytest.fixture
def small_window(monkeypatch):
    monkeypatch.setattr(trends, "_SEGMENT", 50)
    monkeypatch.setattr(trends, "WINDOW", 500)


def test_a_profile_keeps_the_newest_5000_items_of_a_shuffled_log(shop, site, recommender):
    events = [Event("u", f"i{n % 9000}", LONG_AGO + n + 0.125) for n in range(20_000)]
    events += [Event("u", id, LONG_AGO + 30_000 + n, "rate", value=4.5) for n, id in enumerate(ODD)]
    newest = [(event.item, event.time, event.value) for event in events[::-1][:5000]]
    Random(0).shuffle(events)
    for start in range(0, len(events), 1000):
        shop.send(events[start : start + 1000], jobs=["profiles"])
    assert [(s.id, s.time, s.value) for s in recommender.history("u", 5000).items] == newest
    assert site.redis.strlen(keys.profile("u").name) < 280_000  # With its 2,000 repeats.


def test_repeats_do_not_grow_a_profile_and_an_idle_one_expires(shop, site, recommender):
    for _ in range(20):
        shop.click("u", *["A", "B"] * 500)
    assert [step.id for step in recommender.history("u", 2).items] == ["B", "A"]
    assert site.redis.strlen(keys.profile("u").name) <= 32_768
    assert 399 * 86400 < site.redis.ttl(keys.profile("u").name) <= 400 * 86400


def test_any_text_is_an_id(shop, recommender):
    for id in ODD:
        shop.click(id, id, channel=id)
        shop.put(id, title=id, tags=(id,))
    for id in ODD:
        assert [step.title for step in recommender.history(id).items] == [id]
        assert ids(recommender.trending(id, tag=id)) == [id]
        assert set(ids(recommender.recommend(id))) == set(ODD) - {id}


def test_the_window_is_bounded_and_keeps_the_newest_whatever_arrives_last(shop, small_window):
    events = [Event(f"u{number}", "A", LONG_AGO + number) for number in range(3000)]
    for part in (events[2000:], events[:1000], events[1000:2000]):
        shop.send(part)
    assert sorted(trends.window(shop.store)[0].times) == [event.time for event in events[-500:]]


def test_a_follower_reads_each_action_once_across_segments(shop, small_window):
    position, read, sent = trends.Position(), [], []
    for size in (1, 49, 3, 120, 0, 7, 50):
        users = [f"u{len(sent) + number}" for number in range(size)]
        shop.send([Event(user, "A", LONG_AGO) for user in users])
        actions, position = trends.since(shop.store, position)
        read, sent = read + actions.users, sent + users
        assert read == sent


def test_forgetting_a_user_leaves_no_trace_and_spares_the_rest(shop, site, small_window):
    recommender = shop.recommender()
    for number in range(45):
        shop.send([Event(user, f"i{number}", LONG_AGO) for user in ("secret", "b", "c")])
    assert "secret" in recommender.recent_users()
    _, position = trends.window(shop.store)
    profiles.forget(shop.store, {"secret"})
    trends.forget(shop.store, {"secret"})
    shop.send([Event("d", "last", LONG_AGO), Event(ERASED + "1", "last", LONG_AGO)])
    stored = [site.redis.get(keys.TRENDS_OPEN.name), *site.redis.hvals(keys.TRENDS_SEALED.name)]
    assert b"secret" not in b"".join([*stored, *site.redis.keys()])
    assert trends.window(shop.store)[0].users == ["b", "c"] * 45 + ["d"]
    assert trends.since(shop.store, position)[0].users == ["d"]
    assert recommender.history("secret").items == recommender.history(ERASED + "1").items == []


def test_each_field_keeps_its_latest_edit_in_any_order(shop, recommender):
    edits = [
        {"time": 1.5, "title": "first", "tags": ("a",), "channels": ("1", "2")},
        {"time": 2, "hidden": True, "expires": 1e11 - 1},
        {"time": 3, "title": "second", "tags": ()},
        {"time": 4, "hidden": False, "published": 1700000000.25},
    ]
    for number, order in enumerate(permutations(edits)):
        for edit in order:
            shop.edit([Item(str(number), **edit)])
        expected = Item(str(number), 1.5, "second", ("1", "2"), (), 1700000000.25, 1e11 - 1, False)
        assert recommender.item(number) == expected
    assert recommender.item("unknown") is None


def test_a_large_catalogue_arrives_whole(shop, recommender):
    shop.put(*map(str, range(4500)), tags=("t",), at=time.time())
    assert all(recommender.item(number).tags == ("t",) for number in range(0, 4500, 7))


def test_it_all_works_on_a_cluster(site, cluster):
    with Shop(load({"RECSYS_REDIS_URL": cluster.url}, site.folder)) as shop:
        recommender = shop.recommender()
        shop.crowd(P=3)
        for fan in range(20):
            shop.click(f"fan{fan}", "A", "B", "C", channel=f"channel{fan}")
        shop.click("u", "A")
        shop.put("N")
        assert recommender.edit([Item("C", time.time(), hidden=True)])
        page = recommender.recommend("u")
        assert (ids(page), page.degraded) == (["B", "P", "N"], False)
        trends.forget(shop.store, {"u"})
        assert "u" not in recommender.recent_users()
