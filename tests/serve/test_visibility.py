"""Whether an item may be shown, and which new lists hold it."""

import time
from itertools import permutations

import pytest

from recsys.events.items import Item
from recsys.events.records import Event
from recsys.settings import load
from recsys.store import Write
from recsys.store.keys import streams
from tests.support.lists import all_scores
from tests.support.shop import LONG_AGO, Shop, ids, soon


def every_list(recommender):
    pages = [getattr(recommender, name)("default") for name in ("hot", "trending", "new")]
    pages += [recommender.recommend("u"), recommender.similar("unknown")]
    return [sorted(ids(page)) for page in pages]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [({"published": soon(7 * 86400)}, "unpublished"), ({"expires": 0.0}, "expired")],
)
def test_an_item_outside_its_period_is_on_no_list(shop, recommender, fields, reason):
    shop.crowd(A=5, B=1)
    shop.put("A", **fields)
    shop.put("B")
    assert every_list(recommender) == [["B"]] * 5
    removed = recommender.recommend("u", explain=True).removed
    assert [(each.id, each.reason) for each in removed] == [("A", reason)]


def test_an_item_appears_when_it_is_published_with_no_further_edit(shop, recommender):
    shop.crowd(A=1)
    shop.put("A", published=(published := soon(0.5)))
    every_list(recommender)
    time.sleep(max(published - time.time(), 0))
    assert every_list(recommender) == [["A"]] * 5


def test_scheduled_items_do_not_take_the_place_of_a_brand_new_one(shop, recommender):
    shop.crowd(**{f"old{n}": 2 for n in range(20)})
    shop.put("fresh", published=soon(-60))
    shop.edit([Item(f"later{n}", LONG_AGO, published=soon(3600 + n)) for n in range(300)])
    assert "fresh" in ids(recommender.recommend("u"))


def test_the_hottest_item_of_129_channels_is_always_first(shop, recommender):
    shop.send([Event("v", f"i{n}", LONG_AGO, channel=f"c{n}") for n in range(129)])
    shop.send([Event("w", "i99", LONG_AGO, channel="c99")])
    assert {ids(recommender.recommend("u", source="hot"))[0] for _ in range(20)} == {"i99"}


def test_live_items_under_20000_expired_ones_are_found_without_reading_those(shop, site):
    expired, live = [f"old{n}" for n in range(20_000)], [f"live{n}" for n in range(20)]
    shop.put(*expired, expires=1.0)
    # Only the hot list knows the live ones.
    rows = [arg for place, id in enumerate(live + expired, 1) for arg in (place, id)]
    shop.apply([Write("zincr", [streams.hot("default")], rows)])
    recommender = shop.recommender()
    assert ids(recommender.hot("default", 30)) == live[::-1]
    sent = site.redis.info("stats")["total_net_output_bytes"]
    assert ids(recommender.hot("default", 30)) == live[::-1]
    assert site.redis.info("stats")["total_net_output_bytes"] - sent < 30_000


@pytest.mark.parametrize("clustered", [False, True])
def test_the_new_lists_follow_an_item_s_channels_in_any_order(site, request, clustered):
    environment = {"RECSYS_REDIS_URL": request.getfixturevalue("cluster").url} if clustered else {}
    edits = [
        {"time": 1, "title": "first"},
        {"time": 2, "channels": ("news",)},
        {"time": 3, "channels": ("sport", "local")},
        {"time": 4, "title": "second", "published": 77},
    ]
    with Shop(load(environment, site.folder) if clustered else load()) as shop:
        for number, order in enumerate(permutations(edits)):
            shop.edit([Item(f"batched{number}", **edit) for edit in order])
            for edit in order:
                shop.edit([Item(f"single{number}", **edit)])
        shop.edit([Item("plain", 5, "No channel"), Item("plain", 6, "Still none")])
        items = [f"{kind}{number}" for kind in ("batched", "single") for number in range(24)]
        expected = {(channel, item): 77 for channel in ("sport", "local") for item in items}
        assert all_scores(shop.store, streams.new) == expected | {("default", "plain"): 5}


def test_an_item_imported_again_with_a_new_title_stays_in_its_channel(site):
    for name, title in (("first.csv", "Old"), ("second.csv", "New")):
        site.recsys("import", "items", site.append(name, ["id,title,channel", f"1,{title},sport"]))
    site.run_flow("new")
    assert site.redis.keys("ch:*:new") == [b"ch:sport:new"]
