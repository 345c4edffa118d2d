"""Content: its neighbours on a real shop, a new article's first readers, and its costs."""

import os
import time
from pathlib import Path
from random import Random
from statistics import median

import duckdb
import numpy as np
import psutil
import pytest
from msgspec import structs
from scipy.sparse import csr_matrix

from bench.support.targets import at_least, at_most
from recsys.content import terms
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.settings import load
from recsys.settings.text import Text
from recsys.store import catalogue
from tests.support.headlines import first_showings
from tests.support.processes import wait_until
from tests.support.shop import Shop, ids

pytestmark = pytest.mark.timeout(1800)

MODEL = "Xenova/all-MiniLM-L6-v2"
ITEMS, USERS = 1_000_000, 20_000


@pytest.fixture
def model():
    return None


@pytest.fixture
def shop(site, model):
    with Shop(structs.replace(load(), text=Text(model))) as opened:
        yield opened


def wait_for_the_encoder(shop):
    client = shop.store.client
    if shop.settings.text.model:
        wait_until(
            lambda: (
                client.hlen("recsys:encodings:vectors") == client.hlen("recsys:catalogue:items")
                and not client.exists("recsys:encodings:lease")
            )
        )


@pytest.fixture(scope="module")
def retail():
    """Titles by stock code, and the ten most co-bought of each code that has 50 orders.

    Co-buying is the cosine between two items' sets of orders, over orders of up to 100 lines.
    """
    folder = Path(os.environ.get("RECSYS_TEST_DATA", "")) / "retail"
    if not folder.is_dir():
        pytest.skip("RECSYS_TEST_DATA has no retail/")
    lines = duckdb.sql(
        """SELECT InvoiceNo, StockCode, min(Description) FROM read_csv(?, all_varchar = true)
        WHERE Quantity::INT > 0 AND UnitPrice::DOUBLE > 0 AND StockCode ~ '[0-9].*'
            AND InvoiceDate < '2011-09-17' GROUP BY ALL ORDER BY ALL""",
        params=[f"{folder}/*.csv"],
    ).fetchall()
    orders = np.unique([line[0] for line in lines], return_inverse=True)[1]
    codes, items = np.unique([line[1] for line in lines], return_inverse=True)
    baskets = csr_matrix((np.ones(len(lines)), (orders, items)))
    asked = np.flatnonzero(np.bincount(items) >= 50)
    baskets = baskets[np.flatnonzero(np.bincount(orders) <= 100)]
    cosines = (baskets[:, asked].T @ baskets).toarray() / np.sqrt(baskets.sum(axis=0).A + 1e-9)
    cosines[range(len(asked)), asked] = 0
    wanted = codes[np.argsort(-cosines, axis=1, kind="stable")[:, :10]].tolist()
    titles = {code: title for _, code, title in lines}
    return titles, dict(zip(codes[asked].tolist(), wanted, strict=True))


@pytest.mark.parametrize(("model", "aim", "reached"), [(None, 0.26, 0.278), (MODEL, 0.28, 0.287)])
def test_neighbours_by_title_are_bought_together(shop, retail, figures, model, aim, reached):
    titles, wanted = retail
    recommender = shop.recommender()
    recommender.edit([Item(code, time.time(), title) for code, title in titles.items()])
    wait_for_the_encoder(shop)
    hits = [len({*ids(recommender.similar(code))} & {*best}) for code, best in wanted.items()]
    share = np.mean(hits) / 10
    figures["Similar items that are co-bought"][model or "words"] = {"%": 100 * share}
    at_least("the share that is co-bought", share, aim, reached, noise=0.03)


@pytest.mark.parametrize("model", [None, MODEL])
def test_a_new_articles_first_readers(shop, figures, model):
    showings = first_showings(
        shop, shop.recommender(), rounds=4, settle=lambda: wait_for_the_encoder(shop)
    )
    share = np.concatenate(showings).mean()
    figures["A new article's first showings"][model or "words"] = {
        "% to its topic's readers": 100 * share,
        "showings, median": median(map(len, showings)),
        "showings, least": min(map(len, showings)),
    }
    at_least("the share to its topic's readers", share, 0.8, reached=0.98, noise=0.1)


def generated(count, words, now):
    """Batches of items with a title of 8 words and a text of `words`, by Zipf's law."""
    random = np.random.default_rng(0)
    letters = random.integers(97, 123, (200_000, 10), np.uint8)
    lengths = np.log2(np.arange(len(letters)) + 4).astype(int).clip(max=10)
    vocabulary = np.array(
        [word[:length].tobytes().decode() for word, length in zip(letters, lengths, strict=True)],
        object,
    )
    for start in range(0, count, 2000):
        ranks = (len(vocabulary) ** random.random((2000, 8 + words))).astype(int) - 1
        yield [
            Item(
                str(id), now - 60 * (count - id), " ".join(row[:8]), text=" ".join(row[8:]) or None
            )
            for id, row in enumerate(vocabulary[ranks].tolist(), start)
        ]


def micros(calls, rounds=1500):
    """The median time of each call. They take turns, so that all meet the same disturbances."""
    times, random = {name: [] for name in calls}, Random(0)
    for _ in range(rounds):
        for name, call in calls.items():
            number, started = random.randrange(10**9), time.perf_counter()
            call(number)
            times[name].append(time.perf_counter() - started)
    return {name: 1e6 * median(each) for name, each in times.items()}


def fill(shop):
    """Items with text, and readers who favour the newest. Gives the CPU seconds of the puts."""
    now, seconds = time.time(), 0
    for batch in generated(ITEMS, 80, now - 86400):
        started = time.process_time()
        catalogue.apply(shop.store, batch)
        seconds += time.process_time() - started
    random = np.random.default_rng(0)
    read = ITEMS - (ITEMS ** random.random((USERS, 10))).astype(int)
    shop.send(
        [
            Event(str(user), str(item), now - random.uniform(0, 86400))
            for user, items in enumerate(read.tolist())
            for item in items[: 1 + user % 10]
        ]
    )
    shop.publish({str(item): random.standard_normal(64) for item in np.unique(read)})
    return seconds


def serve(shop, figures, monkeypatch):
    process, client = psutil.Process(), shop.store.client
    with monkeypatch.context() as patch:
        patch.setattr(terms, "words", lambda text: pytest.fail("a restart encoded an item"))
        memory, started = process.memory_info().rss, time.perf_counter()
        recommender = shop.recommender()
    figures[f"{ITEMS:,} items with text"]["a restart"] = {
        "seconds": time.perf_counter() - started,
        "server MB": (process.memory_info().rss - memory) / 1e6,
        "Redis MB": client.memory_usage("recsys:catalogue:items", samples=10_000) / 1e6,
    }

    def recommend(factor):
        return lambda n: recommender.recommend(n % USERS, ranking={"text": factor})

    table, calls = (
        figures["Microseconds a call, with text"],
        {"": recommend(1), "text off": recommend(0)},
    )
    table["recommend"] = micros(calls)
    table["similar, no clicks"] = micros({"": lambda n: recommender.similar(n % (ITEMS // 2))}, 300)
    new = next(generated(2000, 80, time.time()))[-50:]
    recommender.edit([structs.replace(item, id=f"new-{item.id}") for item in new])
    table["recommend, 50 brand-new items"] = micros(calls)
    cost = table["recommend"][""] / table["recommend"]["text off"]
    at_most("the time with content over that without", cost, 1.1, reached=1.11, noise=0.1)


def test_a_large_catalogue_with_text(shop, figures, monkeypatch):
    figures[f"{ITEMS:,} items with text"]["the puts, in CPU time"] = {"seconds": fill(shop)}
    serve(shop, figures, monkeypatch)
