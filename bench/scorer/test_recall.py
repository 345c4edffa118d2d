"""`Index.search(recall=...)` beside the faster of faiss's HNSW and ScaNN's tree, on one thread.

Each peer gets the least effort at which it reaches a recall on the very queries that are timed.
Ours is only told the recall.
"""

import shelve
from bisect import bisect_left
from functools import lru_cache, partial
from statistics import median
from time import perf_counter

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from bench.scorer.approximate_peers import approximate_peers, cache_path
from bench.scorer.peers import libraries
from bench.scorer.rows import MOST_QUERIES, metric, rows_and_queries
from bench.scorer.timing import measure
from bench.support.targets import at_least
from recsys.score import Filter, Index

K, RECALL = 10, 0.95
#: With the lead in the manual.
MATRICES = {
    ("text", 58_000, 384): 1.7,
    ("clustered", 100_000, 128): 1.9,
    ("clustered", 1_000_000, 64): 3.3,
    ("als", 100_000, 128): 4.1,
    ("als", 1_000_000, 64): 8.3,
}


@lru_cache(maxsize=1)
def kth_scores(matrix):
    """By float64 brute force."""
    rows, queries = rows_and_queries(*matrix, MOST_QUERIES)
    path = cache_path(rows, f"kth-{K}.npy")
    if not path.exists():
        columns = rows.T.astype(np.float64)
        parts = np.array_split(queries.astype(np.float64), 40)
        np.save(path, np.hstack([np.partition(part @ columns, -K)[:, -K].copy() for part in parts]))
    return np.load(path)


def recall_of(search, matrix):
    """A row that ties with the k-th counts as found."""
    rows, queries = rows_and_queries(*matrix, MOST_QUERIES)
    found = 0
    for query, kth in zip(queries, kth_scores(matrix), strict=True):
        ids = np.unique(search(query)[0].astype(np.int64))
        found += (rows[ids[ids >= 0]] @ query.astype(np.float64) >= kth - 1e-6 * abs(kth)).sum()
    return found / K / len(queries)


def tuned(peers, matrix, recall):
    """By name, those that can reach `recall`, each with the least effort that does."""
    rows, _ = rows_and_queries(*matrix, MOST_QUERIES)
    searches = {}
    with shelve.open(cache_path(rows, f"recalls-{K}")) as known:
        for peer in peers:

            def reaches(effort, peer=peer):
                if (key := f"{peer.name} {effort}") not in known:
                    known[key] = recall_of(peer.with_effort(effort), matrix)
                return known[key] >= recall

            powers = [2**power for power in range(peer.most_effort.bit_length())]
            if enough := next(filter(reaches, powers), None):
                effort = bisect_left(range(enough), True, enough // 2 + 1, key=reaches)
                searches[f"{peer.name}, effort {effort}"] = partial(peer.with_effort, effort)
    return searches


def seconds_a_query(search, queries, rounds):
    times = []
    for _ in range(rounds):
        start = perf_counter()
        for query in queries:
            search(query)
        times.append((perf_counter() - start) / len(queries))
    return median(times)


def fastest(searches, queries):
    """The best one's name and seconds a query. A short heat leaves out those far behind."""
    heat = {name: seconds_a_query(make(), queries[:300], 1) for name, make in searches.items()}
    close = (name for name in searches if heat[name] <= 1.6 * min(heat.values()))
    final = {name: seconds_a_query(searches[name](), queries, 5) for name in close}
    return min(final.items(), key=lambda entry: entry[1])


@pytest.mark.parametrize("matrix", MATRICES, ids="{0[0]}-{0[1]}x{0[2]}".format)
def test_against_approximate_indexes(benchmark, figures, matrix):
    rows, queries = rows_and_queries(*matrix, MOST_QUERIES)
    index, queries = Index(rows, metric=metric(matrix[0])), list(queries)

    def search(query):
        return index.search(query, K, recall=RECALL, threads=1)

    first = seconds_a_query(search, queries[:1], 1)
    libraries()  # Only those that are loaded can be limited.
    with threadpool_limits(1):
        recall, peers = recall_of(search, matrix), approximate_peers(rows, K)
        at_ours, at_asked = (tuned(peers, matrix, wanted) for wanted in (recall, RECALL))
        name, theirs = fastest(at_ours, queries)
        ours = measure(benchmark, lambda: seconds_a_query(search, queries, 1), len(queries), 5)
        name_at_asked, theirs_at_asked = fastest(at_asked, queries)
    exact = seconds_a_query(partial(index.search, k=K, threads=1), queries[:100], 3)

    label = "{} {:,} x {}".format(*matrix)
    figures[f"Scorer: µs for one query, recall={RECALL}"][label] = {
        "recall": f"{recall:.4f}",
        "recsys": ours * 1e6,
        "exact": exact * 1e6,
        "peer at that recall": f"{theirs * 1e6:.1f} {theirs / ours:.2f}x {name}",
        f"peer at {RECALL}": (
            f"{theirs_at_asked * 1e6:.1f} {theirs_at_asked / ours:.2f}x {name_at_asked}"
        ),
        "first search, s": first,
    }
    assert recall >= RECALL
    at_least(f"Approximate search, {label}: lead", theirs / ours, 2, reached=MATRICES[matrix])


def test_other_searches_of_the_text(benchmark, figures):
    """Beside exact search. Sums stand for users; random queries are unrelated to any row."""
    rows, queries = rows_and_queries(*next(iter(MATRICES)), MOST_QUERIES)
    index, queries, random = Index(rows), queries[:256], np.random.default_rng(0)
    allowed = Filter(random.choice(len(rows), len(rows) // 10, replace=False))
    cases = {
        "k=1": (queries, {"k": 1}),
        "k=100": (queries, {"k": 100}),
        "recall=0.8": (queries, {"recall": 0.8}),
        "recall=0.99": (queries, {"recall": 0.99}),
        "allow 10%": (queries, {"allow": allowed}),
        "sums of 3": (sum(np.roll(queries, shift, 0) for shift in range(3)), {}),
        "random": (random.standard_normal(queries.shape, np.float32), {}),
        "batch of 256": ([queries], {}),
    }

    def compare():
        for name, (calls, options) in cases.items():
            ours = partial(index.search, **{"recall": RECALL, "threads": 1} | options)
            exact = partial(ours, recall=1)
            scores, best = ours(np.vstack(calls))[1], exact(np.vstack(calls))[1]
            recall = (scores >= best[:, -1:]).mean()
            times = [seconds_a_query(one, calls, 3) * len(calls) / 256e-6 for one in (ours, exact)]
            row = {"recall": recall, "recsys": times[0], "exact": times[1]}
            figures["Scorer: µs a query in other approximate searches of the text"][name] = row
            assert recall >= ours.keywords["recall"]

    measure(benchmark, compare, 1, rounds=1)
