"""The vocabulary of actions: how much each one says that its user likes its item.

A click weighs 1, and so does an action with an unknown name. A weight of 0 is an exposure, which
says nothing. A negative weight is a dislike, which also cancels the user's earlier likes of the
item. A rating's weight follows from its value. The `[actions]` setting adds or changes weights.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys.events.records import CLICK as CLICK
from recsys.settings import Settings

#: What the API logs for each item that it serves.
EXPOSURE = "exposure"
#: The action of a rating in a table that has no action column.
RATE = "rate"
#: An imported interest: its `item` is a tag, and its `value` the interest's weight.
INTEREST = "tag_interest"
#: A user's events with these actions and one `order_id`, or else one time, are a basket.
PURCHASES = ("purchase", "buy", "order", "transaction")
REFUND = "refund"
REFUNDS = (REFUND, "return")
#: How many unknown action names are counted. Names are users' text, so there is no other bound.
MAX_UNKNOWN = 50

#: For each action whose values are ratings, the top of its scale.
Scales = Mapping[str, float]

_RATINGS = (RATE, "rated", "rating", "review")
_TOPS = (1.0, 5.0, 10.0, 100.0)
_BUILT_IN = {
    -1.0: "dislike unlike downvote thumbs_down not_interested hide dismiss skip block report "
    "unfavorite unfavourite remove_from_cart removefromcart remove_from_wishlist refund return",
    0.0: f"{EXPOSURE} impression {INTEREST}",
    1.0: f"{CLICK} read view view_item page_view pageview play watch",
    2.0: "like upvote thumbs_up collect favorite favourite bookmark share comment "
    "cart add_to_cart addtocart add_to_wishlist",
    3.0: " ".join(PURCHASES),
}


class Vocabulary(Struct, frozen=True, dict=True):
    """Get one from `vocabulary(settings)`. Equal vocabularies have the same `repr`."""

    weights: dict[str, float]
    #: The actions whose values are ratings.
    ratings: tuple[str, ...]

    @cached_property
    def passive(self) -> frozenset[str]:
        """The actions in which the user did nothing with an item: exposures and interests."""
        return frozenset(name for name, weight in self.weights.items() if weight == 0)

    @cached_property
    def exposures(self) -> frozenset[str]:
        return self.passive - {INTEREST}

    @cached_property
    def not_hot(self) -> frozenset[str]:
        """The actions that add nothing to a hot score. A read follows a click, which counted."""
        return frozenset(name for name, weight in self.weights.items() if weight <= 0) | {"read"}

    def weight(
        self, action: str, value: float | None = None, scales: Scales | None = None
    ) -> float:
        """The weight of one event. A rating of half marks or less is -1, and one of 80% is 1.

        Without an entry in `scales`, a rating is out of 5, or of 10 or 100 if it is higher.
        A purchase of negative value weighs as the refund that it is.
        """
        if action in PURCHASES and is_refund(action, value):
            action = REFUND
        top = scales.get(action) if scales else None
        if value is not None and top is None and action.lower() in self.ratings:
            top = _top(max(value, 5.0))
        if value is None or top is None:
            return self.weights.get(action.lower(), 1.0)
        share = min(value / top, 1.0)
        return (share - 0.5) / 0.3 if share > 0.5 else -1.0

    def are_likes(
        self, actions: Iterable[str], values: Iterable[float | None], scales: Scales | None = None
    ) -> list[bool]:
        """For each event, whether its weight is positive."""
        events = list(zip(actions, values, strict=True))
        liked = {event: self.weight(*event, scales) > 0 for event in set(events)}
        return list(map(liked.__getitem__, events))

    def count_unknown(self, counts: dict[str, int], actions: Iterable[str]) -> None:
        """Add the actions that have no weight to `counts`, up to MAX_UNKNOWN names."""
        for name, count in Counter(actions).items():
            if not self.knows(name) and (name in counts or len(counts) < MAX_UNKNOWN):
                counts[name] = counts.get(name, 0) + count

    def knows(self, action: str) -> bool:
        return action in self.weights or action in self.ratings

    def rating_scale(
        self, action: str, values: NDArray[np.float64], counts: NDArray[np.int64]
    ) -> float | None:
        """The top of the scale, if these are ratings; `values` ascend, each seen `counts` times.

        A record without an action is a click, so a click's values may be ratings too. They are
        if they fit a 5- or 10-point scale and do not crowd its bottom, as quantities do.
        """
        shares = np.cumsum(counts) / counts.sum()
        median, high = values[np.searchsorted(shares, [0.5, 0.99])]  # A stray value sets no scale.
        top = _top(float(high))
        if action.lower() in self.ratings:
            return top
        return top if action == CLICK and top in (5, 10) and median >= top / 2 else None


def vocabulary(settings: Settings) -> Vocabulary:
    """The built-in actions with those of `[actions]`. A rating that is given a weight is none."""
    weights = {name: weight for weight, names in _BUILT_IN.items() for name in names.split()}
    weights |= {normalize(name): float(weight) for name, weight in settings.actions.items()}
    ratings = tuple(name for name in _RATINGS if name not in weights)
    return Vocabulary(dict(sorted(weights.items())), ratings)


def is_refund(action: str, value: float | None) -> bool:
    """Shops also write a refund as a purchase of negative value."""
    return action in REFUNDS or (action in PURCHASES and (value or 0) < 0)


def normalize(written: str | None) -> str:
    """An action's name as it is stored."""
    return (written or "").strip().lower() or CLICK


def _top(highest: float) -> float:
    return next((top for top in _TOPS if highest <= top), highest)


BUILT_IN = vocabulary(Settings())
