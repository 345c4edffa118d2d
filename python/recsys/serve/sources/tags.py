"""What carries the tags of the user's latest items. It needs no clicks on an item."""

from typing import TYPE_CHECKING

import numpy as np

from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates, Signal
from recsys.serve.state.item_rows import Numbers, Rows

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState

SIGNALS = {"tags": Signal(during=1.0, arriving=1.0, floor=0.05)}
#: Candidates are the last edited items of the user's strongest few tags.
_TAGS, _RECALLED, _SEARCHED = 3, 10, 500
#: An item says half as much of the user's interests after four later ones.
_SHARES = np.exp2(-np.arange(20) / 4)


def recall(context: RequestContext, _: Numbers) -> Candidates | None:
    catalogue = context.state.catalogue
    numbers, strengths = interests(context)
    if not len(numbers):
        return None
    by_number = np.zeros(len(catalogue.tags.names))
    by_number[numbers] = strengths
    alone, most = (
        context.ranking.source == "tags",
        max(_RECALLED, context.page_size // _TAGS),
    )
    rows = []
    for number in numbers[: None if alone else _TAGS].tolist():
        members = catalogue.tags.members[number][::-1][: None if alone else _SEARCHED]
        rows.append(members[context.allowed.take(members)][: None if alone else most])

    def signals(each: Rows) -> Numbers:
        table = catalogue.tag_table.take(each, axis=0)
        sums = by_number.take(table) @ np.ones(table.shape[1])
        result: Numbers = (sums * catalogue.tag_norms.take(each))[:, None]
        return result

    return Candidates(np.concatenate(rows), signals)


def interests(context: RequestContext) -> tuple[Rows, Numbers]:
    """The user's tags by number, strongest first, as a vector of length 1. Rare tags count more."""
    catalogue = context.state.catalogue
    if len(catalogue.tags.names) == 1:
        return np.zeros(0, np.intp), np.zeros(0)
    rows = context.recent.rows[: len(_SHARES)]
    table = catalogue.tag_table.take(rows, axis=0)
    shares = _SHARES.take(
        context.recent.steps[: len(rows)], mode="clip"
    ) * catalogue.tag_norms.take(rows)
    sums = np.bincount(table.ravel(), shares.repeat(table.shape[1]), len(catalogue.tags.names))
    sums = sums.astype(np.float64, copy=False)  # An empty count comes back as integers.
    for tag, strength in context.user.interests.items():
        sums[catalogue.tags.numbers.get(tag, 0)] += strength
    numbers = (sums > 0).nonzero()[0]
    strengths = sums.take(numbers) * catalogue.tag_rarity.take(numbers)
    order = (-strengths).argsort(kind="stable")[: np.count_nonzero(strengths)]
    return numbers.take(order), strengths.take(order) / (float(strengths @ strengths) ** 0.5 or 1)


def ties(state: "RankingState", given: Rows, rows: Rows) -> Numbers:
    """The cosines of the items' sets of tags."""
    table, norms = state.catalogue.tag_table, state.catalogue.tag_norms
    has = np.zeros((len(given), len(state.catalogue.tags.names)), np.uint8)
    has[np.arange(len(given))[:, None], table.take(given, axis=0)] = 1
    has[:, 0] = 0  # The padding.
    shared = has.take(table.take(rows, axis=0), axis=1) @ np.ones(table.shape[1])
    cosines: Numbers = shared * norms.take(rows) * norms.take(given)[:, None]
    return cosines
