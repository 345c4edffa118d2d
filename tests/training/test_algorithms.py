"""One suite for every algorithm, on planted data."""

from functools import cache

import numpy as np
import pytest

from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import from_columns
from recsys.errors import InputError
from recsys.events.items import Item
from recsys.settings.training import Training
from tests.training import planted
from tests.training.planted import topic

KINDS = ["als", "als-explicit", "item2vec", "tags"]
every_kind = pytest.mark.parametrize("kind", KINDS)


@cache
def trained(kind, top=5):
    return fit(planted.interactions(planted.rows(top)), Training(kind), planted.catalogue())


def topics(model, rows):
    return [topic(model.items.ids[row]) for row in rows]


@every_kind
@pytest.mark.parametrize("top", [5, 10])
def test_users_get_unseen_items_of_their_own_topic(kind, top):
    model, events, hits = trained(kind, top), planted.rows(top), []
    for user, vector in zip(model.users.ids, model.users.matrix, strict=True):
        seen = model.items.find(item for who, item, *_ in events if who == user)
        rows, _ = model.index.search(vector, 5, exclude=seen)
        hits += [found == topic(user) for found in topics(model, rows)]
    assert len(hits) == 5 * planted.USERS
    assert np.mean(hits) > 0.97


@every_kind
def test_an_items_neighbours_share_its_topic(kind):
    model = trained(kind)
    rows, _ = model.neighbours.search(model.items.matrix, 4)
    same = [
        topics(model, found) == [topic(id)] * 4
        for id, found in zip(model.items.ids, rows, strict=True)
    ]
    assert np.mean(same) > 0.9


@every_kind
def test_folding_in_a_history_gives_the_trained_vector(kind):
    model = trained(kind)
    history = [row for row in planted.rows() if row[0] == "u7"]
    rows = model.items.find(row[1] for row in history)
    vector = model.fold_in(rows, [planted.strength(model, *row[3:]) for row in history])
    stored = model.users.matrix[model.users.rows["u7"]]
    assert np.linalg.norm(vector - stored) < 0.05 * np.linalg.norm(stored)


@every_kind
def test_recent_items_outweigh_old_ones(kind):
    model = trained(kind)
    rows = model.items.find(["i1", "i5", "i9", "i2", "i6", "i10", "i14", "i18", "i22"])
    strengths = [planted.strength(model, "rate", 5)] * len(rows)
    for recency, expected in ([1] * 3 + [0.001] * 6, 1), ([0.001] * 3 + [1] * 6, 2):
        found, _ = model.index.search(model.fold_in(rows, strengths, recency), 5, exclude=rows)
        assert topics(model, found) == [expected] * 5


@every_kind
def test_a_history_that_says_nothing_gives_no_vector(kind):
    model = trained(kind)
    assert model.fold_in([], []) is None
    assert model.fold_in([0], [planted.strength(model, "exposure", None)]) is None


@every_kind
def test_a_seed_gives_one_model_whatever_the_order_of_rows(kind):
    events = planted.interactions(planted.rows()[::-1])
    again = fit(events, Training(kind), planted.catalogue()[::-1])
    assert again.items.ids == trained(kind).items.ids
    np.testing.assert_array_equal(again.items.matrix, trained(kind).items.matrix)


@every_kind
def test_a_tiny_log_trains_with_default_settings(kind):
    events = planted.interactions([("u", "i0", 1, "rate", 5), ("u", "i1", 2, "rate", 4)])
    assert {"i0", "i1"} <= set(fit(events, Training(kind), planted.catalogue()).items.ids)


@every_kind
def test_nothing_to_train_on_is_a_clear_error(kind):
    with pytest.raises(InputError, match=r"recsys import|needs ratings"):
        fit(from_columns([], [], [], [], []), Training(kind))


def test_a_model_regularised_to_nothing_is_refused():
    with pytest.raises(InputError, match="lower the regularization"):
        fit(planted.interactions(planted.rows()), Training(regularization=1e5))


def test_explicit_als_predicts_held_out_ratings():
    random = np.random.default_rng(0)
    truth = 3 + random.normal(0, 0.6, (200, 3)) @ random.normal(0, 0.6, (3, 100))
    known = random.random(truth.shape) < 0.3
    user, item = np.nonzero(known)
    events = from_columns(user, item, np.zeros(len(user)), ["rate"] * len(user), truth[known])
    model = fit(events, Training("als-explicit", rank=4, iterations=20, regularization=0.005))
    users = model.users.matrix[model.users.find(map(str, range(200)))]
    items = model.items.matrix[model.items.find(map(str, range(100)))]
    assert np.sqrt(np.mean((users @ items.T - truth)[~known] ** 2)) < 0.1 * truth.std()


@pytest.mark.parametrize("rank", [256, 64], ids=["exact", "projected"])
@pytest.mark.parametrize(
    ("clicked", "expected"),
    [("drama", "new drama"), ("北京", "北京二"), ("match", "football"), ("हिन्दी", "हिन्दी दो")],
)
def test_tags_and_titles_reach_items_that_nobody_clicked(clicked, expected, rank):
    catalogue = [
        Item("drama", 0, tags=("Drama",)),
        Item("new drama", 0, tags=(" drama", "war")),
        Item("北京", 0, title="北京冬奥会开幕"),
        Item("北京二", 0, title="冬奥会在北京闭幕"),
        Item("上海", 0, title="上海股市大涨"),
        Item("match", 0, title="Ｆootball: the final!"),
        Item("football", 0, tags=("football",)),
        Item("हिन्दी", 0, title="हिन्दी समाचार"),
        Item("हिन्दी दो", 0, title="ताज़ा समाचार"),
        Item("bare", 0),
        *(Item(f"other {number}", 0, title=f"word{number}") for number in range(80)),
    ]
    model = fit(from_columns(["u"], [clicked], [0]), Training("tags", rank=rank), catalogue)
    rows, scores = model.index.search(model.users.matrix[0], 1, exclude=[model.items.rows[clicked]])
    assert (model.items.ids[rows[0]], scores[0] > 0.2) == (expected, True)
    assert "bare" not in model.items.rows
