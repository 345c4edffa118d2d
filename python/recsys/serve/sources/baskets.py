"""Items that are often in one basket with the cart's items, or with the user's latest."""

from typing import TYPE_CHECKING

import numpy as np

from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates, Signal, from_table
from recsys.serve.state.item_rows import NO_ROWS, Numbers, Rows

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState

SIGNALS = {
    "bought_with": Signal(during=0.8, arriving=0.8, cart=1.0, floor=0.05),
    "bought_with_several": Signal(during=0, arriving=0, cart=0.15),
}
_RECALLED = 80
#: A signal is log(1 + this times a share of baskets), so it is 0.7 at 1%.
_SCALE = 100


def recall(context: RequestContext, weights: Numbers) -> Candidates | None:
    baskets, recent = context.state.baskets, context.recent
    if not len(baskets) or not len(recent.rows):
        return None
    given = recent.rows.tolist()
    several = baskets.with_several(given) if context.user.cart else (NO_ROWS, np.zeros(0))
    neighbours, shares = zip(*map(baskets.neighbours, given), strict=True)
    rows, places = np.unique(np.concatenate([several[0], *neighbours]), return_inverse=True)
    if not len(rows):
        return None
    parts = (recent.shares / recent.shares.sum()).repeat(list(map(len, neighbours)))
    table, split = np.zeros((len(rows), len(SIGNALS))), len(several[0])
    table[:, 0] = np.bincount(places[split:], np.concatenate(shares) * parts, len(rows))
    table[places[:split], 1] = several[1]
    return from_table(context, rows, np.log1p(table * _SCALE), weights, _RECALLED)


def ties(state: "RankingState", given: Rows, rows: Rows) -> Numbers:
    lists = map(state.baskets.neighbours, given.tolist())
    return np.array([(rows[:, None] == others) @ shares for others, shares in lists])
