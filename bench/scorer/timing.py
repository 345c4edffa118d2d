"""Timing that is the same for us and for the peers."""

from statistics import median
from time import perf_counter

import numpy as np


def calls(search, queries, k, batch):
    """A round of calls and how many queries it holds: the whole batch, or several singly."""
    if batch:
        return lambda: search(queries, k), len(queries)
    singles = list(queries[:32])
    return lambda: [search(query, k) for query in singles], len(singles)


def seconds(run, budget=0.1):
    """The median of at least two rounds, after which it stops once the budget is spent."""
    times, deadline = [], perf_counter() + budget
    while len(times) < 2 or perf_counter() < deadline:
        start = perf_counter()
        run()
        times.append(perf_counter() - start)
    return median(times[1:])


def measure(benchmark, run, count, rounds=None):
    """Median seconds for each of a round's `count` queries, recorded by pytest-benchmark."""
    rounds = rounds or int(np.clip(0.1 / seconds(run, 0), 5, 200))
    times = []

    def timed():
        start = perf_counter()
        run()
        times.append(perf_counter() - start)

    benchmark.pedantic(timed, rounds=rounds)
    return median(times) / count


def fastest(peers, queries, k, batch):
    """The best peer's name and seconds a query. A short heat leaves out those far behind."""
    few = queries[: 32 if batch else 3]
    heat = {name: seconds(calls(peer, few, k, batch)[0], 0.005) for name, peer in peers.items()}
    # Some peers gain from a whole batch, hence the wider margin there.
    cut = min(heat.values()) * (2.5 if batch else 1.5)
    final = {}
    for name in (name for name in peers if heat[name] <= cut):
        run, count = calls(peers[name], queries, k, batch)
        final[name] = seconds(run) / count
    return min(final.items(), key=lambda entry: entry[1])


def assert_same_results(ours, theirs, rows, queries):
    """The same ids, except where float32 cannot tell two rows' scores apart."""

    def exact_scores(ids):
        chosen = rows[np.reshape(ids, (len(queries), -1))].astype(np.float64)
        return np.sort(np.einsum("qkd,qd->qk", chosen, queries.astype(np.float64)))

    expected = exact_scores(theirs)
    np.testing.assert_allclose(
        exact_scores(ours), expected, rtol=0, atol=2e-6 * abs(expected).max()
    )
