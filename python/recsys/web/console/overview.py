"""The figures of the console's first page."""

import asyncio
import time
from collections.abc import Iterable

from msgspec import Struct, structs

from recsys.analytics import experiments, figures
from recsys.errors import RecsysError
from recsys.experiments.report import ExperimentReport
from recsys.jobs import schedule
from recsys.maintenance.status import JobStatus
from recsys.model.manifest import Manifest
from recsys.object_store import is_remote
from recsys.serve.recommender import Recommender
from recsys.serve.replies import Recommendation
from recsys.settings import Settings
from recsys.store.jobs import DeadLetter
from recsys.training import versions
from recsys.web.console.readings import Reading, Readings
from recsys.web.service import Service

_CHANNELS_A_PAGE = 6
_LIST_LENGTH = 7
_MODELS = 3
#: The monitor looks once a second. Past this, what it last saw is no longer current.
_STALE_SECONDS = 5
_FOR_EDITORS = "Some figures cannot be read. An operator's console shows why."


class Channel(Struct, frozen=True):
    name: str
    hot: list[Recommendation]
    trending: list[Recommendation]


class Channels(Struct, frozen=True):
    shown: list[Channel]
    page: int
    pages: int


class Jobs(Struct, frozen=True):
    status: list[JobStatus]
    #: Events a second, for each of the last seconds.
    rates: list[float]
    events: int
    rejected: int
    #: False while no job reads the events.
    rate_known: bool
    #: False while a log cannot be reached, or Redis knows no job.
    lag_known: bool
    dead_letters: list[DeadLetter]
    tasks: list[schedule.TaskState]


class Model(Struct, frozen=True):
    version: str
    kind: str
    items: int
    created: float
    #: Whether this server uses it.
    serving: bool


class Overview(Struct, frozen=True):
    time: float
    refresh_seconds: float
    #: What could not be read.
    problems: list[str]
    #: The built-in jobs that have run, and do not now.
    stopped: list[str]
    jobs: Reading[Jobs]
    visitors: Reading[int]
    sales: Reading[figures.Sales]
    channels: Reading[Channels]
    experiments: Reading[list[ExperimentReport]]
    models: Reading[list[Model]]
    #: Some who acted lately, to preview lists for.
    users: list[str]
    editor: bool = False

    def for_editors(self) -> "Overview":
        """Without raw records and the texts of errors, which may hold secrets."""
        jobs = self.jobs.value
        if jobs:
            tasks = [structs.replace(task, message="") for task in jobs.tasks]
            jobs = structs.replace(jobs, dead_letters=[], tasks=tasks)
        return structs.replace(
            self,
            problems=[_FOR_EDITORS] if self.problems else [],
            jobs=structs.replace(self.jobs, value=jobs),
            editor=True,
        )


class _ModelListing:
    """A remote store's versions are listed once a minute, and when the live one changes."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._stored: list[Manifest] = []
        self._listed: object = None

    def get(self, live: Manifest | None) -> list[Manifest]:
        now = live, time.monotonic() // 60
        if now != self._listed or not is_remote(self._settings):
            self._stored, self._listed = versions.versions(self._settings)[1], now
        return self._stored


def overview(service: Service, readings: Readings, listing: _ModelListing, page: int) -> Overview:
    """Blocks on Redis and on files."""
    settings, store, recommender = service.settings, service.store, service.recommender
    take = readings.take
    found = Overview(
        visitors=take("visitors", lambda: figures.visitors_today(settings, store), "visitors"),
        sales=take("sales", lambda: figures.sales_today(settings, store), "sales", "purchases"),
        channels=take("channels", lambda: _channels(recommender, page), "hot", "trends"),
        experiments=take("experiments", lambda: experiments.report(settings, store), "experiments"),
        models=take("models", lambda: _models(service, listing)),
        users=take("users", lambda: recommender.recent_users(5)).value or [],
        jobs=_jobs(service),
        stopped=service.monitor.stopped,
        time=time.time(),
        refresh_seconds=settings.api.refresh_seconds,
        problems=[],
    )
    problems = [*service.monitor.problems, *readings.problems.values()]
    if not problems and (recommender.degraded or not found.jobs.live):
        problems = ["Redis or a log does not answer."]
    return structs.replace(found, problems=list(dict.fromkeys(problems)))


def in_order(channels: Iterable[str]) -> list[str]:
    """By length first among numbers, so that channel 9 stands before 10."""
    return sorted(channels, key=lambda name: (name.isdigit() * len(name), name))


def channel(recommender: Recommender, name: str, n: int) -> Channel:
    hot, trending = recommender.hot(name, n), recommender.trending(name, n)
    if hot.degraded:
        raise RecsysError("Redis, which holds the hot lists, cannot be read")
    return Channel(name, hot.items, trending.items)


def _jobs(service: Service) -> Reading[Jobs]:
    monitor = service.monitor
    if not (points := list(monitor.points)):
        return Reading()
    jobs = Jobs(
        monitor.status.jobs,
        [round(point.rate, 1) for point in points],
        points[-1].events,
        monitor.rejected,
        monitor.reads_events,
        monitor.knows_ends and bool(monitor.status.jobs),
        monitor.status.dead_letters,
        monitor.tasks,
    )
    recent = time.time() - points[-1].time < _STALE_SECONDS
    live = recent and monitor.reaches_redis and not service.recommender.degraded
    return Reading(jobs, live, points[-1].time)


def _channels(recommender: Recommender, page: int) -> Channels:
    names = in_order(recommender.channels())
    pages = -(-len(names) // _CHANNELS_A_PAGE)
    page = page % pages if pages else 0
    shown = names[page * _CHANNELS_A_PAGE :][:_CHANNELS_A_PAGE]
    return Channels([channel(recommender, name, _LIST_LENGTH) for name in shown], page, pages)


def _models(service: Service, listing: _ModelListing) -> list[Model]:
    """The newest few, and the one in use."""
    live, serving = service.monitor.model, service.recommender.model
    stored = listing.get(live)
    return [
        Model(m.info.version, m.info.kind, m.items, m.created, m.info.version == serving)
        for m in stored[:_MODELS] + ([live] if live and live not in stored[:_MODELS] else [])
    ]


class Overviews:
    """However many screens ask, the figures are read about once a refresh, or after an edit."""

    def __init__(self, service: Service) -> None:
        self._service, self._readings = service, Readings(service)
        self._listing = _ModelListing(service.settings)
        self._seconds = min(service.settings.api.refresh_seconds / 2, 1)
        self._pages: dict[int, Overview] = {}
        self._until, self._edits = 0.0, 0
        self._turn = asyncio.Lock()

    async def get(self, page: int) -> Overview:
        async with self._turn:
            if time.monotonic() > self._until or self._edits != self._service.edits:
                self._pages, self._edits = {}, self._service.edits
            if page not in self._pages:
                found = await asyncio.to_thread(
                    overview, self._service, self._readings, self._listing, page
                )
                if not self._pages:
                    self._until = time.monotonic() + self._seconds
                self._pages[page] = found
            return self._pages[page]
