"""Everything that the routes share."""

from contextlib import ExitStack, closing
from pathlib import Path

from recsys.declarations.refill import check_before_posting
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.logs.producers import edits_producer, events_producer
from recsys.serve.recommender import Recommender
from recsys.settings import Settings
from recsys.store import connect
from recsys.web.erasing import Eraser
from recsys.web.exposures import Exposures
from recsys.web.gathering import Gatherer
from recsys.web.metrics import Metrics
from recsys.web.monitor import Monitor
from recsys.web.posting import Poster
from recsys.web.reading import BodyReader
from recsys.web.undoing import UndoFollower

_REDIS_SECONDS = 2


class Service:
    def __init__(self, settings: Settings, shared: Path | None = None) -> None:
        self.settings = settings
        #: The folder that this worker shares with the others, if there are any.
        self.shared = shared
        #: How many edits of the catalogue this server has applied.
        self.edits = 0
        self.bodies = BodyReader()
        with ExitStack() as stack:
            self.store = stack.enter_context(connect(settings, _REDIS_SECONDS))
            check_before_posting(settings, self.store)
            self.recommender = stack.enter_context(Recommender(settings))
            self.gatherer = Gatherer(self.recommender)
            producer = stack.enter_context(closing(events_producer(settings)))
            self.events: Poster[Event] = Poster("events", producer, self.store)
            edits = stack.enter_context(closing(edits_producer(settings)))
            self.articles: Poster[Item] = Poster("articles", edits, self.store)
            self.exposures = Exposures(settings, producer, self.recommender)
            stack.callback(self.exposures.close)
            self.eraser = stack.enter_context(closing(Eraser(settings, self.store)))
            if settings.control:
                stack.enter_context(closing(UndoFollower(settings)))
            self.monitor = stack.enter_context(closing(Monitor(settings, self.store)))
            self.metrics = Metrics(self.monitor, self.recommender, self.exposures, shared)
            self._stack = stack.pop_all()

    def close(self) -> None:
        self._stack.close()
