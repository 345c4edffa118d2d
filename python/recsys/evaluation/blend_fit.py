"""Fitting the blend: the weights under which a softmax over the candidates picks what users did."""

from collections.abc import Sequence

import numpy as np
from msgspec import structs
from scipy.optimize import minimize

from recsys.evaluation.choices import Choice, Softmax
from recsys.serve.blend import SIGNALS, Blend
from recsys.serve.state.item_rows import Numbers

#: How firmly weights are held to the defaults, and each kind of visit's to the common ones.
_PULL, _KIND_PULL = 1.0, 5.0


def fitted(blend: Blend, found: Sequence[Choice]) -> Blend:
    """With new weights for the kinds of request that are among these."""
    default, changes = Blend(), {}
    if visits := [choice for choice in found if choice.kind in ("during", "arriving")]:
        usual = (np.array(default.during) + default.arriving) / 2
        shift = _fit(visits, usual, _PULL) - usual
        for kind in ("during", "arriving"):
            ours = [choice for choice in visits if choice.kind == kind]
            changes[kind] = _fit(ours, shift + getattr(default, kind), _KIND_PULL)
    for kind, prior in (("cart", default.cart), ("repeat", default.arriving)):
        if ours := [choice for choice in found if choice.kind == kind]:
            changes[kind] = _fit(ours, np.array(prior), _PULL)
    return structs.replace(blend, **{k: tuple(w.round(4).tolist()) for k, w in changes.items()})


def gains(found: Sequence[Choice], blend: Blend) -> Numbers:
    """Each trial's NDCG under the blend's linear weights."""
    return np.array(
        [each.gain(each.inputs @ np.array(getattr(blend, each.kind))) for each in found]
    )


def _fit(found: Sequence[Choice], prior: Numbers, pull: float) -> Numbers:
    floors, softmax = np.array([signal.floor for signal in SIGNALS.values()]), Softmax(found)
    start: Numbers = np.maximum(prior, floors)
    if not softmax.hits:
        return start
    signals = np.concatenate([choice.inputs for choice in softmax.hits], dtype=np.float64)

    def loss(trying: Numbers) -> tuple[float, Numbers]:
        (value, slopes), away = softmax.loss(signals @ trying), trying - prior
        return value + pull / 2 * float(away @ away), slopes @ signals + pull * away

    bounds = [(floor, None) for floor in floors]
    best: Numbers = minimize(loss, start, jac=True, bounds=bounds, options={"ftol": 1e-7}).x
    return best
