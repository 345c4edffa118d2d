"""Exactly-once writes: a job's log positions are stored with its data, in one script.

Each shard holds, for each job, a cursor (partition -> next offset) and a `dirty` counter. For a
batch that covers the offsets `start` to `end`, the script:

1. refuses if `dirty` is not 0, since part of an earlier batch was applied;
2. answers with the cursor, and does nothing, if the cursor is not `start`; or with -1 if the state
   was written under another fingerprint, or has another mark (see `declarations.following`);
3. checks the type of every key, since a script does not roll back;
4. adds 1 to `dirty`, applies the writes, sets the cursor to `end`, and takes the 1 off again.

So every state of a shard is a checkpoint. A call can be repeated after a lost reply, and two
copies of a job can race. When a cursor is not where a batch expects it, the source reads on from
the least cursor, and ends its batches at the others. `dirty` counts because a flag would be
cleared by the next whole batch in a log that was cut and then appended to.
"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import msgspec
from msgspec import Struct
from redis.exceptions import NoScriptError

from recsys.errors import StoreError, UnavailableError
from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import streams
from recsys.store.scripts import lua
from recsys.store.writes import Write, by_shard

#: The fingerprint of a job whose state is being deleted.
CLEARING = "clearing"
PARTS = ("cursor", "clock", "state", "ids", "id-expiry")


class Commit(Struct, frozen=True):
    """What one batch asks of one job. With no partition, it only lets old state expire."""

    partition: str = ""
    start: int = 0
    end: int = 0
    records: int = 0
    #: The latest event time in the batch.
    time: float = -math.inf
    writes: Sequence[Write] = ()
    #: Where each of the job's partitions ends, for the watermark.
    ends: Mapping[str, int] = {}
    #: Whether the records may have just been posted, so that retries may follow.
    live: bool = False
    #: The times that move the watermark, by the rule in `events.clock`.
    times: Sequence[float] = ()


@cache
def script() -> tuple[str, str]:
    """The script's text and its SHA-1."""
    text = lua("prelude", "ops/*", "watermark", "ids", "fence")
    return text, hashlib.sha1(text.encode()).hexdigest()


def cursors(store: Store, job: str) -> list[dict[str, int]]:
    """The job's cursor in each shard."""
    with translate_errors():
        found = map(store.client.hgetall, store.names(streams.job(job, "cursor")))
        return [{name.decode(): int(offset) for name, offset in each.items()} for each in found]


@translate_errors()
def fingerprints(store: Store, job: str) -> set[str]:
    """Those that the job's state was written under: none if it has no state, "" for format 1."""
    found = set()
    for state in store.names(streams.job(job, "state")):
        fingerprint, records = store.client.hmget(state, "fingerprint", "records")
        if fingerprint or records:
            found.add((fingerprint or b"").decode())
    return found


@translate_errors()
def set_fingerprint(store: Store, job: str, fingerprint: str) -> None:
    for state in store.names(streams.job(job, "state")):
        full.write(store, "HSET", state, "fingerprint", fingerprint)


@translate_errors()
def control_marks(store: Store, job: str) -> list[tuple[str, int]]:
    """For each shard: the last erasure that the job's state reflects, and how many merges."""
    names = store.names(streams.job(job, "state"))
    found = (store.client.hmget(state, "erasure", "merges") for state in names)
    return [((mark or b"").decode(), int(merges or 0)) for mark, merges in found]


@translate_errors()
def set_control_marks(store: Store, job: str, erasure: str, merges: int | None = None) -> None:
    more = () if merges is None else ("merges", merges)
    for state in store.names(streams.job(job, "state")):
        full.write(store, "HSET", state, "erasure", erasure, *more)


class Fence:
    """One job's way to write. `sweeps` run in every shard after each batch, to expire state."""

    def __init__(
        self,
        store: Store,
        job: str,
        id_retention: float,
        sweeps: Sequence[Write] = (),
        fingerprint: str = "",
    ) -> None:
        self._store = store
        self._job = job
        self._id_retention = id_retention
        self._sweeps = sweeps
        self._fingerprint = fingerprint
        #: The bytes of the last commit, over all shards.
        self.sent = 0
        self._keys = [*(streams.job(job, part).name for part in PARTS), streams.PAUSED.name]

    def apply(self, commit: Commit, mark: str = "") -> list[int]:
        """Each shard's cursor afterwards. Safe to call again after an UnavailableError."""
        with translate_errors():
            tags, self.sent = self._store.tags, 0
            shards: list[list[Write]] = [[] for _ in tags]
            for write in commit.writes:
                parts = by_shard(write, self._store.shard) if len(tags) > 1 else [(0, write)]
                for shard, part in parts:
                    shards[shard].append(part)
            return [
                self._call(tag, commit, mine, mark) for tag, mine in zip(tags, shards, strict=True)
            ]

    def _call(self, tag: str, commit: Commit, writes: list[Write], mark: str) -> int:
        payload: dict[str, Any] = {
            "tag": tag,
            "time": commit.time,
            "times": commit.times,
            "earliest": min((min(w.times) for w in writes if w.times), default=math.inf),
            "records": commit.records,
            "live": commit.live,
            "retention": self._id_retention,
            "writes": [_packed(tag, write) for write in writes if write.args]
            + [{**_packed(tag, write), "sweep": True} for write in self._sweeps],
        }
        if self._sweeps or not commit.partition or any(write.ids for write in writes):
            payload["ends"] = commit.ends
        keys = [tag + name for name in self._keys]
        packed = msgspec.msgpack.encode(payload)
        args = (commit.partition, commit.start, commit.end, packed, self._fingerprint, mark)
        self.sent += len(packed)
        text, sha = script()
        try:
            reply = self._store.client.evalsha(sha, len(keys), *keys, *args)
        except NoScriptError:
            reply = self._store.client.eval(text, len(keys), *keys, *args)
        match reply:
            case [b"cursor", int(cursor)]:
                return cursor
            case [b"paused", why]:
                raise UnavailableError(f"writes are paused: {why.decode()}")
            case [b"type", key, found, wanted]:
                raise StoreError(
                    f"the Redis key {key.decode()} holds a {found.decode()}, and the job"
                    f" {self._job} needs a {wanted.decode()} there; rename or delete it"
                )
            case [b"op", op]:
                raise StoreError(f"there is no write primitive {op.decode()!r}")
        raise StoreError(
            f"Redis holds part of a batch of the job {self._job}, as after loading a cut AOF with"
            " aof-load-truncated on; run `recsys rebuild`"
        )


def _packed(tag: str, write: Write) -> dict[str, Any]:
    keys = [tag + key.name for key in write.keys]
    guard = {"ids": write.ids, "times": write.times} if write.ids else {}
    return {"op": write.op, "keys": keys, "args": write.args, **guard}
