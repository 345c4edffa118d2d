"""What others went on to, after the user's last few items."""

import numpy as np

from recsys.serve.ask import Ask
from recsys.serve.items import Numbers, Rows
from recsys.serve.sources.opinion import Opinion

_RECALLED = 60
#: The say of each of the user's last items, newest first.
_SHARES = 0.8 ** np.arange(10, dtype=np.float64)
#: A signal is log(1 + this times a share of the votes), so it is 0.7 at 1%.
_SCALE = 100


def opinion(ask: Ask, weights: Numbers) -> Opinion | None:
    site, voters = ask.site, ask.recent.rows[: len(_SHARES)].tolist()
    if not voters:
        return None
    rows, signals, votes = site.rules.votes(voters, _SHARES[: len(voters)])
    if not len(rows):
        return None
    # Each item's votes gather on one of its ballots, which groups them with no sort.
    ballot = site.scratch
    ballot[rows] = np.arange(len(rows))
    tally = np.bincount(ballot.take(rows) * 3 + signals, votes, 3 * len(rows)).reshape(-1, 3)
    totals = tally @ weights
    voted = np.flatnonzero((totals > 0) & ask.open.take(rows))
    found = rows.take(voted)

    def signals_of(candidates: Rows) -> Numbers:
        places = ballot.take(candidates)
        current = rows.take(places, mode="clip") == candidates  # The rest are left from before.
        result: Numbers = np.log1p(tally.take(places, 0, mode="clip") * (_SCALE * current[:, None]))
        return result

    best = site.items.best(found, totals.take(voted), max(ask.need, _RECALLED))
    return Opinion(found.take(best), signals_of)
