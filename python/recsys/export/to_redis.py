"""Exporting to a Redis so that erasures reach it, also those made while the export runs."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from recsys.logs.control import ControlLog, user_digest
from recsys.logs.pending_erasures import pending_erasures
from recsys.settings import Settings
from recsys.store import connect, export_targets, exports
from recsys.tables.urls import is_redis, redact


@contextmanager
def following_erasures(settings: Settings, destination: str) -> Iterator[set[str]]:
    """Enter it before any history or model is read. Add to the set the users who are written."""
    written: set[str] = set()
    if not is_redis(destination):
        yield written
        return
    control = ControlLog(settings)
    known = len(control.tombstones())
    pending = [each.tombstone for each in pending_erasures(settings).read()]
    with connect(replace(settings, redis_url=destination)) as redis:
        exports.check_redis(redis)
        try:
            yield written
        finally:
            if written:
                export_targets.remember(settings, destination, redact(destination))
                control.sync()
                erased = {
                    id for each in pending + control.tombstones()[known:] for id in each.tokens
                }
                exports.forget(redis, [u for u in written if erased and user_digest(u) in erased])
