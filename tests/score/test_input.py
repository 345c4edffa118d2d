"""What `Index` accepts, and what it says about the rest."""

import doctest
import subprocess
import sys

import numpy as np
import pytest

from recsys import score
from recsys.score import Filter, Index
from tests.score.oracle import assert_same

EYE = np.eye(4)


def test_the_example_runs():
    assert doctest.testmod(score) == (0, 3)


def test_importing_needs_only_numpy():
    script = "import sys; old = {*sys.modules}; import recsys.score; print(*{*sys.modules} - old)"
    new = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {name.split(".")[0] for name in new} - sys.stdlib_module_names <= {"recsys", "numpy"}


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        unaligned,
        lambda array: array.astype(np.float64),
        lambda array: array.astype(">f4"),
        lambda array: np.repeat(array, 2, axis=-1)[..., ::2],
        lambda array: array[::-1].copy()[::-1],
    ],
)
def test_any_form_of_array_gives_the_same_results(form, rng):
    rows = rng.standard_normal((300, 6), np.float32)
    for queries in [rows[0], rows[:5]]:
        assert_same(Index(form(rows)).search(form(queries)), Index(rows).search(queries))


@pytest.mark.parametrize("form", [list, tuple, set, iter, np.array, dict.fromkeys, Filter])
@pytest.mark.parametrize("ids", [[5, -1, 2**62, 0], ["007", "7", "a\n{*}/:", "新闻" * 40]])
def test_any_collection_of_ids_filters(form, ids):
    index = Index(EYE, np.array(ids))
    unknown = ids[0] * 2
    assert index.search([4, 3, 2, 1], exclude=form([*ids[:2], unknown]))[0].tolist() == ids[2:]
    assert index.search([4, 3, 2, 1], allow=form([*ids[:2], unknown]))[0].tolist() == ids[:2]
    assert index.search([[4, 3, 2, 1]] * 2, 2, allow=form(ids[2:]))[0].tolist() == [ids[2:]] * 2


def test_a_string_is_one_id_and_not_its_letters():
    index = Index(EYE, ["a", "b", "ab", "c"])
    assert index.search([4, 3, 2, 1], exclude="ab")[0].tolist() == ["a", "b", "c"]
    index.upsert("abc", [1, 1, 1, 1])
    index.remove("ab")
    assert sorted(index.ids()) == ["a", "abc", "b", "c"]


def test_a_tuple_of_filters_and_lists_is_their_union():
    assert Index(EYE).search([4, 3, 2, 1], exclude=(Filter([0]), [2], 3))[0].tolist() == [1]


def test_each_query_of_a_batch_may_have_its_own_filters():
    exclude, allow = [[0], None, (Filter([0]), [1])], [None, [], range(3)]
    ids, scores = Index(EYE, metric="dot").search([[4, 3, 2, 1]] * 3, 2, exclude, allow)
    assert ids.tolist() == [[1, 2], [-1, -1], [2, -1]]
    assert scores.tolist() == [[3, 2], [-np.inf, -np.inf], [2, -np.inf]]
    assert Index(EYE).search([[4, 3, 2, 1]] * 2, 1, np.array([[0, 1], [0, 2]]))[0].tolist() == [
        [2],
        [1],
    ]


def test_one_filter_serves_several_indexes():
    wanted, indexes = Filter([1]), [Index(EYE, np.roll(range(4), by)) for by in range(6)]
    assert [index.search(EYE[0], allow=wanted)[0].tolist() for index in indexes * 2] == [[1]] * 12


def test_a_zero_vector_scores_zero():
    index = Index([[0, 0], [-1, 0], [1, 0]])
    assert_same(index.search([1, 0]), [np.array([2, 0, 1]), np.array([1, 0, -1])])
    assert_same(index.search([0, 0]), [np.arange(3), np.zeros(3)])


@pytest.mark.parametrize("nothing", [[], np.empty((0, 2))])
def test_an_empty_index_finds_nothing_until_it_is_filled(nothing):
    index = Index(nothing)
    index.upsert([], [])
    assert [column.shape for column in index.search([1, 0], exclude=["a"])] == [(0,), (0,)]
    assert index.search([[1, 0]], 2)[1].tolist() == [[-np.inf, -np.inf]]
    index.upsert(["a"], [[1, 0]])
    assert index.search([[1, 0]], 2)[0].tolist() == [["a", None]]


def test_any_k_works_and_padding_is_bounded():
    index = Index(EYE)
    assert [len(index.search(EYE[0], k)[0]) for k in (0, np.int8(3), 9, 10**30)] == [0, 3, 4, 4]
    assert [index.search(EYE, k)[0].shape[1] for k in (0, 9, 10**12)] == [0, 9, 1024]
    assert index.search(np.empty((0, 4)))[0].shape == (0, 10)


def test_stored_vectors_come_back_by_id():
    index = Index([[3, 4], [0, 2]], ["a", "b"])
    np.testing.assert_allclose(index.vectors(["b", "a"]), [[0, 1], [0.6, 0.8]])
    assert (len(index), index.dimensions, index.metric) == (2, 2, "cosine")
    assert ("a" in index, "c" in index) == (True, False)
    with pytest.raises(KeyError, match='"c"'):
        index.vectors(["c"])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda _: Index([[1, 0], [np.nan, 0]]), "row 1 holds NaN or infinity"),
        (lambda _: Index([[1, 0], [1, 2], [3]]), "row 2 has 1 dimensions"),
        (lambda _: Index([[1, 0], ["x", 2]]), "row 1 is not numbers"),
        (lambda _: Index([[1], [1e38]], metric="dot"), "row 1 has the length 1.0e38"),
        (lambda _: Index([[1], [2], [3]], ["a", "b", "a"]), 'row 2 repeats the id "a" of row 0'),
        (lambda _: Index([[1], [2]], [1, "2"]), "mix integers and strings at row 1"),
        (lambda _: Index([[1], [2]], [1, 2.5]), "id at row 1 is not"),
        (lambda _: Index([[1]], [2**63]), "id at row 0 is not"),
        (lambda _: Index([[1]], ["\ud800"]), "id at row 0 is not"),
        (lambda _: Index([[1]], [1, 2]), "2 ids for 1 rows"),
        (lambda _: Index([[]]), "row 0 has no dimensions"),
        (lambda _: Index([1, 2]), "must be a matrix"),
        (lambda _: Index(np.ones((1, 20_000))), "the limit is 16384"),
        (lambda _: Index(EYE, metric="l2"), "metric must be"),
        (lambda index: index.upsert([0, 9], [[1, 1, 1, 1], [0, 0, np.inf, 0]]), "row 1 holds NaN"),
        (lambda index: index.upsert([0, 0], EYE[2:]), "row 1 repeats the id 0"),
        (lambda index: index.upsert([0], [[1, 1]]), "row 0 has 2 dimensions, but the index has 4"),
        (lambda index: index.upsert(["0"], EYE[:1]), "ids are integers, but got strings"),
        (lambda index: index.remove(["0"]), "ids are integers, but got strings"),
        (lambda index: index.search([1, 0]), "query row 0 has 2 dimensions"),
        (lambda index: index.search([EYE[0], EYE[1] * np.nan]), "query row 1 holds NaN"),
        (lambda index: index.search(np.ones((1, 1, 4))), "1 or 2 axes"),
        (lambda index: index.search(EYE[0], -1), "k must not be negative"),
        (lambda index: index.search(EYE[0], threads=0), "threads must be at least 1"),
        (lambda index: index.search(EYE[0], exclude=["0"]), "ids are integers, but got strings"),
        (lambda index: index.search(EYE[0], exclude=b"\0"), "id at row 0 is not"),
        (lambda index: index.search(EYE[0], allow=EYE[0] > 0), "id at row 0 is not"),
        (lambda index: index.search(EYE, exclude=[[0], [1]]), "2 entries for 4 queries"),
        (lambda index: index.search(np.ones((300_000, 4)), 10**9), "send fewer at a time"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(call, message):
    index = Index(EYE)
    with pytest.raises(ValueError, match=message):
        call(index)
    assert (len(index), index.vectors(range(4)).tolist()) == (4, EYE.tolist())
