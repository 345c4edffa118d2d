"""Waiting until Redis reflects the logs."""

import subprocess
import sys
import time
from collections.abc import Iterable, Mapping
from contextlib import closing

from msgspec import structs

from recsys.errors import RecsysError
from recsys.logs.catalog import INPUTS
from recsys.logs.inputs import Feed
from recsys.settings import Settings, environment
from recsys.store import Store, connect, fence, jobs


def dataflow_command(name: str) -> list[str]:
    """Run it with `environment(settings)`."""
    return [sys.executable, "-m", "bytewax.run", f"dataflows.{name}"]


def run_dataflow(name: str, settings: Settings) -> None:
    """Run a dataflow to the end of its input. Another copy may be running."""
    finite = environment(structs.replace(settings, follow=False))
    if subprocess.run(dataflow_command(name), env=finite, check=False).returncode:
        raise RecsysError("the dataflows failed; the logs keep every record for their next run")


def log_ends(settings: Settings) -> dict[str, int]:
    """Where each partition of each input ends now, as far as its log can be reached."""
    ends: dict[str, int] = {}
    for source in INPUTS:
        with closing(Feed(source, settings)) as feed:
            ends |= feed.scan()
    return ends


def applied(store: Store, names: Iterable[str], ends: Mapping[str, int]) -> bool:
    """Whether each of these jobs has passed every one of these offsets, in every shard."""
    return all(
        shard.get(partition, 0) >= end
        for name in names
        for shard in fence.cursors(store, name)
        for partition, end in ends.items()
    )


def ends_for(job: jobs.Job, ends: Mapping[str, int]) -> dict[str, int]:
    return {name: end for name, end in ends.items() if name.partition(".")[0] in job.inputs}


def catch_up(settings: Settings) -> None:
    """Return once Redis reflects what the logs hold now. Runs the dataflows unless they run."""
    with connect(settings) as store:
        ends, joined = None, False
        while jobs.following(store, "hot") == f"recsys_all {settings.home}":
            ends = ends or log_ends(settings)
            running = [job for job in jobs.known(store) if jobs.following(store, job.name)]
            if all(
                applied(store, [job.name], ends_for(job, ends)) for job in running if job.built_in
            ):
                if joined:
                    return
                from recsys.analytics.joined_logs import relayed_ends  # Loads Arrow.

                ends, joined = ends | relayed_ends(settings, store), True
            time.sleep(0.02)
        run_dataflow("all", settings)
