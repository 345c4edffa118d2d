"""Making the caches of a large site ahead of the server or command that would wait for them."""

from contextlib import suppress

from recsys.errors import RecsysError
from recsys.logs.control import ControlLog
from recsys.logs.import_records import undos_done
from recsys.mapped import MANY_ITEMS
from recsys.serve.state import checkpoint
from recsys.settings import Settings
from recsys.store import catalogue, connect, models
from recsys.store.live_model import LiveModel


def warm_catalogue(settings: Settings) -> None:
    with suppress(RecsysError), connect(settings) as store:
        if catalogue.extent(store)[0] >= MANY_ITEMS:
            checkpoint.load(store, False, undos_done(settings, ControlLog(settings)) or 0)


def warm_model(settings: Settings) -> None:
    with suppress(RecsysError), connect(settings) as store:
        if (live := models.published(store)) and live.manifest.items >= MANY_ITEMS:
            LiveModel(store).refresh()
