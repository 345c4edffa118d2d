"""Recounting the exact results from the logs, and comparing them with Redis."""

from msgspec import Struct

from recsys.declarations.checkpoint import Checkpoint, NotCheckedError
from recsys.declarations.registry import all_jobs
from recsys.errors import LogError
from recsys.settings import Settings
from recsys.store import Store, clearing, fence, jobs

MOST_LISTED = 100


class Difference(Struct, frozen=True):
    job: str
    key: str
    stored: object
    recounted: object


class Verification(Struct, frozen=True):
    ok: bool
    #: How many values were compared, by job.
    checked: dict[str, int]
    #: The first MOST_LISTED of each job.
    differences: list[Difference]
    #: Why each other job was left out.
    skipped: dict[str, str]


def verify(settings: Settings, store: Store) -> Verification:
    """Compare up to the stored cursors, so the jobs may be running or behind."""
    checked: dict[str, int] = {}
    differences: list[Difference] = []
    skipped = {}
    for job in all_jobs(settings, store):
        try:
            with clearing.paused(store, "`recsys verify` is reading the results"):
                if (found := fence.fingerprints(store, job.name)) - {job.fingerprint, ""}:
                    raise NotCheckedError("it has changed, and fills itself anew at its next start")
                if not found:
                    raise NotCheckedError("it has not run")
                cursors, records = (
                    fence.cursors(store, job.name),
                    jobs.records_by_shard(store, job.name),
                )
                stored = job.stored(settings, store)
            recounted = job.recount(Checkpoint(settings, store, cursors, records))
        except (NotCheckedError, LogError) as error:
            skipped[job.name] = str(error)
            continue
        keys = stored.keys() | recounted.keys()
        checked[job.name] = len(keys)
        wrong = sorted((key for key in keys if stored.get(key) != recounted.get(key)), key=str)
        differences += [
            Difference(job.name, " ".join(map(str, key)), stored.get(key), recounted.get(key))
            for key in wrong[:MOST_LISTED]
        ]
    return Verification(not differences, checked, differences, skipped)
