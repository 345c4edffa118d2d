"""Reading and removing grouped aggregates.

For each period, a summary has a hash of results by group for each of its parts: `totals`, which
holds all its counts and sums, and one for each other measure. A group is its columns' text, joined
by FIELD. Totals, least values and HyperLogLogs are in the shard that the hash of the first column
picks. The members of exact and Bloom counts are split into buckets by their own hash, and each
shard counts the members of its own buckets.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.constants import FIELD, RECORD
from recsys.store.keys import analytics

#: How the name of a view's job and summary starts.
VIEW = "view-"
_PERIODS_AT_ONCE = 200


def results(
    store: Store, name: str, parts: Sequence[str], first: float, last: float
) -> Iterator[tuple[int, str, dict[bytes, bytes]]]:
    """For each shard: (period, part, results by group), of the periods that start in a range."""
    with translate_errors():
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
    with translate_errors():
        indexes = store.names(analytics.summary(name))
        return sum(int(store.client.get(f"{index}:late") or 0) for index in indexes)


@translate_errors()
def rename(store: Store, name: str, columns: Collection[int], names: Mapping[str, str]) -> None:
    """Give new names to the values in some columns of every group."""
    new = {old.encode(): each.encode() for old, each in names.items()}

    def renamed(group: bytes) -> bytes:
        values = enumerate(group.split(FIELD))
        return FIELD.join(new.get(value, value) if at in columns else value for at, value in values)

    client = store.client
    for key, prefix, part, group in _keys(store, name):
        if not group and part != b"work" and client.type(key) == b"hash":
            for field, value in client.hscan_iter(key, count=10_000):
                if renamed(field) != field:
                    full.write(store, "HSET", key, renamed(field), value)
                    client.hdel(key, field)
        elif group.startswith(FIELD) and (moved := FIELD + renamed(group[1:])) != group:
            moved, work = b":".join([prefix, part, moved]), prefix + b":work"
            full.write(store, "SADD", work, moved)
            client.rename(key, moved)
            client.srem(work, key)


def groups(store: Store, name: str) -> Iterator[list[bytes]]:
    """The columns of every group, once for each of its periods and parts."""
    with translate_errors():
        for key, _, part, group in _keys(store, name):
            if not group and part != b"work" and store.client.type(key) == b"hash":
                yield from (
                    each.split(FIELD) for each, _ in store.client.hscan_iter(key, count=10_000)
                )


def least_values(store: Store, name: str) -> Iterator[bytes]:
    """The texts that a summary keeps as a `min` or a `max`, or as candidates for one."""
    client = store.client
    with translate_errors():
        for key, _, part, group in _keys(store, name):
            kind = client.type(key) if part.startswith(b"m") else None
            if kind == b"hash" and not group:
                found = (value for _, value in client.hscan_iter(key, count=10_000))
                yield from (value.rpartition(FIELD)[2] for value in found if not value.isdigit())
            elif kind == b"zset":
                found = (member.rpartition(RECORD)[0] for member in client.zrange(key, 0, -1))
                yield from (value.rpartition(FIELD)[2] for value in found)


def _keys(store: Store, name: str) -> Iterator[tuple[bytes, bytes, bytes, bytes]]:
    """Each key of a period: its name, that up to the period, its part, and its bucket or group."""
    for key in list(store.scan(f"{analytics.summary(name).name}:*:*")):
        *prefix, part, group = (key + b":").split(b":", 5)
        yield key, b":".join(prefix), part, group.removesuffix(b":")
