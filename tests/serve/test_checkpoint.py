"""A start from the caches gives the lists of a start without them."""

import time
from random import Random

import numpy as np
import pytest

from recsys import Recommender, mapped
from recsys.events.items import Item
from recsys.serve.state import item_rows, sync
from recsys.store import catalogue
from recsys.training import versions
from tests.support.processes import wait_until
from tests.support.shop import LONG_AGO, ids

WORDS = ["red", "green", "wool", "cotton", "hat", "scarf", "glove", "boot"]
REQUESTS = (
    {},
    {"channel": "c1"},
    {"tag": "t2", "explain": True},
    {"filter": "price < 50 AND 'DE' IN countries", "fields": ["price", "brand"]},
    {"filter": "brand <> 'b1'", "source": "text"},
    {"distinct": "brand"},
)


@pytest.fixture(autouse=True)
def few_items_are_many(monkeypatch):
    monkeypatch.setattr(mapped, "MANY_ITEMS", 40)


def edit(shop, numbers, seed):
    random = Random(seed)

    def item(number):
        properties = {"price": random.randrange(100), "brand": f"b{random.randrange(30)}"}
        properties["countries"] = tuple(random.sample(["DE", "FR", "US"], 2))
        labels = (f"c{random.randrange(3)}",), (f"t{random.randrange(5)}", f"t{number % 7}")
        title, vector = " ".join(random.sample(WORDS, 3)), (random.random(), random.random())
        more = {"hidden": random.random() < 0.2, "vector": vector if number % 2 else None}
        return Item(str(number), LONG_AGO + seed, title, *labels, properties=properties, **more)

    shop.edit(list(map(item, numbers)))


def lists(recommender):
    found = []
    for options in REQUESTS:
        first = recommender.recommend("u0", 5, **options)
        second = recommender.recommend("u0", 50, cursor=first.cursor, **options)
        assert first.items and not first.degraded
        found += [(item.id, item.title, item.properties) for item in first.items + second.items]
    return found, ids(recommender.similar("3")), recommender.search.find("wool", 100)


def started(shop):
    with Recommender(shop.settings) as recommender:
        return lists(recommender), recommender._sync.state.checkpoint is not None


def without_caches(shop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(mapped, "MANY_ITEMS", 10**9)
        return started(shop)[0]


@pytest.fixture
def filled(shop):
    edit(shop, range(100), seed=1)
    for user in range(20):
        shop.click(f"u{user}", *map(str, Random(user).sample(range(110), 6)))
    vectors = np.random.default_rng(0).normal(size=(120, 4))
    shop.publish({str(number): vector for number, vector in enumerate(vectors)})
    return shop


def test_edits_and_takedowns_since_a_checkpoint_hold_from_the_first_list(filled, site, monkeypatch):
    def written():
        return [path.stat().st_mtime_ns for path in sorted(site.home.glob("cache/*/*/items"))]

    assert started(filled) == (without_caches(filled, monkeypatch), True)
    assert len(before := written()) == 2
    for seed, numbers, rewritten in ((2, range(90, 110), False), (3, range(30, 130, 2), True)):
        edit(filled, numbers, seed)
        assert started(filled) == (without_caches(filled, monkeypatch), True)
        assert (written() != before) == rewritten


def test_a_damaged_cache_is_made_again(filled, site):
    expected = started(filled)
    for path in site.home.glob("cache/*/*/items"):
        path.write_bytes(path.read_bytes().replace(b"wool", b"silk")[:-1])
    assert started(filled) == expected


def test_a_checkpoint_does_not_outlive_the_catalogue_in_redis(filled, site):
    started(filled)
    site.redis.flushdb()
    catalogue.apply(filled.store, [Item(f"n{number}", LONG_AGO) for number in range(50)])
    assert filled.recommender().item("1") is None


def test_a_running_server_moves_to_a_new_checkpoint(filled, monkeypatch):
    monkeypatch.setattr(sync, "_CHECKPOINT_SECONDS", 0)
    recommender = filled.recommender()
    first = recommender._sync.state.checkpoint
    edit(filled, range(50, 150), seed=2)
    wait_until(lambda: recommender._sync.state.checkpoint is not first)
    recommender.edit([Item(ids(recommender.recommend("u0"))[0], time.time(), hidden=True)])
    assert lists(recommender) == without_caches(filled, monkeypatch)


def test_ids_that_share_a_hash_keep_their_own_rows(monkeypatch):
    monkeypatch.setattr(item_rows, "item_hash", len)
    stored, restored = item_rows.ItemRows(), item_rows.ItemRows()
    stored.add(["a", "bb", "c", "dd", "eee"])
    restored.restore(stored.dump())
    assert restored.add(["ff"]).tolist() == [6]
    asked = ["dd", "x", "a", "ff", "c", "", "bb", "eee", "long", "dd"]
    assert restored.find(asked).tolist() == [4, 0, 1, 6, 3, 0, 2, 5, 0, 4]


def test_a_rollback_leaves_the_caches_of_its_model(filled, site, monkeypatch):
    monkeypatch.setattr("recsys.serve.state.warming.MANY_ITEMS", 40)

    def caches():
        return sorted(site.home.glob("cache/*/*"))

    filled.publish({str(number): [1.0, number] for number in range(120)})
    versions.rollback(filled.settings)
    before = caches()
    started(filled)
    assert caches() == before
