"""Bringing a job's state in line with the erasures and merges of the control log.

The job's state in Redis has a mark: the id of the last erasure that it reflects. The fence takes a
span only from a writer that gives the same mark. To apply an erasure, with the job's lock held:

1. put HELD before the mark, so that the fence refuses every span;
2. have the job forget the users;
3. set the mark to the erasure's id.

So the job forgets exactly what it read before the tombstone, and a span that was decoded before
it is read again. Both the eraser and the running job take these steps, whichever comes first, and
either repeats them after a crash.
"""

import logging
from urllib.parse import quote

from recsys.declarations.job import Erasure, Job
from recsys.declarations.refill import lost_partitions
from recsys.logs import sites
from recsys.logs.control import ControlLog
from recsys.logs.pending_erasures import earliest_tokens, pending_erasures
from recsys.settings import Settings
from recsys.store import Store, fence, jobs, locks

log = logging.getLogger("recsys")
_HELD, _NO_ERASURE = "held:", "none"


class ControlFollower:
    """For one job. Keep it for as long as the job's writer lives."""

    def __init__(
        self, job: Job, settings: Settings, store: Store, merged: int | None = None
    ) -> None:
        self._job, self._settings, self._store = job, settings, store
        self._control = ControlLog(settings)
        self._pending = pending_erasures(settings)
        #: The mark to write under, as of the last `catch_up`, and the control log's revision then.
        self.mark, self.revision = "", -1
        #: How many merges this writer has seen. Its own spans may have missed any later one.
        self._merged = merged

    def is_behind(self) -> bool:
        merged = len(self._control.merges().order) if self._job.follows_merges else 0
        marks = fence.control_marks(self._store, self._job.name)
        unchanged = (self._control.revision(), merged) == (self.revision, self._merged)
        return not (unchanged and set(marks) == {(self.mark, merged)})

    def catch_up(self) -> None:
        name = quote(self._job.name, safe="")
        with locks.exclusive(self._settings, f"erasures/job-{name}"):
            self._control.sync()
            sites.join(self._settings)
            revision, ids = self._control.revision(), [_NO_ERASURE, *self._control.erasure_ids()]
            marks, merged = zip(*fence.control_marks(self._store, self._job.name), strict=True)
            if set(marks) != {ids[-1]}:
                self._erase(ids, {mark.removeprefix(_HELD) for mark in marks})
            merges = self._control.merges()
            seen = len(merges.order) if self._job.follows_merges else 0
            first = min(*merged, seen if self._merged is None else self._merged)
            if guests := [guest for guest in merges.order[first:seen] if guest in merges.users]:
                self._job.merge(self._store, {guest: merges.user(guest) for guest in guests})
            locks.confirm()
            fence.set_control_marks(self._store, self._job.name, ids[-1], seen)
            self.mark, self.revision, self._merged = ids[-1], revision, seen

    def _erase(self, ids: list[str], marks: set[str]) -> None:
        job, store = self._job, self._store
        # A state without a mark is older than every erasure that has an id.
        done = min(ids.index(mark) if mark in ids else 0 for mark in marks)
        if not (missed := set(ids[done + 1 :])):
            return
        fence.set_control_marks(store, job.name, _HELD + ids[done])
        pending = [
            each for each in self._pending.read() if each.tombstone.id in missed and each.tokens
        ]
        erasure = Erasure(self._settings, store, earliest_tokens(pending))
        if pending:
            jobs.forget_dead_letters(store, job.name, erasure.tokens.keys())
            if job.holds_users:
                job.forget(erasure)
        if len(pending) < len(missed) and job.holds_users and fence.fingerprints(store, job.name):
            # As after Redis is restored from a backup. Only the logs can tell whose data that is.
            if lost_partitions([job], self._settings, store):
                log.warning("the job %s may hold erased users; run `recsys rebuild`", job.name)
            else:
                log.warning("Redis has lost an erasure, so the job %s fills itself anew", job.name)
                job.start_over(erasure)
