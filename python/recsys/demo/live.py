"""`recsys up` in a temporary data folder, with a generated shop and shoppers who call the API."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from http.client import HTTPConnection, HTTPException
from pathlib import Path

import msgspec

from recsys.demo.generate.news import DAY
from recsys.demo.generate.shoppers import Shoppers
from recsys.demo.storefront import PUBLIC_KEY, Storefront, call, serving
from recsys.demo.tour import throwaway_home
from recsys.logs.own import OwnLog
from recsys.runtime.catch_up import catch_up
from recsys.runtime.up import up
from recsys.settings import Settings
from recsys.settings.api import Api
from recsys.settings.operations import Arm, Schedule
from recsys.settings.placements import Placement
from recsys.training.train import train

_shelf = partial(Placement, n=6, filter="in_stock", fields=["url", "image", "price"], public=True)
PLACEMENTS = {
    "home": _shelf(distinct="kind"),
    "best": _shelf(list="popular", action="purchase", seen="allow"),
    "similar": _shelf(list="similar", seen="allow"),
    "cart": _shelf(list="together", distinct="kind", seen="allow"),
    "again": _shelf(seen="only", fill=False),
}
EXPERIMENTS = {
    "margin": {"control": Arm(), "dearer": Arm(placements={"home": {"boost": "price / 30"}})}
}
_PAST_DAYS = 14
_VISITS_A_SECOND = 4

_log = logging.getLogger(__name__)


def serve(host: str, port: int, announce: Callable[[str], None]) -> None:
    """Run until Ctrl-C, without the user's settings or data. `announce` gets the shop's address."""
    now = time.time()
    with throwaway_home() as home, ExitStack() as stack:
        storefront = stack.enter_context(serving(Storefront(host, port, now - _PAST_DAYS * DAY)))
        settings = Settings(
            home=home,
            api=Api(refresh_seconds=1, public_key=PUBLIC_KEY, origins=storefront.url),
            schedule=Schedule(train="*/10 * * * *"),
            placements=PLACEMENTS,
            experiments=EXPERIMENTS,
        )
        _log.info("Streaming two weeks of a generated shop, and training a model")
        _write_past(home, storefront.shoppers, now)
        catch_up(settings)
        train(settings)

        def ready(_: str) -> None:
            stack.enter_context(_visiting(storefront))
            announce(storefront.url)

        up(settings, host, port, ready)


def _write_past(home: Path, shoppers: Shoppers, now: float) -> None:
    OwnLog(home, "articles").append(map(msgspec.json.encode, shoppers.products.values()))
    past = shoppers.past(now, _PAST_DAYS, ["home", "home", "similar", "cart"])
    OwnLog(home, "events").append(map(msgspec.json.encode, past))


@contextmanager
def _visiting(storefront: Storefront) -> Iterator[None]:
    over = threading.Event()

    def run() -> None:
        with closing(storefront.connect()) as api:
            while not over.wait(1 / _VISITS_A_SECOND):
                try:
                    _visit(api, storefront.shoppers)
                except (OSError, HTTPException):
                    api.close()  # The API is restarting, or stopping.

    thread = threading.Thread(target=run, name="shoppers", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()


def _visit(api: HTTPConnection, shoppers: Shoppers) -> None:
    """A shopper starts at the home page, and goes on for as long as they click."""
    user, items = shoppers.next_shopper(), ""
    for placement in ("home", "similar", "cart"):
        page = call(api, f"/v1/placements/{placement}?user={user}{items}")
        shown = [item["id"] for item in page["items"]]
        if not (events := shoppers.react(user, shown, time.time(), request_id=page["request_id"])):
            return
        call(api, "/v1/events", events)
        items = f"&items={events[0].item}"
