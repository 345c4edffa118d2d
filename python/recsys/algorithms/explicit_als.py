"""ALS that predicts ratings, with the weighted-λ penalty of Zhou et al. that Spark MLlib uses."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor, ThreadPoolExecutor

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from recsys.algorithms.interactions import Codes, Interactions
from recsys.model.vectors import Floats, Vectors

_BLOCK_FLOATS = 1 << 18  # A block's vectors stay in the L2 cache.
_PADDING = 1.2  # The longest row of a block, over its shortest.


class _Block(Struct, frozen=True):
    """Rows with about as many ratings each, padded to one length and so solved in one call."""

    rows: NDArray[np.intp]
    columns: Codes
    ratings: Floats
    penalty: Floats


def factorize(ratings: Interactions, parameters: Mapping[str, float]) -> tuple[Vectors, Vectors]:
    """Item and user vectors whose dot product is the predicted rating."""
    rank, regularization = int(parameters["rank"]), parameters["regularization"]
    matrix = ratings.matrix(ratings.rating)
    by_user = list(_blocks(matrix, rank, regularization))
    by_item = list(_blocks(matrix.T.tocsr(), rank, regularization))
    # Padding points at the extra last row, which stays zero and so adds nothing to a solve.
    items = np.zeros((len(ratings.items) + 1, rank), np.float32)
    random = np.random.default_rng(int(parameters["seed"]))
    users = random.standard_normal((len(ratings.users) + 1, rank), np.float32)
    users /= np.linalg.norm(users, axis=1, keepdims=True)
    users[-1] = 0
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in range(int(parameters["iterations"])):
            _solve(pool, by_item, users, items)
            _solve(pool, by_user, items, users)
    return Vectors(ratings.items, items[:-1]), Vectors(ratings.users, users[:-1])


def _solve(pool: Executor, blocks: list[_Block], fixed: Floats, solved: Floats) -> None:
    def solve(block: _Block) -> None:
        solved[block.rows] = _ridge(fixed.take(block.columns, axis=0), block.ratings, block.penalty)

    list(pool.map(solve, blocks))


def _ridge(design: Floats, targets: Floats, penalty: Floats) -> Floats:
    """argmin |Ax - b|² + λ|x|², through the smaller of AAᵀ and AᵀA.

    A is (batch, n, rank), b is (batch, n), and λ is (batch, 1).
    """
    short = design.shape[-2] < design.shape[-1]
    gram = design @ design.mT if short else design.mT @ design
    gram.reshape(*gram.shape[:-2], -1)[..., :: gram.shape[-1] + 1] += penalty
    column = targets[..., None]
    solution: Floats = (
        design.mT @ np.linalg.solve(gram, column)
        if short
        else np.linalg.solve(gram, design.mT @ column)
    )
    return solution[..., 0]


def _blocks(matrix: csr_matrix, rank: int, regularization: float) -> Iterator[_Block]:
    lengths = np.diff(matrix.indptr)
    order = np.argsort(lengths, kind="stable")
    ascending = lengths[order]
    start = 0
    while start < len(order):
        shortest = int(ascending[start])
        alike = int(np.searchsorted(ascending, int(shortest * _PADDING), "right"))
        rows = order[start : min(alike, start + 1 + _BLOCK_FLOATS // (shortest * rank))]
        counts = lengths[rows, None]
        steps = np.arange(counts.max())
        real = steps < counts
        places = np.where(real, matrix.indptr[rows, None] + steps, 0)
        yield _Block(
            rows,
            np.where(real, matrix.indices[places], matrix.shape[1]),
            np.where(real, matrix.data[places], np.float32(0)),
            (regularization * counts).astype(np.float32),
        )
        start += len(rows)
