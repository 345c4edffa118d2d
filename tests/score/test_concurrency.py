"""Threads and forks."""

import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np

from recsys.score import Filter, Index
from tests.score.oracle import assert_same


@contextmanager
def repeating(*tasks):
    """Runs each task again and again on a thread of its own."""
    stop = threading.Event()

    def repeat(task):
        task()
        while not stop.is_set():
            task()

    with ThreadPoolExecutor(len(tasks)) as pool:
        running = [pool.submit(repeat, task) for task in tasks]
        try:
            yield
        finally:
            stop.set()
    for each in running:
        each.result()


def test_a_search_sees_all_of_an_upsert_or_none(rng):
    index = Index(rng.random((3000, 8)), metric="dot")
    query, hidden = np.eye(8)[0], Filter(range(100))
    index.upsert(range(300), np.full((300, 8), 2))

    def search():
        ids, scores = index.search(query, 200, exclude=hidden)
        assert ids.tolist() == list(range(100, 300))
        assert len(set(scores)) == 1

    with repeating(search, search):
        for value in range(3, 150):
            index.upsert(range(300), np.full((300, 8), value))
            index.remove(rng.integers(300, 3000, 20))


def test_a_child_forked_amid_searches_and_upserts_can_do_both(rng):
    rows = rng.standard_normal((20_000, 32))
    index = Index(rows)
    expected = index.search(rows[:64], threads=2)

    def child():
        index.upsert([0], rows[:1])
        assert_same(index.search(rows[:64], threads=2), expected)

    def upsert():
        index.upsert(range(500), rows[:500])

    with repeating(lambda: index.search(rows[:64], threads=2), upsert):
        for _ in range(10):
            process = multiprocessing.get_context("fork").Process(target=child)
            process.start()
            process.join(60)
            process.kill()
            assert process.exitcode == 0
