"""One request, and what follows from it before any source is asked."""

from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import TypeVar, TypeVarTuple

import numpy as np
from msgspec import Struct

from recsys.serve import history
from recsys.serve.history import Recent, UserHistory
from recsys.serve.state.item_rows import Mask, Rows
from recsys.serve.state.ranking_state import RankingState
from recsys.serve.state.scope import Filters
from recsys.settings.ranking import Ranking
from recsys.store.serving import ListName

_Args = TypeVarTuple("_Args")
_Result = TypeVar("_Result")

#: Reads places `start` to `stop` of a hot or new list: item, score and channel.
Lists = Callable[[ListName, str | None, int, int], list[tuple[str, float, str]]]


class Request(Struct, frozen=True):
    n: int
    #: The wall clock, by which items expire.
    now: float
    ranking: Ranking = Ranking()
    filters: Filters = Filters()
    exclude: Collection[str] = ()
    #: The marks of the items on earlier pages.
    served: Sequence[int] = ()
    explain: bool = False


class RequestContext:
    """`open` is the one place where filters apply: nothing outside it reaches a page."""

    open: Mask
    blocked: Rows

    def __init__(
        self, state: RankingState, user: UserHistory, request: Request, lists: Lists | None = None
    ) -> None:
        self.state, self.user, self.request = state, user, request
        #: None when there is no Redis to read them from.
        self.lists = lists
        #: The sources that raised an error.
        self.errors: dict[str, Exception] = {}
        ranking = request.ranking
        self.half_life = ranking.history_half_life or state.blend.history_half_life
        #: How many items a source should offer at least: a page, one to show that there is
        #: another, and spares for those that a cap turns away.
        capped = ranking.max_per_tag or ranking.max_per_channel
        self.need = request.n + (201 if capped else 1)
        self.refilter()

    def refilter(self) -> None:
        """Call after adding items to the site."""
        request, items = self.request, self.state.items
        self.scope = self.state.scope(request.filters, request.now)
        self.blocked = items.find([*self.user.seen, *request.exclude])
        if request.served:
            served = [items.by_hash.get(item_hash, 0) for item_hash in request.served]
            self.blocked = np.concatenate([self.blocked, served])
        self.open = self.scope.eligible.copy()
        self.open[self.blocked] = False

    def open_rows(self) -> Rows:
        if (rows := self.scope.rows) is None:
            return np.flatnonzero(self.open[: len(self.state.items.ids)])
        return rows[self.open.take(rows)]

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
