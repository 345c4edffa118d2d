"""`POST /v1/events`."""

import time
from functools import partial
from typing import Annotated, Any

from litestar import Response, post
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from msgspec import Struct

from recsys.errors import InputError
from recsys.events.forms import Trace, parse_event
from recsys.events.records import Event
from recsys.events.revenue import Amounts, lacks_revenue, with_revenue
from recsys.settings import Settings
from recsys.web import bodies
from recsys.web.problems import documented, reply_spec
from recsys.web.reading import AnyRequest, from_json, one_or_list, too_large
from recsys.web.service import Service

WAIT_SECONDS = 5
MAX_RECORDS = 10_000
MAX_RECORD_BYTES = 64 << 10
#: A click-trace exposure is one record, and an event for each item.
MAX_EVENTS = 100_000
_MAX_IGNORED = 10
_FIELDS = {"items", *Event.__struct_fields__, *Trace.__struct_encode_fields__}

Wait = Annotated[bool, QueryParameter(description="Reply once lists reflect them, or after 5 s.")]


class Accepted(Struct, frozen=True, omit_defaults=True):
    accepted: int
    applied: bool
    #: Some of the fields that were not read, such as a misspelt `action`.
    ignored: list[str] = []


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
        async with service.bodies.parsed(request, read) as (events, ignored):
            count, receipt = len(events), await service.events.append(events) if events else {}
        service.metrics.posted += count
        done = wait and (not count or await service.events.applied(receipt, WAIT_SECONDS))
        return Response(Accepted(count, done, ignored), status_code=200 if done else 202)

    return [post_events]


def parse(body: bytes, settings: Settings) -> tuple[list[Event], list[str]]:
    """The events, and the names of the fields that they ignore."""
    records = one_or_list(body, MAX_RECORDS, "events")
    now, zone = time.time(), settings.zone
    events: list[Event] = []
    known = _FIELDS.union(path.partition(".")[0] for path in settings.fields.values())
    ignored: set[str] = set()
    for place, record in enumerate(records):
        if len(record) > MAX_RECORD_BYTES:
            raise too_large(f"one event may take {MAX_RECORD_BYTES >> 10} KiB")
        try:
            written: Any = from_json(record, object)
            parsed = parse_event(written, zone, now, settings.fields)
            unread = written.keys() - known
            if unread and parsed and lacks_revenue(parsed[0]):
                parsed = [with_revenue(parsed[0], written)]
                unread.difference_update(Amounts.__struct_fields__)
        except InputError as error:
            raise InputError(f"event [{place}]: {error}" if len(records) > 1 else error) from None
        events += parsed
        if len(ignored) < _MAX_IGNORED:
            ignored |= unread
        if len(events) > MAX_EVENTS:
            raise too_large(f"a request may expose {MAX_EVENTS:,} items")
    return events, [name[:60] for name in sorted(ignored)[:_MAX_IGNORED]]
