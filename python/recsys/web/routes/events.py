"""`POST /v1/events`."""

import asyncio
import time
from typing import Annotated

from litestar import Response, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from msgspec import Raw, Struct

from recsys.errors import InputError
from recsys.events.forms import parse_event
from recsys.events.records import Event
from recsys.logs.producers import Receipt
from recsys.settings import Settings
from recsys.web import bodies
from recsys.web.problems import documented, reply_spec
from recsys.web.reading import AnyRequest, body_in_turn, body_of, from_json, too_large
from recsys.web.service import Service

WAIT_SECONDS = 5
MAX_RECORDS = 10_000
MAX_RECORD_BYTES = 64 << 10
#: A click-trace exposure is one record, and an event for each item.
MAX_EVENTS = 100_000
#: A larger body is parsed in a thread, so that lists are served meanwhile.
_INLINE_BYTES = 8 << 10
#: Further large bodies wait on the disk.
_LARGE_AT_ONCE = 16

Wait = Annotated[bool, QueryParameter(description="Reply once lists reflect them, or after 5 s.")]


class Accepted(Struct, frozen=True):
    accepted: int
    applied: bool


def routes(service: Service) -> list[HTTPRouteHandler]:
    applied = reply_spec(Accepted, "Applied.")
    large, parsing = asyncio.Semaphore(_LARGE_AT_ONCE), asyncio.Lock()

    async def log(events: list[Event]) -> tuple[int, Receipt]:
        receipt = await service.events.append(events) if events else {}
        service.metrics.posted += len(events)
        return len(events), receipt

    @post(
        "/v1/events",
        status_code=202,
        response_description="Durable in the log.",
        responses={200: applied, **documented(413, 503)},
        operation_class=bodies.taking(bodies.EVENTS),
    )
    async def post_events(request: AnyRequest, wait: Wait = False) -> Response[Accepted]:
        """Log one event or a list. If one is bad, none is taken."""
        if request.content_length is not None and request.content_length <= _INLINE_BYTES:
            count, receipt = await log(parse(await body_of(request), service.settings))
        else:
            async with body_in_turn(request, large) as body:
                async with parsing:
                    events = await asyncio.to_thread(parse, body, service.settings)
                count, receipt = await log(events)
        done = wait and (not count or await service.events.applied(receipt, WAIT_SECONDS))
        return Response(Accepted(count, done), status_code=200 if done else 202)

    return [post_events]


def parse(body: bytes, settings: Settings) -> list[Event]:
    listed = body.lstrip().startswith(b"[")
    records = from_json(body, list[Raw]) if listed else [Raw(body)]
    if len(records) > MAX_RECORDS:
        raise too_large(f"a list may hold {MAX_RECORDS:,} events")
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
