"""What Redis knows about the jobs: which exist, which run, and what they rejected."""

import logging
import time
from collections.abc import Sequence, Set
from typing import Any

import msgspec
from msgspec import Struct

from recsys.errors import StoreError
from recsys.events.chunks import Reject, possible_ids
from recsys.settings import Settings
from recsys.store import permissions
from recsys.store.connection import Store, translate_errors
from recsys.store.constants import DEAD_LETTERS
from recsys.store.keys import Key, key, streams
from recsys.store.ownership import claim
from recsys.store.writes import Write

log = logging.getLogger("recsys")

#: Version 1 has no fingerprints, and its records of jobs hold only a name, inputs and `built_in`.
FORMAT_VERSION = 2
_ALIVE_SECONDS = 4


class JobRecord(Struct, frozen=True):
    """A job's declaration as Redis holds it. `declarations.job.Job` adds the behaviour."""

    name: str
    #: Patterns, with `*`, of the Redis keys that only this job writes.
    keys: tuple[str, ...] = ()
    #: A digest of the definition and the settings that shape the job's state.
    fingerprint: str = ""
    #: The names of the inputs. A dataflow fills them in from its wiring.
    inputs: tuple[str, ...] = ()
    #: One of ours, which `dataflows.all` runs, as opposed to a user's own.
    built_in: bool = False
    #: Lists follow a user's events only while this job runs.
    required: bool = False
    #: Whether the keys may hold users' ids.
    holds_users: bool = True


class DeadLetter(Struct, frozen=True):
    partition: str
    offset: int
    reason: str
    text: str
    #: When the job read it, in Unix seconds. None if 0.1.0 did.
    time: float | None = None


class Counts(Struct, frozen=True):
    """What a job has read since it first ran."""

    records: int
    rejects: int


def check_safe(store: Store) -> None:
    """Refuse a Redis that could drop keys, or that another installation or a later release uses."""
    with translate_errors():
        for server in store.primaries():
            if not (info := permissions.info(server, "memory")):
                log.warning("Redis refuses INFO: see to it that maxmemory-policy is noeviction")
            elif info.get("maxmemory") and info["maxmemory_policy"] != "noeviction":
                raise StoreError(
                    f"Redis evicts keys when it is full ({info['maxmemory_policy']}), which"
                    " would lose counts and profiles; set maxmemory-policy to noeviction"
                )
        claim(store)
        found = int(store.client.get(store.name(streams.FORMAT)) or 0)
        if found < FORMAT_VERSION:
            store.client.unlink(store.name(key("recsys:views")))  # Only format 1 has it.
            store.client.set(store.name(streams.FORMAT), FORMAT_VERSION)
    if found > FORMAT_VERSION:
        raise StoreError(f"Redis holds key format {found}; upgrade recsys to use it")


def dataflow_name(flow: str, settings: Settings) -> str:
    """What a dataflow gives as `following`. It is the same on all machines of a site."""
    return f"{flow} {'shared' if settings.control else settings.home}"


@translate_errors()
def announce(store: Store, job: JobRecord, following: str | None) -> None:
    """Record the job. A dataflow that is `following` its logs repeats this every second."""
    claim(store, running=bool(following))  # The database may have been emptied.
    record = msgspec.json.encode(msgspec.to_builtins(job) | {"kind": type(job).__name__})
    if store.client.hget(store.name(streams.JOBS), job.name) != record:
        store.client.hset(store.name(streams.JOBS), job.name, record)
    if following:
        store.client.set(store.name(streams.alive(job.name)), following, ex=_ALIVE_SECONDS)


@translate_errors()
def records(store: Store) -> list[dict[str, Any]]:
    """The record of every job that has run here, by name. `kind` names its class."""
    found = store.client.hgetall(store.name(streams.JOBS))
    return [msgspec.json.decode(found[name]) for name in sorted(found)]


def known(store: Store) -> list[JobRecord]:
    return msgspec.convert(records(store), list[JobRecord])


@translate_errors()
def unregister(store: Store, job: str) -> None:
    store.client.hdel(store.name(streams.JOBS), job)


def all_required_run(store: Store) -> bool:
    """Whether lists follow new events."""
    required = [job.name for job in known(store) if job.required]
    return bool(required) and all(following(store, name) for name in required)


def following(store: Store, job: str) -> str | None:
    """The dataflow that runs the job now, if any."""
    with translate_errors():
        found = store.client.get(store.name(streams.alive(job)))
    return found.decode() if found else None


def _in_every_shard(job: str, part: str) -> Key:
    # Rejects are written to one shard, and records are counted in all: this one has both.
    return Key(streams.job(job, part).name, job)


def rejecting(job: str, partition: str, count: int, newest: Sequence[Reject]) -> Write:
    now = round(time.time(), 3)
    letters = [
        msgspec.json.encode(DeadLetter(partition, r.offset, r.reason, r.text, now)).decode()
        for r in newest
    ]
    keys = [_in_every_shard(job, "rejects"), _in_every_shard(job, "state")]
    return Write("reject", keys, [count, letters])


def counts(store: Store, job: str) -> Counts:
    with translate_errors():
        found = store.client.hmget(store.name(_in_every_shard(job, "state")), "records", "rejects")
    return Counts(*(int(each or 0) for each in found))


def dead_letters(store: Store, job: str, n: int = DEAD_LETTERS) -> list[DeadLetter]:
    """The newest first."""
    with translate_errors():
        found = store.client.lrange(store.name(_in_every_shard(job, "rejects")), 0, n - 1)
    return [msgspec.json.decode(each, type=DeadLetter) for each in found]


def forget_dead_letters(store: Store, job: str, users: Set[str]) -> None:
    """Remove the dead letters that may be about any of these users."""
    with translate_errors():
        name = store.name(_in_every_shard(job, "rejects"))
        for letter in store.client.lrange(name, 0, -1):
            if users & possible_ids(msgspec.json.decode(letter, type=DeadLetter).text):
                store.client.lrem(name, 0, letter)
