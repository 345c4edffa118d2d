"""One interface to the four algorithms."""

from collections.abc import Sequence

import numpy as np

from recsys.errors import InputError
from recsys.events.records import Item
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings.training import Algorithm, Training
from recsys.train.interactions import Interactions

_DEFAULTS: dict[Algorithm, dict[str, int | float]] = {
    "als": {"rank": 64, "iterations": 12, "regularization": 30.0, "alpha": 5.0},
    "als-explicit": {"rank": 10, "iterations": 10, "regularization": 0.1},
    "item2vec": {"rank": 64, "iterations": 10},
    "tags": {"rank": 256},
}


def fit(events: Interactions, training: Training, catalogue: Sequence[Item] = ()) -> Model:
    """Train `training.model` in this process. Only `tags` reads the catalogue."""
    kind, chosen = training.model, parameters(training)
    used = (events.ratings() if kind == "als-explicit" else events.likes()).compact()
    if not len(used) and kind != "tags":
        raise nothing_to_learn(kind)
    if kind == "als":
        from recsys.train.als import factorize

        items, users = factorize(used, chosen)
    span = (float(events.time[0]), float(events.time[-1])) if len(events) else (None, None)
    return assemble(Info(kind, chosen, events.scales, *span, {"pairs": len(used)}), items, users)


def parameters(training: Training) -> dict[str, int | float]:
    """The algorithm's parameters: those that are set, and its defaults for the rest."""
    defaults = _DEFAULTS[training.model]
    chosen = {name: getattr(training, name) or default for name, default in defaults.items()}
    return chosen | {"seed": training.seed}


def assemble(info: Info, items: Vectors, users: Vectors) -> Model:
    """The model, if the fit is one that can rank."""
    if not (np.isfinite(items.matrix).all() and np.isfinite(users.matrix).all()):
        raise InputError("training diverged: raise the regularization, and check the ratings")
    if not np.abs(items.matrix).max(initial=0) > 1e-4:
        raise InputError("training shrank every vector to nothing: lower the regularization")
    return Model(info, items.nonzero(), users.nonzero())


def nothing_to_learn(kind: Algorithm) -> InputError:
    if kind == "als-explicit":
        return InputError("als-explicit needs ratings, and no event is one: try --model als")
    return InputError("there are no clicks or good ratings to train on: see `recsys import events`")
