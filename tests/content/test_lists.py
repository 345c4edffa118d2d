"""Content in lists: similar items, the blend, and a new item's first readers."""

import time

import numpy as np
import pytest

from recsys.content import terms
from recsys.errors import InputError
from recsys.events.items import CLEARED, Item
from tests.support.headlines import first_showings
from tests.support.shop import LONG_AGO, ids

TITLES = {
    "hat": "Red wool hat",
    "hats": "Blue wool hats",
    "mug": "Enamel camping mug",
    "stove": "Camping stove",
    "tokyo": "东京今日天气预报",
    "osaka": "大阪明日天气预报",
    "vote": "Выборы президента завершились",
    "poll": "Опрос перед выборами",
}


@pytest.fixture
def stocked(shop):
    shop.edit([Item(id, LONG_AGO, title) for id, title in TITLES.items()])
    shop.crowd(bestseller=20)


def alike(recommender, id, **options):
    return [pick.id for pick in recommender.similar(id, **options).items if pick.source == "text"]


def test_an_item_without_clicks_has_neighbours_as_soon_as_it_is_put(stocked, recommender):
    for one, other in [("hat", "hats"), ("mug", "stove"), ("tokyo", "osaka"), ("vote", "poll")]:
        assert alike(recommender, one) == [other]
    recommender.edit([Item("tent", time.time(), "Shelter", text="For camping, with a stove")])
    assert alike(recommender, "tent") == ["stove", "mug"]
    assert alike(recommender, "tent", exclude=["stove"]) == ["mug"]
    assert alike(recommender, "tent", ranking={"text": 0}) == []


def test_title_and_text_follow_their_own_latest_edits(shop, stocked, recommender):
    shop.edit([Item("x", LONG_AGO + 5, text="stove"), Item("x", LONG_AGO + 3, "Опрос")])
    shop.edit([Item("x", LONG_AGO + 1, "Wool", text="hat")])
    assert sorted(alike(recommender, "x")) == ["poll", "stove"]
    shop.edit([Item("x", LONG_AGO + 9, **CLEARED)])
    assert alike(recommender, "x") == []
    assert alike(recommender, "poll") == ["vote"]


def test_a_restart_and_a_reload_encode_nothing(shop, stocked, monkeypatch):
    shop.put("tent", text="A stove fits inside")
    shop.put("a", "b", vector=(1.0, 2.0))
    monkeypatch.setattr(terms, "words", None)
    recommender = shop.recommender()
    for _ in range(2):
        assert (alike(recommender, "tent"), alike(recommender, "a")) == (["stove"], ["b"])
        recommender._sync._reload(True)


def test_a_narrow_filter_still_finds_its_neighbours(shop, recommender):
    shop.put(*map(str, range(300)), title="Wool hat")
    shop.put("far", title="Wool and many other things", channels=("sale",))
    shop.put("other", title="Stove", channels=("sale",))
    assert alike(recommender, "0", channel="sale") == ["far"]


def test_the_source_text_ignores_the_model_and_popularity(shop, stocked, recommender):
    shop.publish({"hat": [1, 0], "mug": [1, 0.1], "hats": [0, 1]}, recommender=recommender)
    shop.click("ann", "hat")
    assert ids(recommender.similar("hat"))[0] == "mug"
    for page in (
        recommender.similar("hat", source="text"),
        recommender.recommend("ann", source="text"),
    ):
        assert (page.items[0].id, page.items[0].source) == ("hats", "text")
    with pytest.raises(InputError, match="text"):
        recommender.similar("hat", source="hot")


def test_the_blend_recalls_and_lifts_what_is_like_the_history(shop, stocked, recommender):
    shop.click("ann", "mug")
    picks = {pick.id: pick for pick in recommender.recommend("ann", explain=True).items}
    assert picks["stove"].source == "text" and picks["stove"].why["text"] > 0
    assert picks["stove"].score > picks["hat"].score == 0


def test_the_sites_vectors_replace_words(shop, recommender):
    vectors = np.random.default_rng(0).standard_normal((60, 8))
    shop.edit(
        [Item(str(k), 1, f"Hat {k % 2}", vector=(*v.tolist(),)) for k, v in enumerate(vectors)]
    )
    shop.put("odd", vector=(1.0, 2.0))
    unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    nearest = list(map(str, np.argsort(-unit @ unit[0])[1:7]))
    assert alike(recommender, "0", n=5) == nearest[:5]
    shop.put(nearest[0], title="", vector=())
    assert alike(recommender, "0", n=5) == nearest[1:]
    assert alike(recommender, "odd") == []


def test_a_new_article_goes_first_to_readers_of_its_topic(shop, recommender):
    showings = first_showings(shop, recommender, readers=96, rounds=1)
    assert all(showings) and np.concatenate(showings).mean() >= 0.8


@pytest.mark.parametrize(
    ("title", "hours", "readers"),
    [
        ("Camping stove sale", 0, ["0", "stranger"]),
        ("Camping stove sale", 4, ["0", "1", "stranger"]),
        ("Like nothing else", 0, ["0", "1", "stranger"]),
    ],
)
def test_a_new_item_that_finds_no_readers_goes_to_anyone(shop, recommender, title, hours, readers):
    for k in range(40):
        shop.put(f"old-{k}", title=f"Model {k}" if k else "Camping stove")
        shop.click(str(k), f"old-{k}")
    shop.put("new", at=time.time() - hours * 3600, title=title)
    shown = [user for user in ("0", "1", "stranger") if "new" in ids(recommender.recommend(user))]
    assert shown == readers
