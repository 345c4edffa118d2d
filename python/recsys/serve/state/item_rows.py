"""Items as row numbers, so that a request works on arrays and not on text."""

from collections.abc import Sequence
from hashlib import blake2b
from itertools import compress, repeat
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[np.intp]
Numbers = NDArray[np.float64]
Mask = NDArray[np.bool_]
_T = TypeVar("_T", bound=np.generic)

NO_ROWS: Rows = np.zeros(0, np.intp)
HASH_BYTES = 5


class ItemRows:
    """Every item that a site knows. Row 0 stands for any other, and is never recommended."""

    def __init__(self) -> None:
        self.ids = [""]
        self.rows: dict[str, int] = {}
        self.hashes = [0]
        self.by_hash: dict[int, int] = {}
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
            self.hashes += hashes
            self.rows.update(zip(new, rows, strict=True))
            self.by_hash.update(zip(hashes, rows, strict=True))
            if rows.stop > len(self.tie_breaker):
                self.tie_breaker = grown(self.tie_breaker, rows.stop * 5 // 4, 0)
            self.tie_breaker[rows.start : rows.stop] = np.array(hashes) * (1e-7 / 256**HASH_BYTES)
            found[found == 0] = rows if len(new) == len(unknown) else self.find(unknown)
        return found

    def best(self, rows: Rows, scores: Numbers, count: int, ordered: bool = True) -> Rows:
        """The positions of the `count` highest scores, best first if `ordered`."""
        merits = scores + self.tie_breaker.take(rows)
        if len(rows) <= count:
            return merits.argsort()[::-1]
        places = merits.argpartition(-count)[-count:]
        return places.take(merits.take(places).argsort())[::-1] if ordered else places


class Marks:
    """One mask that requests take turns with, so that none has to allocate or clear its own."""

    def __init__(self, items: ItemRows) -> None:
        self._items, self._marked = items, NO_ROWS
        self._mask: Mask = np.zeros(0, bool)

    def of(self, rows: Rows) -> Mask:
        """True at these rows alone, until it is asked for with another array."""
        if rows is not self._marked or len(self._mask) < len(self._items.tie_breaker):
            self._mask = grown(self._mask, len(self._items.tie_breaker), False)
            self._mask[self._marked] = False
            self._mask[rows], self._marked = True, rows
        return self._mask


def item_hash(id: str) -> int:
    """A short hash, the same in every process."""
    digest = blake2b(id.encode(errors="surrogatepass"), digest_size=HASH_BYTES).digest()
    return int.from_bytes(digest)


def distinct(rows: Rows) -> Rows:
    """`np.unique` at a third of its cost. Sorts its argument."""
    rows.sort()
    return np.concatenate([rows[:1], rows[1:][rows[1:] != rows[:-1]]])


def grown(array: NDArray[_T], size: int, fill: float) -> NDArray[_T]:
    """`array` with at least `size` rows."""
    if len(array) >= size:
        return array
    more = np.full((size - len(array), *array.shape[1:]), fill, array.dtype)
    return np.concatenate([array, more])
