"""Each algorithm's parameters. Defaults that suit one size of log fail another, so they scale."""

from math import sqrt

from msgspec import Struct

from recsys.settings.training import Training

_ALPHA = 10.0


class Size(Struct, frozen=True):
    """The size of what is trained on: one pair for each item that a user liked or rated."""

    users: int
    items: int
    pairs: int
    mean_weight: float


def parameters(training: Training, size: Size) -> dict[str, int | float]:
    """Those that are set, and defaults for the rest."""
    defaults: dict[str, int | float]
    match training.model:
        case "als":
            penalty = _regularization(size, training.alpha or _ALPHA)
            defaults = {"rank": 64, "iterations": 12, "regularization": penalty, "alpha": _ALPHA}
        case "als-explicit":
            defaults = {"rank": 10, "iterations": 10, "regularization": 0.1}
        case "item2vec":
            defaults = {"rank": 64, "iterations": min(max(1_000_000 // size.pairs, 5), 200)}
        case "tags":
            defaults = {"rank": 256}
    chosen = {name: getattr(training, name) or default for name, default in defaults.items()}
    return chosen | {"seed": training.seed}


def _regularization(size: Size, alpha: float) -> float:
    """A third of the largest singular value that noise alone would give the confidences.

    ALS keeps the components above the regularization. The largest is at least half of that value
    for any log, so this default never shrinks a model to nothing.
    """
    spread = sqrt(size.pairs / size.users) + sqrt(size.pairs / size.items)
    return round((1 + alpha * size.mean_weight) * spread / 3, 2)
