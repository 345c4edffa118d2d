"""The job `popular`: each day's count of each action on each item."""

import time

from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.declarations.job import Job, fingerprint
from recsys.declarations.recounts.counts import event_counts, with_local_time
from recsys.events.actions import vocabulary
from recsys.settings import Settings
from recsys.settings.placements import POPULAR_DAYS
from recsys.store import Store, popular


class PopularJob(Job, frozen=True):
    #: The last day that is compared. It is fixed, so that a recount may run past midnight.
    today: int = 0

    def stored(self, settings: Settings, store: Store) -> Rows:
        rows = (
            (day, *popular.split_cell(cell), count)
            for day, _, cells, counts in (popular.read_day(store, day) for day in self._days())
            for cell, count in zip(cells, counts.tolist(), strict=True)
        )
        return Rows("day INTEGER, action TEXT, item TEXT, value BIGINT", rows)

    def recount(self, checkpoint: Checkpoint) -> str:
        passive, days = vocabulary(checkpoint.settings).passive, self._days()
        checkpoint.load_events(["action", "id", "time"], lambda events: events.without(passive))
        events = with_local_time(checkpoint, "events")
        dated = f"(SELECT *, floor(local / 86400)::INT AS day FROM {events})"
        counts = event_counts(checkpoint, dated, "day, action")
        return f"FROM ({counts}) WHERE day BETWEEN {days[0]} AND {days[-1]}"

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
