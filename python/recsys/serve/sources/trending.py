"""What many users have acted on lately."""

from collections.abc import Callable

from recsys.serve.context import RequestContext
from recsys.serve.request import MAX_N
from recsys.serve.sources.candidates import Candidates, Signal
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.most_popular import MostPopular

SIGNALS = {
    "popular_5m": Signal(during=0.3, arriving=0.5, cart=0.1),
    "popular_30m": Signal(during=0.05, arriving=0.1),
    "popular_3h": Signal(during=0.05, arriving=0.1),
    "popular_1d": Signal(during=0.05, arriving=0.3),
    "popular_7d": Signal(during=0.02, arriving=0.1, cart=0.15),
    "popular_60d": Signal(during=0.05, arriving=0.05),
    "popular_10y": Signal(during=0.02, arriving=0.02, floor=0.01),
    "rising": Signal(during=2.0, arriving=2.0),
}
_RECALLED = 60


def recall(context: RequestContext, weights: Numbers) -> Candidates:
    popularity, count = context.state.popularity, max(context.min_candidates, _RECALLED)
    rows = cached_top(context, lambda most_popular: most_popular.by(weights), count)
    if rows is None:
        rows = popularity.best(all_counted(context), weights, count)
    return Candidates(rows, popularity.signals)


def cached_top(
    context: RequestContext, choose: Callable[[MostPopular], Rows], count: int = MAX_N
) -> Rows | None:
    """The first allowed items of the site's cached top, or the filter's. None if too few."""
    if context.allowed.listed is not None:
        return None
    # A cap needs spares. `distinct` can do without, since `lists.in_rounds` asks again.
    capped = context.ranking.max_per_tag or context.ranking.max_per_channel
    enough = context.min_candidates if capped else context.page_size + 1
    rows = context.allowed.first(choose(context.state.most_popular), count)
    if len(rows) < enough:
        rows = context.allowed.first(choose(context.allowed.scope.most_popular), count)
    return rows if len(rows) >= enough else None


def all_counted(context: RequestContext) -> Rows:
    """The allowed items that anyone has acted on."""
    return context.state.popularity.counted(context.allowed_rows())
