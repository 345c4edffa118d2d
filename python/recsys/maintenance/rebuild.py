"""Restoring Redis from the logs, the archive and the model files."""

from recsys.analytics.joins import joined_logs
from recsys.errors import LogError
from recsys.logs import partitions
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import INPUTS
from recsys.runtime.catch_up import catch_up
from recsys.settings import Settings
from recsys.store import Store, connect, fence, jobs
from recsys.store.clearing import clear_built_in
from recsys.training import versions


def rebuild(settings: Settings, force: bool = False) -> None:
    """Lists are thin until this returns. It is safe to run again after a failure."""
    with connect(settings) as store:
        # Nothing is deleted until the archive has proved to hold all that Redis has counted.
        read = _furthest(store)
        held = {n: e.end for s in INPUTS for n, e in archive_now(s, settings).scan().items()}
        lost = sorted(name for name, offset in read.items() if offset > held.get(name, 0))
        if lost and not force:
            raise LogError(
                f"Redis holds records of {', '.join(lost[:3])} that are in no log and no archive;"
                " check HOME and the inputs' settings, or pass --force to drop those records"
            )
        joined_logs.discard(settings, store)
        clear_built_in(store)
        catch_up(settings)
        versions.restore(settings)


def _furthest(store: Store) -> dict[str, int]:
    outside = {source.name for source in INPUTS}
    read: dict[str, int] = {}
    for job in jobs.known(store):
        for cursor in fence.cursors(store, job.name) if job.built_in else ():
            for partition, offset in cursor.items():
                if partitions.input_of(partition) in outside:
                    read[partition] = max(offset, read.get(partition, 0))
    return read
