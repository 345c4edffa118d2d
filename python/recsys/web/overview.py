"""The dashboard's figures."""

import time
from collections.abc import Callable
from typing import TypeVar

from msgspec import Struct

from recsys.analytics import experiments, figures
from recsys.errors import RecsysError
from recsys.experiments.report import ExperimentReport
from recsys.jobs import schedule
from recsys.maintenance.status import Status
from recsys.model.manifest import Manifest
from recsys.serve.replies import Recommendation
from recsys.training import versions
from recsys.web.service import Service

_CHANNELS_A_PAGE = 6
_LIST_LENGTH = 6
_MODELS = 3
_T = TypeVar("_T")


class Channel(Struct, frozen=True):
    name: str
    hot: list[Recommendation]
    trending: list[Recommendation]


class Channels(Struct, frozen=True):
    shown: list[Channel] = []
    page: int = 0
    pages: int = 0


class Overview(Struct, frozen=True):
    time: float
    refresh_seconds: float
    #: What could not be read. Its panel is empty, and the others stand.
    problems: list[str]
    #: Events a second, for each of the last seconds.
    rates: list[float]
    events: int
    rejected: int
    status: Status
    visitors: int | None
    sales: figures.Sales | None
    channels: Channels
    experiments: list[ExperimentReport]
    #: The version that this server uses.
    serving: str | None
    models: list[Manifest]
    tasks: list[schedule.TaskState]
    #: Some who acted lately, to look up.
    users: list[str]


def overview(service: Service, page: int) -> Overview:
    """Blocks on Redis and on files."""
    settings, store, monitor, now = service.settings, service.store, service.monitor, time.time()
    problems, points = list(monitor.problems), list(monitor.points)

    def panel(read: Callable[[], _T], empty: _T) -> _T:
        try:
            return read()
        except (RecsysError, OSError) as error:
            problems.append(str(error))
            return empty

    def from_redis(read: Callable[[], _T], empty: _T) -> _T:
        # Each panel would wait out its own timeout.
        return empty if service.recommender.degraded else panel(read, empty)

    return Overview(
        time=now,
        refresh_seconds=settings.api.refresh_seconds,
        rates=[round(point.rate, 1) for point in points],
        events=points[-1].events if points else 0,
        rejected=monitor.rejected,
        status=monitor.status,
        visitors=from_redis(lambda: figures.visitors_today(settings, store), None),
        sales=from_redis(lambda: figures.sales_today(settings, store), None),
        channels=panel(lambda: _channels(service, page), Channels()),
        experiments=from_redis(lambda: experiments.report(settings, store), []),
        serving=service.recommender.model,
        models=panel(lambda: _models(service), []),
        tasks=monitor.tasks,
        users=from_redis(lambda: service.recommender.recent_users(5), []),
        problems=list(dict.fromkeys(problems)),
    )


def _channels(service: Service, page: int) -> Channels:
    recommender = service.recommender
    # By length first among numbers, so that channel 9 stands before 10.
    names = sorted(recommender.channels(), key=lambda name: (name.isdigit() * len(name), name))
    pages = -(-len(names) // _CHANNELS_A_PAGE)
    page = page % pages if pages else 0
    shown = [
        Channel(
            name,
            recommender.hot(name, _LIST_LENGTH).items,
            recommender.trending(name, _LIST_LENGTH).items,
        )
        for name in names[page * _CHANNELS_A_PAGE :][:_CHANNELS_A_PAGE]
    ]
    return Channels(shown, page, pages)


def _models(service: Service) -> list[Manifest]:
    """The newest few, and the one in use. A server on another machine has no files of them."""
    _, stored = versions.versions(service.settings)
    live = service.monitor.model
    return stored[:_MODELS] + ([live] if live and live not in stored[:_MODELS] else [])
