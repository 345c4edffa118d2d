import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.algorithms.interactions import from_columns
from recsys.events.actions import BUILT_IN
from tests.training.planted import interactions


def pairs(events, values):
    columns = zip(events.user, events.item, values.tolist(), strict=True)
    return {(events.users[user], events.items[item]): value for user, item, value in columns}


def liked_values(action, values):
    count = len(values)
    likes = from_columns(
        ["u"] * count, range(count), range(count), [action] * count, values
    ).likes()
    return {values[int(likes.items[item])] for item in likes.item}


@pytest.mark.parametrize("action", ["rate", "Rating", "click"])
def test_a_low_rating_is_no_endorsement_on_either_scale(action):
    assert liked_values(action, [0.5, 1, 2, 2.5, 3, 4, 4, 5, 5]) == {3, 4, 5}
    assert liked_values(action, [0, 1, 4, 5, 6, 8, 8, 10]) == {6, 8, 10}


def test_thumbs_are_a_scale_too():
    assert liked_values("rate", [0, 1, 1]) == {1}


def test_one_stray_rating_does_not_change_the_scale():
    assert liked_values("rate", [2, 4, 5] * 100 + [50]) == {4, 5, 50}


@pytest.mark.parametrize(
    ("action", "values"),
    [
        ("click", [1, 1, 1, 2, 4]),
        ("click", [3, 40, 900]),
        ("purchase", [1, 4, 5]),
        ("read", [1, 5]),
    ],
)
def test_quantities_and_durations_are_not_ratings(action, values):
    assert liked_values(action, values) == set(values)


def test_a_window_is_in_numeric_time_order():
    events = from_columns(["u"] * 3, ["new", "old", "cut"], [1_000_000_000, 999_999_999, 2e9])
    assert [events.items[code] for code in events.between(0, 2e9).item] == ["old", "new"]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["7", "007", "é"]),
            st.sampled_from("abc"),
            st.integers(0, 9),
            st.sampled_from(["click", "exposure", "purchase", "dislike", "rate"]),
            st.sampled_from([None, 1.0, 3.0, 5.0]),
        ),
        min_size=1,
    )
)
def test_likes_and_ratings_equal_a_plain_replay(rows):
    events, liked, rated = interactions(rows), {}, {}
    for user, item, _, action, value in sorted(rows, key=lambda row: row[2]):
        strength = float(np.float32(BUILT_IN.weight(action, value, events.scales)))
        if strength < 0:
            liked.pop((user, item), None)
        elif strength > 0:
            liked[user, item] = max(strength, liked.get((user, item), 0))
        if value is not None and action in events.scales:
            rated[user, item] = value
    likes, ratings = events.likes().compact(), events.ratings()
    assert (len(likes), pairs(likes, likes.weight)) == (len(liked), liked)
    assert (len(ratings), pairs(ratings, ratings.rating)) == (len(rated), rated)
