"""How much an event says that its user likes its item.

A click is 1. Zero says nothing (an exposure), and a negative weight is a dislike, which also
cancels what the user did with that item before.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from recsys.events.records import INTEREST

#: For each action whose values are ratings, the top of its scale.
Scales = Mapping[str, float]

RATING_ACTIONS = frozenset({"rating", "rate", "rated", "review"})

#: Actions that say nothing about a user and an item.
PASSIVE_ACTIONS = ("exposure", "impression", INTEREST)

_WEIGHTS = {
    **dict.fromkeys(PASSIVE_ACTIONS, 0.0),
    **dict.fromkeys(("dislike", "unlike", "downvote", "hide", "skip", "refund"), -1.0),
    **dict.fromkeys(("like", "collect", "favorite", "favourite", "bookmark", "share"), 2.0),
    **dict.fromkeys(("cart", "add_to_cart", "addtocart", "comment"), 2.0),
    **dict.fromkeys(("purchase", "buy", "order", "transaction"), 3.0),
}
_TOPS = (1.0, 5.0, 10.0, 100.0)


def weight(action: str, value: float | None, scales: Scales) -> float:
    """The weight of one event. Half marks or less is a dislike, and 80% counts as a click."""
    top = scales.get(action)
    if value is not None and top is None and action.lower() in RATING_ACTIONS:
        top = _top(max(value, 5.0))  # No model has seen this action's scale yet.
    if value is None or top is None:
        return _WEIGHTS.get(action.lower(), 1.0)
    share = min(value / top, 1.0)
    return (share - 0.5) / 0.3 if share > 0.5 else -1.0


def rating_scale(
    action: str, values: NDArray[np.float64], counts: NDArray[np.int64]
) -> float | None:
    """The top of the scale, if these are ratings; `values` ascend, each seen `counts` times.

    A record without an action is a click, so a click's values may be ratings too. They are taken
    as such when they fit a 5- or 10-point scale and do not crowd its bottom, as quantities do.
    """
    shares = np.cumsum(counts) / counts.sum()
    median, high = values[np.searchsorted(shares, [0.5, 0.99])]  # A stray value sets no scale.
    top = _top(float(high))
    if action.lower() in RATING_ACTIONS:
        return top
    return top if action == "click" and top in (5, 10) and median >= top / 2 else None


def _top(highest: float) -> float:
    return next((top for top in _TOPS if highest <= top), highest)
