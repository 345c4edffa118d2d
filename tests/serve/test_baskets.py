"""Baskets and repeats: what goes together, and what a customer buys again."""

from collections import Counter
from itertools import pairwise
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.events.records import Event
from recsys.serve.replies import Because
from recsys.serve.state.ranking_state import RankingState
from recsys.store import trends
from recsys.store.trends import Actions
from tests.support.shop import LONG_AGO, ids

DAY = 86400


def order(user, items, day=0, **fields):
    return [Event(user, item, LONG_AGO + day * DAY, "purchase", **fields) for item in items]


def orders(*baskets):
    return [line for at, items in enumerate(baskets) for line in order(f"c{at}", items)]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    st.lists(st.tuples(st.integers(0, 7), st.sampled_from("ABCDEF")), min_size=1, max_size=40),
    st.lists(st.integers(0, 40), max_size=5),
)
def test_neighbours_are_weighted_shares_of_baskets_however_the_lines_arrive(lines, cuts):
    state = RankingState()
    for start, stop in pairwise([0, *sorted(cuts), len(lines)]):
        if part := lines[start:stop]:
            numbers, items = map(list, zip(*part, strict=True))
            times = [number * 45.0 * DAY for number in numbers]
            state.observe(Actions(["u"] * len(part), items, items, times, list(map(str, numbers))))
            state.baskets.neighbours(state.items.row("A"))  # Fills the cache.
    baskets = {number: {item for n, item in lines if n == number} for number, _ in lines}
    baskets = {n: items for n, items in baskets.items() if "A" in items and len(items) > 1}
    weights = {n: 0.5 ** ((max(baskets) - n) / 2) / len(items) for n, items in baskets.items()}
    expected = Counter()
    for number, items in baskets.items():
        expected.update(
            dict.fromkeys(items - {"A"}, weights[number] / (sum(weights.values()) + 0.2))
        )
    rows, shares = state.baskets.neighbours(state.items.row("A"))
    found = {state.items.ids[row]: share for row, share in zip(rows, shares, strict=True)}
    assert found == pytest.approx(expected)


def test_the_order_of_the_lines_changes_no_list(shop):
    random, items = Random(0), [f"i{number}" for number in range(90)]
    shop.publish({item: [random.random() - 0.5 for _ in range(4)] for item in items})
    for item in items:
        shop.put(item, title=f"{random.choice('abc')} kit", tags=(random.choice("xyz"),))
    baskets = [random.sample(items, random.randint(2, 60)) for _ in range(30)]
    found = []
    for step in (1, -1):
        for key in shop.store.client.scan_iter("recsys:[tu]*"):
            shop.store.client.delete(key)
        shop.send(orders(*(basket[::step] for basket in baskets)))
        recommender = shop.recommender()
        pages = [recommender.recommend(f"c{number}") for number in range(30)]
        pages += [recommender.together(basket[:3][::step]) for basket in baskets]
        found.append([pick for page in pages for pick in page.items])
    assert [pick.id for pick in found[0]] == [pick.id for pick in found[1]]
    assert "baskets" in {pick.source for pick in found[0]}
    assert "rules" not in {pick.source for pick in found[0]}


def test_an_order_counts_at_once_for_carts_and_users_and_goes_with_its_user(shop, recommender):
    shop.crowd(popular=20)
    shop.put("tent", title="Tent")
    assert ids(recommender.together(["tent"], 1)) == ["popular"]
    shop.send([*order("ann", ["tent"], order_id="7"), *order("ann", ["pen"], order_id="8")])
    shop.send(order("ann", ["stove"], day=0.1, order_id="7"))
    [pick] = recommender.together(["tent"], 1, explain=True).items
    assert (pick.id, pick.source, pick.because) == ("stove", "baskets", Because("tent", "Tent"))
    assert (
        "bought_with"
        not in recommender.together(["tent"], among=["pen"], explain=True).items[0].why
    )
    shop.click("bob", "tent", action="purchase")
    shop.click("bob", "tent", "popular")
    [pick] = recommender.recommend("bob", 1, explain=True).items
    assert (pick.id, pick.because) == ("stove", Because("tent", "Tent", "purchase"))
    trends.forget(shop.store, "ann")
    assert "stove" not in ids(shop.recommender().together(["tent"], fill=False))


def test_a_customers_repeated_items_still_make_baskets(shop, recommender):
    shop.send([*order("u", ["A"]), *order("u", ["B"], 1), *order("u", "AB", 2)])
    [pick] = recommender.together(["A"], 1, explain=True).items
    assert (pick.id, "bought_with" in pick.why) == ("B", True)


def test_what_was_bought_with_the_whole_cart_leads(shop, recommender):
    shop.send(orders(*["ABx", "Ayp", "Byq"] * 3))
    shop.crowd(x=2)
    assert ids(recommender.together(["A", "B"], 1)) == ["x"]
    assert ids(recommender.together(["A"], 1)) == ["y"]


def test_buying_again_goes_by_how_often_and_how_lately_even_in_a_cut_profile(shop, recommender):
    shop.crowd(popular=20)
    for day, items in enumerate(
        [["often", "once"] + ["once"] * 5, ["often"], ["often"], ["lately"]]
    ):
        shop.send(order("u", items, day))
    shop.send([Event("u", "viewed", LONG_AGO + 4 * DAY + at) for at in range(3000)])
    assert ids(recommender.recommend("u", seen="only")) == ["often", "lately", "once", "viewed"]
    [pick] = recommender.recommend("u", 1, seen="allow", explain=True).items
    assert (pick.source, pick.because) == ("repeats", Because("often", action="purchase"))
    assert ids(recommender.recommend("u")) == ["popular"]


@pytest.mark.parametrize("action", ["refund", "purchase"])
def test_only_a_whole_refund_takes_an_item_off_buy_again(shop, recommender, action):
    shop.send(order("u", ["partly", "wholly", "in two"], value=24.0))
    refunds = [("partly", -2.0), ("wholly", -24.0), ("in two", -4.0), ("in two", -20.0)]
    shop.send([Event("u", item, LONG_AGO + DAY, action, value=value) for item, value in refunds])
    assert ids(recommender.recommend("u", seen="only")) == ["partly"]
