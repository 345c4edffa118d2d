"""Fitting the blend: the weights under which a softmax over the candidates picks what users did."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, structs
from scipy.optimize import minimize

from recsys.evaluation.action_log import Trial
from recsys.evaluation.replay import N, Replay
from recsys.serve import blending
from recsys.serve.blend import SIGNALS, Blend, weights
from recsys.serve.state.item_rows import Numbers
from recsys.settings.ranking import Ranking

#: How firmly weights are held to the defaults, and each kind of visit's to the common ones.
_PULL, _KIND_PULL = 1.0, 5.0


class Choice(Struct, frozen=True):
    """A trial's candidates, and the place among them of the item that the user chose."""

    signals: Numbers
    chosen: int | None
    during: bool


def choices(replay: Replay, trials: Sequence[Trial], blend: Blend) -> list[Choice]:
    ranking, found = Ranking(history_half_life=blend.history_half_life), []
    for trial in trials:
        replay.advance(trial.time)
        context = replay.context(trial, ranking)
        during = blending.during_a_visit(context)
        rows, signals = blending.candidates(context, weights(blend, ranking, during))
        context.raise_errors()
        place = np.flatnonzero(rows == replay.state.items.rows.get(trial.item, 0))
        found.append(Choice(signals, int(place[0]) if len(place) else None, during))
    return found


def fitted(blend: Blend, found: Sequence[Choice]) -> Blend:
    usual = (np.array(Blend().during) + Blend().arriving) / 2
    shift = _fit(found, usual, _PULL) - usual
    during, arriving = (
        tuple(
            _fit([c for c in found if c.during == kind], shift + start, _KIND_PULL)
            .round(4)
            .tolist()
        )
        for kind, start in ((True, Blend().during), (False, Blend().arriving))
    )
    return structs.replace(blend, during=during, arriving=arriving)


def gains(found: Sequence[Choice], during: Sequence[float], arriving: Sequence[float]) -> Numbers:
    """Each trial's NDCG under these weights. A tie counts as half a place."""
    result, both = np.zeros(len(found)), np.array([arriving, during])
    for at, choice in enumerate(found):
        if choice.chosen is not None:
            scores = choice.signals @ both[int(choice.during)]
            mine = scores[choice.chosen]
            place = (np.count_nonzero(scores > mine) + np.count_nonzero(scores >= mine) - 1) / 2
            result[at] = 1 / np.log2(place + 2) if place < N else 0
    return result


def _fit(found: Sequence[Choice], prior: Numbers, pull: float) -> Numbers:
    floors = np.array([signal.floor for signal in SIGNALS.values()])
    hits = [choice for choice in found if choice.chosen is not None]
    start: Numbers = np.maximum(prior, floors)
    if not hits:
        return start
    signals = np.concatenate([choice.signals for choice in hits])
    sizes = np.array([len(choice.signals) for choice in hits])
    starts = sizes.cumsum() - sizes
    chosen = np.sum([choice.signals[choice.chosen] for choice in hits], axis=0)

    def loss(trying: Numbers) -> tuple[float, Numbers]:
        scores = signals @ trying
        tops = np.maximum.reduceat(scores, starts)
        odds = np.exp(scores - tops.repeat(sizes))
        totals, away = np.add.reduceat(odds, starts), trying - prior
        value = (np.log(totals) + tops).sum() - chosen @ trying + pull / 2 * away @ away
        return value, (odds / totals.repeat(sizes)) @ signals - chosen + pull * away

    bounds = [(floor, None) for floor in floors]
    best: Numbers = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7}).x
    return best
