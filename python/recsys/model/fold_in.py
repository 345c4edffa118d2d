"""Solve for one user's vector with the item vectors fixed: half a step of ALS.

`vectors` is (n, rank), one row for each item in the history, and `shares` scales each item's terms
in the loss. The cost is O(n · rank²) at most.
"""

import numpy as np

from recsys.model.vectors import Floats

#: A share below this is not worth its row in the solve.
NEGLIGIBLE = 1e-4


def whitener(items: Floats, regularization: float) -> Floats:
    """W with WWᵀ = (YᵀY + λI)⁻¹: the part of the implicit solve that all users have in common."""
    gram = (items.T @ items).astype(np.float64)
    values, axes = np.linalg.eigh(gram)
    return np.asarray(axes / np.sqrt(np.maximum(values, 0) + regularization), np.float32)


def implicit(vectors: Floats, extra: Floats, shares: Floats, whiten: Floats) -> Floats:
    """Hu, Koren and Volinsky's solve, where an item's confidence is 1 + `extra`.

    In whitened coordinates it is a ridge regression with λ = 1 over the history alone.
    """
    root = np.sqrt(extra * shares)
    design = np.dot(vectors, whiten)
    design *= root[:, None]
    solution: Floats = np.dot(whiten, ridge(design, root + shares / root, 1.0))
    return solution


def explicit(vectors: Floats, ratings: Floats, shares: Floats, regularization: float) -> Floats:
    """Least squares on the ratings, with a penalty that grows with their number (ALS-WR)."""
    root = np.sqrt(shares)
    return ridge(vectors * root[:, None], ratings * root, regularization * float(shares.sum()))


def ridge(design: Floats, targets: Floats, penalty: float | Floats) -> Floats:
    """argmin |Ax - b|² + λ|x|², through the smaller of AAᵀ and AᵀA.

    A is (n, rank) and b is (n,), or a batch of them, with λ of shape (batch, 1).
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
