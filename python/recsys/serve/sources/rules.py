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
    # One more line, of zeros, stands for the items with no ballot.
    ballot = site.scratch
    ballot[rows] = np.arange(len(rows), dtype=np.int16)
    tally = np.bincount(ballot.take(rows) * 3 + signals, votes, 3 * len(rows) + 3).reshape(-1, 3)
    totals = tally[:-1] @ weights
    voted = ((totals > 0) & ask.open.take(rows)).nonzero()[0]
    found = rows.take(voted)

    def signals_of(candidates: Rows) -> Numbers:
        places = ballot.take(candidates)
        places[rows.take(places, mode="clip") != candidates] = len(rows)  # Left from before.
        result: Numbers = np.log1p(tally.take(places, axis=0) * _SCALE)
        return result

    best = site.items.best(found, totals.take(voted), max(ask.need, _RECALLED), ordered=False)
    return Opinion(found.take(best), signals_of)
