"""Filters over a million items, while 100 prices and stocks change a second.

Each time is the mean of whole `Recommender` calls, with their trip to Redis and the edits that
they take in. The cases take turns, so that all meet the same noise.
"""

import time
from collections import defaultdict
from random import Random

import numpy as np
import psutil
import pytest

from bench.ranking import large_catalogue
from bench.ranking.large_catalogue import CHANNELS, ITEMS, USERS
from recsys import Recommender
from recsys.events.items import Item

pytestmark = pytest.mark.timeout(1800)

_random = Random(0)
THREE_TERMS = "in_stock AND 'DE' IN countries AND price < "


def below(low, high):
    return {"filter": "price < $max", "var": {"max": _random.uniform(low, high)}}


def among(**options):
    return {"among": list(map(str, _random.sample(range(ITEMS), 500))), **options}


CASES = {
    "unfiltered": dict,
    "three terms, 50% pass": lambda: {"filter": THREE_TERMS + "69.4"},
    "three terms, 0.1% pass": lambda: {"filter": THREE_TERMS + "0.14"},
    "price < $max, 50% pass": lambda: below(45, 55),
    "price < $max, 5% pass": lambda: below(4.5, 5.5),
    "price < $max, 1% pass": lambda: below(0.9, 1.1),
    "price < $max, 0.1% pass": lambda: below(0.09, 0.11),
    "among 500, all returned": among,
    "among 500, n=10": lambda: among(n=10),
    "distinct=family": lambda: {"distinct": "family"},
    "unfiltered, n=500": lambda: {"n": 500},
}
LISTS = {
    "recommend": lambda r, user, options: r.recommend(user, **options),
    "recommend, no model": lambda r, user, options: r.recommend(
        user, ranking={"embedding": 0}, **options
    ),
    "similar": lambda r, user, options: r.similar(user, **options),
    "trending": lambda r, user, options: r.trending(f"c{CHANNELS - 1}", **options),
    "hot": lambda r, user, options: r.hot(f"c{CHANNELS - 1}", **options),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with large_catalogue.opened(tmp_path_factory.mktemp("catalogue")) as opened:
        yield opened


@pytest.fixture(scope="module")
def recommender(shop, figures):
    def resident():
        return psutil.Process().memory_info().rss / ITEMS

    before, started = resident(), time.perf_counter()
    with Recommender(shop.settings) as opened:
        loaded, seconds = resident(), time.perf_counter() - started
        opened.recommend("1", filter=THREE_TERMS + "1")
        first = time.perf_counter() - started - seconds
        state = opened._sync.state.catalogue
        stored = shop.store.client.memory_usage("recsys:catalogue:items", samples=10_000)
        packed = np.mean([item.packed.__sizeof__() for item in state.by_row.values()])
        figures["Bytes an item"][""] = {
            "server, with model and actions": loaded - before,
            "of which properties": packed,
            "three columns": sum(c.data.nbytes for c in state.columns.built.values()) / ITEMS,
            "Redis": stored / ITEMS,
        }
        figures["Seconds"][""] = {"to start": seconds, "first filter, three columns": first}
        yield opened


def measure(shop, call, cases=CASES, clock=time.perf_counter, turns=4, calls=40):
    """Mean microseconds by case, after a turn to warm up."""
    micros, edited = defaultdict(list), time.perf_counter()
    for turn in range(turns + 1):
        for name, options in cases.items():
            for _ in range(calls):
                while edited + 0.01 < time.perf_counter():
                    edited += 0.01
                    change = {"price": _random.uniform(0, 100), "in_stock": _random.random() < 0.9}
                    shop.edit([Item(str(_random.randrange(ITEMS)), time.time(), properties=change)])
                arguments, started = (str(_random.randrange(USERS)), options()), clock()
                page = call(*arguments)
                micros[name] += [(clock() - started) * 1e6] if turn else []
                assert page.items
                assert not page.degraded
    return {name: np.mean(each) for name, each in micros.items()}


@pytest.mark.parametrize("name", LISTS)
def test_a_filtered_list(shop, recommender, figures, name):
    means = measure(shop, lambda user, options: LISTS[name](recommender, user, options))
    for case, mean in means.items():
        row = figures["Microseconds a list, and as a multiple of the first row"]
        row.setdefault(case, {})[name] = f"{mean:,.0f} ({mean / means['unfiltered']:.2f})"
