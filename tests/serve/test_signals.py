"""Popularity and rules against a plain recount, however the actions are cut into batches."""

from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.events.records import Event
from recsys.serve.history import user_history
from recsys.serve.state.ranking_state import RankingState
from recsys.store import trends
from recsys.store.profiles import Action
from recsys.store.trends import Actions
from tests.support.processes import wait_until

SECONDS = np.array([300, 1800, 10800, 86400, 7 * 86400, 60 * 86400, 3650 * 86400])
LOGS = st.lists(
    st.tuples(
        st.sampled_from("uvw"),
        st.sampled_from("ABCDEFGHIJ"),
        st.integers(0, 5000) | st.integers(-(10**9), 4 * 10**9),
    ),
    min_size=1,
    max_size=40,
    unique_by=lambda action: action[2],
)


def site_of(*batches):
    site = RankingState()
    for batch in filter(None, batches):
        users, items, times = map(list, zip(*batch, strict=True))
        site.observe(Actions(users, items, ["c"] * len(users), times))
    return site


def firsts(log):
    found = {}
    for user, item, time in sorted(log, key=lambda action: action[2]):
        found.setdefault((user, item), time)
    return found


def both_ways(log, cuts):
    """In one shuffled batch, as at a start, and in several in order, as when following."""
    ordered = sorted(log, key=lambda action: action[2])
    edges = pairwise([0, *sorted(cuts), len(log)])
    return site_of(log), site_of(*(ordered[start:stop] for start, stop in edges))


@settings(max_examples=60, derandomize=True, deadline=None)
@given(LOGS, st.lists(st.integers(0, 40), max_size=5))
def test_counts_decay_as_defined_over_any_span_of_time(log, cuts):
    counted, expected = firsts(log), defaultdict(float)
    for (_, item), time in counted.items():
        expected[item] += 0.5 ** ((max(counted.values()) - time) / SECONDS)
    for site in both_ways(log, cuts):
        counts = np.exp2(site.popularity.logs(site.items.find(list(expected))))
        np.testing.assert_allclose(counts, list(expected.values()), rtol=1e-6, atol=1e-300)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(LOGS, st.lists(st.integers(0, 40), max_size=5))
def test_rules_weigh_the_next_and_last_five_items_by_distance(log, cuts):
    histories, expected = defaultdict(list), Counter()
    for (user, item), time in firsts(log).items():
        for distance, (earlier, then) in enumerate(histories[user][::-1][:5], 1):
            weight = (0.2 if time - then > 1800 else 1) / distance
            expected.update({(item, 1): weight} if earlier == "A" else {})
            expected.update({(earlier, 2): weight} if item == "A" else {})
        histories[user].append((item, time))
    total = sum(expected.values()) + 15
    for site in both_ways(log, cuts):
        rows, _ = site.rules.tally(site.items.find("A").tolist(), [0], np.ones(3))
        sums = np.ndenumerate(site.rules.sums(rows, total))
        found = {(site.items.ids[rows[at]], signal): n for (at, signal), n in sums if n and signal}
        assert found == pytest.approx(expected)


def test_the_leaders_stay_exact_as_batches_arrive():
    random = np.random.default_rng(1)
    items = (random.zipf(1.2, 6000) + np.arange(6000) // 20) % 900
    log = [(f"u{at}", str(item), at * 7.0) for at, item in enumerate(items)]
    site = site_of(*(log[start : start + 40] for start in range(0, len(log), 40)))
    logs = site.popularity.logs(np.arange(len(site.items.ids)))
    for column in range(len(SECONDS)):
        most_popular = site.most_popular.at(column)
        assert sorted(logs[most_popular, column]) == sorted(logs[:, column])[-len(most_popular) :]


def test_seen_is_the_last_5000_items_by_time():
    actions = [Action(str(number), number) for number in reversed(range(5010))]
    seen = user_history("u", [*actions, Action("3", 9999)]).seen
    assert list(seen) == ["3", *map(str, range(5009, 10, -1))]


def trending(recommender):
    return {each.id: each.score for each in recommender.trending("default", fill=False).items}


def test_a_rating_trends_if_it_is_over_half_of_the_scale_that_the_ratings_show(shop, recommender):
    def rate(value):
        for user in "uvw":
            shop.click(user, f"rated {value}", action="rate", value=value)

    rate(1)
    assert trending(recommender).keys() == {"rated 1"}
    rate(3)
    wait_until(lambda: trending(recommender).keys() == {"rated 3"}, timeout=10)
    rate(8)
    wait_until(lambda: trending(recommender).keys() == {"rated 8"}, timeout=10)
    rate(4)
    assert trending(recommender) == pytest.approx(trending(shop.recommender()))
    shop.send([Event("x", "clicked", 1, action="rate", value=2), Event("x", "clicked", 2)])
    assert trending(recommender).keys() == {"rated 8", "clicked"}


def test_after_an_erasure_a_running_server_has_the_trends_of_a_new_one(shop, recommender):
    shop.crowd(a=3, b=2)
    assert list(trending(recommender)) == ["a", "b"]
    trends.forget(shop.store, {"a-0", "a-1"})
    after = trending(shop.recommender())
    assert list(after) == ["b", "a"]
    wait_until(lambda: trending(recommender) == after, timeout=10)
