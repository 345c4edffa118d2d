"""Next-item rules: which items came just after, or just before, each item in someone's history."""

from array import array
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from recsys.serve.state.item_rows import Numbers, Rows, grown

#: Seconds between two actions, beyond which they belong to different visits.
VISIT = 1800
_REACH = 5
#: The pairs kept for an item, and how many of them an item other than the user's last may use.
_KEPT, _EARLIER = 768, 192
#: A pair is one uint32: the other item's row, then a code for distance, direction and visit.
_CODE_BITS, _BEFORE, _APART = 5, 8, 16
#: By code: a pair's weight and its signal. The second half is for the user's last item.
_CODES = np.arange(1 << _CODE_BITS)
_NEARNESS = np.where(_CODES & _APART, 0.2, 1) / (_CODES % _BEFORE + 1)
_WEIGHTS = np.concatenate([_NEARNESS, np.where(_CODES & _BEFORE, 0, _NEARNESS)])
_SIGNALS = np.concatenate([np.where(_CODES & _BEFORE, 2, 1), 0 * _CODES])
#: How many of a user's items count, and what is left of an item's weight after each step back.
RECENT_ITEMS, FADE = 10, 0.8
#: Of the pairs of the user's last item, newer ones count more.
_RECENCY = np.exp2(np.arange(1 - _KEPT, 1) / 256)
#: Added to an item's total of pair weights, so that a single pair is weak evidence.
_PRIOR = 15


class NextItemRules:
    """Each item keeps only its latest pairs, so a busy item's rules age fastest."""

    def __init__(self) -> None:
        self._pairs: dict[int, bytes] = {}
        # The actions, each linked to its user's previous one. Place 0 ends every chain.
        self._rows, self._times, self._previous = array("i", [0]), array("d", [0]), array("i", [0])
        self._latest: dict[str, int] = {}
        #: By row, a position in the last result of `summed`. Kept to save allocating it each time.
        self._positions = np.zeros(0, np.int16)

    def observe(self, users: Sequence[str], rows: Rows, times: Numbers) -> None:
        """Take in actions, oldest first."""
        start, latest, link = len(self._rows), self._latest, self._previous.append
        for place, user in enumerate(users, start):
            link(latest.get(user, 0))
            latest[user] = place
        self._rows.frombytes(rows.astype(np.int32).tobytes())
        self._times.frombytes(times.tobytes())

        previous = np.frombuffer(self._previous, np.int32)
        chains = [previous[start:]]
        while len(chains) < _REACH:
            chains.append(previous.take(chains[-1]))
        earlier = np.stack(chains, axis=1)
        action, distance = earlier.nonzero()
        earlier = earlier[action, distance]
        first, second = np.frombuffer(self._rows, np.int32).take(earlier), rows.take(action)
        apart = times.take(action) - np.frombuffer(self._times).take(earlier) > VISIT
        codes = distance + _APART * apart
        owners = np.stack([first, second], axis=1)
        pairs = [second << _CODE_BITS | codes, first << _CODE_BITS | codes | _BEFORE]
        self._append(owners.ravel(), np.stack(pairs, axis=1).ravel().astype(np.uint32))

    def summed(
        self, recent: list[int], steps: list[int], capacity: int
    ) -> tuple[Rows, Numbers, Callable[[Rows], Numbers]]:
        """`related`, summed by item: its rows, their sums by signal, and a lookup for any rows.

        A row that repeats has its sums at one position and zeros at the others, which needs no
        sort. The lookup takes rows below `capacity`, and holds until the next call.
        """
        rows, signals, weights = self.related(recent, steps)
        positions = self._positions = grown(self._positions, capacity, 0)
        positions[rows] = np.arange(len(rows), dtype=np.int16)
        # One more line, of zeros, stands for the unrelated items.
        sums = np.bincount(positions.take(rows) * 3 + signals, weights, 3 * len(rows) + 3)
        table: Numbers = sums.astype(np.float64, copy=False).reshape(-1, 3)

        def lookup(wanted: Rows) -> Numbers:
            found = positions.take(wanted)
            found[rows.take(found, mode="clip") != wanted] = len(rows)  # Left by an earlier call.
            return table.take(found, axis=0)

        return rows, table[:-1], lookup

    def related(self, recent: list[int], steps: list[int]) -> tuple[Rows, Rows, Numbers]:
        """For each pair of a user's recent items (newest first): its other row, signal and weight.

        The signals are: 0, follows the last item; 1, follows any of them; 2, precedes any.
        """
        get = self._pairs.get
        # No line of a basket is the last item more than another.
        latest = recent[0] if steps[0] == 0 and (len(steps) == 1 or steps[1]) else 0
        lists = [get(latest, b""), *[get(row, b"")[-4 * _EARLIER :] for row in recent]]
        lengths = [len(each) >> 2 for each in lists]
        # The spare pair at the end is there for `reduceat`, which cannot start past the last.
        pairs = np.frombuffer(b"".join([*lists, bytes(4)]), np.uint32).astype(np.intp)
        codes, last = pairs & (1 << _CODE_BITS) - 1, lengths[0]
        codes[:last] += 1 << _CODE_BITS
        weights = _WEIGHTS.take(codes)
        weights[:last] *= _RECENCY[_KEPT - last :]
        weights[-1] = 0
        totals = np.add.reduceat(weights, [0, *accumulate(lengths[:-1])]) + _PRIOR
        weights = weights[:-1] * ([1, *[FADE**step for step in steps]] / totals).repeat(lengths)
        return pairs[:-1] >> _CODE_BITS, _SIGNALS.take(codes[:-1]), weights

    def _append(self, owners: Rows, pairs: np.ndarray) -> None:
        # One sort of packed numbers groups the pairs by item, and keeps their order in time.
        packed = owners << 32 | np.arange(len(owners))
        packed.sort()
        text, owners = pairs.take(packed & 0xFFFFFFFF).tobytes(), packed >> 32
        ends = np.flatnonzero(np.diff(owners, append=-1))
        kept, start = self._pairs, 0
        for row, end in zip(owners.take(ends).tolist(), (4 * ends + 4).tolist(), strict=True):
            kept[row] = (kept.get(row, b"") + text[start:end])[-4 * _KEPT :]
            start = end
