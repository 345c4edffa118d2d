import time

import msgspec
import numpy as np
import pytest

from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import from_columns
from recsys.events.actions import INTEREST
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.serve.blend import Blend
from recsys.serve.sources import rules
from recsys.settings import load
from recsys.settings.training import Training
from recsys.training import versions
from tests.support.processes import wait_until
from tests.support.shop import LONG_AGO, Shop, ids

DAY = 86400


def test_a_click_changes_the_next_list(shop, recommender):
    shop.crowd(P=30, Q=20)
    for fan in range(5):
        shop.click(f"fan{fan}", "A", "B")
    assert ids(recommender.recommend("u", 1)) == ["P"]
    shop.click("u", "A")
    [pick] = recommender.recommend("u", 1).items
    assert (pick.id, pick.source) == ("B", "rules")
    assert ids(recommender.recommend("u", 1, ranking={"rules": 0})) == ["P"]


def test_a_disliked_item_is_seen_but_leads_nowhere(shop, recommender):
    shop.crowd(P=30)
    for fan in range(5):
        shop.click(f"fan{fan}", "A", "B")
    shop.click("u", "A")
    shop.click("u", "A", action="rate", value=1)
    assert ids(recommender.recommend("u")) == ["P", "B"]


def test_one_users_repeats_make_no_trend_and_no_rule(shop, recommender):
    for fan in range(3):
        shop.click(f"fan{fan}", "A", "B")
    for _ in range(20):
        shop.click("bot", *["A", "spam"] * 20)
    shop.click("u", "A")
    assert ids(recommender.hot("default"))[-1] == "B"
    assert ids(recommender.trending("default")) == ["A", "B", "spam"]
    assert ids(recommender.recommend("u", source="rules")) == ["B", "spam"]


def test_trending_forgets_and_hot_does_not(shop, recommender):
    old = [Event(f"o{k}", "old", LONG_AGO) for k in range(100)]
    shop.send([Event(f"n{k}", "new", LONG_AGO + 30 * DAY) for k in range(10)])
    shop.send(old)
    assert [(p.id, p.score) for p in recommender.hot("default").items] == [
        ("old", 100),
        ("new", 10),
    ]
    assert [(p.id, p.score) for p in recommender.trending("default").items] == [
        ("new", 10),
        ("old", 0),
    ]
    assert ids(recommender.recommend("u")) == ["new", "old"]
    longer = recommender.recommend("u", source="trending", ranking={"trending_half_life": "60d"})
    assert longer.items[0].score == pytest.approx(100 * 2**-0.5)


def test_a_click_years_after_the_rest_leaves_popularity_in_order(shop, recommender):
    shop.crowd(A=30, B=20, C=10)
    shop.send([Event("u", "elsewhere", time.time())])
    assert ids(recommender.recommend("u")) == ["A", "B", "C"]


def test_a_fast_clock_does_not_age_everything_else(shop, recommender):
    shop.send([Event(f"u{k}", "A", time.time()) for k in range(10)])
    shop.send([Event("early", "B", time.time() + 0.9 * DAY)])
    assert ids(recommender.trending("default")) == ["A", "B"]


def test_items_with_the_users_tags_score_above_zero_without_a_click(shop, recommender):
    shop.click("u", "seen")
    shop.put("seen", "other drama", tags=("drama",))
    shop.put("other drama", title="A title")
    shop.put("comedy", tags=("comedy",))
    for source in (None, "tags"):
        drama, comedy = recommender.recommend("u", source=source).items
        assert (drama.id, drama.source, drama.title) == ("other drama", "tags", "A title")
        assert drama.score > 0 == comedy.score
    assert recommender.history("u").interests == {"drama": 1}


def test_an_imported_interest_replaces_the_earlier_one_and_is_no_item(shop, recommender):
    shop.put("film", tags=("movie",))
    shop.put("match", tags=("sport",))
    shop.click("u", "movie", "sport", action=INTEREST, value=2)
    shop.click("u", "movie", action=INTEREST, value=0.5)
    assert ids(recommender.recommend("u")) == ["match", "film"]
    assert recommender.history("u").items == []


def test_a_stored_vector_gives_the_cosine_ranking_and_a_zero_one_a_full_list(shop, recommender):
    random = np.random.default_rng(0)
    items = random.normal(size=(200, 8)) * random.uniform(0.1, 9, (200, 1))
    users = {"known": random.normal(size=8), "zero": np.zeros(8)}
    shop.publish(dict(zip(map(str, range(200)), items, strict=True)), users, recommender)
    cosines = (
        items @ users["known"] / np.linalg.norm(items, axis=1) / np.linalg.norm(users["known"])
    )
    for source in ("embedding", None):
        assert ids(recommender.recommend("known", source=source)) == [
            str(i) for i in np.argsort(-cosines)[:10]
        ]
        scores = [pick.score for pick in recommender.recommend("zero", source=source).items]
        assert scores == [0] * 10
    top = recommender.recommend("known", source="embedding").items[0]
    assert top.score == pytest.approx(cosines.max(), abs=1e-5)


def test_the_newest_items_weigh_most_in_the_users_vector(shop, recommender):
    axes = {
        f"{axis}{k}": vector for axis, vector in (("x", [1, 0]), ("y", [0, 1])) for k in range(9)
    }
    shop.publish(axes, recommender=recommender)
    shop.click("u", "x0", "x1", "x2", "x3", "y0", "y1")
    for half_life, axis in ((1, "y"), (30, "x")):
        page = recommender.recommend(
            "u", 1, source="embedding", ranking={"history_half_life": half_life}
        )
        assert ids(page)[0][0] == axis


def test_similar_falls_back_on_tags_for_an_item_that_the_model_lacks(shop, recommender):
    shop.publish({"A": [1, 0], "B": [1, 1], "C": [0, 1]}, recommender=recommender)
    shop.put("fresh", "C", tags=("rare",))
    assert ids(recommender.similar("A", 2)) == ["B", "C"]
    assert ids(recommender.similar("fresh", 1)) == ["C"]
    assert len(recommender.similar("unheard of").items) == 4


def test_similar_does_not_trust_a_vector_that_one_user_made(shop, recommender):
    clicks = [(f"r{reader}", f"a{(reader + k) % 12}") for reader in range(240) for k in (0, 1)]
    for story in range(6):
        clicks += [(f"once{story}", item) for item in (f"a{story}", f"rare{story}")]
    shop.put("rare0", "unread", title="Storm closes the harbour")
    events = from_columns(*map(list, zip(*clicks, strict=True)), range(len(clicks)))
    model = fit(events, Training())

    def neighbours(model):
        version = versions.publish(shop.settings, model).version
        wait_until(lambda: recommender.model == version)
        return [ids(recommender.similar(id, 1))[0] for id in ("a1", "a2", "a3", "rare0")]

    assert neighbours(model.with_info(rare_length=0)) == ["rare1", "rare2", "rare3", "a0"]
    expected = [{"a0", "a2"}, {"a1", "a3"}, {"a2", "a4"}, {"unread"}]
    assert all(id in among for id, among in zip(neighbours(model), expected, strict=True))


def test_a_brand_new_item_gets_a_place_at_once_and_an_import_does_not(shop, recommender):
    shop.crowd(**{f"p{number}": 20 for number in range(30)})
    shop.put(*(f"old{number}" for number in range(300)), at=time.time() - 5)
    assert {pick.source for pick in recommender.recommend("u").items} == {"trending"}
    shop.put("brand-new", at=time.time())
    pages = [recommender.recommend(f"u{number}", 5) for number in range(200)]
    assert 70 < sum(ids(page)[-1] == "brand-new" for page in pages) < 130
    page = recommender.recommend("u")
    assert (page.items[-1].id, page.items[-1].source) == ("brand-new", "new")
    assert sorted(page.items, key=lambda pick: -pick.score) == page.items
    assert "brand-new" not in ids(recommender.recommend("u", ranking={"new_share": 0}))


def test_the_hot_and_new_lists_alone_fill_a_list(shop, recommender):
    events = [
        Event(f"{item}{k}", item, LONG_AGO, channel=item) for item in "AB" for k in range(ord(item))
    ]
    shop.send(events, jobs=["hot"])
    shop.edit([Item("C", LONG_AGO, published=1), Item("D", LONG_AGO, published=2)])
    picks = [(pick.id, pick.source) for pick in recommender.recommend("u").items]
    assert picks == [("B", "hot"), ("A", "hot"), ("D", "new"), ("C", "new")]


def test_a_failing_source_degrades_the_list_and_is_counted(shop, recommender, monkeypatch):
    shop.crowd(A=2, B=1)
    assert b"degraded" not in msgspec.json.encode(recommender.recommend("u"))
    monkeypatch.setattr(rules, "recall", lambda *_: 1 / 0)
    page = recommender.recommend("u")
    assert (ids(page), page.degraded, recommender.failures) == (["A", "B"], True, {"rules": 1})


def test_a_model_tuned_before_a_signal_existed_gets_that_signal_s_defaults():
    stored = Blend().stored() | {"during.popular_5m": 7.0}
    del stored["during.tags"], stored["arriving.tags"]
    assert Blend.of(stored) == Blend(during=(7.0, *Blend().during[1:]))


def test_an_experiment_arm_ranks_its_users_its_own_way(site):
    site.append(
        "recsys.toml",
        ["[experiments.x.control]", "[experiments.x.newest]", "ranking = {source = 'new'}"],
    )
    with Shop(load()) as shop:
        shop.crowd(popular=5)
        shop.put("newest", published=1)
        recommender = shop.recommender()
        pages = [recommender.recommend(user, 1) for user in range(40)]
    firsts = {("newest" in page.variant, *ids(page)) for page in pages}
    assert firsts == {(True, "newest"), (False, "popular")}
