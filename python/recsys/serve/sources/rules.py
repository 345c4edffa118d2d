"""What others went on to, after the user's last few items."""

import numpy as np

from recsys.serve.context import RequestContext
from recsys.serve.sources.candidates import Candidates
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.serve.state.next_items import VOTERS

_RECALLED = 60
#: A signal is log(1 + this times a share of the votes), so it is 0.7 at 1%.
_SCALE = 100


def recall(context: RequestContext, weights: Numbers) -> Candidates | None:
    state, voters = context.state, context.recent.rows[:VOTERS].tolist()
    if not voters:
        return None
    rows, signals, votes = state.rules.votes(voters)
    if not len(rows):
        return None
    # Each item's votes gather on one of its ballots, which groups them with no sort.
    # One more line, of zeros, stands for the items with no ballot.
    ballot = state.scratch
    ballot[rows] = np.arange(len(rows), dtype=np.int16)
    tally = np.bincount(ballot.take(rows) * 3 + signals, votes, 3 * len(rows) + 3).reshape(-1, 3)
    totals = tally[:-1] @ weights
    voted = ((totals > 0) & context.open.take(rows)).nonzero()[0]
    found = rows.take(voted)

    def signals_of(candidates: Rows) -> Numbers:
        places = ballot.take(candidates)
        places[rows.take(places, mode="clip") != candidates] = len(rows)  # Left from before.
        result: Numbers = np.log1p(tally.take(places, axis=0) * _SCALE)
        return result

    best = state.items.best(found, totals.take(voted), max(context.need, _RECALLED), ordered=False)
    return Candidates(found.take(best), signals_of)
