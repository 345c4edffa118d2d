"""What is like the user's latest items in content. It needs no clicks on an item."""

from bisect import bisect_left
from typing import TYPE_CHECKING

import numpy as np

from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates, Signal
from recsys.serve.state.item_rows import NO_ROWS, Numbers, Rows

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState

SIGNALS = {"text": Signal(during=2.0, arriving=2.0, floor=0.05)}
#: Where the model lacks the user's last item, the blend gets the best few of the newest items with
#: their strongest terms. Otherwise content only scores what the other sources recall.
_RECALLED, _BUDGET = 8, 32
#: If a request may get no more items than this, they are all scored.
_SCORED = 2000
#: An item says half as much of the user's interests after four later ones. For each length of
#: history, the shares have a length of 1.
_DECAY = np.exp2(-np.arange(5) / 4)
_SHARES = [_DECAY[:count] / np.linalg.norm(_DECAY[:count]) for count in range(len(_DECAY) + 1)]


def recall(context: RequestContext, _: Numbers) -> Candidates | None:
    content = context.state.content
    if not content or not len(context.recent.rows):
        return None
    query, shares = profile(context)
    if context.ranking.source == "text":
        rows = _neighbours(context)
    elif (model := context.state.embedding) and model.places[query[0]] >= 0:
        rows = NO_ROWS
    else:
        found = content.terms.search(query, shares, None, _RECALLED, _BUDGET)
        rows = context.allowed.first(found, _RECALLED)
    return Candidates(rows, lambda each: content.likeness(query, shares, each)[:, None])


def alone(
    context: RequestContext, popularity: float = 0
) -> list[tuple[int, float, str, dict[str, float] | None]]:
    """The best items by likeness, times their number of users to the power `popularity`."""
    state, rows = context.state, _neighbours(context)
    scores = likeness = state.content.likeness(*profile(context), rows)
    if popularity:
        scores = likeness * (1 + np.exp2(state.popularity.logs(rows)[:, -1])) ** popularity
    best = state.items.best(rows, scores, context.min_candidates)
    best = best[scores.take(best) > 0]
    return [
        (row, score, "text", {"text": round(score, 4)} if context.request.explain else None)
        for row, score in zip(rows.take(best).tolist(), scores.take(best).tolist(), strict=True)
    ]


def profile(context: RequestContext) -> tuple[Rows, Numbers]:
    """The user's latest items, and the share of each in their interests."""
    rows, steps = context.recent.rows, context.recent.steps
    count = bisect_left(steps, len(_DECAY))
    if not count or steps[count - 1] == count - 1:
        return rows[:count], _SHARES[count]
    shares = _DECAY.take(steps[:count])  # The lines of a basket have equal shares.
    return rows[:count], shares / np.linalg.norm(shares)


def ties(state: "RankingState", given: Rows, rows: Rows) -> Numbers:
    if not state.content:
        return np.zeros((len(given), len(rows)))
    return np.array([state.content.likeness(each, _SHARES[1], rows) for each in given[:, None]])


def _neighbours(context: RequestContext) -> Rows:
    """The allowed items that are nearest to the user's, from the whole catalogue."""
    content, (query, shares) = context.state.content, profile(context)
    if (listed := context.allowed.listed) is not None and len(listed) <= _SCORED:
        return listed
    count = 2 * context.min_candidates + 80
    found = content.neighbours(query, shares, count)
    rows = found[context.allowed.take(found)]
    if len(rows) >= context.min_candidates or not len(found):
        return rows
    allowed = np.zeros(len(context.state.items.ids), bool)
    allowed[context.allowed_rows()] = True
    return content.neighbours(query, shares, count, allowed)
