"""Erasing users from Redis, the models and our own files. Aggregates stay.

`accept` makes an erasure durable, and from then on every reader of history obeys it. `finish`
removes the ids from all that is stored, in one pass for all the erasures that are pending. Each of
its steps can be repeated, so after a failure or a kill any process may call it again.
"""

import secrets
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import chain

from recsys.analytics import history, spill
from recsys.analytics.dimensions import lookup
from recsys.analytics.joins import joined_logs
from recsys.analytics.summaries.erased import text_digests
from recsys.declarations.following import ControlFollower
from recsys.declarations.ranking import profiles_job
from recsys.declarations.registry import all_jobs
from recsys.errors import InputError, UnavailableError
from recsys.events.records import ERASED
from recsys.importing import vectors
from recsys.logs.control import ControlLog, Tombstone, user_digest
from recsys.logs.inputs import EVENTS
from recsys.logs.pending_erasures import (
    MAX_USERS,
    PendingErasure,
    earliest_tokens,
    pending_erasures,
)
from recsys.maintenance import scrubbing
from recsys.runtime.catch_up import log_ends
from recsys.serve.request import as_id
from recsys.settings import Settings
from recsys.store import Store, clearing, export_targets, locks, models
from recsys.store.ownership import claim
from recsys.training import versions

_LOCK = "erasures/finish"


def erase(settings: Settings, store: Store, *users: str | int) -> None:
    """Return once the users are gone. Their later events count as new users'."""
    if users:
        accept(settings, store, users)
    finish(settings, store)


def accept(settings: Settings, store: Store, users: Iterable[str | int]) -> str:
    """Log an erasure of these users and of all ids that were merged with them. Gives its id."""
    if len(given := set(map(as_id, users))) > MAX_USERS:
        raise InputError(f"one erasure may have {MAX_USERS:,} users; send them in parts")
    with suppress(UnavailableError):
        claim(store)
    with _writing(settings):
        control, ends = ControlLog(settings), log_ends(settings, uncommitted=True)
        with control.locked():
            merges, now = control.merges(), time.time()
            ids = sorted({id for user in given for id in merges.ids(user)})
            tokens = {id: ERASED + secrets.token_hex(8) for id in ids}
            tombstone = Tombstone(
                {user_digest(id): token for id, token in tokens.items()},
                now,
                ends | joined_logs.ends_at(now),
                secrets.token_hex(12),
                dict(zip(tokens.values(), text_digests(ids).tolist(), strict=True)),
            )
            pending_erasures(settings).add(PendingErasure(tombstone, tokens))
            control.append(tombstone)
        with suppress(UnavailableError):  # Their lists change now, even behind a long erasure.
            ControlFollower(profiles_job(settings), settings, store).catch_up()
            models.forget(store, ids)
    return tombstone.id


def finish(settings: Settings, store: Store) -> None:
    control, pending = ControlLog(settings), pending_erasures(settings)
    with _writing(settings), locks.exclusive(settings, _LOCK):
        with control.locked():
            pending.remove_leftovers()
            erasures, logged = pending.read(), set(control.erasure_ids())
            if unlogged := [each.tombstone for each in erasures if each.tombstone.id not in logged]:
                control.append(*unlogged)
        if not erasures:
            return
        nameless = [each.tombstone for each in erasures if not each.tokens]
        tokens = earliest_tokens(erasures) | _find_again(settings, nameless)
        for job in (jobs := all_jobs(settings, store)):
            ControlFollower(job, settings, store).catch_up()
        for join in joined_logs.JOINS:
            joined_logs.relay(join, settings, store)
        versions.forget(settings, tokens)
        vectors.forget(settings)  # It waits for a running import, so the log comes after.
        spared = tuple(f"{job.name}-" for job in jobs if not job.holds_users)
        lookup.forget(settings, lambda ids: ids & tokens.keys(), spared)
        make_durable = clearing.await_durable if settings.redis_url else clearing.rewrite_aof
        with ThreadPoolExecutor(1) as beside:
            durable = beside.submit(make_durable, store)
            _scrub(settings, control, None if nameless else tokens)
            durable.result()
        export_targets.forget(settings, store, tokens)
        locks.confirm()
        pending.remove([each.tombstone.id for each in erasures])


def _find_again(settings: Settings, tombstones: list[Tombstone]) -> dict[str, str]:
    """The ids and tokens of these erasures, as far as the archive or any model has them."""
    if not (wanted := {k: v for each in reversed(tombstones) for k, v in each.tokens.items()}):
        return {}
    with models.locked(settings) as registry:
        modelled = registry.user_ids()
    batches = history.records(EVENTS, settings).select("user").distinct().to_arrow_reader(100_000)
    ids = chain(modelled, (id for b in batches for id in b[0].to_pylist()))
    return {id: token for id in ids if (token := wanted.get(user_digest(id)))}


def erase_again(settings: Settings) -> None:
    """Remove all who were ever erased from files that are older than that, as after a restore."""
    control = ControlLog(settings)
    if not control.tombstones():
        return
    with _writing(settings), locks.exclusive(settings, _LOCK):
        with models.locked(settings) as registry:
            registry.forget(control.erased(registry.user_ids()))
        vectors.forget(settings)
        lookup.forget(settings, control.erased)
        _scrub(settings, control, None)


def _scrub(settings: Settings, control: ControlLog, users: scrubbing.Users) -> None:
    control.scrub_merges()
    spill.remove_abandoned(settings.home)
    scrubbing.scrub_own_log(settings, control, users)
    scrubbing.scrub_archives(settings, control, users)


@contextmanager
def _writing(settings: Settings) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise UnavailableError(f"erasing cannot write under {settings.home}: {cause}") from None
