"""The jobs that add up the joined logs: `placements`, `purchases` and `conversions`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from recsys.analytics import summaries
from recsys.analytics.joins.joined_logs import ATTRIBUTIONS, CREDITED_PURCHASES
from recsys.analytics.placements import PLACEMENTS, PURCHASES
from recsys.analytics.summaries import DAY
from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.declarations.job import Erasure, Job, Values, fingerprint
from recsys.declarations.recounts.placements import recount_conversions, stored_conversions
from recsys.declarations.summaries import declare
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

    def stored(self, settings: Settings, store: Store) -> Rows:
        return stored_conversions(store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return recount_conversions(checkpoint)


def _rows(checkpoint: Checkpoint, source: Input[Any], columns: str) -> Iterator[tuple[Any, ...]]:
    """These columns of the rows that the job has applied, with `weight` before the last one."""
    *names, last = columns.split()
    for table in checkpoint.applied(source):
        yield from zip(*table.select([*names, "weight", last]).to_pydict().values(), strict=True)


def figures_job(name: str, settings: Settings) -> Job:
    job = declare(name, [_SUMMARIES[name]], settings)
    return FiguresJob(job.name, job.keys, job.fingerprint, built_in=True, holds_users=False)


CONVERSIONS = ConversionsJob(
    "conversions", ("recsys:conversions:*",), fingerprint(2), built_in=True
)


def jobs(settings: Settings) -> list[Job]:
    return [*(figures_job(name, settings) for name in _SUMMARIES), CONVERSIONS]
