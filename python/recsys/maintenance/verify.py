"""Recounting the exact results from the logs, and comparing them with Redis."""

from collections.abc import Sequence

from msgspec import Struct

from recsys.errors import LogError
from recsys.maintenance.recounts import Check, Snapshot, list_checks
from recsys.settings import Settings
from recsys.store import Store, fence, jobs

#: Writes are held while Redis is read, and go on by themselves after this long.
_PAUSE_SECONDS = 120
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


def checks(settings: Settings) -> Sequence[Check]:
    if settings.views is None:
        return list_checks()
    from recsys.maintenance.view_checks import view_checks  # Loads DuckDB.

    return list_checks() + view_checks(settings)


def verify(settings: Settings, store: Store) -> Verification:
    """Compare up to the stored cursors, so the jobs may be running or behind."""
    known = {job.name for job in jobs.known(store)}
    checked: dict[str, int] = {}
    differences: list[Difference] = []
    skipped = {}
    for check in checks(settings):
        if check.job not in known:
            skipped[check.job] = "it has not run"
            continue
        with jobs.paused(store, "`recsys verify` is reading the results", _PAUSE_SECONDS):
            cursors = fence.cursors(store, check.job)
            snapshot = Snapshot(settings, store, cursors, jobs.records_by_shard(store, check.job))
            stored = check.stored(store)
        try:
            recounted = check.recount(snapshot)
        except LogError as error:
            skipped[check.job] = str(error)
            continue
        keys = stored.keys() | recounted.keys()
        checked[check.job] = len(keys)
        wrong = sorted((key for key in keys if stored.get(key) != recounted.get(key)), key=str)
        differences += [
            Difference(check.job, " ".join(map(str, key)), stored.get(key), recounted.get(key))
            for key in wrong[:MOST_LISTED]
        ]
    others = sorted(known - checked.keys() - skipped.keys())
    skipped |= dict.fromkeys(others, "its state is approximate, bounded or expires")
    return Verification(not differences, checked, differences, skipped)
