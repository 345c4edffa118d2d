"""Moving a join's outboxes into its joined log on a thread, so that no job waits for files."""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

from recsys.analytics.joins import joined_logs
from recsys.analytics.joins.definition import Join
from recsys.settings import Settings
from recsys.store import Store
from recsys.stream.process import retry_archive_write

_RELAY_SECONDS = 0.5
#: A join waits for its outbox to empty after this many records, which bounds Redis's memory.
_RELAY_RECORDS = 300_000


class Relay:
    def __init__(self, how: Join, settings: Settings, store: Store) -> None:
        attempt = partial(joined_logs.relay, how, settings, store)
        self._run = partial(retry_archive_write, attempt, settings.follow)
        self._thread = ThreadPoolExecutor(1)
        self._running: Future[None] = self._thread.submit(lambda: None)
        self._records, self._started = 0, time.monotonic()

    def keep_up(self, records: int) -> None:
        self._records += records
        due = self._running.done() and time.monotonic() - self._started >= _RELAY_SECONDS
        if due or self._records >= _RELAY_RECORDS:
            self._running.result()
            self._records, self._started = 0, time.monotonic()
            self._running = self._thread.submit(self._run)

    def finish(self) -> None:
        self._running.result()
        self._run()
