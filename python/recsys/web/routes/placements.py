"""Placements and their pins."""

import asyncio
from datetime import tzinfo
from functools import partial
from typing import Annotated, Any

import msgspec
from litestar import get, put
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from recsys.events.forms import MAX_ID_LENGTH
from recsys.events.times import field_time
from recsys.serve import placements
from recsys.serve.pins import MAX_PINS, Pin
from recsys.serve.replies import Page
from recsys.web import bodies
from recsys.web.list_options import split, takes_options
from recsys.web.problems import documented
from recsys.web.reading import AnyRequest, PathId, decoded, list_from_json
from recsys.web.service import Service


class WrittenPin(msgspec.Struct, forbid_unknown_fields=True):
    item: str | int
    position: int
    until: float | str | None = None


def pin_end(until: float | str | None, zone: tzinfo) -> float | None:
    return None if until is None else field_time("until", until, zone)


async def answer(service: Service, name: str, user: str | None, **options: Any) -> Page:
    chosen, _ = placements.for_user(service.settings, name, user)
    recommender = await service.gatherer.recommender(*([user] if user else []))
    ask = partial(recommender.placement, name, user=user, **options)
    # The first request for a popular list reads whole days from Redis.
    page = await asyncio.to_thread(ask) if chosen.list == "popular" else ask()
    service.metrics.served(page)
    return page


def routes(service: Service) -> list[HTTPRouteHandler]:
    settings = service.settings

    def known(part: str) -> str:
        try:
            placements.named(settings, name := decoded(part))
        except placements.UnknownPlacementError as error:
            raise NotFoundException(str(error)) from None
        return name

    def parse_pins(body: bytes) -> list[Pin]:
        return [
            Pin(str(pin.item), pin.position, pin_end(pin.until, settings.zone))
            for pin in list_from_json(body, WrittenPin, MAX_PINS, "pins")
        ]

    @get("/v1/placements/{name:str}", responses=documented(503))
    @takes_options()
    async def placement(
        name: PathId,
        user: Annotated[
            str | None, QueryParameter(max_length=MAX_ID_LENGTH, description="Whom it is for.")
        ] = None,
        items: Annotated[
            list[str] | None, QueryParameter(description="The cart or the item on view, as `a,b`.")
        ] = None,
        exposures: Annotated[
            bool, QueryParameter(description="False if you post the exposures yourself.")
        ] = True,
        **options: Any,
    ) -> Page:
        """A list that the settings define. With a user, its items are logged as exposures."""
        name, user = known(name), user or None
        page = await answer(service, name, user, items=split(items or []), **options)
        if user and exposures and not options.get("explain"):
            channel = options.get("channel", placements.for_user(settings, name, user)[0].channel)
            service.exposures.note(user, channel, page, name)
        return page

    @get("/v1/placements/{name:str}/pins", responses=documented())
    async def pins(name: PathId) -> list[Pin]:
        """The pins that have not ended, by position."""
        return service.recommender.pins(known(name))

    @put(
        "/v1/placements/{name:str}/pins",
        responses=documented(413, 503),
        operation_class=bodies.taking({"type": "array", "items": bodies.schema(WrittenPin)}),
    )
    async def set_pins(name: PathId, request: AnyRequest) -> list[Pin]:
        """Replace all of the placement's pins. They hold from the next request."""
        name = known(name)
        async with service.bodies.parsed(request, parse_pins) as pins:
            await asyncio.to_thread(service.recommender.set_pins, name, pins)
        return service.recommender.pins(name)

    return [placement, pins, set_pins]
