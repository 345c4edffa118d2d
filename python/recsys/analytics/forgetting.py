"""Taking an erased user's id out of what joins and views hold. Aggregates stay."""

from recsys.analytics.dimensions import lookup
from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.built_in import CLICK_JOIN
from recsys.logs.erasures import Erasures
from recsys.logs.scrubbing import scrub_archive
from recsys.settings import Settings
from recsys.store import Store, jobs, joins, summaries
from recsys.store.shards import CLUSTER_SHARDS


def joined_ends(now: float) -> dict[str, int]:
    """For a tombstone: where the joined logs end, as their offsets come from the clock."""
    return {joined_logs.partition_of(shard): int(now * 1e6) for shard in range(CLUSTER_SHARDS)}


def forget(settings: Settings, store: Store, user: str, token: str) -> None:
    """Call it once the tombstone is logged. Distinct counts hold digests, which expire."""
    joins.forget(store, CLICK_JOIN.name, user)
    joined_logs.relay(CLICK_JOIN, settings, store, Erasures(settings.home))
    scrub_archive(settings, user, joined_logs.archive_name(CLICK_JOIN))
    lookup.rename_key(settings, user, token)
    for job in jobs.known(store):
        if job.name.startswith(summaries.VIEW):
            summaries.rename(store, job.name, user, token)
            # Only the log tells which value comes next.
            if summaries.has_least(store, job.name, user):
                summaries.restart_view(store, job.name)
