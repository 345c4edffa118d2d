"""What many users have acted on lately."""

import numpy as np

from recsys.serve.ask import Ask
from recsys.serve.items import Numbers, Rows
from recsys.serve.sources.opinion import Opinion

_RECALLED = 60


def opinion(ask: Ask, weights: Numbers) -> Opinion:
    popularity = ask.site.popularity
    leaders = popularity.leaders_by(weights)
    rows = leaders[ask.open.take(leaders)][: max(ask.need, _RECALLED)]
    if len(rows) < ask.need:
        rows = popularity.best(everything(ask), weights, max(ask.need, _RECALLED))
    return Opinion(rows, popularity.signals)


def everything(ask: Ask) -> Rows:
    """The open items that anyone has acted on."""
    return ask.site.popularity.counted(np.flatnonzero(ask.open))
