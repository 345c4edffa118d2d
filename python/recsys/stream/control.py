"""Keeping a running job in step with the control log."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait

from recsys.declarations.following import ControlFollower
from recsys.declarations.job import Job
from recsys.logs.control import ControlLog
from recsys.settings import Settings
from recsys.store import Store
from recsys.stream.batches import Span

#: A job that takes longer to forget is left behind, so that the others of its dataflow go on.
_PATIENCE_SECONDS = 0.05


class ControlGate:
    """Decides which spans a job may write."""

    def __init__(self, job: Job, settings: Settings, store: Store) -> None:
        self._control = ControlLog(settings)
        self._follower = ControlFollower(job, settings, store)
        self._thread = ThreadPoolExecutor(1, f"control-{job.name}")
        self._work: Future[None] | None = None
        #: Spans that began before this instant may have been decoded under an older revision.
        self._since = 0.0

    @property
    def held(self) -> bool:
        """Whether the job is still catching up, and takes no span."""
        return self._work is not None

    @property
    def mark(self) -> str:
        return self._follower.mark

    def catch_up(self, may_lag: bool) -> None:
        """Apply any new erasures and merges. After an error, call it again."""
        if self._work is None and self._follower.is_behind():
            self._work = self._thread.submit(self._follow)
            wait([self._work], _PATIENCE_SECONDS)
        if self._work and (self._work.done() or not may_lag):
            work, self._work = self._work, None
            work.result()

    def is_stale(self, span: Span) -> bool:
        return span.began < self._since or self._control.revision() != self._follower.revision

    def _follow(self) -> None:
        before = self._follower.revision
        self._follower.catch_up()
        if self._follower.revision != before:
            self._since = time.monotonic()
