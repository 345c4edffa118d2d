"""`POST /v1/events`."""

import time
from functools import partial
from typing import Annotated

from litestar import Response, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from msgspec import Raw, Struct

from recsys.errors import InputError
from recsys.events.forms import parse_event
from recsys.events.records import Event
from recsys.settings import Settings
from recsys.web import bodies
from recsys.web.problems import documented, reply_spec
from recsys.web.reading import AnyRequest, from_json, list_from_json, too_large
from recsys.web.service import Service

WAIT_SECONDS = 5
MAX_RECORDS = 10_000
MAX_RECORD_BYTES = 64 << 10
#: A click-trace exposure is one record, and an event for each item.
MAX_EVENTS = 100_000

Wait = Annotated[bool, QueryParameter(description="Reply once lists reflect them, or after 5 s.")]


class Accepted(Struct, frozen=True):
    accepted: int
    applied: bool


def routes(service: Service) -> list[HTTPRouteHandler]:
    applied = reply_spec(Accepted, "Applied.")
    read = partial(parse, settings=service.settings)

    @post(
        "/v1/events",
        status_code=202,
        response_description="Durable in the log.",
        responses={200: applied, **documented(413, 503)},
        operation_class=bodies.taking(bodies.EVENTS),
    )
    async def post_events(request: AnyRequest, wait: Wait = False) -> Response[Accepted]:
        """Log one event or a list. If one is bad, none is taken."""
        async with service.bodies.parsed(request, read) as events:
            count, receipt = len(events), await service.events.append(events) if events else {}
        service.metrics.posted += count
        done = wait and (not count or await service.events.applied(receipt, WAIT_SECONDS))
        return Response(Accepted(count, done), status_code=200 if done else 202)

    return [post_events]


def parse(body: bytes, settings: Settings) -> list[Event]:
    listed = body.lstrip().startswith(b"[")
    records = list_from_json(body, Raw, MAX_RECORDS, "events") if listed else [Raw(body)]
    now, zone = time.time(), settings.zone
    events: list[Event] = []
    for place, record in enumerate(records):
        if len(record) > MAX_RECORD_BYTES:
            raise too_large(f"one event may take {MAX_RECORD_BYTES >> 10} KiB")
        try:
            events += parse_event(from_json(record, object), zone, now, settings.fields)
        except InputError as error:
            raise InputError(f"event [{place}]: {error}" if listed else error) from None
        if len(events) > MAX_EVENTS:
            raise too_large(f"a request may expose {MAX_EVENTS:,} items")
    return events
