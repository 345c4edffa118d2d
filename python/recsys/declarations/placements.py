"""The jobs that add up the joined logs: `placements`, `purchases` and `conversions`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from recsys.analytics import summaries
from recsys.analytics.joins.joined_logs import ATTRIBUTIONS, CREDITED_PURCHASES
from recsys.analytics.placements import PLACEMENTS, PURCHASES
from recsys.analytics.summaries import DAY
from recsys.declarations.checkpoint import Checkpoint
from recsys.declarations.job import Erasure, Job, Values, fingerprint
from recsys.declarations.summaries import declare
from recsys.experiments.assignment import arms_of
from recsys.logs.inputs import Input
from recsys.settings import Settings
from recsys.store import Store, conversions
from recsys.store.popular import day_of

_SUMMARIES = {"placements": PLACEMENTS, "purchases": PURCHASES}


class FiguresJob(Job, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Values:
        summary = _SUMMARIES[self.name]
        return {
            (*group, name): total
            for group, totals in summaries.read(summary, settings, store).groups.items()
            for name, total in zip(summary.measures, totals, strict=True)
            if total
        }

    def recount(self, checkpoint: Checkpoint) -> Values:
        totals: Counter[tuple[Any, ...]] = Counter()
        by_placement = self.name == "placements"

        def add(time: float, placement: str | None, **amounts: Any) -> None:
            if placement or not by_placement:
                group = day_of(time, checkpoint.settings.zone) * DAY, *[placement] * by_placement
                for name, amount in amounts.items():
                    totals[*group, name] += amount

        for *row, weight, clicked in _rows(checkpoint, ATTRIBUTIONS, "time placement clicked"):
            add(*row, impressions=weight, clicks=weight * clicked)
        for *row, weight, amount in _rows(checkpoint, CREDITED_PURCHASES, "time placement amount"):
            add(*row, purchases=weight, revenue=weight * amount)
        return {key: total for key, total in totals.items() if total}


class ConversionsJob(Job, frozen=True):
    def forget(self, erasure: Erasure) -> None:
        conversions.forget(erasure.store, erasure.tokens)

    def stored(self, settings: Settings, store: Store) -> Values:
        return {
            (experiment, arm, name): total
            for experiment, arm in conversions.arms(store)
            for sums in [conversions.sums(store, experiment, arm)]
            for name in ("buyers", "revenue")
            if (total := int(getattr(sums, name).sum()))
        }

    def recount(self, checkpoint: Checkpoint) -> Values:
        bought: defaultdict[str, list[Any]] = defaultdict(list)
        for user, *row in _rows(checkpoint, CREDITED_PURCHASES, "user time amount"):
            bought[user].append(row)
        shown: defaultdict[tuple[str, str, str], set[float]] = defaultdict(set)
        for user, time, weight, variant in _rows(checkpoint, ATTRIBUTIONS, "user time variant"):
            if variant and weight > 0 and user in bought:
                for experiment, arm in arms_of(variant).items():
                    shown[experiment, arm, user].add(time)
        totals: Counter[tuple[str, str, str]] = Counter()
        for (experiment, arm, user), times in shown.items():
            start, end = conversions.period(min(times), max(times))
            counted = [row[1:] for row in bought[user] if start <= row[0] < end]
            totals[experiment, arm, "buyers"] += sum(weight for weight, _ in counted) > 0
            totals[experiment, arm, "revenue"] += sum(
                weight * conversions.in_units(amount) for weight, amount in counted
            )
        return {key: total for key, total in totals.items() if total}


def _rows(checkpoint: Checkpoint, source: Input[Any], columns: str) -> Iterator[tuple[Any, ...]]:
    """These columns of the rows that the job has applied, with `weight` before the last one."""
    *names, last = columns.split()
    for table in checkpoint.applied(source):
        yield from zip(*table.select([*names, "weight", last]).to_pydict().values(), strict=True)


def figures_job(name: str, settings: Settings) -> Job:
    job = declare(name, [_SUMMARIES[name]], settings)
    return FiguresJob(job.name, job.keys, job.fingerprint, built_in=True, holds_users=False)


CONVERSIONS = ConversionsJob(
    "conversions", ("recsys:conversions:*",), fingerprint(1), built_in=True
)


def jobs(settings: Settings) -> list[Job]:
    return [*(figures_job(name, settings) for name in _SUMMARIES), CONVERSIONS]
