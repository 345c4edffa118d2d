"""The items most like one item."""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from recsys.serve import lists
from recsys.serve.ask import Ask
from recsys.serve.blending import Entry, blended

_NEIGHBOURS = 100


def similar(ask: Ask) -> Iterator[Entry]:
    """For a visitor whose whole history is that item. Rules and tags back up the model."""
    return chain(ask.attempt("embedding", _neighbours, ask) or (), blended(ask), lists.fill(ask))


def _neighbours(ask: Ask) -> list[Entry]:
    site, row = ask.site, ask.recent.rows[0]
    if site.embedding is None or (place := site.embedding.places[row]) < 0:
        return []
    model, count = site.embedding.model, max(ask.need, _NEIGHBOURS)
    vector = model.items.matrix[place]
    rows, cosines = site.embedding.search(vector, count, ask.scope.limit, ask.blocked, cosine=True)
    if model.info.kind in ("imported", "tags"):
        return list(lists.entries(rows, cosines, "embedding"))
    # Learnt vectors also put together what was merely popular at one time. Shared tags tell.
    table = site.catalogue.tag_table
    mine, theirs = table[row][table[row] > 0], table.take(rows, axis=0)
    shared = (theirs[:, :, None] == mine).sum(axis=(1, 2))
    bonus = cosines.clip(0) * shared / ((theirs > 0).sum(axis=1) + len(mine) - shared).clip(1)
    scores = cosines + bonus
    return [
        (int(rows[at]), float(scores[at]), "embedding", _why(ask, cosines[at], bonus[at]))
        for at in site.items.best(rows, scores, ask.need)
    ]


def _why(ask: Ask, cosine: np.float64, bonus: np.float64) -> dict[str, float] | None:
    if not ask.request.explain:
        return None
    return {"embedding": round(float(cosine), 4), "tags": round(float(bonus), 4)}
