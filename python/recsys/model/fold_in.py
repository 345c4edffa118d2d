"""Solve for one user's vector with the item vectors fixed: half a step of ALS.

`vectors` is (n, rank), one row for each item in the history, and `shares` scales each item's terms
in the loss. The cost is O(n · rank²) at most.
"""

from math import sqrt
from operator import add, mul, truediv

import numpy as np

from recsys.kernels import ridge
from recsys.model.vectors import Floats

#: A share below this is not worth its row in the solve.
NEGLIGIBLE = 1e-4


def whitener(items: Floats, regularization: float) -> Floats:
    """W with WWᵀ = (YᵀY + λI)⁻¹: the part of the implicit solve that all users have in common."""
    gram = (items.T @ items).astype(np.float64)
    values, axes = np.linalg.eigh(gram)
    return np.asarray(axes / np.sqrt(np.maximum(values, 0) + regularization), np.float32)


def implicit(vectors: Floats, extra: list[float], shares: list[float], whiten: Floats) -> Floats:
    """Hu, Koren and Volinsky's solve, where an item's confidence is 1 + `extra`.

    In whitened coordinates it is a ridge regression with λ = 1 over the history alone.
    """
    roots = list(map(sqrt, map(mul, extra, shares)))
    targets = list(map(add, roots, map(truediv, shares, roots)))
    solution: Floats = whiten.dot(ridge(vectors.dot(whiten), roots, targets, 1.0))
    return solution


def explicit(
    vectors: Floats, ratings: list[float], shares: list[float], regularization: float
) -> Floats:
    """Least squares on the ratings, with a penalty that grows with their number (ALS-WR)."""
    roots = list(map(sqrt, shares))
    return ridge(vectors, roots, list(map(mul, ratings, roots)), regularization * sum(shares))
