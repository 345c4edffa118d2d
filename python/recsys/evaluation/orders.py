"""A shop's own measures, carts and next orders, and the simple methods to beat on each."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix

from recsys.evaluation.action_log import ActionLog, Trial, sample
from recsys.evaluation.baselines import Lists
from recsys.evaluation.replay import N
from recsys.serve.state.item_rows import Numbers

_DAY = 86400


def next_orders(log: ActionLog, start: int, stop: int, count: int, seed: int) -> list[Trial]:
    """Sample the first order in rows `start` to `stop` of each customer who had ordered before."""
    users = log.events.user
    returning = {users[first] for first in log.baskets if first < start}
    firsts = {users[at]: at for at in reversed(log.baskets) if start <= at < stop}
    places = np.array(sorted(at for user, at in firsts.items() if user in returning), np.intp)
    return log.trials_at(sample(places, count, seed), stop, "allow")


class Orders:
    """Orders by items. Like the blend, each baseline knows every order before a trial's time."""

    def __init__(self, log: ActionLog) -> None:
        events, self._ids = log.events, log.events.items
        self._codes = {id: code for code, id in enumerate(self._ids)}
        lines = [np.unique(events.item[places]) for places in log.baskets.values()]
        self._sizes = np.array(list(map(len, lines)))
        ends, items = np.append(0, self._sizes.cumsum()), np.concatenate(lines)
        matrix = csr_matrix((np.ones(len(items)), items, ends), (len(lines), len(self._ids)))
        self._by_item = matrix.T.tocsr()
        # An order is known once its last line is.
        self._times = events.time[[places[-1] for places in log.baskets.values()]]
        self._users = np.array(events.users, object)[events.user[list(log.baskets)]]

    def cart_baselines(self, trials: Sequence[Trial]) -> dict[str, Lists]:
        lists: dict[str, Lists] = {}
        for trial in trials:
            given = [self._codes[id] for id in trial.user.cart]
            holds = self._by_item[given].toarray() * (self._times < trial.time)
            weights = self._decayed(trial, 60) / self._sizes
            weighted = holds * weights
            conditional = (weighted / weighted.sum(axis=1, keepdims=True).clip(1e-300)).sum(axis=0)
            together, popularity = self._counts(conditional), self._popularity(trial)
            scores = {
                "popularity": popularity,
                "co-occurrence": self._counts(holds.sum(axis=0)),
                "weighted co-occurrence": together,
                "damped weighted co-occurrence": together
                / self._counts(weights).clip(1e-300) ** 0.25,
            }
            self._append(lists, scores, popularity, given)
        return lists

    def next_order_baselines(self, trials: Sequence[Trial]) -> dict[str, Lists]:
        lists: dict[str, Lists] = {}
        for trial in trials:
            own = (self._users == trial.user.id) & (self._times < trial.time)
            popularity, lately = (
                self._popularity(trial),
                self._counts(own * self._decayed(trial, 90)),
            )
            scores = {
                "popularity": popularity,
                "own counts": self._counts(own * 1.0),
                "own counts times popularity": lately * popularity**0.4,
            }
            self._append(lists, scores, popularity, [])
        return lists

    def _append(
        self, lists: dict[str, Lists], scores: dict[str, Numbers], ties: Numbers, given: list[int]
    ) -> None:
        """Add each method's best items. Popularity breaks ties, and so fills a short list."""
        for method, each in scores.items():
            merits = each / (each.max() or 1) + 1e-9 * ties / (ties.max() or 1)
            top = np.argpartition(-merits, min(N + len(given), len(merits) - 1))[: N + len(given)]
            best = [code for code in top[np.argsort(-merits[top])].tolist() if code not in given]
            lists.setdefault(method, []).append([self._ids[code] for code in best[:N]])

    def _popularity(self, trial: Trial) -> Numbers:
        return self._counts(self._decayed(trial, 7))

    def _counts(self, weights: Numbers) -> Numbers:
        """For each item, the sum of the weights of its orders."""
        counts: Numbers = self._by_item @ weights
        return counts

    def _decayed(self, trial: Trial, days: float) -> Numbers:
        ages = (trial.time - self._times) / (days * _DAY)
        return np.where(ages > 0, np.exp2(-np.abs(ages)), 0)
