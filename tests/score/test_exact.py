"""Every kernel against float64 brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys._scorer import kernels
from recsys.score import Filter, Index, _sketch_axes
from tests.score.oracle import KINDS, assert_best, assert_same, build, make_rows, unpadded

seeded = settings(derandomize=True, deadline=None, database=None)
metrics = st.sampled_from(["cosine", "dot"])
seeds = st.integers(0, 2**32)


@pytest.mark.parametrize("kernel", kernels())
@settings(seeded, max_examples=250)
@given(
    kind=st.sampled_from(KINDS),
    n=st.sampled_from([1, 5, 255, 256, 257, 1000, 3000]),
    d=st.sampled_from([1, 2, 3, 7, 10, 16, 33, 64, 65, 131, 300]),
    k=st.sampled_from([1, 3, 10, 100, 300, 5000]),
    exponent=st.sampled_from([0, 0, -24, -12, 12, 22]),
    metric=metrics,
    seed=seeds,
)
def test_results_are_those_of_brute_force(kernel, kind, n, d, k, exponent, metric, seed):
    rng = np.random.default_rng(seed)
    rows = make_rows(kind, rng, n + 2, d)
    queries = np.vstack([rows[-3:], rng.standard_normal((2, d), np.float32)])
    rows, ids = rows[:n] * np.float32(10.0**exponent), rng.permutation(n) - 3
    index = build(kernel, rows, ids, metric)
    batch = index.search(queries, k)
    for at, query in enumerate(queries):
        found = index.search(query, k)
        assert_best(found, dict(zip(ids.tolist(), rows, strict=True)), query, k, metric)
        assert_same(unpadded(batch, at), found)
        # Asking for every row leaves nothing for the bounds to rule out.
        assert_same(found, [column[:k] for column in index.search(query, n)])


@pytest.mark.parametrize("kernel", kernels())
@settings(seeded, max_examples=50)
@given(kind=st.sampled_from(KINDS), share=st.sampled_from([0, 0.002, 0.1, 0.9]), seed=seeds)
def test_k_come_back_whenever_k_are_eligible(kernel, kind, share, seed):
    rng = np.random.default_rng(seed)
    rows = make_rows(kind, rng, 4000, 24)
    index = build(kernel, rows, metric="dot")
    allowed = np.flatnonzero(rng.random(len(rows)) < share)
    queries = rows[:9]
    seen = [index.search(query, 7 * at, allow=allowed)[0] for at, query in enumerate(queries)]
    batch = index.search(queries, 10, exclude=seen, allow=Filter(allowed))
    for at, query in enumerate(queries):
        eligible = {id: rows[id] for id in np.setdiff1d(allowed, seen[at]).tolist()}
        assert_best(unpadded(batch, at), eligible, query, 10, "dot")
        assert_same(index.search(query, 10, seen[at], allowed), unpadded(batch, at))


@pytest.mark.parametrize("kernel", kernels())
@settings(seeded, max_examples=25)
@given(
    steps=st.lists(st.tuples(st.booleans(), st.sampled_from([1, 9, 200, 900])), max_size=12),
    name=st.sampled_from([int, str]),
    metric=metrics,
    seed=seeds,
)
def test_upserts_and_removals_act_as_on_a_dict(kernel, steps, name, metric, seed):
    rng = np.random.default_rng(seed)
    index, rows = build(kernel, np.empty((0, 13)), metric=metric), {}
    even = {name(id) for id in range(0, 1200, 2)}
    reused = Filter(even)
    for removing, count in [(False, 700), *steps]:
        ids = [name(id) for id in rng.choice(1200, count, replace=False)]
        if removing:
            index.remove(ids)
            rows = {id: rows[id] for id in rows.keys() - set(ids)}
        else:
            vectors = make_rows(rng.choice(KINDS), rng, count, 13)
            index.upsert(ids, vectors)
            rows.update(zip(ids, vectors, strict=True))
        query = rng.standard_normal(13, np.float32)
        assert sorted(index.ids()) == sorted(rows)
        assert_best(index.search(query, 20), rows, query, 20, metric)
        allowed = {id: rows[id] for id in rows.keys() & even}
        assert_best(index.search(query, 20, allow=reused), allowed, query, 20, metric)


@pytest.mark.parametrize("kind", ["gaussian", "clustered", "falling norms", "duplicates", "cone"])
def test_results_do_not_depend_on_batch_size_threads_or_k(kind, rng):
    rows = make_rows(kind, rng, 60_070, 160)
    index, queries = Index(rows[70:], metric="dot"), rows[:70]
    expected = index.search(queries, 1000, threads=1)
    assert_best(unpadded(expected, 0), dict(enumerate(rows[70:])), queries[0], 1000, "dot")
    for count, k, threads in [(1, 10, 2), (3, 100, 2), (70, 1, 1), (70, 100, 2), (17, 10, None)]:
        found = index.search(queries[:count], k, threads=threads)
        assert_same(found, [column[:count, :k] for column in expected])


@pytest.mark.parametrize("name", [int, str])
def test_ties_go_to_the_least_ids(kernel, name, rng):
    ids = [name(id) for id in rng.permutation(5000)]
    index = build(kernel, np.ones((5000, 8)), ids)
    for query in [np.ones(8), np.zeros(8)]:
        assert index.search(query, 30)[0].tolist() == sorted(ids)[:30]


@pytest.mark.parametrize("size", [1e-44, 1e-38, 1e-30, 1e30, 1e36])
def test_cosine_ignores_extreme_lengths(kernel, size, rng):
    rows = (rng.standard_normal((600, 9)) * size).astype(np.float32)
    found = build(kernel, rows).search(rows[0], 10)
    assert_best(found, dict(enumerate(rows)), rows[0], 10, "cosine")


@pytest.mark.parametrize("size", [1e-36, 1e-25, 1e25, 1e35])
def test_dot_products_beyond_float32_are_still_ranked(kernel, size, rng):
    rows = (rng.standard_normal((600, 9)) * size).astype(np.float32)
    ids, _ = build(kernel, rows, metric="dot").search(rows[0], 10)
    assert ids.tolist() == np.argsort(-rows.astype(float) @ rows[0].astype(float))[:10].tolist()


@pytest.mark.parametrize("metric", ["cosine", "dot"])
@pytest.mark.parametrize("size", [1e-30, 1, 1e30])
def test_sketches_lose_no_row_even_off_their_axes(kernel, metric, size, rng, tmp_path):
    rows = make_rows("clustered", rng, 9000, 70) * np.float32(size)
    strays = rng.standard_normal((300, 70), np.float32) * np.float32(size / 8)
    assert len(_sketch_axes(rows, metric == "cosine")) > 0
    Index(rows, metric=metric).save(tmp_path / "index")
    index = Index.load(tmp_path / "index")
    index._native.use_kernel(kernel)
    index.upsert(range(8900, 9200), strays)
    stored = dict(enumerate([*rows[:8900], *strays]))
    queries = np.vstack([rows[:4], strays[:2], rng.standard_normal((2, 70)) * size]) / size
    batch = index.search(queries, 10)
    for at, query in enumerate(queries.astype(np.float32)):
        assert_best(index.search(query, 10), stored, query, 10, metric)
        assert_same(unpadded(batch, at), [column[:10] for column in index.search(query, 9200)])
