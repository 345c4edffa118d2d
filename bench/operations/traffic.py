"""Generated readers, articles and orders, for a site that runs for a long time."""

import http.client
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np

from recsys.demo import generate
from recsys.demo.generate.news import DAY, FIRST_ITEM, LIST_LENGTH
from recsys.demo.storefront import call
from recsys.events.records import Event
from recsys.logs.own import OwnLog
from tests.support.sales import sales_lines

_PAST_CLICKS = 20_000
_ORDERS_A_DAY = 40_000


class Traffic:
    """A news site with a shop, from a day before `now`. It publishes and sells for a day more."""

    def __init__(self, home: Path, now: float, readers: int = 3_000) -> None:
        self.orders, self.payments = home / "orders.jsonl", home / "payments.jsonl"
        self._home, self._now = home, now
        self._news = generate.News(
            readers=readers, articles=1_500, start=now - DAY, seconds=2 * DAY
        )
        self._rng = np.random.default_rng(0)
        self._unpublished = deque(self._news.items)
        sales = sales_lines(_ORDERS_A_DAY, sellers=20, start=now - DAY / 24, seconds=DAY)
        self._unsold = {
            path: deque((msgspec.json.decode(line)["time"], line + b"\n") for line in lines)
            for path, lines in zip((self.orders, self.payments), sales, strict=True)
        }

    def write_past(self) -> None:
        period = self._now - DAY, self._now
        clicks = generate.events(self._news, _PAST_CLICKS, exposures=False, period=period)
        unlabelled = (msgspec.structs.replace(e, request_id=None, variant=None) for e in clicks)
        self._write_due_records(self._now)
        OwnLog(self._home, "events").append(map(msgspec.json.encode, unlabelled))

    def start(self, host: str, port: int, visits_a_second: float) -> Callable[[], None]:
        """Begin the visits, in a thread. Returns the function that ends them."""
        over = threading.Event()

        def run() -> None:
            with closing(http.client.HTTPConnection(host, port, timeout=5)) as api:
                while not over.wait(self._rng.exponential(1 / visits_a_second)):
                    self._write_due_records(time.time())
                    try:
                        self._visit(api)
                    except (OSError, http.client.HTTPException):
                        api.close()  # The API is restarting, or stopping.

        thread = threading.Thread(target=run, name="traffic", daemon=True)
        thread.start()

        def end() -> None:
            over.set()
            thread.join()

        return end

    def _write_due_records(self, now: float) -> None:
        items = []
        while self._unpublished and self._unpublished[0].time <= now:
            items.append(msgspec.json.encode(self._unpublished.popleft()))
        if items:
            OwnLog(self._home, "articles").append(items)
        for path, waiting in self._unsold.items():
            with path.open("ab") as file:
                while waiting and waiting[0][0] <= now:
                    file.write(waiting.popleft()[1])

    def _visit(self, api: http.client.HTTPConnection) -> None:
        """A reader asks for their list, and clicks what suits their taste."""
        reader = self._news.visitors(1, self._rng)
        user = str(reader[0])
        page = call(api, f"/v1/users/{user}/recommendations?n={LIST_LENGTH}")
        rows = np.array([int(item["id"]) - FIRST_ITEM for item in page["items"]], np.int64)
        chosen = self._rng.random(len(rows)) < self._news.click_rates(reader, rows[None])[0]
        clicks = [
            Event(
                user, item.id, time.time(), channel=item.listed_in[0], request_id=page["request_id"]
            )
            for item in (self._news.items[row] for row in rows[chosen])
        ]
        if clicks:
            call(api, "/v1/events", clicks)
