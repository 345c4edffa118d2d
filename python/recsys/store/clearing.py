"""Pausing the jobs, deleting their state, and making deletions durable."""

import fnmatch
import os
import re
import secrets
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice

from redis.exceptions import ResponseError

from recsys.errors import UnavailableError
from recsys.store import fence, full, permissions
from recsys.store.connection import Store, translate_errors
from recsys.store.jobs import JobRecord
from recsys.store.keys import streams
from recsys.store.scripts import lua

#: A pause whose holder has died ends after this long.
_PAUSE_SECONDS = 60


@contextmanager
def paused(store: Store, reason: str, *, preempt: bool = False) -> Iterator[str]:
    """Hold every job's writes, and give the token of this pause. `preempt` ends any other."""
    token, names = f"{reason} ({secrets.token_hex(4)})", store.names(streams.PAUSED)
    with translate_errors():
        try:
            for name in names:
                if not full.write(
                    store, "SET", name, token, "EX", _PAUSE_SECONDS, *["NX"] * (not preempt)
                ):
                    raise UnavailableError(
                        "a rebuild, a verify or a job has paused writes; try again when it ends"
                    )
            yield token
        finally:
            for name in names:
                store.client.eval(lua("unlink_if_paused"), 2, name, name, token, _PAUSE_SECONDS)


def clear(store: Store, jobs: Sequence[JobRecord], *, preempt: bool = False) -> None:
    """Delete the jobs' state and cursors, so that they fill themselves from the start of the logs.

    They may be running. Each is first marked as CLEARING, which the fence refuses to write to, and
    the mark goes last. So a job that finds the mark after a crash finishes the work itself.
    """
    with paused(store, "jobs' state is being cleared", preempt=preempt) as token:
        for job in jobs:
            fence.set_fingerprint(store, job.name, fence.CLEARING)
        _unlink(store, token, _matching(store, [key for job in jobs for key in job.keys]))
        for job in jobs:
            parts = (streams.job(job.name, part) for part in (*fence.PARTS, "rejects"))
            _unlink(store, token, [name.encode() for part in parts for name in store.names(part)])


def _matching(store: Store, patterns: Sequence[str]) -> Iterator[bytes]:
    """The keys that match, from at most one scan of the database."""
    wild = [each for each in patterns if "*" in each]
    yield from ((tag + each).encode() for each in {*patterns} - {*wild} for tag in store.tags)
    if wild:
        matches = re.compile("|".join(map(fnmatch.translate, wild)).encode()).match
        prefix = os.path.commonprefix(wild).partition("*")[0]  # noqa: RUF071
        for name in store.scan(prefix + "*"):
            if matches(name, len(_tag(store, name))):
                yield name


def _unlink(store: Store, token: str, names: Iterable[bytes]) -> None:
    """Delete keys while the pause is ours. Once it is not, a job may have written them anew."""
    remaining, script = iter(names), lua("unlink_if_paused")
    while some := list(islice(remaining, 5000)):
        for tag in {_tag(store, name) for name in some}:
            keys = [tag + streams.PAUSED.name.encode(), *(n for n in some if n.startswith(tag))]
            if not store.client.eval(script, len(keys), *keys, token, _PAUSE_SECONDS):
                raise UnavailableError("clearing was interrupted by another rebuild; try again")


def _tag(store: Store, name: bytes) -> bytes:
    return name[: name.index(b"}") + 1] if store.tags[0] else b""


def await_durable(store: Store) -> None:
    """Wait briefly for each server's disk and replicas, so that a crash undoes no deletion."""
    with translate_errors():
        for server, name in {store.server_of(n): n for n in store.names(streams.FLUSH)}.items():
            # Both commands wait for their own connection's last write, and so for all before it.
            pipeline = server.pipeline(transaction=False).eval(
                full.COMMAND, 1, name, "SET", 1, "EX", 1
            )
            replicas = permissions.info(server, "replication").get("connected_slaves", 1)
            pipeline.execute_command("WAIT", replicas, 1000)
            pipeline.execute_command("WAITAOF", 1, 0, 2000)
            pipeline.execute(raise_on_error=False)  # There may be no AOF, or no WAITAOF (7.0).


def rewrite_aof(store: Store) -> None:
    """Have the local Redis write its files anew, without the data that has been deleted."""
    with translate_errors():
        _await_rewrite(store)
        with suppress(ResponseError):  # Another erasure has just asked for the same.
            store.client.bgrewriteaof()
        _await_rewrite(store)
        if store.client.info("persistence")["aof_last_bgrewrite_status"] != "ok":
            raise UnavailableError("Redis cannot write its files anew; its disk may be full")


def _await_rewrite(store: Store) -> None:
    states = ("aof_rewrite_in_progress", "aof_rewrite_scheduled")
    while any(map(store.client.info("persistence").get, states)):
        time.sleep(0.02)
