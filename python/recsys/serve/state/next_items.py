"""Next-item rules: which items came just after, or just before, each item in someone's history."""

from array import array
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from recsys.serve.state.item_rows import Numbers, Rows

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
#: How many of a user's items vote, and the say of each: first the last item's own signal.
VOTERS = 10
_SHARES = np.array([1, *0.8 ** np.arange(VOTERS)])
#: Of the pairs of the user's last item, newer ones count more.
_RECENCY = np.exp2(np.arange(1 - _KEPT, 1) / 256)
#: Pairs' worth of doubt, so that an item with a single pair does not vote with certainty.
_PRIOR = 15


class NextItemRules:
    """Each item keeps only its latest pairs, so a busy item's rules age fastest."""

    def __init__(self) -> None:
        self._pairs: dict[int, bytes] = {}
        # The actions, each linked to its user's previous one. Place 0 ends every chain.
        self._rows, self._times, self._previous = array("i", [0]), array("d", [0]), array("i", [0])
        self._latest: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._rows) - 1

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

    def votes(self, voters: list[int]) -> tuple[Rows, Rows, Numbers]:
        """The ballots of a user's last items, newest first: a row, a signal and a weight each.

        The signals are: 0, follows the last item; 1, follows any of them; 2, precedes any.
        """
        get = self._pairs.get
        lists = [get(voters[0], b""), *[get(row, b"")[-4 * _EARLIER :] for row in voters]]
        lengths = [len(each) >> 2 for each in lists]
        # The spare pair at the end is there for `reduceat`, which cannot start past the last.
        pairs = np.frombuffer(b"".join([*lists, bytes(4)]), np.uint32).astype(np.intp)
        codes, last = pairs & (1 << _CODE_BITS) - 1, lengths[0]
        codes[:last] += 1 << _CODE_BITS
        weights = _WEIGHTS.take(codes)
        weights[:last] *= _RECENCY[_KEPT - last :]
        weights[-1] = 0
        totals = np.add.reduceat(weights, [0, *accumulate(lengths[:-1])]) + _PRIOR
        weights = weights[:-1] * (_SHARES[: len(lists)] / totals).repeat(lengths)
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
