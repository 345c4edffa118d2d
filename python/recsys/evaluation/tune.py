"""Choosing the training window, the half-lives and the blend on the latest days of a site's log."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from operator import attrgetter

import numpy as np
from msgspec import Struct, convert, structs

from recsys import progress
from recsys.algorithms.fit import fit
from recsys.errors import InputError
from recsys.evaluation import blend_fit, network_fit
from recsys.evaluation.action_log import ActionLog, Trial
from recsys.evaluation.choices import Choice, choices
from recsys.evaluation.ndcg import Bootstrap, gain
from recsys.evaluation.replay import Replay
from recsys.model.model import Model
from recsys.serve.blend import SIGNALS, Blend
from recsys.serve.sources import embedding
from recsys.serve.state.item_rows import Numbers
from recsys.serve.state.popularity import HALF_LIVES
from recsys.settings.ranking import Ranking
from recsys.settings.training import Training

_log = logging.getLogger(__name__)

#: A log with fewer actions gets the defaults.
_MIN_ACTIONS = 2000
#: The most actions that tuning fits a model on, and the most that it replays.
LONGEST_FIT, LONGEST_REPLAY = 1_000_000, 300_000
_SHORTEST_WINDOW = 10_000
#: For each round of the linear fit, and for a network.
_TRIALS, _NETWORK_TRIALS = 2500, 10_000
#: The fewest trials that tune carts or repeats, and the fewest wanted items that fit a network.
_MIN_TRIALS, _MIN_WANTED = 100, 3000
#: A log with this share of repeats has weights tuned for lists that allow seen items.
MANY_REPEATS = 0.1
_HISTORY_HALF_LIVES = (1.0, 10.0, 30.0)


class Tuned(Struct, frozen=True):
    blend: Blend = Blend()
    #: Train on this many of the newest actions. None is all of them.
    window: int | None = None
    metrics: dict[str, int | float] = {}
    #: How the model falls short of the live one, if it does.
    worse: str | None = None

    def applied(self, model: Model) -> Model:
        """The model, to be served with this blend."""
        return model.with_info(ranking=self.blend.stored(), networks=self.blend.stored_networks())


def tune(
    log: ActionLog,
    training: Training,
    stop: int | None = None,
    live: Model | None = None,
    windows: bool = True,
) -> Tuned:
    """Fit on the earlier actions and predict the latest. Nothing from place `stop` on is read."""
    stop = len(log) if stop is None else stop
    if stop < _MIN_ACTIONS or not log.timed:
        return Tuned()
    start = _validation_start(log, stop)
    progress.report("Tuning: training windows", 0.02)
    first, second = (log.trials(start, stop, _TRIALS, training.seed + k) for k in (0, 1))
    if (
        not first
        or not second
        or not (models := _fit_windows(log, training, start, stop - start if windows else stop))
    ):
        return Tuned()
    _log.info("Tuning on the last %s actions", f"{stop - start:,}")
    bootstrap, half_life = Bootstrap(second), Blend().history_half_life

    alone = {
        window: _embedding_ndcgs(log, model, second, half_life) for window, model in models.items()
    }
    window = bootstrap.choose(alone, longest := max(models))
    model = models[window]
    others = {each: _embedding_ndcgs(log, model, second, each) for each in _HISTORY_HALF_LIVES}
    half_life = bootstrap.choose({half_life: alone[window], **others}, half_life)

    progress.report("Tuning: the blend", 0.2)
    blend, found = _blend(log, model, Blend(history_half_life=half_life), first, second)
    blend = _with_best_half_life(blend, found, bootstrap)
    gains = blend_fit.gains(found, blend)
    worse = None
    if live and (rival := _comparable_live_model(log, live, model, start, window)):
        progress.report("Tuning: beside the live model", 0.3)
        their_blend, found = _blend(log, rival, blend, first, second)
        pairs = {"lists": (gains, blend_fit.gains(found, their_blend))}
        if rival.info.kind == model.info.kind:
            ours, theirs = (
                _embedding_ndcgs(log, each, second, half_life) for each in (model, rival)
            )
            pairs["vectors"] = ours, theirs
        for what, (ours, theirs) in pairs.items():
            if bootstrap.better(theirs, ours):
                worse = (
                    f"its {what} score an NDCG@10 of {ours.mean():.4f} against {theirs.mean():.4f}"
                )
    metrics = {"ndcg": round(float(gains.mean()), 4), "trials": len(second)}
    tasks = _tasks(log, start, stop, training.seed)
    for place, (name, trials) in enumerate(tasks.items()):
        progress.report(f"Tuning: {name} lists", 0.4 + 0.6 * place / len(tasks))
        blend, ratio = _refined(log, model, blend, trials, name)
        metrics |= {f"{name}_network": round(ratio, 3)} if ratio else {}
    return Tuned(blend, None if window == longest else window, metrics, worse)


def fit_until(log: ActionLog, training: Training, stop: int, window: int | None) -> Model:
    """A model of the `window` actions before place `stop`."""
    start = max(stop - window, 0) if window else 0
    return fit(log.events.take(slice(start, stop)), training, log.catalogue)


def _validation_start(log: ActionLog, stop: int) -> int:
    """Validate on the last day, or on more of a sparse log, to have enough users to compare."""
    times = log.events.time
    size = max(stop - log.place(times[stop - 1] - 86400), stop // 10, 10_000)
    return log.place(times[stop - min(size, stop // 4, LONGEST_REPLAY)])


def _fit_windows(log: ActionLog, training: Training, stop: int, shortest: int) -> dict[int, Model]:
    """Fit a model on each candidate training window, leaving out those with nothing to learn.

    No window is shorter than the validation period, so `similar` knows at least a day's items.
    """
    longest, models = min(stop, LONGEST_FIT), {}
    shorter = [longest // 4**k for k in (1, 2, 3)] if training.model == "als" else []
    for window in (longest, *(each for each in shorter if each >= max(shortest, _SHORTEST_WINDOW))):
        with suppress(InputError):
            models[window] = fit_until(log, training, stop, window)
    return models if longest in models else {}


def _embedding_ndcgs(
    log: ActionLog, model: Model, trials: Sequence[Trial], half_life: float
) -> Numbers:
    """Each trial's NDCG from the embedding source alone, without the popularity fallback."""
    replay, ranking, gains = Replay(log, model), Ranking(history_half_life=half_life), []
    for trial in trials:
        rows, _ = embedding.alone(replay.context(trial, ranking))
        gains.append(gain([replay.state.items.ids[row] for row in rows[:-1].tolist()], trial))
    return np.array(gains)


def _blend(
    log: ActionLog, model: Model, blend: Blend, *samples: Sequence[Trial]
) -> tuple[Blend, list[Choice]]:
    """Fit the blend in rounds, one for each sample, since its weights also decide the recall."""
    found: list[Choice] = []
    for trials in samples:
        latest = choices(Replay(log, model), trials, blend)
        found += latest
        blend = blend_fit.fitted(blend, found)
    return blend, latest


def _tasks(log: ActionLog, start: int, stop: int, seed: int) -> dict[str, list[Trial]]:
    """Trials of next actions, and of carts and of repeats if the log has enough."""
    # Each order gives several carts.
    carts = [t for k in range(3) for t in log.carts(start, stop, _TRIALS, seed + k)]
    tasks = {
        "next": log.trials(start, stop, _NETWORK_TRIALS, seed + 2),
        "cart": sorted(carts, key=attrgetter("time")),
    }
    if log.repeat_share(stop) >= MANY_REPEATS:
        trials = log.trials(start, stop, 2 * _TRIALS, seed, "allow")
        tasks["repeat"] = [trial for trial in trials if trial.user.actions]
    return {name: trials for name, trials in tasks.items() if len(trials) >= _MIN_TRIALS}


def _refined(
    log: ActionLog, model: Model, blend: Blend, trials: Sequence[Trial], task: str
) -> tuple[Blend, float | None]:
    """The blend with the task's weights, and its network if that gains; the network's ratio."""
    if task == "repeat":
        blend = structs.replace(blend, repeat=Blend().arriving)
    if task != "next":
        blend, _ = _blend(log, model, blend, trials[:: len(trials) // _TRIALS + 1])
    if sum(len(trial.items) for trial in trials) < _MIN_WANTED:
        return blend, None
    found = choices(Replay(log, model), trials, blend, shortlists=True)
    network, ratio = network_fit.proven(found, trials)
    kinds = sorted({choice.kind for choice in found})
    added = tuple((kind, network) for kind in kinds) if network else ()
    return structs.replace(blend, networks=blend.networks + added), ratio


def _with_best_half_life(blend: Blend, found: Sequence[Choice], bootstrap: Bootstrap) -> Blend:
    gains = {}
    for name in HALF_LIVES[:-1]:  # The longest would only repeat the hot list.
        only = tuple(float(signal == f"popular_{name}") for signal in SIGNALS)
        gains[name] = blend_fit.gains(found, Blend(only, only))
    return structs.replace(
        blend, trending_half_life=bootstrap.choose(gains, blend.trending_half_life)
    )


def _comparable_live_model(
    log: ActionLog, live: Model, model: Model, start: int, window: int
) -> Model | None:
    """The live model, as a fair match for `model`. None if they would be the same.

    One that has seen the actions to predict is fitted again without them.
    """
    info = live.info
    if info.kind in ("imported", "tags") or (info.until or 0) < log.events.time[start]:
        return live
    ours = model.info.parameters
    # Some defaults move with the size of the log.
    if info.kind == model.info.kind and all(
        value / 1.5 <= ours[name] <= value * 1.5
        for name, value in info.parameters.items()
        if name != "seed"
    ):
        return None
    with suppress(InputError):
        return fit_until(
            log, convert({"model": info.kind, **info.parameters}, Training), start, window
        )
    return None
