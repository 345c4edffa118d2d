"""faiss's HNSW and ScaNN's tree. Their indexes take minutes to build, so the user's cache has them.

A `Peer` searches with an effort, a whole number; more effort takes longer and finds more.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

from bench.scorer.peers import libraries
from tests.support.maven import CACHE


class Peer(NamedTuple):
    name: str
    #: From an effort to a function of one query that returns ids and scores.
    with_effort: Callable
    most_effort: int


def approximate_peers(rows, k):
    """Every set-up that is the fastest on some rows."""
    return [*_graphs(rows, k), *_trees(rows, k)]


def cache_path(rows, name):
    digest = zlib.crc32(rows[:: max(1, len(rows) // 100)].tobytes())
    folder = CACHE / "scorer" / f"{len(rows)}x{rows.shape[1]}-{digest:08x}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def _graphs(rows, k):
    """One graph, over float32 rows and over 8-bit codes."""
    faiss, path = libraries()[0], cache_path(rows, "hnsw")
    if not path.exists():
        graph = faiss.IndexHNSWFlat(rows.shape[1], 32, faiss.METRIC_INNER_PRODUCT)
        graph.hnsw.efConstruction = 100 if len(rows) <= 200_000 else 64
        graph.add(rows)
        faiss.write_index(graph, str(path))
    flat = faiss.read_index(str(path))
    coded = faiss.IndexHNSWSQ(flat.d, faiss.ScalarQuantizer.QT_8bit, 32, flat.metric_type)
    coded.train(rows)
    coded.storage.add(rows)
    coded.hnsw, coded.ntotal = flat.hnsw, flat.ntotal

    def peer(name, graph):
        def with_effort(effort):
            graph.hnsw.efSearch = effort
            return lambda query: graph.search(query[None], k)[::-1]

        return Peer(name, with_effort, 1024)

    return peer("HNSW", flat), peer("HNSW, 8-bit", coded)


def _trees(rows, k):
    """Two sizes of leaf, one also with SOAR, which stores a row in two leaves."""
    root = len(rows) ** 0.5

    def peer(tree, leaves, soar, rescored):
        def with_effort(effort):
            return lambda query: tree.search(query, k, rescored, effort)

        name = f"ScaNN{' SOAR' if soar else ''}, {leaves} leaves, {rescored} rescored"
        return Peer(name, with_effort, leaves // 3)

    other = root if len(rows) <= 200_000 else 4 * root
    for leaves, soar in (int(2 * root), None), (int(2 * root), 1.5), (int(other), None):
        tree = _tree(rows, leaves, soar)
        yield from (peer(tree, leaves, soar, factor * k) for factor in (2, 3, 5, 10, 20, 40))


def _tree(rows, leaves, soar):
    scann, path = libraries()[1].scann_ops_pybind, cache_path(rows, f"scann-{leaves}-{soar}")
    if not (path / "scann_assets.pbtxt").exists():
        builder = scann.builder(rows, 10, "dot_product")
        builder = builder.tree(leaves, leaves // 20, quantize_centroids=True, soar_lambda=soar)
        path.mkdir(exist_ok=True)
        builder.score_ah(2, 0.2).reorder(100).build().serialize(str(path))
    return scann.load_searcher(str(path))
