"""Terms, and the scorer's sparse index against TF-IDF in float64."""

import struct
from collections import Counter
from math import log, sqrt

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.content.terms import EncodedItem, encode, terms, words
from recsys.events.items import Item
from recsys.kernels import TermIndex

ROWS = 12
vectors = st.dictionaries(st.integers(0, 9), st.integers(1, 15), max_size=5)
batches = st.dictionaries(st.integers(0, ROWS - 1), st.tuples(vectors, st.integers(0, 3)))


def upsert(index, batch):
    packed = [
        b"".join(struct.pack("<I", term << 4 | count) for term, count in vector.items())
        for vector, _ in batch.values()
    ]
    index.upsert(list(batch), packed, [time for _, time in batch.values()], list(batch))


def unit_vectors(rows):
    having = Counter(term for vector in rows.values() for term in vector)
    described = sum(map(bool, rows.values()))
    matrix = np.zeros((max(ROWS, len(rows)), 10))
    for row, vector in rows.items():
        for term, count in vector.items():
            idf = log((described + 1) / having[term]) + 1e-3
            matrix[row, term] = count * (idf if idf < 4 else 4 + 0.3 * (idf - 4))
        matrix[row] /= sqrt(matrix[row] @ matrix[row]) or 1
    return matrix


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(batches, max_size=5), st.integers(0, 2**ROWS))
def test_scores_and_searches_depend_only_on_the_rows_that_are_present(edits, bits):
    index, present = TermIndex(), {}
    query, shares, rows = np.array([0, 1]), np.array([0.8, 0.6]), np.arange(ROWS)
    for batch in edits:
        upsert(index, batch)
        present |= batch
        matrix = unit_vectors({row: vector for row, (vector, _) in present.items()})
        assert index.cosines(query, shares, rows) == pytest.approx(
            matrix @ (shares @ matrix[query]), abs=2e-5
        )
    at_once, allowed = TermIndex(), bits >> rows & 1 == 1
    upsert(at_once, dict(reversed(present.items())))
    for budget in (2, 16, 1000):
        found = index.search(query, shares, allowed, 3, budget)
        assert sorted(found) == sorted(at_once.search(query, shares, allowed, 3, budget))
    scores = index.cosines(query, shares, rows)
    wanted = scores[allowed & (scores > 0) & (rows > 1)]
    assert sorted(scores[found]) == sorted(wanted)[-3:]


def test_rarity_counts_less_beyond_a_point():
    rows = {row: {0: 1, 1 + row % 2: 1} for row in range(400)} | {0: {1: 1, 9: 1}, 2: {9: 2}}
    index, matrix = TermIndex(), unit_vectors(rows)
    upsert(index, {row: (vector, 0) for row, vector in rows.items()})
    scores = index.cosines(np.array([0]), np.ones(1), np.arange(400))
    assert scores == pytest.approx(matrix @ matrix[0], abs=1e-4)


def test_a_small_budget_goes_to_the_newest_rows():
    index = TermIndex()
    for row, time in enumerate([0, 5, 1, 4, 2, 3]):
        upsert(index, {row: ({7: 1}, time)})
    assert sorted(index.search(np.array([0]), np.ones(1), None, 10, 2)) == [1, 3]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("T-LIGHT holder_2", ["t", "light", "holder", "2"]),
        ("Straße ＴＶ Cafe\u0301", ["strasse", "tv", "café"]),
        ("东京新闻 2", ["东京", "京新", "新闻", "2"]),
        ("हिन्दी समाचार", ["हिन्दी", "समाचार"]),
        ("?!", []),
    ],
)
def test_words_in_any_script(text, found):
    assert words(text) == found


def test_stored_terms_are_the_items_own_and_markup_has_none():
    item = Item(
        "a", 0, "Wool hat", tags=("Winter",), text='<p class="big">Knitted&nbsp;by hand</p>'
    )
    assert terms(EncodedItem("a", 0, tags=item.tags, **encode(item))) == terms(item)
    assert terms(item) == terms(Item("a", 0, "wool HAT", tags=("winter",), text="knitted by hand"))
    assert terms(Item("a", 0, tags=("winter",))) == b""
