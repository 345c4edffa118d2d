"""The console's search of a million generated items."""

import random
import string
import time
from contextlib import closing

import numpy as np

from recsys.events.items import Item
from recsys.serve.search import CatalogueSearch
from recsys.serve.state.sync import StateSync
from recsys.settings import load

ITEMS, STEP = 1_000_000, 50_000


def test_a_million_items(benchmark, site, figures):
    chance = random.Random(0)
    words = ["".join(chance.choices(string.ascii_lowercase, k=6)) for _ in range(5000)]
    titles = [" ".join(chance.choices(words, k=6)) for _ in range(ITEMS)]
    with closing(StateSync(load())) as sync:
        for start in range(0, ITEMS, STEP):
            with sync.lock:
                sync.state.edit([Item(str(n), 0, titles[n]) for n in range(start, start + STEP)])
        search = CatalogueSearch(sync)

        def cpu_ms(query):
            began = time.thread_time()
            _, count = search.find(query, 30)
            spent = time.thread_time() - began
            assert count == sum(all(word in each for word in query.split()) for each in titles)
            return 1000 * spent

        figures["The console's search of 1M items; CPU ms"][""] = {
            "a server's first": cpu_ms(words[0]),
            "one word": np.median([cpu_ms(word) for word in words[1:6]]),
            "two words": cpu_ms(" ".join(titles[0].split()[:2])),
            "one letter": cpu_ms("e"),
        }
        benchmark.pedantic(search.find, (words[0], 30))
