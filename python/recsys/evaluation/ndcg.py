"""NDCG, and its uncertainty. One user's trials are not independent, so users are resampled."""

from collections.abc import Iterable, Mapping, Sequence
from math import log2
from typing import TypeVar

import numpy as np

from recsys.evaluation.action_log import Trial
from recsys.evaluation.replay import N
from recsys.serve.state.item_rows import Numbers

_Option = TypeVar("_Option")
_RESAMPLES = 1000


def gain(items: Sequence[str], trial: Trial) -> float:
    """The NDCG@10 of a list, where each of the trial's items is relevant."""
    return ndcg([place for place, id in enumerate(items) if id in trial.items], len(trial.items))


def ndcg(places: Iterable[float], wanted: int) -> float:
    """NDCG@10, from the places (0 is the top) of those that were found of `wanted` items."""
    found = sum(1 / log2(place + 2) for place in places if place < N)
    return found and found / sum(1 / log2(place + 2) for place in range(min(wanted, N)))


class Bootstrap:
    """The same resamples of users for every method, so that comparisons are paired."""

    def __init__(self, trials: Sequence[Trial]) -> None:
        users, self._users = np.unique([trial.user.id for trial in trials], return_inverse=True)
        shares = np.full(len(users), 1 / len(users))
        self._draws = (
            np.random.default_rng(0).multinomial(len(users), shares, _RESAMPLES).astype(np.float32)
        )

    def means(self, gains: Numbers) -> Numbers:
        """The mean gain in each resample."""
        sums, counts = np.bincount(self._users, gains), np.bincount(self._users)
        means: Numbers = (self._draws @ sums) / (self._draws @ counts)
        return means

    def better(self, gains: Numbers, than: Numbers) -> bool:
        return interval(self.means(gains - than))[0] > 0

    def choose(self, gains: Mapping[_Option, Numbers], default: _Option) -> _Option:
        """The best option if it is clearly better than the default, which noise should not move."""
        best = max(gains, key=lambda option: gains[option].mean())
        return best if self.better(gains[best], gains[default]) else default


def interval(resampled: Numbers) -> tuple[float, float]:
    """The middle 95%."""
    low, high = np.quantile(resampled, [0.025, 0.975])
    return float(low), float(high)
