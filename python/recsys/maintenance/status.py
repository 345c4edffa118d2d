"""How far behind each job is, and what it could not read."""

from collections.abc import Mapping

from msgspec import Struct

from recsys.logs import partitions
from recsys.runtime.catch_up import ends_for
from recsys.store import Store, fence, jobs
from recsys.store.jobs import DeadLetter


class JobStatus(Struct, frozen=True):
    job: str
    running: bool
    #: Read since the job first ran, rejects included.
    records: int
    rejects: int
    #: Still to read: records of Kafka and our own log, and bytes of log files.
    lag_records: int
    lag_bytes: int


class Status(Struct, frozen=True):
    jobs: list[JobStatus]
    #: The newest rejected records of each input, newest first.
    dead_letters: list[DeadLetter]


def status(store: Store, ends: Mapping[str, int], letters: int = 10) -> Status:
    """`ends` is from `log_ends`, or from feeds that the caller keeps open."""
    found = []
    dead: dict[tuple[str, int], DeadLetter] = {}
    for job in jobs.known(store):
        shards = fence.cursors(store, job.name)
        lags = {
            partition: max(end - min(shard.get(partition, 0) for shard in shards), 0)
            for partition, end in ends_for(job, ends).items()
        }
        in_files = sum(lag for name, lag in lags.items() if partitions.is_of("file", name))
        counts = jobs.counts(store, job.name)
        running = jobs.following(store, job.name) is not None
        others = sum(lags.values()) - in_files
        found.append(JobStatus(job.name, running, counts.records, counts.rejects, others, in_files))
        if counts.rejects and letters:
            dead |= {
                (d.partition, d.offset): d for d in jobs.dead_letters(store, job.name, letters)
            }
    newest = sorted(dead.values(), key=lambda each: (each.time or 0, each.offset), reverse=True)
    return Status(found, newest)
