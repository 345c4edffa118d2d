"""The items that a request may get, whoever the user is."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from recsys.serve.state.embedding import Embedding, SearchFilter
from recsys.serve.state.item_rows import Mask, Rows
from recsys.serve.state.most_popular import MostPopular
from recsys.serve.state.popularity import Popularity


class Filters(Struct, frozen=True):
    channel: str | None = None
    tag: str | None = None
    #: An item is in the channels that the catalogue gives it, or else in those where it was acted
    #: on. With this, as for a channel's hot and trending lists, it is in both.
    by_activity: bool = False


class Scope(Struct, frozen=True, dict=True):
    """The items that pass some filters, and are visible. It holds until the time `until`."""

    eligible: Mask
    #: The same as rows, if there is a filter.
    rows: Rows | None
    until: float
    popularity: Popularity
    embedding: Embedding | None

    def within(self, rows: Rows) -> "Scope":
        """Those among these rows, none of which may come twice."""
        rows, eligible = rows[self.eligible.take(rows)], np.zeros_like(self.eligible)
        eligible[rows] = True
        return Scope(eligible, rows, self.until, self.popularity, self.embedding)

    @cached_property
    def most_popular(self) -> MostPopular:
        return MostPopular(self.popularity, self.eligible)

    @cached_property
    def search_filter(self) -> SearchFilter:
        assert self.embedding
        if self.rows is None:
            return SearchFilter(barred=self.embedding.filter(np.flatnonzero(~self.eligible)))
        return SearchFilter(allowed=self.embedding.filter(self.rows))
