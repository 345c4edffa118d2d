"""Other exact searches by inner product, each set up in the ways that make it fastest.

A peer is a function of (queries, k) that returns ids and scores. One query has the shape (d,).
"""

import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
from implicit.cpu.topk import topk

from bench.support.peers import environment


@cache
def libraries():
    """faiss and ScaNN are installed apart from the project, and found after its packages."""
    requirements = Path(__file__).with_name("requirements.txt").read_text().split()
    sys.path += map(
        str, environment("scorer", *requirements).parents[1].glob("lib/*/site-packages")
    )
    import faiss
    import scann

    return faiss, scann


def peers(rows, threads):
    """By name. Limit BLAS and OpenMP with threadpoolctl after this has loaded them."""
    return {
        "NumPy": partial(numpy_search, rows.T),
        "NumPy transposed": partial(numpy_search, np.ascontiguousarray(rows.T)),
        "faiss Flat": faiss_flat(rows),
        **(_panoramas(rows) if rows.shape[1] >= 32 else {}),
        "ScaNN": _scann(rows, threads),
        "implicit": lambda queries, k: topk(rows, queries, k, num_threads=threads),
    }


def numpy_search(columns, queries, k):
    if queries.ndim == 1:
        scores = queries @ columns
        best = scores.argpartition(-k)[-k:]
        best = best[scores[best].argsort()[::-1]]
        return best, scores[best]
    scores = queries @ columns
    best = scores.argpartition(-k)[:, -k:]
    scores = np.take_along_axis(scores, best, 1)
    order = scores.argsort()[:, ::-1]
    return np.take_along_axis(best, order, 1), np.take_along_axis(scores, order, 1)


def faiss_flat(rows):
    index = libraries()[0].IndexFlatIP(rows.shape[1])
    index.add(rows)
    return lambda queries, k: index.search(queries.reshape(-1, index.d), k)[::-1]


def _panoramas(rows):
    """Panorama prunes by leading dimensions, so the rows are turned onto their principal axes."""
    sample = rows[:: max(1, len(rows) // 20_000)]
    axes = np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1][:, ::-1])
    turned = rows @ axes

    def panorama(levels):
        index = libraries()[0].IndexFlatIPPanorama(rows.shape[1], levels, 1024)  # At least k.
        index.add(turned)
        return lambda queries, k: index.search(queries.reshape(-1, index.d) @ axes, k)[::-1]

    counts = (4, 8) if rows.shape[1] <= 64 else (4, 8, 16)
    return {f"faiss Panorama {levels}": panorama(levels) for levels in counts}


def _scann(rows, threads):
    searcher = libraries()[1].scann_ops_pybind.builder(rows, 10, "dot_product")
    searcher = searcher.score_brute_force().build()
    searcher.set_num_threads(threads if threads > 1 else 0)

    def search(queries, k):
        if queries.ndim == 1:
            return searcher.search(queries, k)
        if threads == 1:
            return searcher.search_batched(queries, k)
        return searcher.search_batched_parallel(queries, k, batch_size=len(queries) // threads)

    return search
