"""What many users have acted on lately."""

from collections.abc import Callable

from recsys.serve.ask import Ask
from recsys.serve.items import Numbers, Rows
from recsys.serve.leaders import Leaders
from recsys.serve.sources.opinion import Opinion

_RECALLED = 60


def opinion(ask: Ask, weights: Numbers) -> Opinion:
    popularity, count = ask.site.popularity, max(ask.need, _RECALLED)
    rows = leading(ask, lambda leaders: leaders.by(weights))
    if rows is None:
        rows = popularity.best(everything(ask), weights, count)
    return Opinion(rows[:count], popularity.signals)


def leading(ask: Ask, choose: Callable[[Leaders], Rows]) -> Rows | None:
    """The open items among the site's leaders, or else the filter's, if they make a page."""
    rows = choose(ask.site.leaders)
    rows = rows[ask.open.take(rows)]
    if len(rows) < ask.need and ask.scope.rows is not None:
        rows = choose(ask.scope.leaders)
        rows = rows[ask.open.take(rows)]
    return rows if len(rows) >= ask.need else None


def everything(ask: Ask) -> Rows:
    """The open items that anyone has acted on."""
    return ask.site.popularity.counted(ask.open_rows())
