"""Dislikes, a lull, the network, and the reasons that a list gives."""

from collections import Counter

import numpy as np
import pytest

from recsys.events.records import Event
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.serve.blend import INPUTS, SOURCE_OF, Blend
from recsys.serve.network import Network
from recsys.serve.replies import Because
from recsys.training import versions
from tests.support.shop import LONG_AGO, ids

LIKENESS = {
    "tags": lambda shop, id: shop.put(id, tags=(id[:-1],)),
    "text": lambda shop, id: shop.put(id, title=f"{id[:-1]} news"),
    "embedding": lambda shop, id: None,
}


def stock(shop, source):
    items = [f"{topic}{number}" for topic in ("golf", "opera", "wine") for number in range(3)]
    for id in items:
        LIKENESS[source](shop, id)
    if source == "embedding":
        shop.publish({id: np.eye(3)[at // 3] for at, id in enumerate(items)})
    return shop.recommender()


@pytest.mark.parametrize("source", LIKENESS)
def test_a_dislike_lowers_what_is_like_the_item(shop, source):
    recommender = stock(shop, source)
    shop.crowd(golf1=30, opera1=25)
    assert ids(recommender.recommend("u", 2)) == ["golf1", "opera1"]
    shop.click("u", "golf0", action="dislike")
    opera, golf = recommender.recommend("u", 2, explain=True).items
    assert (opera.id, golf.id) == ("opera1", "golf1")
    assert golf.why["disliked"] == pytest.approx(-1, abs=1e-2)
    shop.click("u", "golf0", action="like")
    assert ids(recommender.recommend("u", 1)) == ["golf1"]


@pytest.mark.parametrize("source", LIKENESS)
def test_the_reason_names_the_item_that_led_to_it_and_not_the_last(shop, source):
    recommender = stock(shop, source)
    shop.click("u", "golf0", action="like")
    shop.click("u", "opera0")
    picks = {pick.id: pick for pick in recommender.recommend("u", explain=True).items}
    for id, cause in {"golf1": ("golf0", "like"), "opera2": ("opera0", "click")}.items():
        assert (picks[id].source, picks[id].because.id, picks[id].because.action) == (
            source,
            *cause,
        )


def test_a_rule_names_its_item_and_a_trend_names_none(shop, recommender):
    shop.crowd(P=30)
    for fan in range(5):
        shop.click(f"fan{fan}", "A", "B")
    shop.click("u", "A", "other")
    found = {p.id: (p.source, p.because) for p in recommender.recommend("u", explain=True).items}
    assert found == {"B": ("rules", Because("A", action="click")), "P": ("trending", None)}


@pytest.mark.parametrize("days", [0.5, 10, 1000])
def test_one_persons_clicks_after_a_lull_lead_nobodys_list(shop, recommender, days):
    shop.crowd(A=9, B=6, C=3)
    shop.send([Event("early", item, LONG_AGO + days * 86400) for item in ("odd", "C", "rare")])
    assert ids(recommender.recommend("u", 3)) == ["A", "B", "C"]


def test_a_network_reorders_the_list_and_the_parts_still_add_up(shop):
    random, items = np.random.default_rng(0), [f"i{number}" for number in range(80)]
    network = Network(random.normal(size=(len(INPUTS), 17)), *random.normal(size=(2, 17)))
    blend = Blend(networks=(("during", network),))
    vectors = Vectors(items, random.normal(size=(80, 4)).astype("f4"))
    info = Info("imported", ranking=blend.stored(), networks=blend.stored_networks())
    versions.publish(shop.settings, Model(info, vectors, vectors))
    for user in range(40):
        shop.click(f"u{user}", *random.choice(items, 6).tolist())
    shop.click("u0", "i1", action="dislike")
    recommender = shop.recommender()
    page = recommender.recommend("u0", 30, explain=True)
    assert [pick.score for pick in page.items] == sorted(
        (p.score for p in page.items), reverse=True
    )
    for pick in page.items:
        assert sum(pick.why.values()) == pytest.approx(pick.score, abs=1e-2)
        parts = Counter()
        for name, part in pick.why.items():
            parts.update({SOURCE_OF[name]: part} if name in SOURCE_OF else {})
        assert parts[pick.source] == max(parts.values())
        assert pick.because is None or parts[pick.source] > 0
    linear = recommender.recommend("u0", 30, ranking={"tags": 0}, explain=True)
    assert ids(linear) != ids(page)
    assert not any("like_last" in pick.why for pick in linear.items)


def test_slopes_are_the_networks_gradient_and_storage_goes_by_name():
    random = np.random.default_rng(1)
    network = Network(random.normal(size=(3, 5)), *random.normal(size=(2, 5)))
    inputs = random.normal(size=(20, 3))
    scores, slopes = network.scores_and_slopes(inputs)
    steps = [(network.scores_and_slopes(inputs + 1e-7 * e)[0] - scores) / 1e-7 for e in np.eye(3)]
    np.testing.assert_allclose(slopes, np.transpose(steps), atol=1e-5)
    later = Network.of(network.stored(["a", "b", "c"]), ["new", "c", "b", "a"])
    wider = np.column_stack([random.normal(size=20), inputs[:, ::-1]])
    np.testing.assert_allclose(later.scores_and_slopes(wider)[0], scores, atol=1e-3)
