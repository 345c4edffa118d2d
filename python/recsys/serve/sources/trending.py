"""What many users have acted on lately."""

from collections.abc import Callable

from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.most_popular import MostPopular

_RECALLED = 60


def recall(context: RequestContext, weights: Numbers) -> Candidates:
    popularity, count = context.state.popularity, max(context.need, _RECALLED)
    rows = leading(context, lambda most_popular: most_popular.by(weights))
    if rows is None:
        rows = popularity.best(everything(context), weights, count)
    return Candidates(rows[:count], popularity.signals)


def leading(context: RequestContext, choose: Callable[[MostPopular], Rows]) -> Rows | None:
    """The open items among the site's leaders, or else the filter's, if they make a page."""
    rows = choose(context.state.most_popular)
    rows = rows[context.open.take(rows)]
    if len(rows) < context.need and context.scope.rows is not None:
        rows = choose(context.scope.most_popular)
        rows = rows[context.open.take(rows)]
    return rows if len(rows) >= context.need else None


def everything(context: RequestContext) -> Rows:
    """The open items that anyone has acted on."""
    return context.state.popularity.counted(context.open_rows())
