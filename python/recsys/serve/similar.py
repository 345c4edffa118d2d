"""The items most like one item."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from recsys.model.model import FEW_USERS
from recsys.serve import lists
from recsys.serve.blending import ScoredItem, blended
from recsys.serve.context import RequestContext
from recsys.serve.sources import text

_NEIGHBOURS = 100
#: Likeness is multiplied by an item's users to this power, which favours those that people want.
_POPULARITY = 0.05


def similar(context: RequestContext) -> Iterator[ScoredItem]:
    """The model's neighbours of the one item in the context's history, unless it is rare there.

    Then come those by content, if the item has few users; then the blend, and the fill.
    """
    if context.ranking.source == "text":
        return chain(context.attempt("text", text.alone, context) or (), lists.fill(context))
    return chain(
        context.attempt("embedding", _neighbours, context) or (),
        _by_content(context),
        _by_blend(context),
        lists.fill(context),
    )


def _by_content(context: RequestContext) -> Iterator[ScoredItem]:
    users = np.exp2(context.state.popularity.logs(context.recent.rows)[0, -1])
    if context.ranking.text and users < FEW_USERS - 0.5:
        yield from context.attempt("text", text.alone, context, _POPULARITY) or ()


def _by_blend(context: RequestContext) -> Iterator[ScoredItem]:
    """It is only worked out if the page is still short."""
    yield from blended(context)


def _neighbours(context: RequestContext) -> list[ScoredItem]:
    state, row = context.state, context.recent.rows[0]
    if state.embedding is None or (place := state.embedding.places[row]) < 0:
        return []
    model, count = state.embedding.model, max(context.min_candidates, _NEIGHBOURS)
    if model.is_rare(place):
        return []
    vector = model.items.matrix[place] * model.inverse_norms[place]
    rows, cosines = context.search(vector, count, cosine=True)
    if model.info.kind in ("imported", "tags"):
        return list(lists.scored(rows, cosines, "embedding"))
    # Learnt vectors also put together what was merely popular at one time. Shared tags tell.
    table = state.catalogue.tag_table
    mine, theirs = table[row][table[row] > 0], table.take(rows, axis=0)
    shared = (theirs[:, :, None] == mine).sum(axis=(1, 2))
    bonus = cosines.clip(0) * shared / ((theirs > 0).sum(axis=1) + len(mine) - shared).clip(1)
    scores = cosines + bonus
    return [
        (int(rows[at]), float(scores[at]), "embedding", _why(context, cosines[at], bonus[at]))
        for at in state.items.best(rows, scores, context.min_candidates)
    ]


def _why(context: RequestContext, cosine: np.float64, bonus: np.float64) -> dict[str, float] | None:
    if not context.request.explain:
        return None
    return {"embedding": round(float(cosine), 4), "tags": round(float(bonus), 4)}
