"""Items as row numbers, so that a request works on arrays and not on text."""

from array import array
from collections.abc import Sequence
from hashlib import blake2b
from itertools import compress, count, repeat
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from recsys import kernels, mapped

Rows = NDArray[np.intp]
Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
_T = TypeVar("_T", bound=np.generic)

NO_ROWS: Rows = np.zeros(0, np.intp)
HASH_BYTES = 5
_TIE_SCALE = 1e-7 / 256**HASH_BYTES
#: Ids that are indexed in one call, which keeps other threads waiting.
_STEP = 20_000


class ItemRows:
    """Every item that a site knows. Row 0 stands for any other, and is never recommended."""

    def __init__(self) -> None:
        self.ids = [""]
        self.rows: dict[str, int] = {}
        self.hashes = array("q", [0])
        # A checkpoint's hashes in ascending order with their rows, and the later rows by hash.
        self._sorted = np.zeros(1, np.int64), np.zeros(1, np.intp)
        self._by_hash: dict[int, int] = {}
        #: A tiny number made from the id. Added to scores, it breaks ties alike in every process,
        #: which row numbers would not. Its length is the capacity of every array by row.
        self.tie_breaker: Numbers = np.zeros(1024)

    def find(self, ids: Sequence[str]) -> Rows:
        return np.fromiter(map(self.rows.get, ids, repeat(0)), np.intp, len(ids))

    def add(self, ids: Sequence[str]) -> Rows:
        """Like `find`, but gives a row to each id that has none."""
        found = self.find(ids)
        if not found.all():
            unknown = list(compress(ids, (found == 0).tolist()))
            new = list(dict.fromkeys(unknown))
            rows, hashes = range(len(self.ids), len(self.ids) + len(new)), list(map(item_hash, new))
            self.ids += new
            self.hashes.extend(hashes)
            self.rows.update(zip(new, rows, strict=True))
            self._by_hash.update(zip(hashes, rows, strict=True))
            if rows.stop > len(self.tie_breaker):
                self.tie_breaker = grown(self.tie_breaker, rows.stop * 5 // 4, 0)
            self.tie_breaker[rows.start : rows.stop] = np.array(hashes) * _TIE_SCALE
            found[found == 0] = rows if len(new) == len(unknown) else self.find(unknown)
        return found

    def of_hashes(self, hashes: list[int]) -> Rows:
        """Like `find`, from the ids' `item_hash`."""
        known, rows = self._sorted
        places = known.searchsorted(hashes, "right") - 1
        stored = (rows.take(places) * (known.take(places) == hashes)).tolist()
        return np.fromiter(map(self._by_hash.get, hashes, stored), np.intp, len(hashes))

    def dump(self) -> Any:
        hashes = np.array(self.hashes)
        order = hashes.argsort(kind="stable")
        return mapped.packed(self.ids), hashes, hashes.take(order), order

    def restore(self, dumped: Any) -> None:
        ids, hashes, ascending, order = dumped
        self.ids, self._sorted = msgspec.msgpack.decode(ids), (ascending, order)
        self.hashes = array("q", hashes.tobytes())
        self.tie_breaker = grown(hashes * _TIE_SCALE, len(hashes) * 9 // 8 + 1024, 0)
        for start in range(1, len(self.ids), _STEP):
            self.rows.update(zip(self.ids[start : start + _STEP], count(start)))

    def best(self, rows: Rows, scores: Numbers, count: int) -> Rows:
        """The positions of the `count` highest scores, best first."""
        return kernels.best_places(rows, np.asarray(scores, np.float64), self.tie_breaker, count)


class Marks:
    """One mask that requests take turns with, so that none has to allocate or clear its own."""

    def __init__(self, items: ItemRows) -> None:
        self._items, self._marked = items, NO_ROWS
        self._mask: Mask = np.zeros(len(items.tie_breaker), bool)

    def grow(self) -> None:
        self._mask = grown(self._mask, len(self._items.tie_breaker), False)

    def of(self, rows: Rows) -> Mask:
        """True at these rows alone, until it is asked for with another array."""
        if rows is not self._marked:
            self._mask[self._marked] = False
            self._mask[rows], self._marked = True, rows
        return self._mask


def item_hash(id: str) -> int:
    """A short hash, the same in every process."""
    digest = blake2b(id.encode(errors="surrogatepass"), digest_size=HASH_BYTES).digest()
    return int.from_bytes(digest)


def grown(array: NDArray[_T], size: int, fill: float) -> NDArray[_T]:
    """`array` with at least `size` rows."""
    if len(array) >= size:
        return array
    more = np.full((size - len(array), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, more])
