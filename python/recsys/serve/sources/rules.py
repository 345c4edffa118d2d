"""What others went on to, after the user's last few items."""

import numpy as np

from recsys.serve.ask import Ask
from recsys.serve.items import Numbers, Rows
from recsys.serve.rules import VOTERS
from recsys.serve.sources.opinion import Opinion

_RECALLED = 60
#: A signal is log(1 + this times a share of the votes), so it is 0.7 at 1%.
_SCALE = 100


def opinion(ask: Ask, weights: Numbers) -> Opinion | None:
    site, voters = ask.site, ask.recent.rows[:VOTERS].tolist()
    if not voters:
        return None
    rows, signals, votes = site.rules.votes(voters)
    if not len(rows):
        return None
    # Each item's votes gather on one of its ballots, which groups them with no sort.
    ballot = site.scratch
    ballot[rows] = np.arange(len(rows), dtype=np.int16)
    tally = np.bincount(ballot.take(rows) * 3 + signals, votes, 3 * len(rows)).reshape(-1, 3)
    totals = tally @ weights
    voted = ((totals > 0) & ask.open.take(rows)).nonzero()[0]
    found = rows.take(voted)

    def signals_of(candidates: Rows) -> Numbers:
        places = ballot.take(candidates)
        current = rows.take(places, mode="clip") == candidates  # The rest are left from before.
        result: Numbers = np.log1p(tally.take(places, 0, mode="clip") * (_SCALE * current[:, None]))
        return result

    best = site.items.best(found, totals.take(voted), max(ask.need, _RECALLED))
    return Opinion(found.take(best), signals_of)
