"""Starting a job over when its fingerprint has changed."""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress

from msgspec.structs import replace

from recsys.declarations.job import Job
from recsys.errors import StoreError, UnavailableError
from recsys.logs import partitions, sites
from recsys.logs.feed import Feed
from recsys.logs.inputs import INPUTS
from recsys.logs.own import INPUT_LOGS, OwnLog
from recsys.settings import Settings
from recsys.store import Store, clearing, fence, jobs
from recsys.store.jobs import JobRecord
from recsys.store.ownership import claim

log = logging.getLogger("recsys")


def refill_if_changed(job: Job, settings: Settings, store: Store) -> None:
    """Clear the job's state if another definition wrote it, or if a crash left it half cleared."""
    if not (others := fence.fingerprints(store, job.name) - {job.fingerprint}):
        return
    last = next((each for each in jobs.known(store) if each.name == job.name), job)
    if fence.CLEARING not in others:
        if last.fingerprint != job.fingerprint and jobs.following(store, job.name):
            raise UnavailableError(
                f"another copy runs {job.name} with other settings or code; stop that copy"
            )
        lost = lost_partitions([job], settings, store)
        if others == {""} and (lost or not job.keys):
            job.upgrade(store)  # State from format 1 is better kept than lost.
            fence.set_fingerprint(store, job.name, job.fingerprint)
            return
        if lost or not job.keys:
            reason = lost_message(lost) if lost else "give its stream.Job the `keys` that it writes"
            raise StoreError(
                f"the definition or the settings of the job {job.name} have changed, but it cannot"
                f" be filled anew: {reason}"
            )
        log.warning("the job %s has changed, and fills itself anew from the logs", job.name)
    clearing.clear(store, [replace(job, keys=job.keys + last.keys)])


def check_before_posting(settings: Settings, store: Store) -> None:
    """Refuse another installation's Redis, and notice a data folder that is behind its Redis."""
    with suppress(UnavailableError, OSError):
        claim(store)
        sites.join(settings)
        cursors = [shard for job in jobs.known(store) for shard in fence.cursors(store, job.name)]
        for name in INPUT_LOGS:
            own = OwnLog(settings.home, name)
            for each in cursors:
                own.reconcile(each)


def lost_partitions(of: Sequence[JobRecord], settings: Settings, store: Store) -> list[str]:
    """The partitions from which these jobs have read records that cannot be read again."""
    read = [each for job in of for s in fence.cursors(store, job.name) for each in s.items()]
    lost = set()
    for source in INPUTS:
        if mine := [each for each in read if partitions.input_of(each[0]) == source.name]:
            with closing(Feed(source, settings)) as feed:
                feed.scan()
                if isinstance(feed.problem, UnavailableError):
                    raise feed.problem
                ends = {name: feed.replayable_end(name) for name in dict(mine)}
                lost |= {name for name, cursor in mine if cursor > ends[name]}
    return sorted(lost)


def lost_message(lost: list[str]) -> str:
    return (
        f"Redis holds records of {', '.join(lost[:3])} that are in no log and no archive; check"
        " the settings of `home` and the inputs, or run `recsys rebuild --force` to drop them"
    )
