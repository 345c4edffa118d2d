"""One interface to the four algorithms."""

from collections.abc import Sequence

import numpy as np

from recsys.algorithms.interactions import Interactions
from recsys.algorithms.parameters import Size, parameters
from recsys.errors import InputError, NothingToLearnError
from recsys.events.items import Item
from recsys.model.model import FEW_USERS, Info, Model
from recsys.model.vectors import Vectors
from recsys.settings.training import Algorithm, Training

#: Keeps the longest rare vector under the limit when its length is worked out again.
_ROUNDING = 1.001


def fit(events: Interactions, training: Training, catalogue: Sequence[Item] = ()) -> Model:
    """Train `training.model` in this process. Only `tags` reads the catalogue."""
    kind = training.model
    used = (events.ratings() if kind == "als-explicit" else events.likes()).compact()
    if not len(used) and kind != "tags":
        raise nothing_to_learn(kind)
    mean_weight = float(used.weight.mean()) if len(used) else 0
    chosen = parameters(training, Size(len(used.users), len(used.items), len(used), mean_weight))
    match kind:
        case "als":
            from recsys.algorithms import als

            items, users = als.factorize(used, chosen)
        case "als-explicit":
            from recsys.algorithms import explicit_als

            items, users = explicit_als.factorize(used, chosen)
        case "item2vec":
            from recsys.algorithms import item2vec

            items = item2vec.embed(used, chosen)
            users = _sums(used, items)
        case "tags":
            from recsys.algorithms import tags

            items = tags.embed(catalogue, chosen)
            users = _sums(used, items)
    since, until = (float(events.time[0]), float(events.time[-1])) if len(events) else (None, None)
    rare_length = _rare_length(used, items) if kind == "als" else 0.0
    info = Info(
        kind, chosen, events.scales, since, until, {"pairs": len(used)}, rare_length=rare_length
    )
    return assemble(info, items, users)


def _rare_length(likes: Interactions, items: Vectors) -> float:
    """Implicit ALS gives an item a longer vector the more users it has."""
    rare = np.count_nonzero(np.bincount(likes.item) < FEW_USERS)
    lengths = np.sort(np.linalg.norm(items.matrix, axis=1))
    return float(lengths[rare - 1]) * _ROUNDING if rare else 0.0


def assemble(info: Info, items: Vectors, users: Vectors) -> Model:
    """The model, if the fit is one that can rank, less the vectors that shrank to noise."""
    if not (np.isfinite(items.matrix).all() and np.isfinite(users.matrix).all()):
        raise InputError("training diverged: raise the regularization, and check the ratings")
    if np.abs(items.matrix).max() < 1e-4:
        raise InputError("training shrank every vector to nothing: lower the regularization")
    items, users = (each.where(np.abs(each.matrix).max(axis=1) > 1e-9) for each in (items, users))
    return Model(info, items, users)


def nothing_to_learn(kind: Algorithm) -> InputError:
    if kind == "als-explicit":
        return NothingToLearnError(
            "als-explicit needs ratings, and no event is one: try --model als"
        )
    return NothingToLearnError(
        "there are no clicks or good ratings to train on: see `recsys import events`"
    )


def _sums(likes: Interactions, items: Vectors) -> Vectors:
    """Each user as the weighted sum of what they liked: the fold-in, for everyone at once."""
    rows = items.find(likes.items)
    known = np.flatnonzero(rows >= 0)
    return Vectors(likes.users, likes.matrix(likes.weight)[:, known] @ items.matrix[rows[known]])
