"""Probes and metrics."""

import asyncio

from litestar import Response, get
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from recsys.errors import RecsysError
from recsys.store import jobs
from recsys.web.problems import reply_spec
from recsys.web.service import Service


class Alive(Struct, frozen=True):
    alive: bool


class Readiness(Struct, frozen=True):
    """Anyone may ask, so it names no server. The console and the log give the causes."""

    ready: bool
    #: Redis answers, and lists reflect it.
    redis: bool
    #: Posted events and edits can be made durable.
    log: bool
    #: Lists follow new events. No condition of `ready`: every server would drop out at once.
    dataflows: bool


def routes(service: Service) -> list[HTTPRouteHandler]:
    @get("/healthz")
    async def healthz() -> Alive:
        """Whether the process answers."""
        return Alive(True)

    @get("/readyz", responses={503: reply_spec(Readiness, "Not ready.")})
    async def readyz() -> Response[Readiness]:
        """Whether lists are fresh from Redis and posted events can be logged."""
        found = await asyncio.to_thread(_readiness, service)
        return Response(found, status_code=200 if found.ready else 503)

    @get("/metrics", media_type=CONTENT_TYPE_PLAIN_0_0_4.partition("; charset")[0])
    async def metrics() -> str:
        """For Prometheus."""
        return (await service.metrics.text()).decode()

    return [healthz, readyz, metrics]


def _readiness(service: Service) -> Readiness:
    try:
        dataflows = jobs.all_required_run(service.store)
        redis = not service.recommender.degraded
    except RecsysError:
        redis = dataflows = False
    log = not (service.events.producer.problem() or service.articles.producer.problem())
    return Readiness(redis and log, redis, log, dataflows)
