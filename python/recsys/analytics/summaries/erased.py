"""Counting an erased user once in a distinct count.

A count may hold the digest of the id, and then be given the same person's events under their token.
So an erasure swaps the two digests: the token counts as the id did, and the id counts as new.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.analytics.arrays import digests
from recsys.logs.control import ControlLog


def text_digests(texts: Iterable[str]) -> NDArray[np.uint64]:
    return digests(pa.array([text.encode() for text in texts], pa.binary()))


class ErasedMembers:
    """Call it with the digests of users' ids, to get those under which they count."""

    def __init__(self, control: ControlLog) -> None:
        self._control = control
        self._revision = 0
        self._swaps = np.zeros((2, 0), np.uint64)

    def __call__(self, found: NDArray[np.uint64]) -> NDArray[np.uint64]:
        if (revision := self._control.revision()) != self._revision:
            self._swaps, self._revision = self._read(), revision
        old, new = self._swaps
        if not len(old):
            return found
        places = old.searchsorted(found).clip(max=len(old) - 1)
        return np.where(old[places] == found, new[places], found)

    def _read(self) -> NDArray[np.uint64]:
        members = [pair for each in self._control.tombstones() for pair in each.members.items()]
        tokens = text_digests(token for token, _ in members).tolist() if members else []
        swaps: dict[int, int] = {}
        for token, (_, user) in zip(tokens, members, strict=True):
            swaps[token], swaps[user] = swaps.get(user, user), token
        return np.array(sorted(swaps.items()), np.uint64).reshape(-1, 2).T.copy()
