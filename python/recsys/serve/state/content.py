"""How alike items are in content: by their words, the encoder's vectors or the site's own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from recsys.events.items import Item
from recsys.kernels import TermIndex, union
from recsys.score import Index
from recsys.serve.state.catalogue import Catalogue
from recsys.serve.state.item_rows import ItemRows, Mask, Numbers, Rows

Origin = Literal["encoder", "site"]
ENCODER: Origin = "encoder"
SITE: Origin = "site"
#: How many items that share a term a search for neighbours scores, at least.
_BUDGET = 3000


class DenseVectors:
    """The encoder's and the site's vectors. They go by item id, so they outlast a `RankingState`.

    Any thread may change them during a request.
    """

    def __init__(self) -> None:
        #: By origin and length, the site's last. Only vectors of one index can be compared.
        self.indexes: dict[tuple[Origin, int], Index] = {}
        #: Rises with each change.
        self.version = 0

    def take_over(self, other: "DenseVectors") -> None:
        """Replace the site's vectors with those of `other`."""
        kept = {space: index for space, index in self.indexes.items() if space[0] != SITE}
        self.indexes = kept | other.indexes
        self.version += 1

    def put(
        self, vectors: Mapping[str, Sequence[float] | NDArray[np.int8]], origin: Origin
    ) -> None:
        """An empty vector removes the item's."""
        by_length = defaultdict(list)
        for id, vector in vectors.items():
            by_length[len(vector)].append(id)
        for length, ids in by_length.items():
            if length and (origin, length) not in self.indexes:
                added = {(origin, length): Index(np.zeros((0, length)), ids[:0])}
                self.indexes = dict(sorted((self.indexes | added).items()))
            for space, index in self.indexes.items():
                if space == (origin, length):
                    index.upsert(ids, np.array([vectors[id] for id in ids], np.float32))
                elif space[0] == origin:
                    index.remove(ids)
            self.version += 1


class Content:
    """A query is some rows, each with a share. It is the sum of their unit vectors times those."""

    def __init__(self, items: ItemRows, dense: DenseVectors) -> None:
        self._items, self.dense = items, dense
        self.terms = TermIndex()

    def __bool__(self) -> bool:
        """Whether any item has content."""
        return bool(self.terms or self.dense.indexes)

    def edit(self, rows: Rows, items: Iterable[Item], catalogue: Catalogue) -> None:
        """Take in items that the catalogue has just put at these rows.

        One that states no `vector` keeps what it had.
        """
        ties = self._items.tie_breaker.take(rows).tolist()
        terms = [catalogue.by_row[row].terms for row in rows.tolist()]
        self.terms.upsert(rows.tolist(), terms, catalogue.published.take(rows).tolist(), ties)
        self.dense.put({item.id: item.vector for item in items if item.vector is not None}, SITE)

    def likeness(self, query: Rows, shares: Numbers, rows: Rows) -> Numbers:
        """For each of `rows`, the sum of its cosines with the query's rows times their shares.

        The encoder's cosine is averaged with that of the words, and the site's replaces both.
        """
        result = self.terms.cosines(query, shares, rows)
        if not self.dense.indexes:
            return result
        for origin, index, vector in self._dense_queries(query, shares):
            known, vectors = self._vectors(index, rows)
            cosines = np.maximum(np.vecdot(vectors, vector), 0)
            result[known] = cosines if origin == SITE else (result[known] + cosines) / 2
        return result

    def neighbours(
        self, query: Rows, shares: Numbers, count: int, allowed: Mask | None = None
    ) -> Rows:
        """The nearest `count` in each kind of vector, in no order."""
        found = [self.terms.search(query, shares, allowed, count, max(_BUDGET, 4 * count))]
        for _, index, vector in self._dense_queries(query, shares):
            allow = None if allowed is None else self._ids(np.flatnonzero(allowed))
            ids, _ = index.search(vector, count, allow=allow, threads=1)
            found.append(self._items.find(ids.tolist()))
        return union(found)

    def _dense_queries(
        self, query: Rows, shares: Numbers
    ) -> Iterator[tuple[Origin, Index, NDArray[np.float32]]]:
        for (origin, _), index in self.dense.indexes.items():
            known, vectors = self._vectors(index, query)
            if len(vectors):
                yield origin, index, shares[known].astype(np.float32) @ vectors

    def _vectors(self, index: Index, rows: Rows) -> tuple[Mask, NDArray[np.float32]]:
        """Which of the rows the index has, and their vectors."""
        ids = np.array(self._ids(rows), object)
        while True:
            known = index.contains(ids)
            try:
                return known, index.vectors(ids[known])
            except KeyError:  # Another thread has just removed one.
                continue

    def _ids(self, rows: Rows) -> list[str]:
        return list(map(self._items.ids.__getitem__, rows.tolist()))
