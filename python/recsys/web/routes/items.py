"""`/v1/items`: the catalogue."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec
from litestar import Response, delete, get, patch, post, put
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler

from recsys.errors import InputError, LogError, UnavailableError
from recsys.events.items import CLEARED, FIELDS, TIME, Item, deletion, parse_item
from recsys.events.properties import check_types
from recsys.serve.state import takedowns
from recsys.store import catalogue
from recsys.web import bodies
from recsys.web.problems import documented, reply_spec
from recsys.web.reading import AnyRequest, PathId, decoded, from_json, one_or_list, too_large
from recsys.web.service import Service

#: Well within the longest line that the dataflows read.
MAX_ITEM_BYTES = 256 << 10
MAX_ITEMS = 1000
_PATH = "/v1/items/{id:str}"
#: How long an edit waits for a running `new` job to list it.
_LISTING_SECONDS = 0.5
ItemReply: Any = msgspec.defstruct(
    "Item", [("id", str), *((name, kind.replied) for name, kind in FIELDS.items())]
)


class ItemsAccepted(msgspec.Struct, frozen=True):
    accepted: int


def routes(service: Service) -> list[HTTPRouteHandler]:
    recommender, zone = service.recommender, service.settings.zone
    logged = "Logged, and holds on this server. Until Redis is back, others follow only takedowns."
    editing: dict[str, Any] = {
        "responses": {202: reply_spec(ItemReply, logged), **documented(413, 503)},
        "response_description": "Logged, and holds on every route of every server.",
        "operation_class": bodies.taking(bodies.ITEM),
    }

    def parse(fields: dict[str, Any]) -> Item:
        edit = parse_item(fields, zone, time.time())
        check_types(edit.properties or {}, recommender.property_type)
        return edit

    async def change(id: str, fields: dict[str, Any]) -> Response[ItemReply]:
        edit = parse({**fields, "id": id})
        everywhere = await apply_edits(service, [edit])
        return Response(
            item_reply(recommender.item(id) or edit), status_code=200 if everywhere else 202
        )

    def parse_list(body: bytes) -> list[Item]:
        records = one_or_list(body, MAX_ITEMS, "items")
        edits = []
        for place, record in enumerate(records):
            try:
                edits.append(parse(_replacement(_fields(record))))
            except InputError as error:
                raise InputError(f"item [{place}]: {error}") from None
        return edits

    @post(
        "/v1/items",
        status_code=200,
        response_description=editing["response_description"],
        responses={202: reply_spec(ItemsAccepted, logged), **documented(413, 503)},
        operation_class=bodies.taking(bodies.ITEMS),
    )
    async def post_items(request: AnyRequest) -> Response[ItemsAccepted]:
        """Add or replace up to 1,000 items, each as by PUT. If one is bad, none is taken."""
        async with service.bodies.parsed(request, parse_list) as edits:
            everywhere = not edits or await apply_edits(service, edits)
        return Response(ItemsAccepted(len(edits)), status_code=200 if everywhere else 202)

    @get(_PATH, responses=documented(503))
    async def get_item(id: PathId) -> ItemReply:
        """The catalogue's entry, even if it is hidden or has expired."""
        item = (await service.gatherer.recommender()).item(decoded(id))
        if item is None or item.deleted:
            raise NotFoundException("the catalogue has no such item")
        return item_reply(item)

    @put(_PATH, **editing)
    async def put_item(request: AnyRequest, id: PathId) -> Response[ItemReply]:
        """Add or replace an item. What is left out is cleared, but for `published` and `hidden`."""
        id = decoded(id)
        async with service.bodies.parsed(request, partial(_fields, id=id)) as fields:
            return await change(id, _replacement(fields))

    @patch(_PATH, **editing)
    async def patch_item(request: AnyRequest, id: PathId) -> Response[ItemReply]:
        """Change some fields; null clears one. The item need not be in the catalogue yet."""
        id = decoded(id)
        async with service.bodies.parsed(request, partial(_fields, id=id)) as fields:
            return await change(id, fields)

    @delete(_PATH, responses=documented(503), response_description="Gone from every list.")
    async def delete_item(id: PathId) -> None:
        """Take an item off every list, whatever is clicked later. PUT brings it back."""
        await apply_edits(service, [deletion(decoded(id), time.time())])

    return [get_item, post_items, put_item, patch_item, delete_item]


async def apply_edits(service: Service, edits: Sequence[Item]) -> bool:
    """Log the edits and make them hold. False if Redis is down, so that only this server knows."""
    edits = await asyncio.to_thread(_after_earlier_edits, service, edits)
    receipt = await service.articles.append(edits)
    everywhere = await asyncio.to_thread(service.recommender.edit, edits)
    service.edits += 1
    if everywhere and not all(edit.only_visibility for edit in edits):
        await service.articles.applied(receipt, _LISTING_SECONDS, await_start=False)
    return everywhere


def _replacement(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields of a PUT."""
    return CLEARED | {"hidden": None} | fields


def _after_earlier_edits(service: Service, edits: Sequence[Item]) -> list[Item]:
    """The edits, dated after each item's last one whatever the clocks say, so that they win.

    A PUT of a deleted item also lifts the `hidden` that the deletion set.
    """
    if service.settings.articles and any(edit.why_not_visible(time.time()) for edit in edits):
        with suppress(LogError):
            takedowns.date_unread_edits(service.settings)
        edits = [msgspec.structs.replace(edit, time=time.time()) for edit in edits]
    ids, last = [edit.id for edit in edits], {}
    with suppress(UnavailableError):
        last = {} if service.recommender.degraded else catalogue.last_edits(service.store, ids)
    if missing := set(ids) - last.keys():  # Redis may be down or emptied: memory stands in.
        with suppress(UnavailableError):
            remembered = map(service.recommender.batch([]).item, missing)
            last |= {item.id: item for item in remembered if item}
    placed = list(edits)
    for place, edit in enumerate(edits):
        if earlier := last.get(edit.id):
            revives = earlier.deleted and edit.replace_properties and edit.expires is not None
            hidden = False if revives and edit.hidden is None else edit.hidden
            after = max(edit.time, earlier.time + 1e-6)
            placed[place] = msgspec.structs.replace(edit, time=after, hidden=hidden)
    return placed


def _fields(body: bytes | msgspec.Raw, id: str | None = None) -> dict[str, Any]:
    if len(body) > MAX_ITEM_BYTES:
        raise too_large(f"an item may take {MAX_ITEM_BYTES >> 10} KiB")
    fields = from_json(body, dict[str, Any])
    # A misspelt `hidden` must not pass for a takedown.
    if unknown := [name for name in fields if name not in ItemReply.__struct_fields__]:
        known = ", ".join(ItemReply.__struct_fields__)
        raise InputError(
            f"`{unknown[0]:.60}` is not a field of an item; they are {known}. Fields"
            " of your own go inside `properties`"
        )
    if id is not None and str(fields.get("id", id)) != id:
        raise InputError("`id` in the body differs from the id in the path")
    if fields.get("properties", {}) is None:
        fields["replace_properties"] = True
    return {
        name: CLEARED.get(name) if value is None or (name, value) == ("expires", "") else value
        for name, value in fields.items()
    }


def item_reply(item: Item) -> ItemReply:
    fields = {name: getattr(item, name) for name in FIELDS} | {"expires": item.expiry}
    for name, value in fields.items():
        if FIELDS[name] is TIME and value is not None:
            fields[name] = datetime.fromtimestamp(value, UTC)
        elif value == "":
            fields[name] = None
    fields |= {"vector": item.vector or None, "properties": item.properties or {}}
    return ItemReply(id=item.id, **fields)
