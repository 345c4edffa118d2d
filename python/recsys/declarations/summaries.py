"""Jobs that keep summaries: visitors, sales, and users' own."""

from collections.abc import Sequence
from urllib.parse import unquote

from msgspec.structs import replace

from recsys.analytics.summaries import Summary, built_in
from recsys.declarations.job import Erasure, Job, fingerprint
from recsys.events import actions
from recsys.settings import Settings
from recsys.store import clearing, summaries
from recsys.store.keys import analytics


class SummaryJob(Job, frozen=True):
    def forget(self, erasure: Erasure) -> None:
        """Rename the user in the groups. Distinct counts hold only digests."""
        store, prefix = erasure.store, analytics.summary("").name
        names = [unquote(key.removeprefix(prefix).rstrip(":*")) for key in self.keys if "*" in key]
        for name in names:
            summaries.rename(store, name, erasure.user, erasure.token)
        # If the id is a minimum or a maximum, only the log tells which value comes next.
        if any(summaries.has_least(store, name, erasure.user) for name in names):
            clearing.clear(store, [self], preempt=True)


def declare(name: str, kept: Sequence[Summary], settings: Settings, *facts: object) -> SummaryJob:
    """The job that keeps these summaries. `facts` are whatever else shapes its rows."""
    indexes = [analytics.summary(summary.name).name for summary in kept]
    given, kinds = settings.analytics, {m.kind for s in kept for m in s.measures.values()}
    digest = fingerprint(
        [(summary, list(summary.measures)) for summary in kept],
        any(summary.period for summary in kept) and settings.timezone,
        "bloom" in kinds and (given.bloom_capacity, given.bloom_error),
        settings.stream.dedup_hours,
        *facts,
    )
    return SummaryJob(name, (*indexes, *(f"{index}:*" for index in indexes)), digest)


def visitors_job(settings: Settings) -> SummaryJob:
    name, kept = "visitors" + built_in.way_suffix(settings), built_in.visitors(settings)
    job = declare(name, kept, settings, actions.vocabulary(settings).passive)
    return replace(job, built_in=True, holds_users=False)


def sales_job(settings: Settings) -> SummaryJob:
    return replace(declare("sales", [built_in.SALES], settings), built_in=True, holds_users=False)


def jobs(settings: Settings) -> list[Job]:
    return [visitors_job(settings), sales_job(settings)]
