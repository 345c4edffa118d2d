"""A generated shop of a million items with ten properties each, kept in the user's cache.

It has 20,000 users with 15 clicks each, and a model of 64 dimensions. Properties are independent
of popularity and of the vectors.
"""

import shutil
import time
from contextlib import contextmanager

import numpy as np

from recsys.events.items import Item
from recsys.events.records import Event
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings import load
from recsys.store import connect
from recsys.store.jobs import FORMAT_VERSION
from recsys.training import versions
from tests.support.maven import CACHE
from tests.support.redis_servers import RedisServer
from tests.support.shop import Shop
from tests.support.site import Site

ITEMS, USERS, CLICKS, DIMENSIONS, CHANNELS = 1_000_000, 20_000, 15, 64, 20
FOLDER = CACHE / f"large-catalogue-{FORMAT_VERSION}"
_COUNTRIES = [["DE", "FR"], ["DE"], ["DE", "AT", "CH"], ["DE", "NL"], ["US"]]


def item(number, random, now):
    """Prices are uniform from 0 to 100. Nine in ten are in stock, and four in five sold in DE."""
    a, b, c, d, e = random
    properties = {
        "price": round(100 * a, 2),
        "in_stock": b < 0.9,
        "countries": tuple(_COUNTRIES[int(5 * c)]),
        "brand": f"brand {int(2000 * d)}",
        "family": f"f{number // 4}",
        "colour": ("red", "green", "blue", "black")[number % 4],
        "rating": round(1 + 4 * e, 1),
        "weight": number % 5000,
        "url": f"https://shop.example/products/{number}",
        "image": f"https://shop.example/images/{number}.jpg",
    }
    labels = (f"c{number % CHANNELS}",), (f"t{number % 1009}",)
    return Item(str(number), now, f"Product {number}", *labels, properties=properties)


def _fill(shop):
    random, now = np.random.default_rng(0), time.time()
    for start in range(0, ITEMS, 5000):
        draws = enumerate(random.random((5000, 5)).tolist(), start)
        shop.edit([item(number, each, now - 10**7 + number) for number, each in draws])
    appeal = random.lognormal(0, 2.5, ITEMS)
    clicked = random.choice(ITEMS, USERS * CLICKS, p=appeal / appeal.sum()).tolist()
    events = [
        Event(str(at % USERS), str(number), now - 10**6 + at, channel=f"c{number % CHANNELS}")
        for at, number in enumerate(clicked)
    ]
    for start in range(0, len(events), 10_000):
        shop.send(events[start : start + 10_000])
    # As in learnt vectors, a few directions hold most of the variance.
    matrix = random.standard_normal((ITEMS, DIMENSIONS), "f4") * 0.93 ** np.arange(DIMENSIONS)
    items = Vectors(list(map(str, range(ITEMS))), matrix.astype("f4"))
    users = Vectors(["0"], items.matrix[:1])
    versions.publish(shop.settings, Model(Info("imported"), items, users))


@contextmanager
def _opened(folder):
    with (
        RedisServer(folder / "redis", "rdbcompression no", aof=False) as redis,
        Shop(load(Site(folder / "site", redis_url=redis.url).variables())) as shop,
    ):
        yield shop


def build():
    if not (FOLDER / "done").exists():
        shutil.rmtree(FOLDER, ignore_errors=True)
        with _opened(FOLDER) as shop:
            _fill(shop)
            with connect(shop.settings, timeout=300) as patient:
                patient.client.save()
        (FOLDER / "done").touch()


def opened(folder):
    """A copy of the shop."""
    build()
    shutil.copytree(FOLDER, folder, dirs_exist_ok=True)
    return _opened(folder)
