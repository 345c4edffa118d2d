"""A dislike lowers what is like the item. It is not tuned, so no log can turn it around."""

import numpy as np

from recsys.serve.blend import SOURCE_MODULES
from recsys.serve.context import RequestContext
from recsys.serve.state.item_rows import Numbers, Rows

#: The sources whose `ties` are cosines.
_LIKENESS = ("embedding", "tags", "text")
#: How many of the newest dislikes count, and what is left of one after each later like.
_COUNTED, _FADE = 5, 0.9


def penalties(context: RequestContext, rows: Rows) -> Numbers:
    """For each row, its greatest likeness to a disliked item, times that dislike's strength."""
    state, seen = context.state, context.user.seen
    ids, strengths, steps = zip(*context.recent.dislikes[:_COUNTED], strict=True)
    disliked, likeness = state.items.find(ids), np.zeros((len(ids), len(rows)))
    for source in _LIKENESS:
        if (
            ties := context.attempt(source, SOURCE_MODULES[source].ties, state, disliked, rows)
        ) is not None:
            np.maximum(likeness, ties, out=likeness)
    weights = [strength * _FADE**step for strength, step in zip(strengths, steps, strict=True)]
    found: Numbers = (likeness.T * weights).max(axis=1)
    if context.request.seen_rule != "hide":  # What they chose themselves stands.
        found[[state.items.ids[row] in seen for row in rows.tolist()]] = 0
    return found
