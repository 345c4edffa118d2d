"""Erasing a user from Redis, the models and our own files. Aggregates stay."""

import secrets
import time

from recsys.analytics.dimensions import lookup
from recsys.analytics.joins import joined_logs
from recsys.declarations.job import Erasure
from recsys.declarations.registry import all_jobs
from recsys.events.records import ERASED
from recsys.importing import vectors
from recsys.logs.control import ControlLog, Tombstone, user_digest
from recsys.logs.scrubbing import scrub_archive, scrub_own_log
from recsys.runtime.catch_up import backlog, log_ends
from recsys.settings import Settings
from recsys.store import Store, clearing, jobs
from recsys.training import versions

#: Long enough for a job to finish the span that it was reading when the tombstone was logged.
_SETTLE_SECONDS = 2


def erase(settings: Settings, store: Store, user: str) -> None:
    """Takes seconds, and longer with a long history. After a failure, call it again.

    The user's later events count as a new user's.
    """
    ends = log_ends(settings)
    token, now = ERASED + secrets.token_hex(8), time.time()
    tombstone = Tombstone({user_digest(user): token}, now, ends | joined_logs.ends_at(now))
    ControlLog(settings).append(tombstone)
    deadline = time.monotonic() + _SETTLE_SECONDS
    erasure, declared = Erasure(settings, store, user, token), all_jobs(settings, store)
    for job in (job for job in declared if job.required):  # Their lists change at once.
        job.forget(erasure)
    versions.forget(settings, user)
    vectors.forget(settings, user)
    scrub_own_log(settings, user, tombstone)
    scrub_archive(settings, user)

    while time.monotonic() < deadline and backlog(store, ends):
        time.sleep(0.02)
    lookup.rename_key(settings, user, token)
    for job in declared:
        jobs.forget_dead_letters(store, job.name, user)
        if job.holds_users:
            job.forget(erasure)
    if settings.redis_url is None:
        clearing.rewrite_aof(store)
    else:
        clearing.await_durable(store)
