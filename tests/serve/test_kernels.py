"""The scorer's arithmetic for lists, against NumPy in float64."""

import numpy as np
import pytest

from recsys import kernels
from recsys.serve.state.item_rows import ItemRows
from recsys.serve.state.popularity import Popularity

seeds = pytest.mark.parametrize("seed", range(10))


@seeds
def test_the_shortlist_is_the_top_of_the_weighted_sums(seed):
    random = np.random.default_rng(seed)
    rows, ties = random.permutation(90)[: 9 * seed], random.random(90) * 1e-7
    signals, weights = random.integers(0, 2, (len(rows), 6)).astype(float), random.random(6)
    signals[:, 2] = 0
    blocks = [(0, signals[:, :2].copy()), (3, signals[:, 3:].copy())]
    scores = signals @ weights
    best = [at for at in np.argsort(-scores - ties[rows]) if scores[at] > 0.5][:20]
    found = kernels.shortlist(rows, blocks, weights, ties, 20, 0.5)
    for ours, expected in zip(found, (rows, signals, scores), strict=True):
        np.testing.assert_allclose(ours, expected[best])


@seeds
def test_only_eligible_rows_that_are_not_blocked_are_chosen(seed):
    random = np.random.default_rng(seed)
    rows, scores, masks = random.permutation(50), random.normal(size=50), random.random((2, 50))
    masks = masks[0] < 0.8, masks[1] < 0.2
    kept = (masks[0] & ~masks[1])[rows]
    best = kernels.best_allowed(rows, scores, np.zeros(50), masks, 5 * seed)
    assert best.tolist() == rows[kept][np.argsort(-scores[kept])][: 5 * seed].tolist()
    assert kernels.first_allowed(rows[::-1], masks, 7).tolist() == rows[kept][::-1][:7].tolist()


@seeds
def test_popularity_signals_leave_one_user_out_of_all_but_the_longest_count(seed):
    random, popularity, rows = np.random.default_rng(seed), Popularity(ItemRows()), np.arange(40)
    popularity.observe(random.integers(0, 30, 300), 1.7e9 + random.random(300) * 10**seed)
    counts = np.exp2(popularity.logs(rows))
    counts[:, :-1] = (counts[:, :-1] - 1).clip(0)
    expected = np.column_stack([np.log1p(counts), counts[:, 3] / (counts[:, -1] + 5)])
    np.testing.assert_allclose(popularity.signals(rows), expected, atol=1e-5)


def test_a_row_outside_an_array_raises_an_error_that_a_server_survives():
    with pytest.raises(RuntimeError, match="out of bounds"):
        kernels.first_allowed(np.array([5]), (np.ones(2, bool), None), 1)
