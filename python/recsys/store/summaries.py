"""Reading and removing grouped aggregates.

For each period, a summary has a hash of results by group for each of its parts: `totals`, which
holds all its counts and sums, and one for each other measure. A group is its columns' text, joined
by FIELD. Totals, least values and HyperLogLogs are in the shard that the hash of the first column
picks. The members of exact and Bloom counts are split into buckets by their own hash, and each
shard counts the members of its own buckets.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

from recsys.store.connection import Store, reaching
from recsys.store.keys import analytics, streams
from recsys.store.packing import FIELD

_PERIODS_AT_ONCE = 200


def results(
    store: Store, name: str, parts: Sequence[str], first: float, last: float
) -> Iterator[tuple[int, str, dict[bytes, bytes]]]:
    """For each shard: (period, part, results by group), of the periods that start in a range."""
    with reaching():
        for index in store.names(analytics.summary(name)):
            periods = map(int, store.client.zrangebyscore(index, first, last))
            while some := list(islice(periods, _PERIODS_AT_ONCE)):
                wanted = [(period, part) for period in some for part in parts]
                pipeline = store.client.pipeline(transaction=not store.tags[0])
                for period, part in wanted:
                    pipeline.hgetall(f"{index}:{period}:{part}")
                for (period, part), found in zip(wanted, pipeline.execute(), strict=True):
                    yield period, part, found


def late_members(store: Store, name: str) -> int:
    """How many members came when their period's working state had expired."""
    with reaching():
        indexes = store.names(analytics.summary(name))
        return sum(int(store.client.get(f"{index}:late") or 0) for index in indexes)


def rename(store: Store, name: str, old: str, new: str) -> None:
    """Put `new` in place of `old` in the columns of every group."""

    def renamed(group: bytes) -> bytes:
        return FIELD.join(new.encode() if c == old.encode() else c for c in group.split(FIELD))

    client = store.client
    with reaching():
        for key in list(store.scan(f"{analytics.summary(name).name}:*:*")):
            *prefix, part, group = (key + b":").split(b":", 5)
            group = group.removesuffix(b":")
            if not group and part != b"work" and client.type(key) == b"hash":
                for field, value in client.hscan_iter(key, count=10_000):
                    if renamed(field) != field:
                        client.hset(key, renamed(field), value)
                        client.hdel(key, field)
            elif group.startswith(FIELD) and renamed(group) != group:
                moved, work = (
                    b":".join([*prefix, *end]) for end in ([part, renamed(group)], [b"work"])
                )
                client.rename(key, moved)
                client.sadd(work, moved)
                client.srem(work, key)


def registered_views(store: Store) -> dict[str, str]:
    with reaching():
        found = store.client.hgetall(store.name(analytics.VIEWS))
    return {job.decode(): file.decode() for job, file in found.items()}


def register_view(store: Store, job: str, file: str) -> None:
    with reaching():
        store.client.hset(store.name(analytics.VIEWS), job, file)


def drop_view(store: Store, job: str) -> None:
    """Delete a view's state. Until that is done, the view is registered with no file."""
    register_view(store, job, "")
    with reaching():
        for prefix in (analytics.summary(job), streams.job(job, "")):
            store.unlink(store.scan(f"{prefix.name}*"))
        store.client.hdel(store.name(streams.JOBS), job)
        store.client.hdel(store.name(analytics.VIEWS), job)
