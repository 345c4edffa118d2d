"""Fitting the ranking network, by the same softmax over candidates as the linear blend."""

from collections.abc import Sequence

import numpy as np
from scipy.optimize import minimize

from recsys.evaluation.action_log import Trial
from recsys.evaluation.choices import Choice, Softmax
from recsys.evaluation.ndcg import Bootstrap
from recsys.serve.network import Network
from recsys.serve.state.item_rows import Numbers

_HIDDEN, _ITERATIONS = 16, 80
#: How firmly the weights are held to 0, and so the scores to the linear blend's.
_PULL, _LINEAR_PULL = 30.0, 3.0
#: An input that varies less than this is not magnified: its rare values would decide too much.
_MIN_SPREAD = 0.25
#: The share of the trials, the latest, on which a network must show a gain; and how surely.
_HELD_OUT, _CONFIDENCE = 0.3, 0.8
#: The fewest chosen items that are worth a fit.
_MIN_HITS = 1000


def proven(found: Sequence[Choice], trials: Sequence[Trial]) -> tuple[Network | None, float | None]:
    """A network if one that is fitted on the earlier trials ranks the later ones better.

    Also the ratio of its NDCG there to the linear blend's. The network is then fitted on them all.
    """
    split = int(len(found) * (1 - _HELD_OUT))
    if sum(len(choice.chosen) for choice in found[:split]) < _MIN_HITS:
        return None, None
    network, later = fitted(found[:split]), found[split:]
    before = np.array([each.gain(each.scores) for each in later])
    added = [network.scores_and_slopes(each.inputs.astype(np.float64))[0] for each in later]
    after = np.array(
        [each.gain(each.scores + more) for each, more in zip(later, added, strict=True)]
    )
    better = np.mean(Bootstrap(trials[split:]).means(after - before) > 0) >= _CONFIDENCE
    return fitted(found) if better else None, float(after.sum() / (before.sum() or 1))


def fitted(found: Sequence[Choice]) -> Network:
    softmax = Softmax(found)
    linear = np.concatenate([choice.scores for choice in softmax.hits])
    inputs = np.concatenate([choice.inputs for choice in softmax.hits])
    means, spreads = inputs.mean(axis=0, dtype=np.float64), inputs.std(axis=0, dtype=np.float64)
    # An input that never varied keeps no weight: nothing is known of its other values.
    scales = (spreads > 1e-6) / np.maximum(spreads, _MIN_SPREAD)
    rows = np.column_stack([(inputs - means) * scales, np.ones(len(inputs))]).astype(np.float32)
    columns, width = np.ascontiguousarray(rows.T), rows.shape[1]

    # The parameters are each hidden unit's weights, the linear unit's, and the hidden outputs.
    random, size = np.random.default_rng(0), _HIDDEN * width
    start = [
        random.normal(0, 0.5 / width**0.5, size),
        np.zeros(width),
        random.normal(0, 0.3, _HIDDEN),
    ]
    pulls = np.repeat([_PULL, _LINEAR_PULL, _PULL], [size, width, _HIDDEN])

    def loss(trying: Numbers) -> tuple[float, Numbers]:
        weights, direct, outputs = np.split(trying.astype(np.float32), [size, size + width])
        units = np.maximum(weights.reshape(_HIDDEN, width) @ columns, 0)
        value, slopes = softmax.loss(linear + direct @ columns + outputs @ units)
        slopes = slopes.astype(np.float32)
        by_weight = (((units > 0) * slopes) @ rows) * outputs[:, None]
        gradient = np.concatenate([by_weight.ravel(), columns @ slopes, units @ slopes])
        return value + (pulls * trying) @ trying / 2, gradient + pulls * trying

    options = {"maxiter": _ITERATIONS}
    best = minimize(loss, np.concatenate(start), jac=True, method="L-BFGS-B", options=options).x
    layer = best[:-_HIDDEN].reshape(_HIDDEN + 1, width).T
    weights = layer[:-1] * scales[:, None]
    return Network(weights, layer[-1] - means @ weights, np.append(best[-_HIDDEN:], 1))
