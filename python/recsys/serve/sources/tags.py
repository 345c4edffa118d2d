"""What carries the tags of the user's latest items. It needs no clicks on an item."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from recsys.kernels import tag_interests, tag_matches, union
from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates, Signal
from recsys.serve.state.item_rows import Numbers, Rows

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState

SIGNALS = {"tags": Signal(during=1.0, arriving=1.0, floor=0.05)}
#: Candidates are the last edited items of the user's strongest few tags.
_TAGS, _RECALLED, _SEARCHED = 3, 10, 500
#: An item says half as much of the user's interests after four later ones.
_ITEMS, _HALF_LIFE = 20, 4
_SHARES = [2 ** (-step / _HALF_LIFE) for step in range(_ITEMS)]


def recall(context: RequestContext, _: Numbers) -> Candidates | None:
    if not (favoured := interests(context)):
        return None
    catalogue, first = context.state.catalogue, context.allowed.first
    members = catalogue.tags.members
    if context.ranking.source == "tags":
        rows = [first(members[tag], len(members[tag])) for tag, _ in favoured]
    else:
        most = max(_RECALLED, context.page_size // _TAGS)
        rows = [first(members[tag][: -_SEARCHED - 1 : -1], most) for tag, _ in favoured[:_TAGS]]
    signals = partial(tag_matches, catalogue.tag_table, catalogue.tag_norms, favoured)
    return Candidates(union(rows), signals)


def interests(context: RequestContext) -> list[tuple[int, float]]:
    """The user's tags by number, strongest first, as a vector of length 1. Rare tags count more."""
    catalogue = context.state.catalogue
    if len(catalogue.tags.names) == 1:
        return []
    recent, numbers = context.recent, catalogue.tags.numbers
    return tag_interests(
        catalogue.tag_table,
        catalogue.tag_norms,
        catalogue.tag_rarity,
        recent.rows,
        [_SHARES[step] for step in recent.steps[:_ITEMS]],
        [(numbers.get(tag, 0), strength) for tag, strength in context.user.interests.items()],
    )


def ties(state: "RankingState", given: Rows, rows: Rows) -> Numbers:
    """The cosines of the items' sets of tags."""
    table, norms = state.catalogue.tag_table, state.catalogue.tag_norms
    has = np.zeros((len(given), len(state.catalogue.tags.names)), np.uint8)
    has[np.arange(len(given))[:, None], table.take(given, axis=0)] = 1
    has[:, 0] = 0  # The padding.
    shared = has.take(table.take(rows, axis=0), axis=1) @ np.ones(table.shape[1])
    cosines: Numbers = shared * norms.take(rows) * norms.take(given)[:, None]
    return cosines
