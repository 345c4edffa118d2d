"""Erasing a user from Redis, the models and our own files. Aggregates stay."""

import secrets
import time

import msgspec

from recsys.analytics import forgetting
from recsys.events.records import ERASED
from recsys.importing import vectors
from recsys.logs.erasures import Tombstone, user_digest
from recsys.logs.own import OwnLog
from recsys.logs.scrubbing import scrub_archive, scrub_own_log
from recsys.runtime.catch_up import backlog, log_ends
from recsys.settings import Settings
from recsys.store import Store, arms, clearing, jobs, profiles, trends
from recsys.training import versions

#: Long enough for a job to finish the span that it was reading when the tombstone was logged.
_SETTLE_SECONDS = 2


def erase(settings: Settings, store: Store, user: str) -> None:
    """Takes seconds, and longer with a long history. After a failure, call it again.

    The user's later events count as a new user's.
    """
    ends = log_ends(settings)
    token, now = ERASED + secrets.token_hex(8), time.time()
    tombstone = Tombstone(user_digest(user), token, now, ends | forgetting.joined_ends(now))
    OwnLog(settings.home, "control").append([msgspec.json.encode(tombstone)])
    deadline = time.monotonic() + _SETTLE_SECONDS
    _forget(store, user)
    versions.forget(settings, user)
    vectors.forget(settings, user)
    scrub_own_log(settings, user, tombstone)
    scrub_archive(settings, user)

    while time.monotonic() < deadline and backlog(store, ends):
        time.sleep(0.02)
    _forget(store, user)
    forgetting.forget(settings, store, user, tombstone.token)
    if settings.redis_url is None:
        clearing.rewrite_aof(store)
    else:
        clearing.await_durable(store)


def _forget(store: Store, user: str) -> None:
    profiles.forget(store, user)
    trends.forget(store, user)
    arms.forget(store, user)
    for job in jobs.known(store):
        jobs.forget_dead_letters(store, job.name, user)
