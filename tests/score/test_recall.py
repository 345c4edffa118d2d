"""Approximate search finds the share of the best k that it is asked for, by float64 brute force."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest

from recsys.score import Filter, Index
from tests.score.oracle import KINDS, assert_same, make_rows

ROWS, QUERIES = 12_000, 200


@cache
def topics(dims):
    """Rows, then queries like them. Each mixes two topics, so its neighbours lie far apart."""
    rng = np.random.default_rng(dims)
    centres = rng.standard_normal((150, dims))
    first, second = rng.integers(150, size=(2, ROWS + QUERIES))
    rows = centres[first] + rng.random((len(first), 1)) * centres[second]
    rows = (rows + 0.4 * rng.standard_normal(rows.shape)).astype(np.float32)
    return rows[:ROWS], rows[ROWS:]


@cache
def shared_index(dims, metric):
    return Index(topics(dims)[0], metric=metric)


def recall_of(found, rows, queries, metric="cosine", eligible=True):
    """Also checks what is not approximate: k distinct and eligible rows, scored right, in order."""
    ids, scores = found
    rows, queries = rows.astype(np.float64), queries.astype(np.float64)
    norms, lengths = (np.linalg.norm(part, axis=1).clip(1e-300) for part in (rows, queries))
    if metric == "cosine":
        rows, queries = rows / norms[:, None], queries / lengths[:, None]
        norms, lengths = np.ones_like(norms), np.ones_like(lengths)
    truth = np.where(eligible, queries @ rows.T, -np.inf)
    chosen, margins = np.take_along_axis(truth, ids, 1), 1e-6 * lengths[:, None] * norms[ids]
    assert (abs(scores - chosen) <= margins).all()
    assert (np.diff(scores) <= 0).all()
    assert np.diff(np.sort(ids)).all()
    kth = np.partition(truth, -ids.shape[1])[:, -ids.shape[1]]
    return (chosen + margins >= kth[:, None]).mean()


@pytest.mark.parametrize(("k", "recall"), [(1, 0.9), (10, 0.5), (10, 0.95), (10, 0.99), (50, 0.9)])
@pytest.mark.parametrize(("dims", "metric"), [(50, "dot"), (200, "cosine")])
def test_queries_like_and_unlike_the_rows_reach_the_recall(rng, dims, metric, k, recall):
    rows, like = topics(dims)
    users = [rows[rng.integers(ROWS, size=(QUERIES, items))].sum(axis=1) for items in (5, 20)]
    for queries in like, *users, rng.standard_normal(like.shape):
        found = shared_index(dims, metric).search(queries, k, recall=recall)
        assert recall_of(found, rows, queries, metric) >= recall


def test_every_kernel_reaches_the_recall_and_does_skip_rows(kernel):
    rows, queries = topics(50)
    index = Index(rows[:5000])
    index.search(queries[0], recall=0.5)
    index._native.use_kernel(kernel)
    assert 0.6 <= recall_of(index.search(queries, recall=0.6), rows[:5000], queries) < 0.99


@pytest.mark.parametrize("kind", KINDS)
def test_troublesome_rows_reach_the_recall(rng, kind):
    rows = make_rows(kind, rng, 4300, 40)
    rows, queries = rows[:4200], rows[4200:]
    for metric in "cosine", "dot":
        found = Index(rows, metric=metric).search(queries, 20, recall=0.9)
        assert recall_of(found, rows, queries, metric) >= 0.9


@pytest.mark.parametrize("size", [1e-30, 1e-8, 1e10, 1e30])
def test_rows_of_any_size_reach_the_recall(size):
    rows, queries = topics(50)
    rows = rows[:4200] * np.float32(size)
    found = Index(rows, metric="dot").search(queries, recall=0.9)
    assert recall_of(found, rows, queries, "dot") >= 0.9


@pytest.mark.parametrize("share", [0.5, 0.05, 0.005])
@pytest.mark.parametrize("by", ["chance", "direction"])
@pytest.mark.parametrize("option", ["allow", "exclude"])
def test_a_selective_filter_gives_k_rows_at_the_recall(rng, option, by, share):
    rows, queries = topics(200)
    keys = rng.random(ROWS) if by == "chance" else rows @ rows[0]
    eligible = keys > np.quantile(keys, 1 - share)
    ids = Filter(np.flatnonzero(eligible == (option == "allow")))
    found = shared_index(200, "cosine").search(queries, recall=0.95, **{option: ids})
    assert recall_of(found, rows, queries, eligible=eligible) >= 0.95


def test_each_query_of_a_batch_has_its_own_filter_and_its_own_answer():
    index, queries = shared_index(200, "cosine"), topics(200)[1][:40].copy()
    queries[3] = 0
    allowed = [range(ROWS) if at % 2 else range(at, at + 20) for at in range(len(queries))]
    ids, scores = index.search(queries, allow=allowed, recall=0.9)
    for at, query in enumerate(queries):
        assert_same(index.search(query, allow=allowed[at], recall=0.9), (ids[at], scores[at]))


def test_fewer_than_k_eligible_rows_all_come_back():
    index, query = shared_index(200, "cosine"), topics(200)[1][0]
    assert sorted(index.search(query, exclude=range(3, ROWS), recall=0.9)[0]) == [0, 1, 2]


def test_the_recall_holds_while_rows_come_go_and_drift():
    """The new rows are of other topics, and in the end none of the first rows is left."""
    rows = np.vstack([topics(50)[0][:6000], -topics(50)[0][6000:]])
    queries = np.vstack([topics(50)[1][:100], -topics(50)[1][100:]])
    index, first = Index(rows[:6000]), 0
    for count in 0, 1, 300, 1200, 1200, 3299:
        index.upsert(range(first + 6000, first + 6000 + count), rows[first + 6000 :][:count])
        index.remove(range(first, first + count))
        first += count
        eligible = np.isin(np.arange(ROWS), range(first, first + 6000))
        for half in np.split(queries, 2):
            assert recall_of(index.search(half, recall=0.9), rows, half, eligible=eligible) >= 0.9


def test_an_upserted_row_is_found_at_once_and_only_where_it_now_is():
    rows, queries = topics(50)
    index = Index(rows[:5000], ids=[f"item-{n}" for n in range(5000)])
    for n, query in enumerate(queries[:50]):
        assert index.search(rows[n], 1, recall=0.9)[0] == [f"item-{n}"]
        index.upsert([f"item-{n}"], query[None])
        assert index.search(query, 1, recall=0.9)[0] == [f"item-{n}"]
        assert index.search(rows[n], 1, recall=0.9)[1] < 0.999


def test_threads_and_a_loaded_copy_give_the_same_answers(tmp_path):
    rows, queries = topics(50)
    index = Index(rows[:5000])
    index.save(tmp_path / "index")
    expected, loaded = index.search(queries, recall=0.8, threads=1), Index.load(tmp_path / "index")
    with ThreadPoolExecutor(4) as threads:
        for found in threads.map(lambda _: loaded.search(queries, recall=0.8), range(4)):
            assert_same(found, expected)


@pytest.mark.parametrize(("count", "recall"), [(0, 0.5), (100, 0.5), (5000, 1), (5000, 0.9999)])
def test_few_rows_or_a_recall_near_1_get_exact_search(count, recall):
    rows, queries = topics(50)
    index = Index(rows[:count])
    assert_same(index.search(queries, recall=recall), index.search(queries))


@pytest.mark.parametrize("recall", [0, -1, 1.01, 95, float("nan")])
def test_a_recall_that_is_no_share_is_refused(recall):
    with pytest.raises(ValueError, match="recall must be above 0 and at most 1"):
        Index([[1.0]]).search([1.0], recall=recall)
