"""Logging served lists as exposures, away from the requests."""

import logging
import threading
import time
from collections import deque
from functools import partial

from recsys.errors import RecsysError
from recsys.events.actions import EXPOSURE
from recsys.events.records import DEFAULT_CHANNEL, Event, ShownList
from recsys.logs.control import ControlLog
from recsys.logs.producers import Producer
from recsys.serve.recommender import Recommender
from recsys.serve.replies import Page
from recsys.settings import Settings

log = logging.getLogger("recsys")

#: A crash loses this much. Longer, and a click would queue behind a larger batch in the dataflows.
_FLUSH_SECONDS = 0.05
#: While the log is stuck, lists beyond this many are dropped, and their items counted.
_MOST_WAITING = 20_000
#: A longer list takes several records, so that even with the longest ids each fits a log.
_RECORD_ITEMS = 200


class Exposures:
    def __init__(
        self, settings: Settings, producer: Producer[Event], recommender: Recommender
    ) -> None:
        self._enabled = settings.api.exposures
        self._producer = producer
        self._recommender = recommender
        self._control = ControlLog(settings)
        self._waiting: deque[ShownList] = deque()
        self.logged = self._refused = self._lost = 0
        self._failing = False
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="exposures", daemon=True)
        self._thread.start()

    @property
    def dropped(self) -> int:
        return self._refused + self._lost

    def note(
        self, user: str, channel: str | None, page: Page, placement: str | None = None
    ) -> None:
        if len(self._waiting) > _MOST_WAITING:
            self._refused += len(page.items)
        elif self._enabled:
            shown = partial(
                ShownList,
                user=user,
                time=time.time(),
                action=EXPOSURE,
                channel=channel or DEFAULT_CHANNEL,
                request_id=page.request_id,
                variant=page.variant,
                placement=placement,
            )
            ids = [item.id for item in page.items]
            for start in range(0, len(ids), _RECORD_ITEMS):
                self._waiting.append(shown(items=ids[start : start + _RECORD_ITEMS]))

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        while not self._closed.wait(_FLUSH_SECONDS):
            self._flush()
        self._flush()

    def _flush(self) -> None:
        events = [self._waiting.popleft() for _ in range(len(self._waiting))]
        try:
            if events := events and self._less_erased(events):
                self._producer.append(events)
                self.logged += sum(len(each.items) for each in events)
                self._failing = False
        except Exception as error:  # If this thread ended, exposures would stop unseen.
            if not self._failing:
                unexpected = not isinstance(error, RecsysError | OSError)
                log.warning("exposures are being dropped: %s", error, exc_info=unexpected)
            self._lost += sum(len(each.items) for each in events)
            self._failing = True

    def _less_erased(self, events: list[ShownList]) -> list[ShownList]:
        """Asking for an erased user's list must not put their id back. An action of theirs does."""
        erased = self._control.erased(event.user for event in events)
        gone = {user for user in erased if not self._recommender.history(user).items}
        return [event for event in events if event.user not in gone] if gone else events
