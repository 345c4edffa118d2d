"""Deleting what the built-in jobs keep, and what Redis's own files still hold."""

import time
from contextlib import suppress

from redis.exceptions import ResponseError

from recsys.store import jobs
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import streams


def clear_built_in(store: Store) -> None:
    """Delete the built-in jobs' results and cursors. Users' own jobs keep theirs.

    Jobs may be running: they wait, find their cursors gone, and start again.
    """
    own = [streams.job(job.name, "") for job in jobs.known(store) if not job.built_in]
    kept = tuple(n.encode() for k in [*own, streams.PAUSED, streams.JOBS] for n in store.names(k))
    with jobs.paused(store, "`recsys rebuild` is clearing; if it was stopped, run it again", None):
        for pattern in streams.PATTERNS:
            store.unlink(name for name in store.scan(pattern) if not name.startswith(kept))


def await_durable(store: Store) -> None:
    """Wait briefly for each server's disk and replicas, so that a crash undoes no deletion."""
    with translate_errors():
        for server, name in {store.server_of(n): n for n in store.names(streams.FLUSH)}.items():
            # Both commands wait for their own connection's last write, and so for all before it.
            pipeline = server.pipeline(transaction=False).set(name, 1, ex=1)
            pipeline.execute_command("WAIT", server.info("replication")["connected_slaves"], 1000)
            pipeline.execute_command("WAITAOF", 1, 0, 2000)
            pipeline.execute(raise_on_error=False)  # There may be no AOF, or no WAITAOF (7.0).


def rewrite_aof(store: Store) -> None:
    """Have the local Redis write its files anew, without the data that has been deleted."""
    with translate_errors():
        _await_rewrite(store)
        with suppress(ResponseError):  # Another erasure has just asked for the same.
            store.client.bgrewriteaof()
        _await_rewrite(store)


def _await_rewrite(store: Store) -> None:
    states = ("aof_rewrite_in_progress", "aof_rewrite_scheduled")
    while any(map(store.client.info("persistence").get, states)):
        time.sleep(0.02)
