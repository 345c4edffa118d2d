"""Reading a job's state whole, a little at a time, for `recsys verify`."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple
from urllib.parse import unquote

from recsys.store import fence, profiles
from recsys.store.connection import Store, translate_errors
from recsys.store.constants import FIELD, GROUP, MEMBER_BUCKETS
from recsys.store.keys import Key, analytics, operations, ranking, streams

_PAGE = 2000


class Progress(NamedTuple):
    """A job's bookkeeping. Where shards differ, it holds the value that allows the most."""

    cursor: dict[str, int]
    #: Whether all shards have this cursor.
    level: bool
    records: set[int]
    dirty: bool
    watermark: float
    #: The wall time of its first write; -inf if that is not known.
    started: float
    #: The most seconds by which an event with an id was behind the watermark.
    lateness: float


def progress(store: Store, job: str) -> Progress:
    first, *others = fence.cursors(store, job)
    with translate_errors():
        states = [store.client.hgetall(name) for name in store.names(streams.job(job, "state"))]

    def numbers(field: bytes, default: float) -> list[float]:
        return [float(state.get(field, default)) for state in states]

    return Progress(
        first,
        all(other == first for other in others),
        set(map(int, numbers(b"records", 0))),
        any(numbers(b"dirty", 0)),
        max(numbers(b"watermark", -math.inf)),
        min(numbers(b"started", -math.inf)),
        max(numbers(b"lateness", 0)),
    )


def fields(store: Store, key: Key) -> Iterator[tuple[str, bytes]]:
    """The fields and values of a hash."""
    with translate_errors():
        for field, value in store.client.hscan_iter(store.name(key), count=_PAGE):
            yield field.decode(), value


def all_profiles(store: Store) -> Iterator[tuple[str, list[profiles.Action]]]:
    prefix = ranking.profile_name("")
    with translate_errors():
        names = store.scan(prefix + "*")
        while some := list(islice(names, 200)):
            pipeline = store.client.pipeline(transaction=False)
            for name in some:
                pipeline.get(name)
            for name, profile in zip(some, pipeline.execute(), strict=True):
                yield unquote(name.decode().partition(prefix)[2]), profiles.decode(profile)


@translate_errors()
def trend_ages(store: Store) -> tuple[list[float], int]:
    """The newest time in each sealed segment of the trends, ascending, and how many are stored."""
    ages = store.client.zrange(store.name(ranking.TRENDS_AGES), 0, -1, withscores=True)
    return [age for _, age in ages], store.client.hlen(store.name(ranking.TRENDS_SEALED))


@translate_errors()
def catalogue_head(store: Store) -> int:
    return int(store.client.get(store.name(ranking.CATALOGUE_HEAD)) or 0)


@translate_errors()
def periods(store: Store, summary: str, state: str = "") -> set[int]:
    """A summary's periods: all of them, or those that are ":open" or ":closed" in any shard."""
    indexes = store.names(analytics.summary(summary))
    return {int(each) for index in indexes for each in store.client.zrange(index + state, 0, -1)}


@translate_errors()
def members(store: Store, summary: str, period: int, part: str) -> int:
    """How many members an exact distinct count keeps of a period."""
    pipeline = store.client.pipeline(transaction=False)
    for index in store.names(analytics.summary(summary)):
        for bucket in range(MEMBER_BUCKETS):
            pipeline.scard(f"{index}:{period}:{part}:{bucket}")
    return sum(pipeline.execute())


@translate_errors()
def arm_members(store: Store, experiment: str, arm: str) -> tuple[int, float]:
    """How many users' digests an arm keeps, and its score in the list of arms."""
    digests = map(store.client.scard, store.names(operations.arm_users(experiment, arm)))
    lists = store.names(operations.ARMS)
    return sum(digests), sum(store.client.zscore(n, f"{experiment},{arm}") or 0 for n in lists)


def due(store: Store, join: str) -> Iterator[list[str]]:
    """The keys that are listed to expire."""
    with translate_errors():
        for name in store.names(analytics.join(join, "due")):
            for listed, _ in store.client.zscan_iter(name, count=20):
                yield from map(_texts, filter(None, listed.split(GROUP)[1:]))


@translate_errors()
def outbox_heads(store: Store, join: str) -> list[int]:
    """For each shard, the id of the last entry that its outbox has had, or 0."""
    return [int(store.client.get(name) or 0) for name in store.names(analytics.join(join, "head"))]


def _texts(joined: bytes) -> list[str]:
    return [each.decode() for each in joined.split(FIELD)]
