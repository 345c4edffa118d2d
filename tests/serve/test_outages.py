import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys.errors import UnavailableError
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.logs.producers import edits_producer
from recsys.serve.state import sync
from recsys.settings import load
from recsys.store import trends
from tests.support.processes import wait_until
from tests.support.shop import LONG_AGO, Shop, ids


@pytest.fixture
def shop(site, own_redis):
    with Shop(load({"RECSYS_REDIS_URL": own_redis.url}, site.folder)) as opened:
        yield opened


def test_with_redis_down_lists_come_from_memory_and_takedowns_hold(shop, recommender, own_redis):
    shop.crowd(A=5, B=4, C=3, D=1)
    shop.put(*"DCBA", published=LONG_AGO)
    shop.put("A", hidden=True)
    shop.click("u", "B")
    assert ids(recommender.recommend("u")) == ["C", "D"]
    own_redis.kill()
    assert not recommender.edit([Item("C", time.time(), hidden=True)])
    lists = (recommender.hot, recommender.trending, recommender.new)
    for page in (
        recommender.recommend("u"),
        recommender.similar("A"),
        *(f("default") for f in lists),
    ):
        assert (set(ids(page)), page.degraded) == ({"B", "D"}, True)
    assert recommender.failures == {"redis": 5}
    with pytest.raises(UnavailableError):
        shop.recommender().recommend("u")
    own_redis.start()
    wait_until(lambda: not recommender.degraded)
    page = recommender.recommend("u")
    assert (ids(page), page.degraded) == (["D"], False)


def test_with_redis_down_a_takedown_that_is_only_in_the_log_holds(shop, recommender, own_redis):
    shop.crowd(A=2, B=1)
    assert ids(recommender.recommend("u")) == ["A", "B"]
    own_redis.kill()
    edits_producer(shop.settings).append([Item("A", time.time(), hidden=True)])
    wait_until(lambda: ids(recommender.recommend("u")) == ["B"], timeout=10)
    edits_producer(shop.settings).append([Item("B", time.time(), hidden=True)])
    wait_until(lambda: ids(recommender.recommend("u")) == [], timeout=10)


def test_an_emptied_redis_is_followed_afresh_but_revives_nothing(shop, recommender, own_redis):
    shop.crowd(A=5, B=4)
    shop.put("A", hidden=True)
    assert ids(recommender.trending("default")) == ["B"]
    own_redis.client.flushall()
    shop.crowd(A=50, C=1)
    wait_until(lambda: ids(recommender.trending("default")) == ["C"])


def test_a_redis_that_lost_its_last_writes_is_followed_again(shop, recommender, own_redis):
    shop.crowd(A=2)
    earlier = {key: own_redis.client.dump(key) for key in own_redis.client.keys("recsys:trends:*")}
    shop.crowd(lost=3)
    assert ids(recommender.trending("default")) == ["lost", "A"]
    for key, value in earlier.items():
        own_redis.client.restore(key, 0, value, replace=True)
    shop.crowd(kept=30)
    wait_until(lambda: ids(recommender.trending("default")) == ["kept", "A"])


def test_a_history_that_arrives_backwards_ends_up_paired_in_order(shop, recommender):
    shop.send([Event(user, "B", LONG_AGO + 9000) for user in "uv"])
    for at, item in reversed(list(enumerate("ABC"))):
        shop.send([Event("fan", item, LONG_AGO + at)])
        recommender.recommend("u")
    wait_until(lambda: ids(recommender.recommend("u", source="rules")) == ["C", "A"])


def test_swaps_floods_and_takedowns_under_load_fail_no_request(shop, recommender, monkeypatch):
    monkeypatch.setattr(sync, "_BACKLOG", 100)
    monkeypatch.setattr(trends, "WINDOW", 2000)
    names = [f"i{number}" for number in range(60)]
    shop.crowd(**dict.fromkeys(names, 2))
    shop.click("u", "i59")
    hidden, done = ["i59"], threading.Event()

    def hammer():
        models = set()
        while not done.wait(0.001):
            barred, page = set(hidden), recommender.recommend("u", 40)
            assert (len(page.items), page.degraded, barred & set(ids(page))) == (40, False, set())
            models.add(page.model)
        return models

    with ThreadPoolExecutor(3) as pool:
        clients = [pool.submit(hammer) for _ in range(3)]
        try:
            for turn in range(5):
                shop.crowd(**{f"new{turn}-{number}": 3 for number in range(500)})
                vectors = {name: [1, at, *[turn] * turn] for at, name in enumerate(names[turn:])}
                shop.publish(vectors, recommender=recommender)
                top = ids(recommender.recommend("u"))[0]
                shop.put(top, hidden=True)
                hidden.append(top)
        finally:
            done.set()
        assert len(set().union(*(client.result() for client in clients))) >= 4
