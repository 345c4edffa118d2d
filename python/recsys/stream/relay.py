"""Moving a join's outboxes into its joined log on a thread, so that no job waits for files."""

import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import partial

from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.definition import Join
from recsys.errors import UnavailableError
from recsys.settings import Settings
from recsys.store import Store
from recsys.stream.process import retry_archive_write

_RELAY_SECONDS = 0.5
#: A join waits for its outbox to empty after this many records, which bounds Redis's memory.
_RELAY_RECORDS = 300_000
_STALL_CHECK_SECONDS = 0.1


class Relay:
    def __init__(self, how: Join, settings: Settings, store: Store) -> None:
        self._move = partial(joined_logs.relay, how, settings, store)
        self._run = partial(retry_archive_write, self._attempt, settings.follow)
        self._may_stall = settings.follow
        self._thread = ThreadPoolExecutor(1)
        self._running: Future[None] = self._thread.submit(lambda: None)
        self._records, self._started = 0, time.monotonic()
        self._failing = False

    @property
    def stalled(self) -> bool:
        """Whether the join must take no more records, until the archive can be written again."""
        return self._may_stall and self._failing and self._records >= _RELAY_RECORDS

    def keep_up(self, records: int) -> None:
        self._records += records
        due = self._running.done() and time.monotonic() - self._started >= _RELAY_SECONDS
        if due or self._records >= _RELAY_RECORDS:
            while not wait([self._running], _STALL_CHECK_SECONDS).done:
                if self.stalled:
                    return
            self._running.result()
            self._records, self._started = 0, time.monotonic()
            self._running = self._thread.submit(self._run)

    def _attempt(self) -> None:
        try:
            self._move()
        except (UnavailableError, OSError):
            self._failing = True
            raise
        self._failing = False

    def finish(self) -> None:
        self._running.result()
        self._run()
