"""Next-item rules: which items came just after, or just before, each item in someone's history."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from recsys.kernels import RuleTable
from recsys.serve.state.item_rows import Mask, Numbers, Rows

#: Seconds between two actions, beyond which they belong to different visits.
VISIT = 1800
#: A pair's weight by the distance between its actions, and what is left of it across visits.
_NEARNESS, _APART = [1 / distance for distance in range(1, 6)], 0.2
#: The pairs kept for an item, and how many of them an item other than the user's last may use.
_KEPT, _EARLIER = 768, 192
#: How many of a user's items count, and what is left of an item's weight after each step back.
RECENT_ITEMS, FADE = 10, 0.8
#: Of the pairs of the user's last item, newer ones count more.
_RECENCY = np.exp2(np.arange(1 - _KEPT, 1) / 256).tolist()
#: Added to an item's total of pair weights, so that a single pair is weak evidence.
_PRIOR = 15

Users = NDArray[np.int64]


def hashed(users: Sequence[str]) -> Users:
    """Hashes take less memory than ids, and at 64 bits they do not collide in a window."""
    return np.fromiter(map(hash, users), np.int64, len(users))


class NextItemRules:
    """Each item keeps only its latest pairs, so a busy item's rules age fastest."""

    def __init__(self) -> None:
        self._table = RuleTable(_NEARNESS, _APART, VISIT, _RECENCY, _EARLIER, _PRIOR)

    def firsts(self, users: Users, rows: Rows) -> Mask:
        """Which of these actions are their user's first on the item, counting earlier calls."""
        return self._table.firsts(users, rows)

    def observe(self, users: Users, rows: Rows, times: Numbers) -> None:
        """Take in actions, oldest first."""
        self._table.observe(users, rows, times)

    def tally(self, recent: list[int], steps: list[int], weights: Numbers) -> tuple[Rows, Numbers]:
        """The items paired with a user's recent ones (newest first), and their weighted `sums`."""
        # No line of a basket is the last item more than another.
        last = recent[0] if steps[0] == 0 and (len(steps) == 1 or steps[1]) else 0
        return self._table.tally(last, recent, [FADE**step for step in steps], weights)

    def sums(self, rows: Rows, scale: float = 1) -> Numbers:
        """Each row's share of the evidence in the last tally, times `scale`. Shape (rows, 3).

        The columns are: follows the last item, follows any of them, precedes any.
        """
        return self._table.sums(rows, scale)
