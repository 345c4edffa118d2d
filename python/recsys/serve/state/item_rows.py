"""Items as row numbers, so that a request works on arrays and not on text."""

from array import array
from collections.abc import Sequence
from hashlib import blake2b
from itertools import compress, repeat
from operator import not_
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


class ItemRows:
    """Every item that a site knows. Row 0 stands for any other, and is never recommended."""

    def __init__(self) -> None:
        self.ids = [""]
        #: A checkpoint's ids come here when first asked for: all would be a third of a start.
        self._rows: dict[str, int] = {}
        self.hashes = array("q", [0])
        # A checkpoint's hashes in ascending order with their rows, and the later rows by hash.
        self._sorted = np.zeros(1, np.int64), np.zeros(1, np.intp)
        self._by_hash: dict[int, int] = {}
        #: A tiny number made from the id. Added to scores, it breaks ties alike in every process,
        #: which row numbers would not. Its length is the capacity of every array by row.
        self.tie_breaker: Numbers = np.zeros(1024)

    def find(self, ids: Sequence[str]) -> Rows:
        rows = list(map(self._rows.get, ids, repeat(0)))
        if len(self._rows) < len(self.ids) - 1 and 0 in rows:
            self._look_up(list(dict.fromkeys(compress(ids, map(not_, rows)))))
            rows = list(map(self._rows.get, ids, repeat(0)))
        return np.fromiter(rows, np.intp, len(rows))

    def row(self, id: str) -> int:
        return self._rows.get(id) or int(self.find([id])[0])

    def _look_up(self, ids: list[str]) -> None:
        """Remember the rows of those that the checkpoint has."""
        rows, stored = self._in_checkpoint(list(map(item_hash, ids))), self.ids
        self._rows.update(
            [
                (stored[row], row)
                for id, row in zip(ids, rows, strict=True)
                if stored[row] == id and row
            ]
        )

    def add(self, ids: Sequence[str]) -> Rows:
        """Like `find`, but gives a row to each id that has none."""
        found = self.find(ids)
        if not found.all():
            unknown = list(compress(ids, (found == 0).tolist()))
            new = list(dict.fromkeys(unknown))
            rows, hashes = range(len(self.ids), len(self.ids) + len(new)), list(map(item_hash, new))
            self.ids += new
            self.hashes.extend(hashes)
            self._rows.update(zip(new, rows, strict=True))
            self._by_hash.update(zip(hashes, rows, strict=True))
            if rows.stop > len(self.tie_breaker):
                self.tie_breaker = grown(self.tie_breaker, rows.stop * 5 // 4, 0)
            self.tie_breaker[rows.start : rows.stop] = np.array(hashes) * _TIE_SCALE
            found[found == 0] = rows if len(new) == len(unknown) else self.find(unknown)
        return found

    def of_hashes(self, hashes: list[int]) -> Rows:
        """Like `find`, from the ids' `item_hash`."""
        rows = map(self._by_hash.get, hashes, self._in_checkpoint(hashes))
        return np.fromiter(rows, np.intp, len(hashes))

    def _in_checkpoint(self, hashes: list[int]) -> list[int]:
        (known, rows), wanted = self._sorted, np.array(hashes, np.int64)
        places = known.searchsorted(wanted, "right") - 1
        found: list[int] = (rows.take(places) * (known.take(places) == wanted)).tolist()
        return found

    def dump(self) -> Any:
        hashes = np.array(self.hashes)
        order = hashes.argsort(kind="stable")
        return mapped.packed(self.ids), hashes, hashes.take(order), order

    def restore(self, dumped: Any) -> None:
        ids, hashes, ascending, order = dumped
        self.ids, self._sorted = msgspec.msgpack.decode(ids), (ascending, order)
        self.hashes = array("q", hashes.tobytes())
        self.tie_breaker = grown(hashes * _TIE_SCALE, len(hashes) * 9 // 8 + 1024, 0)
        # Of the ids that share a hash, a search finds only the last.
        shadowed = order[:-1][ascending[:-1] == ascending[1:]].tolist()
        self._rows = {self.ids[row]: row for row in shadowed if row}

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
    larger = np.zeros((size, *array.shape[1:]), array.dtype)  # It takes no memory until written.
    larger[: len(array)] = array
    if fill:
        larger[len(array) :] = fill
    return larger
