"""What Redis knows about the jobs: which exist, which run, and what they rejected."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
from msgspec import Struct

from recsys.errors import StoreError
from recsys.events.chunks import Reject, possible_ids
from recsys.store.connection import Store, translate_errors
from recsys.store.constants import DEAD_LETTERS
from recsys.store.keys import Key, streams
from recsys.store.writes import Write

FORMAT_VERSION = 1
_ALIVE_SECONDS = 4


class Job(Struct, frozen=True):
    name: str
    inputs: tuple[str, ...]
    #: One of ours, which `recsys rebuild` can run again, as opposed to a user's own.
    built_in: bool


class DeadLetter(Struct, frozen=True):
    partition: str
    offset: int
    reason: str
    text: str


class Counts(Struct, frozen=True):
    """What a job has read since it first ran."""

    records: int
    rejects: int


def check_safe(store: Store) -> None:
    """Refuse a Redis that could drop a cursor, or that a later release has written."""
    with translate_errors():
        for server in store.primaries():
            info = server.info()
            if int(str(info["redis_version"]).split(".")[0]) < 7:
                raise StoreError(f"Redis {info['redis_version']} is too old: 7 is the least")
            if info.get("maxmemory") and info["maxmemory_policy"].startswith("allkeys"):
                raise StoreError(
                    f"Redis evicts any key when it is full ({info['maxmemory_policy']}), which"
                    " would corrupt the counts; set maxmemory-policy to noeviction"
                )
        found = store.client.set(store.name(streams.FORMAT), FORMAT_VERSION, nx=True, get=True)
    if found and int(found) != FORMAT_VERSION:
        raise StoreError(
            f"Redis holds key format {int(found)}; this release knows {FORMAT_VERSION}"
        )


def announce(store: Store, job: Job, following: str | None) -> None:
    """Record the job. One that is `following` the logs of a HOME repeats this every second."""
    with translate_errors():
        name, description = store.name(streams.JOBS), msgspec.json.encode(job)
        if store.client.hget(name, job.name) != description:
            store.client.hset(name, job.name, description)
        if following:
            store.client.set(store.name(streams.alive(job.name)), following, ex=_ALIVE_SECONDS)


def known(store: Store) -> list[Job]:
    with translate_errors():
        found = store.client.hgetall(store.name(streams.JOBS))
    return [msgspec.json.decode(found[name], type=Job) for name in sorted(found)]


def following(store: Store, job: str) -> str | None:
    """The dataflow that runs the job now, if any."""
    with translate_errors():
        found = store.client.get(store.name(streams.alive(job)))
    return found.decode() if found else None


def _in_every_shard(job: str, part: str) -> Key:
    # Rejects are written to one shard, and records are counted in all: this one has both.
    return Key(streams.job(job, part).name, job)


def rejecting(job: str, partition: str, count: int, newest: Sequence[Reject]) -> Write:
    letters = [
        msgspec.json.encode(DeadLetter(partition, each.offset, each.reason, each.text)).decode()
        for each in newest
    ]
    keys = [_in_every_shard(job, "rejects"), _in_every_shard(job, "state")]
    return Write("reject", keys, [count, letters])


def counts(store: Store, job: str) -> Counts:
    with translate_errors():
        found = store.client.hmget(store.name(_in_every_shard(job, "state")), "records", "rejects")
    return Counts(*(int(each or 0) for each in found))


def records_by_shard(store: Store, job: str) -> list[int]:
    with translate_errors():
        names = store.names(streams.job(job, "state"))
        return [int(store.client.hget(name, "records") or 0) for name in names]


def dead_letters(store: Store, job: str, n: int = DEAD_LETTERS) -> list[DeadLetter]:
    """The newest first."""
    with translate_errors():
        found = store.client.lrange(store.name(_in_every_shard(job, "rejects")), 0, n - 1)
    return [msgspec.json.decode(each, type=DeadLetter) for each in found]


def forget_dead_letters(store: Store, job: str, user: str) -> None:
    """Remove the dead letters that may be about a user."""
    with translate_errors():
        name = store.name(_in_every_shard(job, "rejects"))
        for letter in store.client.lrange(name, 0, -1):
            if user in possible_ids(msgspec.json.decode(letter, type=DeadLetter).text):
                store.client.lrem(name, 0, letter)


@contextmanager
def paused(store: Store, reason: str, seconds: int | None) -> Iterator[None]:
    """Hold every job's writes. Without `seconds`, a failure in the block leaves them held."""
    with translate_errors():
        for name in store.names(streams.PAUSED):
            if not store.client.set(name, reason, ex=seconds, nx=bool(seconds)):
                raise StoreError(f"writes are paused already: {store.client.get(name).decode()}")
        yield
        store.client.delete(*store.names(streams.PAUSED))
