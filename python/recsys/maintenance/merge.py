"""Merging a guest into a user."""

import time
from contextlib import closing, suppress

from recsys.declarations.following import ControlFollower
from recsys.declarations.ranking import profiles_job
from recsys.errors import ConflictError, InputError, UnavailableError
from recsys.events.records import ERASED
from recsys.logs.control import ControlLog, Merge
from recsys.logs.inputs import EVENTS
from recsys.serve.request import as_id
from recsys.settings import Settings
from recsys.store import Store, fence, jobs

#: How long to wait for a running job to apply the events that came before the merge.
_WAIT_SECONDS = 5
_POLL_SECONDS = 0.005


def merge(settings: Settings, store: Store, user: str | int, guest: str | int) -> bool:
    """Give the guest's events, past and future, to the user. Doing so again changes nothing.

    False if it is logged, but Redis is down or has yet to apply events that came before it.
    """
    user, guest, job = as_id(user), as_id(guest), profiles_job(settings)
    control = ControlLog(settings)
    if user.startswith(ERASED) or guest.startswith(ERASED):
        raise InputError(f"an id that starts with {ERASED} cannot be merged")
    try:
        with control.locked():
            merges = control.merges()
            before = len(merges.order)
            if merges.user(guest) != merges.user(user) and guest not in merges.users:
                control.append(Merge(guest, user))
            # Read again, since another site may just have logged a merge of the same guest.
            if control.merges().user(guest) != merges.user(user):
                raise ConflictError("that guest has been merged into another user already")
        with suppress(UnavailableError):
            applied = _await_logged_events(settings, store, job.name)
            ControlFollower(job, settings, store, merged=before).catch_up()
            return applied
    except OSError as error:
        raise UnavailableError(f"the data folder cannot be written: {error.strerror}") from None
    return False


def _await_logged_events(settings: Settings, store: Store, job: str) -> bool:
    deadline = time.monotonic() + _WAIT_SECONDS
    ends = []
    for log in EVENTS.logs(EVENTS.name, settings, "reader"):
        with closing(log):
            ends += [(name, extent.end) for name, extent in log.scan().items()]
    while any(at.get(name, 0) < end for at in fence.cursors(store, job) for name, end in ends):
        if time.monotonic() > deadline or not jobs.following(store, job):
            return False
        time.sleep(_POLL_SECONDS)
    return True
