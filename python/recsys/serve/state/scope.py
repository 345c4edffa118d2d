"""The items that a request may get, whoever the user is."""

from functools import cached_property

import numpy as np
from msgspec import Struct

from recsys.serve.state.embedding import Embedding, Limit
from recsys.serve.state.item_rows import Mask, Rows
from recsys.serve.state.most_popular import MostPopular
from recsys.serve.state.popularity import Popularity


class Filters(Struct, frozen=True):
    channel: str | None = None
    tag: str | None = None
    #: An item is in the channels that the catalogue gives it, or else in those where it was acted
    #: on. A channel's own lists take both.
    own_list: bool = False


class Scope(Struct, frozen=True, dict=True):
    """The items that pass some filters, and are neither hidden nor expired before `until`."""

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
    def limit(self) -> Limit:
        assert self.embedding
        if self.rows is None:
            return Limit(barred=self.embedding.filter(np.flatnonzero(~self.eligible)))
        return Limit(allowed=self.embedding.filter(self.rows))
