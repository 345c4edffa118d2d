"""Cached masks of the items that pass a filter, whoever the user is. Edits update them in place."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct

from recsys.kernels import union
from recsys.serve.state.catalogue import Catalogue
from recsys.serve.state.columns import Selector
from recsys.serve.state.embedding import Embedding
from recsys.serve.state.item_rows import NO_ROWS, Mask, Rows
from recsys.serve.state.most_popular import MostPopular
from recsys.serve.state.popularity import Popularity

if TYPE_CHECKING:
    from recsys.score import Filter

_SCOPES = 128
#: A scope that is more changes than this behind is made anew.
_CHANGES = 20_000
#: A scope takes a new snapshot of its rows once this many have joined or left.
_FLIPPED = 1000
#: A filter earns a scope by this many uses, among this many filters. Making one reads every row.
_USES, _COUNTED = 32, 4096
_SAMPLE = 512
_Test = Callable[[Selector], Any]


class Filters(Struct, frozen=True):
    channel: str | None = None
    tag: str | None = None
    #: An item is in the channels that the catalogue gives it, or else in those where it was acted
    #: on. With this, as for a channel's hot and trending lists, it is in both.
    by_activity: bool = False
    #: Whether to leave out hidden, expired and unpublished items. Only `explain` does not.
    visible: bool = True


class Scope:
    """A mask by row, with what is derived from it.

    What is costly to derive is taken from a snapshot of the rows, and corrected by the few that
    have flipped since.
    """

    def __init__(self, eligible: Mask, popularity: Popularity, test: _Test | None) -> None:
        self.eligible, self.test, self._popularity = eligible, test, popularity
        self.size = int(np.count_nonzero(eligible))
        #: How many of the state's changes it has taken in.
        self.position = 0
        self._most_popular: MostPopular | None = None
        self._take_snapshot()

    def update(self, rows: Rows, passed: Mask) -> None:
        """Set the mask at these distinct rows."""
        if not len(rows := rows[passed != self.eligible.take(rows)]):
            return
        self.eligible[rows] ^= True
        joined = rows[self.eligible.take(rows)]
        self.size += 2 * len(joined) - len(rows)
        if self._most_popular and not self._most_popular.follow(joined):
            self._most_popular = None
        self._flipped.symmetric_difference_update(rows.tolist())
        if len(self._flipped) > _FLIPPED:
            self._take_snapshot()
        else:
            flipped = np.fromiter(self._flipped, np.intp)
            inside = self.eligible.take(flipped)
            self._joined, self.left = flipped[inside], flipped[~inside]

    def rows(self) -> Rows:
        rows = self._snapshot
        if len(self.left):
            rows = rows[self.eligible.take(rows)]
        return np.concatenate([rows, self._joined], dtype=np.intp)

    @cached_property
    def sample(self) -> Rows:
        """A few of the rows, for estimating the share that pass a test."""
        return np.random.default_rng(0).choice(self._snapshot, _SAMPLE).astype(np.intp)

    @property
    def most_popular(self) -> MostPopular:
        self._most_popular = self._most_popular or MostPopular(self._popularity, self.eligible)
        return self._most_popular

    def searchable(self, embedding: Embedding) -> tuple["Filter", Rows]:
        """What a search may give, once it excludes `left`."""
        if embedding not in self._search_filters:
            self._search_filters[embedding] = embedding.filter(self._snapshot)
        return self._search_filters[embedding], self._joined

    def _take_snapshot(self) -> None:
        self._snapshot: Any = np.flatnonzero(self.eligible).astype(np.int32)
        self._flipped: set[int] = set()
        self._joined = self.left = NO_ROWS
        self._search_filters: WeakKeyDictionary[Embedding, Filter] = WeakKeyDictionary()
        self.__dict__.pop("sample", None)


class Scopes:
    """The scopes last used, and a log of changed rows that each catches up on when next used."""

    def __init__(
        self, catalogue: Catalogue, popularity: Popularity, visited: Mapping[str, set[int]]
    ) -> None:
        self._catalogue, self._popularity, self._visited = catalogue, popularity, visited
        self._scopes: dict[tuple[Filters, Hashable], Scope] = {}
        self._uses: Counter[Hashable] = Counter()
        self._log: list[int] = []
        #: How many changes there have been. The log holds the last of them.
        self.changes = 0

    def note(self, rows: list[int]) -> None:
        """Record that these rows may now pass other filters."""
        self.changes += len(rows)
        self._log += rows
        if len(self._log) > 2 * _CHANGES:
            del self._log[:-_CHANGES]

    def clear(self) -> None:
        self._scopes.clear()

    def recurs(self, filters: Filters, condition: Hashable) -> bool:
        """Count a use of a SQL condition. Whether it has a scope, or has now earned one."""
        if (key := (filters, condition)) in self._scopes:
            return True
        if len(self._uses) >= _COUNTED:
            self._uses.clear()
        self._uses[key] += 1
        return self._uses[key] % _USES == 0

    def get(
        self,
        filters: Filters,
        now: float,
        condition: Hashable = None,
        compile: Callable[[], _Test] | None = None,
    ) -> Scope:
        """`condition` identifies the test that `compile` gives."""
        self.note(self._catalogue.advance(now))
        scope = self._scopes.pop((filters, condition), None)
        if scope is None or self.changes - scope.position > _CHANGES:
            test = compile() if compile else None
            eligible = self._mask(filters)
            scope = Scope(
                eligible & test(slice(None)) if test else eligible, self._popularity, test
            )
            if len(self._scopes) >= _SCOPES:
                del self._scopes[next(iter(self._scopes))]
        elif behind := self.changes - scope.position:
            rows = union([np.array(self._log[-behind:], np.intp)])
            passed = self._passes(filters, rows)
            scope.update(rows, passed & scope.test(rows) if scope.test else passed)
        scope.position = self.changes
        self._scopes[filters, condition] = scope  # The last used goes last.
        return scope

    def _mask(self, filters: Filters) -> Mask:
        catalogue = self._catalogue
        mask = np.zeros_like(catalogue.visible)
        if filters.channel is None:
            mask[1 : len(self._popularity.items.ids)] = True
        else:
            visited = np.fromiter(self._visited.get(filters.channel, ()), np.intp)
            mask[visited] = filters.by_activity or ~catalogue.in_a_channel.take(visited)
            mask[catalogue.channels.rows(filters.channel)] = True
        if filters.tag is not None:
            tagged = catalogue.tags.rows(filters.tag)
            passed, mask = tagged[mask.take(tagged)], np.zeros_like(mask)
            mask[passed] = True
        return mask & catalogue.visible if filters.visible else mask

    def _passes(self, filters: Filters, rows: Rows) -> Mask:
        """`_mask` at a few rows."""
        passed = self._catalogue.visible.take(rows) if filters.visible else np.ones(len(rows), bool)
        if filters.channel is not None or filters.tag is not None:
            passed &= [self._labelled(filters, row) for row in rows.tolist()]
        return passed

    def _labelled(self, filters: Filters, row: int) -> bool:
        item = self._catalogue.by_row.get(row)
        tags, channels = (item.tags or (), item.channels or ()) if item else ((), ())
        if filters.tag is not None and filters.tag not in tags:
            return False
        if filters.channel is None or filters.channel in channels:
            return True
        visited = row in self._visited.get(filters.channel, ())
        return visited and (filters.by_activity or not channels)
