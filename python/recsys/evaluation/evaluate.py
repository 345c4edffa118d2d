"""Measuring lists on a log: replay its last days, and predict each action from earlier ones."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo

import duckdb
import numpy as np
import pyarrow as pa
from msgspec import Struct

from recsys import progress
from recsys.errors import InputError
from recsys.evaluation import baselines, new_items, orders
from recsys.evaluation.action_log import ActionLog, Trial, are_times
from recsys.evaluation.baselines import Lists, Nightly, Periods
from recsys.evaluation.ndcg import Bootstrap, gain, interval
from recsys.evaluation.replay import Replay
from recsys.evaluation.tune import Tuned, fit_until, tune
from recsys.events.actions import PURCHASES, vocabulary
from recsys.events.items import Item
from recsys.settings import Settings
from recsys.settings.ranking import SOURCES

_log = logging.getLogger(__name__)

_DAY = 86400
#: A log with fewer actions a day is sparse: its models are refitted monthly.
_SPARSE = 200
_MIN_ACTIONS, _MIN_ORDERS = 100, 30
#: The baselines are tuned on the periods just before the test: this many trials, or periods.
_VALIDATION_TRIALS, _VALIDATION_PERIODS = 3000, 6


class Result(Struct, frozen=True):
    method: str
    #: NDCG@10, and its 95% interval over users.
    ndcg: float
    interval: tuple[float, float]
    #: The share of the log's items that appeared in any list.
    coverage: float
    #: The blend's NDCG divided by this one's, and the interval of that. None if this one's is 0.
    ratio: float | None
    ratio_interval: tuple[float, float] | None
    #: NDCG@10 over the trials whose item was new, if there are enough.
    new_items: float | None


class Task(Struct, frozen=True):
    trials: int
    results: list[Result]


class Evaluation(Struct, frozen=True):
    actions: int
    users: int
    items: int
    trials: int
    #: Where the test starts. None for a log without times, where each user has one item held out.
    since: float | None
    refits: int
    results: list[Result]
    #: What tuning chose, from actions before the test.
    chosen: dict[str, object]
    #: How many of the trials' items were new.
    new_item_trials: int
    #: For a log with baskets: the rest of an order from two of its items, and a returning
    #: customer's next order with `seen=allow`.
    carts: Task | None = None
    next_orders: Task | None = None


def evaluate(
    events: pa.Table,
    catalogue: Sequence[Item],
    settings: Settings,
    trials: int = 6000,
    test_days: float | None = None,
) -> Evaluation:
    """`events` has the columns of `Event`. A null time stands for a log without times."""
    seed, actions = settings.training.seed, vocabulary(settings)
    log = ActionLog(_first_actions(events, actions.passive, seed), catalogue, actions)
    if len(log) < _MIN_ACTIONS:
        raise InputError(
            f"{len(log)} distinct actions are too few to measure; it takes {_MIN_ACTIONS}"
        )
    start, stop, monthly = _test_range(log, test_days)
    if not 0 < start < stop:
        raise InputError(
            "the log leaves no actions before the test, or none in it: "
            + ("change --test-days" if log.timed else "without times, users need two items each")
        )
    sample = log.trials(start, stop, trials, seed)
    since = float(log.events.time[start])
    periods = _periods(sample, monthly, settings.zone) if log.timed else {since: sample}
    if settings.text.model:
        new_items.encode_catalogue(log, settings.text.model)
    tuned = tune(log, settings.training, start)
    progress.report("Replaying")
    _log.info("Replaying %s actions, with %s refits", f"{stop - start:,}", len(periods))
    shop = _shop_trials(log, start, stop, trials, seed)
    tasks = [periods, *(_periods(each, monthly, settings.zone) for each in shop)]
    lists, *shop_lists = _own_lists(log, tasks, tuned, settings)
    _log.info("Tuning and replaying the baselines")
    theirs, chosen = _baselines(log, periods, _validation(log, start, monthly, settings))
    chosen |= {"window": tuned.window, "blend": tuned.blend.stored(), "tuning": tuned.metrics}
    sizes = len(log), len(log.events.users), len(log.events.items), len(sample)
    new = new_items.of_new_items(log, sample)
    results = _results(lists | theirs, sample, len(log.events.items), new)
    test = since if log.timed else None, len(periods)
    return Evaluation(*sizes, *test, results, chosen, len(new), *_shop_tasks(log, shop, shop_lists))


def _shop_trials(log: ActionLog, start: int, stop: int, count: int, seed: int) -> list[list[Trial]]:
    """Carts and next orders, each if there are enough to measure."""
    found = log.carts(start, stop, count, seed), orders.next_orders(log, start, stop, count, seed)
    return [trials if log.timed and len(trials) >= _MIN_ORDERS else [] for trials in found]


def _shop_tasks(
    log: ActionLog, shop: list[list[Trial]], own: list[dict[str, Lists]]
) -> list[Task | None]:
    if not any(shop):
        return [None, None]
    known, items = orders.Orders(log), len(log.events.items)
    theirs = known.cart_baselines(shop[0]), known.next_order_baselines(shop[1])
    return [
        Task(len(trials), _results(ours | others, trials, items, [])) if trials else None
        for trials, ours, others in zip(shop, own, theirs, strict=True)
    ]


def _first_actions(events: pa.Table, passive: Collection[str], seed: int) -> pa.Table:
    """Each user's first action on each item, and every purchase, since baskets must be whole.

    Without times, only the former, and one item of each user comes last.
    """
    database = duckdb.connect()
    database.register("events", events.append_column("place", pa.array(np.arange(len(events)))))
    timed = are_times(np.unique(events["time"].drop_null()))
    firsts = database.sql(
        """FROM events WHERE action NOT IN ?
        QUALIFY row_number() OVER (PARTITION BY "user", item ORDER BY time, place) = 1
            OR action IN ?""",
        params=[list(passive), list(PURCHASES) if timed else []],
    )
    if timed:
        return firsts.filter("time IS NOT NULL").order("place").to_arrow_table()
    return database.sql(
        f"""SELECT * REPLACE ((count(*) OVER mine > 1 AND row_number() OVER (
            mine ORDER BY hash("user", item, {seed})) = 1)::DOUBLE AS time)
        FROM firsts WINDOW mine AS (PARTITION BY "user") ORDER BY place"""
    ).to_arrow_table()


def _test_range(log: ActionLog, days: float | None) -> tuple[int, int, bool]:
    """Where the test starts and stops, and whether the log is sparse.

    It is the last fifth of the actions, but at most 14 days of a busy log.
    """
    times = log.events.time
    if not log.timed:
        return log.place(1), len(log), False
    # A few stragglers with wrong clocks must not decide where a busy log ends.
    end, fifth = times[int(len(log) * 0.995)], times[len(log) * 4 // 5]
    if len(log) / 5 < _SPARSE * (end - fifth) / _DAY:
        return log.place(times[-1] - days * _DAY if days else fifth), len(log), True
    since = end - days * _DAY if days else max(fifth, end - 14 * _DAY)
    return log.place(since), log.place(np.nextafter(end, np.inf)), False


def _periods(trials: Sequence[Trial], monthly: bool, zone: tzinfo) -> Periods:
    """By the midnight before each trial, or the first of its month."""
    periods: Periods = defaultdict(list)
    for trial in trials:
        day = datetime.fromtimestamp(trial.time, zone).replace(
            hour=0, minute=0, second=0, microsecond=0
        )
        periods[(day.replace(day=1) if monthly else day).timestamp()].append(trial)
    return periods


def _validation(log: ActionLog, stop: int, monthly: bool, settings: Settings) -> Periods:
    if not log.timed:
        return {}
    start = min(log.place(log.events.time[stop] - _DAY), stop - _VALIDATION_TRIALS)
    start = max(start, stop * 3 // 4)
    trials = log.trials(start, stop, _VALIDATION_TRIALS, settings.training.seed)
    periods = _periods(trials, monthly, settings.zone)
    largest = sorted(periods, key=lambda each: len(periods[each]))[-_VALIDATION_PERIODS:]
    return {each: periods[each] for each in sorted(largest)}


def _own_lists(
    log: ActionLog, tasks: list[Periods], tuned: Tuned, settings: Settings
) -> list[dict[str, Lists]]:
    """The blend's lists for each task, in one replay. For the first, each source's alone too."""
    rankings = {"blend": settings.ranking}
    usable = {
        "tags": any(item.tags for item in log.catalogue),
        "text": any(item.title or item.text or item.vector for item in log.catalogue),
        "baskets": bool(log.baskets),
        "repeats": False,  # Seen items are hidden.
    }
    for source in SOURCES:
        if usable.get(source, True):
            rankings[f"{source} alone"] = settings.ranking.overridden({"source": source})
    replay = Replay(log)
    lists: list[dict[str, Lists]] = [defaultdict(list) for _ in tasks]
    for start in sorted({start for periods in tasks for start in periods}):
        with suppress(InputError):  # Nothing to learn yet: the lists go on without a new model.
            model = fit_until(log, settings.training, log.place(start), tuned.window)
            replay.state.use(tuned.applied(model))
        trials = [(at, trial) for at, each in enumerate(tasks) for trial in each.get(start, ())]
        for task, trial in sorted(trials, key=lambda each: each[1].time):
            replay.advance(trial.time)
            for method in ["blend"] if task else rankings:
                lists[task][method].append(replay.recommend(trial, rankings[method]))
    return lists


def _baselines(
    log: ActionLog, periods: Periods, validation: Periods
) -> tuple[dict[str, Lists], dict[str, object]]:
    """Their lists, and what was chosen for them."""
    lists, trials = {}, baselines.trials_of(periods)
    half_life, window, recipe = None, len(log), Nightly(len(log))
    if validation:
        half_life = baselines.best_half_life(log, baselines.trials_of(validation))
        window = baselines.best_window(log, validation)
        recipe = baselines.best_als(log, validation, window)
        lists["live popularity"] = baselines.popular(log, trials, half_life)
    lists["all-time popularity"] = baselines.popular(log, trials)
    lists["nightly popularity"] = fallbacks = baselines.nightly_popular(log, periods, window)
    lists["nightly ALS"] = baselines.or_else(baselines.nightly_als(log, periods, recipe), fallbacks)
    chosen: dict[str, object] = {"live_popularity": half_life, "nightly_popularity": window}
    return lists, chosen | {"nightly_als": recipe}


def _results(
    lists: dict[str, Lists], trials: Sequence[Trial], items: int, new: list[int]
) -> list[Result]:
    bootstrap, results = Bootstrap(trials), []
    gains = {method: np.array(list(map(gain, each, trials))) for method, each in lists.items()}
    blend = bootstrap.means(gains["blend"])
    for method, each in gains.items():
        means, ndcg = bootstrap.means(each), float(each.mean())
        ratio = float(gains["blend"].mean()) / ndcg if ndcg else None
        spread = interval(blend / means) if means.all() else None
        coverage = min(len({id for shown in lists[method] for id in shown}) / items, 1)
        on_new = float(each[new].mean()) if len(new) >= new_items.MIN_TRIALS else None
        results.append(Result(method, ndcg, interval(means), coverage, ratio, spread, on_new))
    return results
