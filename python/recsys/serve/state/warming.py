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


def warm_caches(settings: Settings) -> None:
    with suppress(RecsysError), connect(settings) as store:
        live = models.published(store)
        model = LiveModel(store).refresh() if live and live.manifest.items >= MANY_ITEMS else None
        if catalogue.extent(store)[0] >= MANY_ITEMS:
            loaded = checkpoint.load(store, False, undos_done(settings, ControlLog(settings)) or 0)
            checkpoint.model_rows(settings.home, loaded.state, model)
