"""How like a new item a reader's history must be, for them to be one of its first readers."""

import numpy as np

from recsys.serve.state.content import Content
from recsys.serve.state.item_rows import Mask, Numbers, Rows
from recsys.serve.state.popularity import Popularity

#: The usual likeness to an item is taken from this many of the site's last so many actions.
_SAMPLE, _ACTIONS = 1000, 10_000
#: How many standard errors above the usual a reader must be.
_ERRORS = 3.0
#: The most outdated figures that one request renews.
_RENEWED = 2
_ONE = np.ones(1)


class FirstReaders:
    """A z-test against a reader who picks at random among what the site's users act on.

    So it needs no threshold for each language or encoder, and words that every topic uses, such as
    "Analysis", raise the bar as much as they raise a score.
    """

    def __init__(self, content: Content, popularity: Popularity) -> None:
        self._content, self._popularity = content, popularity
        #: By row: the mean and standard deviation of its likeness, and the epoch of those.
        self._usual: dict[int, tuple[float, float, int]] = {}
        #: The same as arrays, for the rows last asked about.
        self._cached: tuple[list[int], int, Rows, Numbers, Numbers] | None = None

    def forget(self, rows: list[int]) -> None:
        """These items were edited."""
        for row in self._usual.keys() & rows:
            del self._usual[row]
            self._cached = None

    def suits(self, query: Rows, shares: Numbers, new: list[int]) -> Mask:
        """For each new item, whether it is for a reader with this history.

        The shares have a length of 1. An item that is like nothing being read is for anyone.
        """
        rows, means, margins = self._bars(new)
        return self._content.likeness(query, shares, rows) >= means * sum(shares.tolist()) + margins

    def _bars(self, new: list[int]) -> tuple[Rows, Numbers, Numbers]:
        actions = len(self._popularity.touched)
        epoch = actions // _ACTIONS + actions.bit_length() + self._content.dense.version
        if self._cached and self._cached[:2] == (new, epoch):
            return self._cached[2:]
        outdated = [row for row in new if row in self._usual and self._usual[row][2] != epoch]
        if due := [row for row in new if row not in self._usual] + outdated[:_RENEWED]:
            latest = np.array(self._popularity.touched[-_ACTIONS:], np.intp)
            sample = latest[:: len(latest) // _SAMPLE or 1].copy()
            for row in due:
                others = sample[sample != row]
                likeness = self._content.likeness(np.array([row]), _ONE, others)
                mean, deviation = (likeness.mean(), likeness.std()) if len(others) else (0, 0)
                self._usual[row] = float(mean), float(deviation), epoch
        if len(self._usual) > 10 * len(new) + 1000:
            self._usual = {row: self._usual[row] for row in new}
        means, deviations, _ = np.array([self._usual[row] for row in new]).T
        # Less a rounding error, for an item that is equally like everything.
        bars = np.array(new, np.intp), means, _ERRORS * deviations - 1e-5
        self._cached = None if outdated[_RENEWED:] else (new, epoch, *bars)
        return bars
