"""`Recommender` over 100,000 items and a million users, each request for another user."""

import time
from random import Random

import numpy as np
import psutil
import pytest

from bench.api.large_site import ITEMS, USERS, running
from bench.support.targets import at_most
from recsys import Recommender
from recsys.demo.generate.news import FIRST_ITEM
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.settings import load
from recsys.store.keys import ranking as keys
from tests.support.shop import Shop

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    with (
        running(tmp_path_factory.mktemp("large")) as api,
        Shop(load(api.site.variables())) as opened,
    ):
        api.server.stop()
        yield opened


@pytest.fixture(scope="module")
def recommender(shop, figures):
    memory, started = psutil.Process().memory_info().rss, time.perf_counter()
    with Recommender(shop.settings) as opened:
        seconds = time.perf_counter() - started
        megabytes = (psutil.Process().memory_info().rss - memory) >> 20
        figures["Starting a Recommender"][""] = {"seconds": seconds, "MB": megabytes}
        yield opened


@pytest.fixture
def measure(benchmark, figures):
    def run(name, call, before=lambda _: None, rounds=1000):
        users = iter(Random(name).sample(range(USERS), rounds + 50))

        def setup():
            before(user := str(next(users)))
            return (user,), {}

        benchmark.pedantic(call, setup=setup, rounds=rounds, warmup_rounds=50)
        micros = np.array(benchmark.stats.stats.data) * 1e6
        row = {"mean": micros.mean(), "median": np.median(micros), "p99": np.quantile(micros, 0.99)}
        figures["Microseconds a call"][name] = row

    return run


def item(user):
    return str(FIRST_ITEM + int(user) % ITEMS)


CALLS = {
    "recommend": lambda r, user, _: r.recommend(user),
    "recommend, unknown user": lambda r, user, _: r.recommend("x" + user),
    "recommend, n=100": lambda r, user, _: r.recommend(user, 100),
    "recommend, one channel": lambda r, user, a: r.recommend(user, channel=a.channels[0]),
    "recommend, one tag": lambda r, user, a: r.recommend(user, tag=a.tags[0]),
    "recommend, capped": lambda r, user, _: r.recommend(user, ranking={"max_per_tag": 3}),
    "recommend, source=tags": lambda r, user, _: r.recommend(user, source="tags"),
    "similar": lambda r, user, _: r.similar(item(user)),
    "hot": lambda r, _, a: r.hot(a.channels[0]),
    "trending": lambda r, _, a: r.trending(a.channels[0]),
    "new": lambda r, _, a: r.new(a.channels[0]),
}


def test_a_bare_get(shop, measure):
    measure("one GET by redis-py", lambda user: shop.store.client.get(keys.profile_name(user)))


@pytest.mark.parametrize("name", CALLS)
def test_a_list(recommender, measure, name):
    articles = [recommender.item(item(number)) for number in range(50)]
    assert len(CALLS[name](recommender, "1", articles[0]).items) >= 10
    measure(name, lambda user: CALLS[name](recommender, user, articles[int(user) % 50]))


@pytest.mark.parametrize("length", [50, 500, 5000])
def test_a_long_history(shop, recommender, measure, length):
    random, users = Random(0), [f"{length}-{number}" for number in range(50)]
    history = [(user, at) for user in users for at in range(length)]
    shop.send(
        [Event(user, item(random.randrange(ITEMS)), time.time() - at) for user, at in history],
        ["profiles"],
    )
    measure(
        f"recommend, {length} seen",
        lambda user: recommender.recommend(users[int(user) % 50]),
        rounds=500,
    )


def test_the_first_list_after_a_click(shop, recommender, measure):
    def click(user):
        shop.send([Event(user, item(user), time.time())], ["profiles", "trends"])

    measure("recommend, just after a click", recommender.recommend, click, 500)


def test_the_first_list_after_an_edit(shop, recommender, measure):
    def hide(user):
        shop.edit([Item(item(user), time.time(), hidden=True)])

    measure("recommend, just after a takedown", recommender.recommend, hide, 200)


def test_the_size_of_the_window(shop, figures):
    client = shop.store.client
    size = sum(client.memory_usage(name, samples=0) for name in client.keys("recsys:trends:*"))
    figures["Redis memory"]["the window of actions"] = {"MB": size / 1e6}
    at_most("the size in MB", size / 1e6, 50)
