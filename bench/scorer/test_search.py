"""`Index.search` beside the fastest exact peer of each cell, at equal threads."""

import time
from functools import lru_cache, partial

import pytest
from threadpoolctl import threadpool_limits

from bench.scorer.peers import faiss_flat, numpy_search, peers
from bench.scorer.rows import metric, rows_and_queries
from bench.scorer.timing import assert_same_results, calls, fastest, measure, seconds
from bench.support.targets import at_least
from recsys.score import Index

SHAPES = [
    (27_000, 64),
    (100_000, 128),
    (1_000_000, 64),
    (200_000, 384),
    (50_000, 50),
    (30_000, 768),
]
MATRICES = [
    *[(kind, *shape) for kind in ("clustered", "gaussian") for shape in SHAPES],
    *[("als", *shape) for shape in SHAPES[:3]],
    ("loose", 45_000, 48),
]
HOSTILE = [(kind, 100_000, 128) for kind in ("identical", "cone", "outlier")]
TARGETS = {(False, 10): 4, (False, 100): 3, (True, 10): 3, (True, 100): 2}

#: The manual's lead in the cells that fall short of their target.
SHORT = {
    "clustered-30000x768-threads1-one-k10": 3.5,
    "clustered-100000x128-threads2-one-k10": 3.98,
    "gaussian-30000x768-threads1-batch-k10": 2.8,
    "gaussian-30000x768-threads1-batch-k100": 1.2,
}


def cells():
    """(matrix, threads, batch, k, least lead), with one matrix's cells together."""
    yield ("gaussian", 1000, 10), 1, False, 10, 2
    yield ("gaussian", 1000, 10), 1, True, 10, 1.5
    for matrix in MATRICES:
        yield from ((matrix, 1, batch, k, lead) for (batch, k), lead in TARGETS.items())
        if matrix[1:] in SHAPES[:2]:
            yield from ((matrix, 1, batch, 1000, 0.7) for batch in (False, True))
        if matrix[1:] in SHAPES[:3]:
            yield from ((matrix, 2, batch, 10, TARGETS[batch, 10]) for batch in (False, True))
    for matrix in HOSTILE:
        yield from ((matrix, 1, batch, k, 0.7) for batch, k in TARGETS)


def label(matrix, threads):
    return "{}-{}x{}-threads{}".format(*matrix, threads)


def column(batch, k):
    return f"{'batch' if batch else 'one'}-k{k}"


@lru_cache(maxsize=1)
def contestants(matrix, threads):
    rows, _ = rows_and_queries(*matrix)
    index = Index(rows, metric=metric(matrix[0]))
    return partial(index.search, threads=threads), peers(rows, threads)


@pytest.mark.parametrize(
    ("matrix", "threads", "batch", "k", "target"),
    [pytest.param(*cell, id=f"{label(*cell[:2])}-{column(*cell[2:4])}") for cell in cells()],
)
def test_against_the_fastest_peer(benchmark, figures, matrix, threads, batch, k, target):
    rows, queries = rows_and_queries(*matrix)
    search, others = contestants(matrix, threads)
    with threadpool_limits(threads):
        name, theirs = fastest(others, queries, k, batch)
        expected = others["NumPy"](queries[:4], k)[0]
    assert_same_results(search(queries[:4], k)[0], expected, rows, queries[:4])
    if threads > 1:
        time.sleep(0.3)  # The peers' threads spin for a while after their last call.
    ours = measure(benchmark, *calls(search, queries, k, batch))

    benchmark.extra_info.update(peer=name, peer_seconds=theirs, seconds=ours)
    row = figures["Scorer: µs a query, and the lead over the fastest peer"].setdefault(
        label(matrix, threads), {}
    )
    row[column(batch, k)] = f"{ours * 1e6:.1f} {theirs / ours:.1f}x {name}"
    cell = f"{label(matrix, threads)}-{column(batch, k)}"
    at_least("The lead", theirs / ours, target, reached=SHORT.get(cell, target))


@pytest.mark.parametrize("kind", ["clustered", "gaussian"])
def test_against_numpy_and_faiss(benchmark, figures, kind):
    rows, queries = rows_and_queries(kind, 100_000, 128)
    search = partial(Index(rows).search, threads=1)
    others = {"NumPy": partial(numpy_search, rows.T), "faiss": faiss_flat(rows)}
    times = {}
    with threadpool_limits(1):
        for name, peer in others.items():
            assert_same_results(search(queries, 10)[0], peer(queries, 10)[0], rows, queries)
            run, count = calls(peer, queries, 10, batch=False)
            times[name] = seconds(run) / count
    ours = measure(benchmark, *calls(search, queries, 10, batch=False))
    figures["Scorer: µs for one query at 100k x 128"][kind] = {
        name: time * 1e6 for name, time in (times | {"recsys": ours}).items()
    }
    at_least("The lead", min(times.values()) / ours, 3)
