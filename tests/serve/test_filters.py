import time

import pytest

from recsys.errors import InputError
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.serve import cursor
from recsys.serve.request import MAX_N
from tests.support.shop import LONG_AGO, ids, soon

ROUTES = {
    "blend": lambda r, **options: r.recommend("u", **options),
    **{
        source: lambda r, source=source, **options: r.recommend("u", source=source, **options)
        for source in ("embedding", "rules", "trending", "tags", "hot", "new")
    },
    "similar": lambda r, **options: r.similar("seed", **options),
    "hot list": lambda r, **options: r.hot("default", **options),
    "trending list": lambda r, **options: r.trending("default", **options),
    "new list": lambda r, **options: r.new("default", **options),
}


def stock(shop, recommender, names):
    """Every route ranks these in their order, after a `seed` that only the user `u` has seen."""
    vectors = {"seed": [1, 0]}
    events = [Event("u", "seed", LONG_AGO, channel="other")]
    for place, name in enumerate(names):
        vectors[name] = [1, place / 10 + 0.1]
        shop.put(name, tags=("t", *map(str, range(place))), published=LONG_AGO - place)
        for fan in range(len(names) - place):
            events.append(Event(f"{name}{fan}", "seed", LONG_AGO, channel="other"))
            events.append(Event(f"{name}{fan}", name, LONG_AGO + 1))
    shop.put("seed", tags=("t",), channels=("other",))
    shop.send(events)
    shop.publish(vectors, recommender=recommender)


def test_a_takedown_holds_on_every_route_at_once_and_can_be_undone(shop, recommender):
    stock(shop, recommender, "ABC")

    def everywhere():
        return {"".join(ids(route(recommender, n=2))) for route in ROUTES.values()}

    assert everywhere() == {"AB"}
    shop.put("A", hidden=True)
    assert everywhere() == {"BC"}
    shop.put("A", hidden=False)
    assert everywhere() == {"AB"}


def test_an_item_expires_with_no_further_write(shop, recommender, monkeypatch):
    stock(shop, recommender, "ABC")
    shop.put("A", expires=(expiry := soon(1000)))
    assert {"".join(ids(route(recommender, n=2))) for route in ROUTES.values()} == {"AB"}
    monkeypatch.setattr(time, "time", lambda: expiry)
    assert {"".join(ids(route(recommender, n=2))) for route in ROUTES.values()} == {"BC"}


def test_an_edit_made_ahead_of_the_job_reaches_other_servers(shop, recommender):
    stock(shop, recommender, "ABC")
    assert shop.recommender().edit([Item("A", time.time(), hidden=True)])
    assert ids(recommender.recommend("u")) == ["B", "C"]


def test_an_exclusion_lasts_for_one_request(shop, recommender):
    stock(shop, recommender, "ABCDEF")
    for name, route in ROUTES.items():
        assert ids(route(recommender, n=3, exclude=["A", "B"])) == ["C", "D", "E"], name
        assert ids(route(recommender, n=3)) == ["A", "B", "C"], name


def test_pages_do_not_overlap_when_clicks_reorder_the_list(shop, recommender):
    names = [f"i{number}" for number in range(25)]
    stock(shop, recommender, names)
    for turn, (name, route) in enumerate(ROUTES.items()):
        pages, after = [], None
        while after or not pages:
            page = route(recommender, cursor=after, exclude=["seed"])
            pages.append(ids(page))
            after, last = page.cursor, next(n for n in reversed(names) if n not in pages[0])
            shop.send([Event(f"{turn} {len(pages)} {k}", last, LONG_AGO + 2) for k in range(30)])
        assert [len(page) for page in pages] == [10, 10, 5], name
        assert sorted(id for page in pages for id in page) == sorted(names), name


def test_paging_ends_at_the_greatest_depth(shop, recommender):
    shop.put(*map(str, range(MAX_N + 50)))
    first = recommender.recommend("u", MAX_N - 1)
    second = shop.recommender().recommend("u", cursor=first.cursor)
    assert len(first.cursor) < 7000
    assert (len({*ids(first), *ids(second)}), second.cursor) == (MAX_N, None)


def test_seen_items_do_not_pad_a_short_list(shop, recommender):
    shop.crowd(A=5, B=4, C=3, D=2, E=1)
    shop.click("u", *"ABCD")
    shop.click("u", "E", action="exposure")
    page = recommender.recommend("u", 3)
    assert (ids(page), page.cursor) == (["E"], None)


def test_channel_and_tag_filters_hold_for_every_source(shop, recommender):
    stock(shop, recommender, "ABCD")
    shop.put("B", "D", channels=("sport",))
    shop.put("D", tags=("t", "rare"))
    shop.click("x", "E", "A", channel="sport")
    shop.put("A", channels=("news",))
    for name in list(ROUTES)[:8]:
        route = ROUTES[name]
        # E is in no catalogue, so its clicks place it. A's catalogue entry outranks its clicks.
        assert set(ids(route(recommender, channel="sport"))) == {"B", "D", "E"}, name
        assert ids(route(recommender, channel="sport", tag="rare")) == ["D"], name
        assert ids(route(recommender, tag="unheard of")) == [], name


def test_a_cap_gives_variety_from_far_down_the_list(shop, recommender):
    common = {f"c{number}": 3 for number in range(300)}
    shop.put(*common, tags=("common",), channels=("one",))
    shop.put("rare", tags=("rare",), channels=("two",))
    shop.crowd(**common, rare=1)
    for cap in ("max_per_tag", "max_per_channel"):
        page = recommender.recommend("u", 5, ranking={cap: 2}, explain=True)
        assert [id[0] for id in ids(page)] == ["c", "c", "r"]
        assert {removal.reason for removal in page.removed} == {cap}
    assert len(recommender.recommend("u", 5, tag="common", ranking={"max_per_tag": 2}).items) == 5


def test_explain_gives_the_parts_of_each_score_and_what_removed_an_item(shop, recommender):
    stock(shop, recommender, "ABCDEFGH")
    shop.put("A", hidden=True)
    shop.put("B", expires=soon(-1))
    shop.put("D", channels=("elsewhere",))
    shop.put("E", tags=("x",))
    page = recommender.recommend("u", 9, exclude=["C"], channel="default", tag="t", explain=True)
    assert ids(page) == ["F", "G", "H"]
    for pick in page.items:
        assert sum(pick.why.values()) == pytest.approx(pick.score, abs=1e-3)
        assert {"embedding", "follows", "tags", "popular_10y"} <= pick.why.keys()
    reasons = {removal.id: removal.reason for removal in page.removed}
    assert reasons == dict(
        zip(
            [*"ABCDE", "seed"],
            ["hidden", "expired", "excluded", "channel", "tag", "seen"],
            strict=True,
        )
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"n": 0}, "n must"),
        ({"n": 1001}, "n must"),
        ({"cursor": "nonsense!"}, "cursor"),
        ({"cursor": "é"}, "cursor"),
        ({"cursor": cursor.encode([1] * MAX_N)}, "cursor"),
        ({"source": "magic"}, "source"),
        ({"ranking": {"rulez": 1}}, "rulez"),
        ({"exclude": "A,B"}, "exclude"),
        ({"tag": "\ud800"}, "not valid text"),
    ],
)
def test_a_bad_argument_is_named(recommender, options, cause):
    with pytest.raises(InputError, match=cause):
        recommender.recommend("u", **options)
