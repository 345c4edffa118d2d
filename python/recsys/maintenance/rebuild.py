"""Restoring Redis from the logs, the archive and the model files."""

from recsys import progress
from recsys.declarations.refill import lost_message, lost_partitions
from recsys.declarations.registry import all_jobs
from recsys.errors import LogError
from recsys.logs.archive_check import mend
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import INPUTS
from recsys.runtime.catch_up import catch_up
from recsys.settings import Settings
from recsys.store import clearing, connect
from recsys.store.ownership import claim
from recsys.training import versions


def rebuild(settings: Settings, force: bool = False) -> None:
    """Lists are thin until this returns. It is safe to run again after a failure.

    Users' own jobs are cleared too, and fill themselves when they run. One that declares no keys
    keeps both its results and its cursors.
    """
    with connect(settings) as store:
        claim(store)
        jobs = all_jobs(settings, store)
        cleared = [job for job in jobs if job.keys]
        for source in INPUTS:
            progress.report(f"Checking the archive of {source.name}")
            mend(source, settings)
            archive_now(source, settings)
        if (lost := lost_partitions(cleared, settings, store)) and not force:
            raise LogError(lost_message(lost))
        # A job that keeps its results needs the rows of a joined log retracted, not deleted.
        outside = {source.name for source in INPUTS}
        if all(job.keys or outside.issuperset(job.inputs) for job in jobs):
            for job in cleared:
                job.discard_files(settings)
        clearing.clear(store, cleared, preempt=True)
        catch_up(settings)
        versions.restore(settings)
