"""Items that other users acted on just after, or just before, the user's last few."""

from typing import TYPE_CHECKING

import numpy as np

from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates, Signal
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.next_items import RECENT_ITEMS

if TYPE_CHECKING:
    from recsys.serve.state.ranking_state import RankingState

SIGNALS = {
    "follows_last": Signal(during=0.9, arriving=0.1),
    "follows": Signal(during=0.8, arriving=0.4, floor=0.02),
    "precedes": Signal(during=0.4, arriving=0.3),
}
_RECALLED = 60
#: A signal is log(1 + this times the item's share of the evidence), so it is 0.7 at 1%.
_SCALE = 100


def recall(context: RequestContext, weights: Numbers) -> Candidates | None:
    state, recent = context.state, context.recent.rows[:RECENT_ITEMS].tolist()
    if not recent:
        return None
    rows, totals = state.rules.tally(recent, context.recent.steps[:RECENT_ITEMS], weights)
    if not len(rows):
        return None
    best = context.allowed.best(rows, totals, max(context.min_candidates, _RECALLED))
    return Candidates(best, lambda each: np.log1p(state.rules.sums(each, _SCALE)))


def ties(state: "RankingState", given: Rows, rows: Rows) -> Numbers:
    found = np.zeros((len(given), len(rows)))
    for at, row in enumerate(given[:RECENT_ITEMS].tolist()):
        state.rules.tally([row], [min(at, 1)], np.ones(len(SIGNALS)))
        found[at] = state.rules.sums(rows).sum(axis=1)
    return found
