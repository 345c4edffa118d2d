"""Waiting until Redis reflects the logs."""

import subprocess
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path

from msgspec import structs

import recsys
from recsys import progress
from recsys.errors import RecsysError, UnavailableError
from recsys.logs import partitions
from recsys.logs.feed import Feed
from recsys.logs.inputs import INPUTS
from recsys.runtime.child import python
from recsys.settings import Settings, environment
from recsys.store import Store, connect, fence, jobs

_STALL_SECONDS = 15
_STEP = "Updating Redis"


def dataflow_command(name: str) -> list[str]:
    """Run it with `environment(settings)`."""
    # Bytewax imports from the target's folder first, which for a bare name is the working one.
    return python("bytewax.run", str(Path(recsys.__file__).parents[1] / f"dataflows.{name}"))


def _run_to_end(store: Store, settings: Settings) -> None:
    """Run the dataflows to the end of their input. Another copy may be running."""
    finite = environment(structs.replace(settings, follow=False))
    ends, report = log_ends(settings) if progress.listeners else {}, progress.countdown(_STEP)
    with subprocess.Popen(dataflow_command("all"), env=finite) as child:
        try:
            while ends and child.poll() is None:
                with suppress(UnavailableError):
                    report(backlog(store, ends, following=False))
                with suppress(subprocess.TimeoutExpired):
                    child.wait(0.5)
            child.wait()
        finally:
            child.kill()
    if child.returncode:
        raise RecsysError("the dataflows failed; the logs keep every record for their next run")


def log_ends(settings: Settings, *, uncommitted: bool = False) -> dict[str, int]:
    """Where each partition of each input ends now, as far as its log can be reached.

    `uncommitted` counts the records that an open Kafka transaction holds back.
    """
    ends: dict[str, int] = {}
    for source in INPUTS:
        with closing(Feed(source, settings)) as feed:
            ends |= feed.scan_written() if uncommitted else feed.scan()
    return ends


def ends_for(job: jobs.JobRecord, ends: Mapping[str, int]) -> dict[str, int]:
    return {name: end for name, end in ends.items() if partitions.input_of(name) in job.inputs}


def backlog(store: Store, ends: Mapping[str, int], *, following: bool = True) -> int:
    """How far the built-in jobs are from these offsets, summed. 0 once all have passed.

    With `following`, only the jobs that are following their logs count.
    """
    return sum(
        max(end - shard.get(partition, 0), 0)
        for job in jobs.known(store)
        if job.built_in and (not following or jobs.following(store, job.name))
        for shard in fence.cursors(store, job.name)
        for partition, end in ends_for(job, ends).items()
    )


@progress.working(_STEP)
def catch_up(settings: Settings) -> None:
    """Return once Redis reflects what the logs hold now. Runs the dataflows unless they run."""
    with connect(settings) as store:
        if _running(store, settings) and _wait(store, settings, log_ends(settings)):
            from recsys.analytics.joins.joined_logs import relayed_ends  # Loads Arrow.

            # Twice, because the join of purchases reads the log of the join of clicks.
            if all(_wait(store, settings, relayed_ends(settings, store)) for _ in range(2)):
                return
        _run_to_end(store, settings)


def _running(store: Store, settings: Settings) -> bool:
    dataflows = (jobs.following(store, job.name) for job in jobs.known(store) if job.required)
    return jobs.dataflow_name("recsys_all", settings) in dataflows


def _wait(store: Store, settings: Settings, ends: Mapping[str, int]) -> bool:
    """False if the dataflows stop, or stall as they do when their settings name other logs."""
    last, moved, report = None, time.monotonic(), progress.countdown(_STEP)
    while time.monotonic() - moved < _STALL_SECONDS:
        left = backlog(store, ends)
        if not _running(store, settings):
            break
        if not left:
            return True
        if left != last:
            last, moved = left, time.monotonic()
            report(left)
        time.sleep(0.02)
    return False
