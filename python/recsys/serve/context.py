"""One request, with all that the stages of the pipeline need to answer it."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar, TypeVarTuple

import numpy as np

from recsys.model.vectors import Floats
from recsys.serve import cursor, history
from recsys.serve.allowed import Allowed
from recsys.serve.distinct import Distinct
from recsys.serve.expressions import terms
from recsys.serve.history import Recent, UserHistory
from recsys.serve.request import MAX_N, Request
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.scope import Filters
from recsys.settings.ranking import Ranking
from recsys.store.serving import ReadList

if TYPE_CHECKING:  # The state holds the blend, whose sources import this module.
    from recsys.serve.expressions.binding import BoundExpression
    from recsys.serve.state.ranking_state import RankingState

_Args = TypeVarTuple("_Args")
_Result = TypeVar("_Result")


class RequestContext:
    #: By row: whether the item passes every filter. No other item reaches a page.
    allowed: Allowed

    def __init__(
        self,
        state: "RankingState",
        user: UserHistory,
        request: Request,
        ranking: Ranking,
        now: float,
        read_list: ReadList | None = None,
        by_activity: bool = False,
        zone: tzinfo = UTC,
        given: tuple[str, ...] = (),
        disliked: set[str] | None = None,
    ) -> None:
        """`ranking` has the request's overrides applied. `read_list` is None without Redis."""
        self.state, self.user, self.request, self.ranking = state, user, request, ranking
        self.now, self.read_list, self.zone = now, read_list, zone
        #: The items that the list is about, and so never holds: a cart, or the one of `similar`,
        #: which is the history of a user with no id.
        self.given = given or user.cart or (() if user.id else tuple(user.seen))
        if disliked is not None:  # `user.actions` are not those of the user that the list is for.
            self.disliked = disliked
        #: The ids that a placement's `max_shows` keeps out. Call `apply_filters` after a change.
        self.set_aside: frozenset[str] = frozenset()
        self.filters = Filters(request.channel, request.tag, by_activity)
        #: The hashes of the items on earlier pages.
        self.served = cursor.decode(request.cursor)
        self.page_size = min(request.size, MAX_N - len(self.served))
        #: The sources that raised an error.
        self.errors: dict[str, Exception] = {}
        self.half_life = ranking.history_half_life or state.blend.history_half_life
        self.capped = bool(ranking.max_per_tag or ranking.max_per_channel or request.distinct)
        #: How many items a source should offer: a page, one to show that there is another, and
        #: spares for those that a cap turns away.
        self.min_candidates = self.page_size + (201 if self.capped else 1)
        self._bound: dict[str, BoundExpression] = {}
        self.filter = self._bind(request.filter, "filter") if request.filter else None
        self.distinct = Distinct(state, request.distinct, self.served) if request.distinct else None
        self._applied: object = None
        self.apply_filters()

    def apply_filters(self) -> None:
        """Call again after adding items to the state, or to leave out what `distinct` has used."""
        state, request, user = self.state, self.request, self.user
        used = len(self.distinct.used) if self.distinct else 0
        if self._applied == (state.scopes.changes, used, self.set_aside):
            return
        items, rule = state.items, request.seen_rule
        unwanted = user.seen if rule == "hide" else self.disliked
        blocked = items.find([*unwanted, *self.given, *self.set_aside, *(request.exclude or ())])
        if self.served:
            blocked = np.concatenate([blocked, items.of_hashes(self.served)])
        only = request.among
        if rule == "only":
            only = list(user.seen) if only is None else [id for id in only if id in user.seen]
        if self.filter:
            scope, test = self.filter.scope()
        else:
            scope, test = state.scopes.get(self.filters, self.now), None
        if self.distinct and used:
            test = terms.all_of([self.distinct.unused(), *([test] if test else [])])
        rows = None if only is None else items.find(only)
        self.allowed = Allowed(state, scope, blocked, test, rows)
        self._applied = state.scopes.changes, used, self.set_aside

    def allowed_rows(self) -> Rows:
        """This can take time in proportion to the catalogue. Prefer `allowed.take`."""
        return self.allowed.rows()

    def search(self, vector: Floats, count: int, cosine: bool) -> tuple[Rows, Numbers]:
        """The model's best allowed rows and their scores, by its metric or else by cosine."""
        assert self.state.embedding
        return self.allowed.search(self.state.embedding, vector, count, cosine)

    def numbers(self, expression: str, rows: Rows) -> Numbers:
        """A numeric SQL expression's value for each row, with NaN for null. Raises InputError."""
        if expression not in self._bound:
            self._bound[expression] = self._bind(expression, "boost")
        return self._bound[expression].numbers(rows)

    def _bind(self, expression: str, label: str) -> "BoundExpression":
        # sqlglot takes a tenth of a second to import.
        from recsys.serve.expressions.binding import BoundExpression

        return BoundExpression(expression, label, self)

    @cached_property
    def disliked(self) -> set[str]:
        return history.disliked(self.user, self.state.model)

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
