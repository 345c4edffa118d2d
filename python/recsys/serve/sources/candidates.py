"""What a source declares, and what it gives for a request."""

from collections.abc import Callable

from msgspec import Struct

from recsys.serve.context import RequestContext
from recsys.serve.state.item_rows import Numbers, Rows


class Signal(Struct, frozen=True):
    """A feature of an item for a request, never negative, and its default weights in the blend."""

    #: For a user in the middle of a visit, and for one who is new or has been away.
    during: float
    arriving: float
    #: Tuning keeps the weight at least this high. A signal that told nothing in the log may be all
    #: there is to go on: tags for a user whose items nobody else has touched, for example.
    floor: float = 0
    #: For a cart, where that differs from `during`.
    cart: float | None = None


class Candidates(Struct, frozen=True):
    #: The items that it recalls, all of which pass the request's filters.
    rows: Rows
    #: For any rows, a column for each of the source's signals.
    signals: Callable[[Rows], Numbers]


def from_table(
    context: RequestContext, rows: Rows, table: Numbers, weights: Numbers, count: int
) -> Candidates:
    """The best `count` of some ascending rows, given their signals. Any other item's are 0."""
    best = context.allowed.best(rows, table @ weights, max(context.min_candidates, count))

    def signals(each: Rows) -> Numbers:
        places = rows.searchsorted(each)
        known = rows.take(places, mode="clip") == each
        result: Numbers = table.take(places, axis=0, mode="clip") * known[:, None]
        return result

    return Candidates(best, signals)
