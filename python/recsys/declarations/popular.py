"""The job `popular`: each day's count of each action on each item."""

import time
from collections import Counter

from recsys.declarations.checkpoint import Checkpoint
from recsys.declarations.job import Job, Values, fingerprint
from recsys.events.actions import vocabulary
from recsys.events.repeats import Repeats, keys
from recsys.logs.inputs import EVENTS
from recsys.settings import Settings
from recsys.settings.placements import POPULAR_DAYS
from recsys.store import Store, popular
from recsys.store.keys.placements import POPULAR_CHANGES


class PopularJob(Job, frozen=True):
    #: The last day that is compared. It is fixed, so that a recount may run past midnight.
    today: int = 0

    def stored(self, settings: Settings, store: Store) -> Values:
        return {
            (day, *popular.split_cell(cell)): count
            for day, _, cells, counts in (popular.read_day(store, day) for day in self._days())
            for cell, count in zip(cells, counts.tolist(), strict=True)
        }

    def recount(self, checkpoint: Checkpoint) -> Values:
        settings, days = checkpoint.settings, self._days()
        repeats, passive = Repeats(settings.stream.dedup_seconds), vocabulary(settings).passive
        counts: Counter[tuple[int, str, str]] = Counter()
        for rows, shards in checkpoint.applied(EVENTS):
            if checkpoint.store.shard(POPULAR_CHANGES.route) in shards:
                events = rows.without(passive)
                columns = events.time.tolist(), events.action, events.item
                for key, at, action, item in zip(
                    keys(events.id, events.item), *columns, strict=True
                ):
                    day = popular.day_of(at, settings.zone)
                    if repeats.counts(key, at) and day in days:
                        counts[day, action, item] += 1
        return counts

    def _days(self) -> range:
        return range(self.today - POPULAR_DAYS + 1, self.today + 1)


def popular_job(settings: Settings) -> Job:
    facts = vocabulary(settings).passive, settings.timezone, settings.stream.dedup_hours
    return PopularJob(
        "popular",
        ("recsys:popular:*",),
        fingerprint(*facts),
        built_in=True,
        holds_users=False,
        today=popular.day_of(time.time(), settings.zone),
    )


def jobs(settings: Settings) -> list[Job]:
    return [popular_job(settings)]
