"""The item behind a recommendation, as in "because you bought X"."""

import numpy as np

from recsys.serve.blend import SOURCE_MODULES, SOURCE_OF
from recsys.serve.context import RequestContext
from recsys.serve.replies import Because


def because(
    context: RequestContext, row: int, source: str, why: dict[str, float]
) -> Because | None:
    """Of the cart or the user's recent items, the one that the source ties most to this row.

    None if the source is the same for everyone, or if it went by something else, such as a stored
    vector or an imported interest.
    """
    state, recent = context.state, context.recent
    if sum(part for name, part in why.items() if SOURCE_OF.get(name) == source) <= 0:
        return None
    if source != "repeats":
        if not len(recent.rows) or not hasattr(SOURCE_MODULES.get(source), "ties"):
            return None
        ties = SOURCE_MODULES[source].ties(state, recent.rows, np.array([row]))[:, 0]
        ties = ties * recent.shares * (recent.rows != row) * (recent.rows > 0)
        if ties.max() <= 0:
            return None
        row = int(recent.rows[ties.argmax()])
    id, weight = state.items.ids[row], context.user.vocabulary.weight
    actions = [] if context.given else [each for each in context.user.actions if each.item == id]
    strongest = max(actions, key=lambda each: weight(each.action, each.value), default=None)
    return Because(id, state.title(row), strongest.action if strongest else None)
