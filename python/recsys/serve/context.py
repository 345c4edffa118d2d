"""One request, with all that the stages of the pipeline need to answer it."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

import numpy as np

from recsys.serve import cursor, history
from recsys.serve.history import Recent, UserHistory
from recsys.serve.request import MAX_N, Request
from recsys.serve.state.item_rows import Mask, Rows
from recsys.serve.state.scope import Filters
from recsys.settings.ranking import Ranking
from recsys.store.serving import ReadList

if TYPE_CHECKING:  # The state holds the blend, whose sources import this module.
    from recsys.serve.state.ranking_state import RankingState

_Args = TypeVarTuple("_Args")
_Result = TypeVar("_Result")


class RequestContext:
    #: By row: whether the item passes every filter. No other item reaches a page.
    allowed: Mask
    #: The rows that were seen, excluded or on an earlier page.
    blocked: Rows

    def __init__(
        self,
        state: "RankingState",
        user: UserHistory,
        request: Request,
        ranking: Ranking,
        now: float,
        read_list: ReadList | None = None,
        by_activity: bool = False,
    ) -> None:
        """`ranking` has the request's overrides applied. `read_list` is None without Redis."""
        self.state, self.user, self.request, self.ranking = state, user, request, ranking
        self.now, self.read_list = now, read_list
        self.filters = Filters(request.channel, request.tag, by_activity)
        #: The hashes of the items on earlier pages.
        self.served = cursor.decode(request.cursor)
        self.page_size = min(request.n, MAX_N - len(self.served))
        #: The sources that raised an error.
        self.errors: dict[str, Exception] = {}
        self.half_life = ranking.history_half_life or state.blend.history_half_life
        self.capped = bool(ranking.max_per_tag or ranking.max_per_channel)
        #: How many items a source should offer: a page, one to show that there is another, and
        #: spares for those that a cap turns away.
        self.min_candidates = self.page_size + (201 if self.capped else 1)
        self.apply_filters()

    def apply_filters(self) -> None:
        """Call again after adding items to the state."""
        items = self.state.items
        self.scope = self.state.scope(self.filters, self.now)
        self.blocked = items.find([*self.user.seen, *(self.request.exclude or ())])
        if self.served:
            served = [items.by_hash.get(item_hash, 0) for item_hash in self.served]
            self.blocked = np.concatenate([self.blocked, served])
        self.allowed = self.scope.eligible.copy()
        self.allowed[self.blocked] = False

    def allowed_rows(self) -> Rows:
        if (rows := self.scope.rows) is None:
            return np.flatnonzero(self.allowed[: len(self.state.items.ids)])
        return rows[self.allowed.take(rows)]

    @cached_property
    def recent(self) -> Recent:
        count = max(20, int(8 * self.half_life))
        return history.recent(self.user, self.state.items, self.state.model, count)

    def attempt(
        self, source: str, step: Callable[[*_Args], _Result], *args: *_Args
    ) -> _Result | None:
        """The step's result, or None if it fails: the other sources still make a list."""
        try:
            return step(*args)
        except Exception as error:
            self.errors[source] = error
            return None

    def raise_errors(self) -> None:
        """For a measurement, which a degraded list would falsify."""
        for error in self.errors.values():
            raise error
