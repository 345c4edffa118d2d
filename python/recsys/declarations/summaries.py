"""Jobs that keep summaries: visitors, sales, and users' own."""

from collections.abc import Sequence
from urllib.parse import unquote

from recsys.analytics.summaries import Summary, built_in
from recsys.declarations.checkpoint import Checkpoint, NoRecountError, Rows
from recsys.declarations.job import Erasure, Job, fingerprint
from recsys.declarations.recounts import summaries as recounts
from recsys.events import actions
from recsys.settings import Settings
from recsys.store import Store, clearing, summaries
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


class VisitorsJob(SummaryJob, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Rows:
        if self.name != "visitors" or settings.analytics.visitors != "exact":
            raise NoRecountError("it is approximate, or no longer in use")
        return recounts.stored(built_in.visitors(settings), settings, store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return recounts.recount_visitors(checkpoint)


class SalesJob(SummaryJob, frozen=True):
    def stored(self, settings: Settings, store: Store) -> Rows:
        return recounts.stored([built_in.SALES], settings, store)

    def recount(self, checkpoint: Checkpoint) -> str:
        return recounts.recount_sales(checkpoint)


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
    return VisitorsJob(name, job.keys, job.fingerprint, built_in=True, holds_users=False)


def sales_job(settings: Settings) -> SummaryJob:
    job = declare("sales", [built_in.SALES], settings)
    return SalesJob(job.name, job.keys, job.fingerprint, built_in=True, holds_users=False)


def jobs(settings: Settings) -> list[Job]:
    return [visitors_job(settings), sales_job(settings)]
