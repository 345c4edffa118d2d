"""The baselines of an evaluation: popularity, and ALS refitted each night. Both are tuned."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from math import inf

import numpy as np
from msgspec import Struct, structs

from recsys.algorithms.fit import fit
from recsys.algorithms.interactions import Interactions
from recsys.errors import InputError
from recsys.evaluation.action_log import ActionLog, Trial
from recsys.evaluation.ndcg import gain
from recsys.evaluation.replay import N
from recsys.model.model import Model
from recsys.serve.state.item_rows import NO_ROWS
from recsys.settings.training import Training

_log = logging.getLogger(__name__)

#: The trials of each period between two refits, by the time at which it starts.
Periods = dict[float, list[Trial]]
Lists = list[list[str]]

_HALF_LIVES = [150 * 2.0**doublings for doublings in range(19)]
#: A fit whose scores are all below this has been regularised to nothing.
_MIN_SCORE = 0.01


class Nightly(Struct, frozen=True):
    #: How many of the newest actions it is trained on.
    window: int
    rank: int = 64
    alpha: float = 5
    #: None scales with the data.
    regularization: float | None = None


def popular(log: ActionLog, trials: Sequence[Trial], half_life: float = inf) -> Lists:
    """The items with the highest decayed counts, up to the moment."""
    events, done, lists = log.events, 0, []
    codes = {id: code for code, id in enumerate(events.items)}
    levels, most_popular = np.full(len(codes), -inf), np.zeros(0, np.int32)
    deepest = N + max(len(trial.user.seen) for trial in trials)
    for trial in trials:
        place = log.place(trial.time)
        np.logaddexp2.at(levels, events.item[done:place], events.time[done:place] / half_life)
        most_popular, done = np.union1d(most_popular, events.item[done:place]), place
        most_popular = most_popular[np.argsort(-levels[most_popular], kind="stable")[:deepest]]
        lists.append(_unseen(events.items, most_popular, trial))
    return lists


def best_half_life(log: ActionLog, trials: Sequence[Trial]) -> float:
    """Search every second half-life of the grid, and then the two neighbours of the best."""

    def score(half_life: float) -> float:
        return _mean(popular(log, trials, half_life), trials)

    scores = {each: score(each) for each in _HALF_LIVES[::2]}
    best = max(scores, key=scores.__getitem__)
    scores |= {each: score(each) for each in (best / 2, best * 2)}
    return max(scores, key=scores.__getitem__)


def nightly_popular(log: ActionLog, periods: Periods, window: int) -> Lists:
    """The most frequent items among the newest `window` actions, as of each refit."""
    lists = []
    for start, trials in periods.items():
        counts = np.bincount(_before(log, start, window).item)
        top = np.argsort(-counts, kind="stable")
        lists += [_unseen(log.events.items, top, trial) for trial in trials]
    return lists


def best_window(log: ActionLog, periods: Periods) -> int:
    windows = [size for k in range(20) if (size := len(log) >> k) >= 100]
    return max(
        windows, key=lambda size: _mean(nightly_popular(log, periods, size), trials_of(periods))
    )


def nightly_als(log: ActionLog, periods: Periods, recipe: Nightly) -> Lists:
    """`implicit`'s ALS on every action. The list of a user whom it does not know is empty."""
    training = Training(
        "als", rank=recipe.rank, alpha=recipe.alpha, regularization=recipe.regularization
    )
    lists: Lists = []
    for start, trials in periods.items():
        events = _before(log, start, recipe.window)
        model = _usable(structs.replace(events, weight=np.ones(len(events), np.float32)), training)
        for trial in trials:
            found = NO_ROWS
            if model and (row := model.users.rows.get(trial.user.id)) is not None:
                found, _ = model.index.search(model.users.matrix[row], N + len(trial.user.seen))
            lists.append(_unseen(model.items.ids if model else [], found, trial))
    return lists


def or_else(lists: Lists, fallbacks: Lists) -> Lists:
    return [own or fallback for own, fallback in zip(lists, fallbacks, strict=True)]


def best_als(log: ActionLog, periods: Periods, window: int) -> Nightly:
    """Searches the window, the confidence, the regularization and the rank, one after another.

    Users whom it lacks get the popular items of `window`. On a news site the winner would then be
    a fit that knows nobody, so a fit has to answer a tenth of the users who have been before.
    """
    trials, fallbacks = trials_of(periods), nightly_popular(log, periods, window)
    returning = sum(
        bool(trial.user.actions) and trial.user.actions[-1].time < start
        for start, each in periods.items()
        for trial in each
    )
    scores: dict[Nightly, float] = {}

    def best(recipes: Sequence[Nightly]) -> Nightly:
        for recipe in recipes:
            lists = nightly_als(log, periods, recipe)
            answers = 10 * sum(map(bool, lists)) >= returning
            scores[recipe] = _mean(or_else(lists, fallbacks), trials) if answers else -1
            _log.debug("%s: %.4f", recipe, scores[recipe])
        return max(scores, key=scores.__getitem__)

    size = min(len(log), 1_000_000)
    found = best([Nightly(size >> k) for k in (0, 2, *range(3, 10)) if not k or size >> k >= 1000])
    found = best([structs.replace(found, alpha=alpha) for alpha in (1, 20)])
    found = best([structs.replace(found, regularization=r * found.alpha) for r in (0.2, 2, 20)])
    return best([structs.replace(found, rank=rank) for rank in (16, 128)])


def _usable(events: Interactions, training: Training) -> Model | None:
    with suppress(InputError):
        model = fit(events, training)
        if (model.users.matrix[:100] @ model.items.matrix.T).max(initial=0) >= _MIN_SCORE:
            return model
    return None


def _before(log: ActionLog, time: float, window: int) -> Interactions:
    return log.events.take(slice(max(log.place(time) - window, 0), log.place(time)))


def trials_of(periods: Periods) -> list[Trial]:
    return [trial for trials in periods.values() for trial in trials]


def _unseen(ids: list[str], ranked: np.ndarray, trial: Trial) -> list[str]:
    seen = trial.user.seen
    return [id for code in ranked[: N + len(seen)].tolist() if (id := ids[code]) not in seen][:N]


def _mean(lists: Lists, trials: Sequence[Trial]) -> float:
    return float(np.mean(list(map(gain, lists, trials))))
