"""Jobs that keep summaries: visitors, sales, and users' own."""

from collections.abc import Sequence

from msgspec import field

from recsys.analytics.summaries import Summary, built_in
from recsys.declarations.checkpoint import Checkpoint, NoRecountError, Rows
from recsys.declarations.job import Erasure, Job, fingerprint
from recsys.declarations.recounts import summaries as recounts
from recsys.events import actions
from recsys.events.chunks import possible_ids
from recsys.settings import Settings
from recsys.store import Store, summaries
from recsys.store.keys import analytics


class SummaryJob(Job, frozen=True):
    #: By summary, the places of the group columns that are users' ids.
    user_columns: dict[str, list[int]] = field(default_factory=dict)
    #: Whether an exact distinct count has such a group. Its members are digests of the group too.
    counts_by_user: bool = False
    #: Whether its rows depend on ids in a way that renaming cannot follow, or that is not known.
    derives_from_users: bool = True

    def forget(self, erasure: Erasure) -> None:
        """Rename the users in the groups, or start over where that would not give the same."""
        store, tokens = erasure.store, erasure.tokens
        if self.derives_from_users or any(
            self._is_entangled(n, erasure) for n in self.user_columns
        ):
            self.start_over(erasure)
        else:
            for name, columns in self.user_columns.items():
                if columns:
                    summaries.rename(store, name, columns, tokens)

    def _is_entangled(self, name: str, erasure: Erasure) -> bool:
        store, columns = erasure.store, self.user_columns[name]
        ids = {user.encode() for user in erasure.tokens}
        # Only the log tells which value comes after a minimum or a maximum.
        if not ids.isdisjoint(summaries.least_values(store, name)):
            return True
        # On a Cluster, the first column picks the group's shard.
        fixed = columns if self.counts_by_user else [0] * (0 in columns and len(store.tags) > 1)
        if fixed and any(g[at] in ids for g in summaries.groups(store, name) for at in fixed):
            return True
        if self.built_in:
            return False
        # The code of a user's own job cannot be read, so look for the ids in its other columns.
        groups, lowered = summaries.groups(store, name), {user.lower() for user in erasure.tokens}
        texts = {text for group in groups for at, text in enumerate(group) if at not in columns}
        words = (possible_ids(text.decode(errors="replace").lower()) for text in texts)
        return any(lowered & each for each in words)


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
    columns = {s.name: [at for at, c in enumerate(s.by) if c in s.user_columns] for s in kept}
    return SummaryJob(
        name,
        (*indexes, *(f"{index}:*" for index in indexes)),
        digest,
        user_columns=columns,
        counts_by_user=any(
            columns[s.name] and m.kind == "exact" for s in kept for m in s.measures.values()
        ),
        derives_from_users=False,
    )


def visitors_job(settings: Settings) -> SummaryJob:
    name, kept = "visitors" + built_in.way_suffix(settings), built_in.visitors(settings)
    job = declare(name, kept, settings, actions.vocabulary(settings).passive)
    return VisitorsJob(name, job.keys, job.fingerprint, built_in=True, holds_users=False)


def sales_job(settings: Settings) -> SummaryJob:
    job = declare("sales", [built_in.SALES], settings)
    return SalesJob(job.name, job.keys, job.fingerprint, built_in=True, holds_users=False)


def jobs(settings: Settings) -> list[Job]:
    return [visitors_job(settings), sales_job(settings)]
