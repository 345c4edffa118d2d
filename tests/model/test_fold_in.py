import numpy as np
import pytest
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix
from threadpoolctl import threadpool_limits

from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import from_columns
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings.training import Training

ITEMS = np.random.default_rng(0).normal(0, 0.2, (6000, 64)).astype(np.float32)
lengths = pytest.mark.parametrize("length", [1, 10, 63, 64, 65, 5000])


def model(kind, **parameters):
    items = Vectors([str(row) for row in range(len(ITEMS))], ITEMS)
    return Model(Info(kind, parameters), items, Vectors([], ITEMS[:0]))


def history(length):
    random = np.random.default_rng(length)
    rows = random.choice(len(ITEMS), length, replace=False)
    return rows, random.uniform(0.3, 3, length), 0.5 ** (np.arange(length) / 20)


def library(**options):
    with threadpool_limits(1, "blas"):
        return AlternatingLeastSquares(**options)


def assert_close(vector, expected, tolerance):
    assert np.linalg.norm(vector - expected) <= tolerance * np.linalg.norm(expected)


@lengths
def test_implicit_fold_in_agrees_with_the_implicit_library(length):
    rows, weights, _ = history(length)
    peer = library(factors=64, regularization=3)
    peer.item_factors = ITEMS
    liked = csr_matrix((1 + 5 * weights, rows, [0, length]), (1, len(ITEMS)))
    vector = model("als", alpha=5, regularization=3).fold_in(rows, weights)
    assert_close(vector, peer.recalculate_user(0, liked), 1e-4)


def test_implicit_als_agrees_with_the_implicit_library():
    clicked = np.random.default_rng(0).random((90, 80)) < 0.2
    user, item = (codes + 10 for codes in np.nonzero(clicked))  # Two digits sort as numbers do.
    training = Training(rank=8, iterations=10, regularization=2, alpha=4, seed=3)
    ours = fit(from_columns(user, item, np.zeros(len(user))), training)
    peer = library(factors=8, iterations=10, regularization=2, alpha=5, random_state=3)
    peer.fit(csr_matrix(clicked.astype(np.float32)), show_progress=False)
    assert_close(ours.items.matrix, peer.item_factors, 1e-4)
    assert_close(ours.users.matrix, peer.user_factors, 1e-4)


@lengths
def test_recency_scales_each_items_terms_in_the_normal_equations(length):
    rows, weights, recency = history(length)
    everything, liked = ITEMS.astype(float), ITEMS[rows].astype(float)
    left = everything.T @ everything + 3 * np.eye(64) + liked.T * (recency * 5 * weights) @ liked
    expected = np.linalg.solve(left, (recency * (1 + 5 * weights)) @ liked)
    vector = model("als", alpha=5, regularization=3).fold_in(rows, weights, recency)
    assert_close(vector, expected, 1e-3)


@lengths
def test_explicit_fold_in_is_weighted_least_squares(length):
    rows, ratings, recency = history(length)
    rated = ITEMS[rows].astype(float)
    left = rated.T * recency @ rated + 0.1 * recency.sum() * np.eye(64)
    expected = np.linalg.solve(left, (recency * ratings) @ rated)
    vector = model("als-explicit", regularization=0.1).fold_in(rows, ratings, recency)
    assert_close(vector, expected, 1e-3)
