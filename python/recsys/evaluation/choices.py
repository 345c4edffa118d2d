"""What the blend is fitted on: each trial's candidates, and those that the user chose."""

import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from recsys.evaluation.action_log import Trial
from recsys.evaluation.ndcg import ndcg
from recsys.evaluation.replay import N, Replay
from recsys.serve import blending
from recsys.serve.blend import Blend, Kind, weights
from recsys.serve.state.item_rows import Numbers, Rows
from recsys.settings.ranking import Ranking


class Choice(Struct, frozen=True):
    #: A line for each candidate: its signals, and for a shortlist its features too.
    inputs: NDArray[np.floating[Any]]
    #: By the linear weights that recalled them.
    scores: Numbers
    #: The places of those that the user chose, and how many they chose in all.
    chosen: Rows
    wanted: int
    kind: Kind

    def gain(self, scores: Numbers) -> float:
        """The NDCG of these scores. A tie counts as half a place."""
        mine = scores.take(self.chosen)[:, None]
        places = ((scores > mine).sum(axis=1) + (scores >= mine).sum(axis=1) - 1) / 2
        return ndcg(places.tolist(), self.wanted)


def choices(
    replay: Replay, trials: Sequence[Trial], blend: Blend, shortlists: bool = False
) -> list[Choice]:
    """All the candidates of each trial, or only those that a network would rank."""
    ranking, found = Ranking(), []
    for trial in trials:
        replay.advance(trial.time)
        replay.state.blend = blend
        context = replay.context(trial, ranking)
        chosen = weights(blend, ranking, kind := blending.kind_of(context))
        if shortlists:
            rows, signals, scores = blending.shortlist(context, chosen, blending.SHORTLIST)
            inputs = blending.network_inputs(context, rows, signals)
        else:
            rows, inputs, scores = blending.shortlist(context, chosen, sys.maxsize, -math.inf)
        context.raise_errors()
        places = (rows[:, None] == replay.state.items.find(trial.items)).nonzero()[0]
        found.append(Choice(inputs.astype(np.float32), scores, places, len(trial.items), kind))
    return found


class Softmax:
    """The loss of a softmax over each trial's candidates, for all trials' scores end to end."""

    def __init__(self, found: Sequence[Choice]) -> None:
        #: The trials in which a chosen item is among the candidates. The others teach nothing.
        self.hits = [choice for choice in found if len(choice.chosen)]
        self._sizes = np.array([len(choice.scores) for choice in self.hits], np.intp)
        self._starts = self._sizes.cumsum() - self._sizes
        # An order with many lines weighs more than a single action, but not in proportion.
        self._weights = np.sqrt([min(len(choice.chosen), N) for choice in self.hits])
        self._chosen = np.zeros(self._sizes.sum(), bool)
        for choice, start in zip(self.hits, self._starts, strict=True):
            self._chosen[start + choice.chosen] = True

    def loss(self, scores: Numbers) -> tuple[float, Numbers]:
        """The cross-entropy, and its gradient by score.

        Where several items were chosen, the square roots of their chances are summed. That favours
        a few sure hits at the top, as NDCG does, over explaining every line of an order.
        """
        tops = np.maximum.reduceat(scores, self._starts)
        odds = np.exp(scores - tops.repeat(self._sizes))
        roots = np.sqrt(odds + 1e-300) * self._chosen
        totals, hits = np.add.reduceat(odds, self._starts), np.add.reduceat(roots, self._starts)
        slopes = odds * (self._weights / totals).repeat(self._sizes)
        slopes -= roots * (self._weights / hits).repeat(self._sizes)
        return (np.log(totals) - 2 * np.log(hits)) @ self._weights, slopes
