"""`/v1/items/{id}`: the catalogue."""

import asyncio
import time
from datetime import UTC, datetime
from typing import Any

from litestar import Response, delete, get, patch, put
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.openapi import ResponseSpec
from msgspec import Struct

from recsys.errors import InputError
from recsys.events.items import CLEARED, Item, parse_item
from recsys.events.records import NEVER
from recsys.store.catalogue import Article
from recsys.web import bodies
from recsys.web.problems import documented
from recsys.web.reading import AnyRequest, PathId, body_of, decoded, from_json, too_large
from recsys.web.service import Service

#: Well within the longest line that the dataflows read.
MAX_ITEM_BYTES = 256 << 10
_PATH = "/v1/items/{id:str}"
#: A deleted item must stay in the catalogue, or its clicks would bring it back. It is hidden, with
#: this for its expiry.
_DELETED = NEVER - 1
#: How long an edit waits for a running `new` job to list it.
_LISTING_SECONDS = 0.5


class Entry(Struct, frozen=True):
    id: str
    title: str | None
    channels: tuple[str, ...]
    tags: tuple[str, ...]
    published: datetime | None
    expires: datetime | None
    hidden: bool


def routes(service: Service) -> list[HTTPRouteHandler]:
    recommender, zone = service.recommender, service.settings.zone
    logged = ResponseSpec(
        Entry,
        description="Logged, and holds on this server; on others when Redis is back.",
        generate_examples=False,
    )
    editing: dict[str, Any] = {
        "responses": {202: logged, **documented(413, 503)},
        "response_description": "Logged, and holds on every route of every server.",
        "operation_class": bodies.taking(bodies.ITEM),
    }

    async def apply(edit: Item) -> bool:
        receipt = await service.articles.append([edit])
        everywhere = await asyncio.to_thread(recommender.edit, [edit])
        service.edits += 1
        if everywhere and edit.listed_in:
            await service.articles.applied(receipt, _LISTING_SECONDS, patient=False)
        return everywhere

    async def change(id: str, fields: dict[str, Any]) -> Response[Entry]:
        everywhere = await apply(parse_item({**fields, "id": id}, zone, time.time))
        entry = _entry(recommender.item(id) or Article(id))
        return Response(entry, status_code=200 if everywhere else 202)

    @get(_PATH, responses=documented(503))
    async def get_item(id: PathId) -> Entry:
        """The catalogue's entry, even if it is hidden or has expired."""
        article = (await service.gatherer.recommender()).item(decoded(id))
        if article is None or (article.hidden and article.expires == _DELETED):
            raise NotFoundException("the catalogue has no such item")
        return _entry(article)

    @put(_PATH, **editing)
    async def put_item(request: AnyRequest, id: PathId) -> Response[Entry]:
        """Add or replace an item. A field that is left out is cleared, but for `published`."""
        id = decoded(id)
        return await change(id, CLEARED | _fields(await body_of(request), id))

    @patch(_PATH, **editing)
    async def patch_item(request: AnyRequest, id: PathId) -> Response[Entry]:
        """Change some fields; null clears one. The item need not be in the catalogue yet."""
        id = decoded(id)
        fields = _fields(await body_of(request), id)
        if fields.keys() - {"id", "hidden", "expires"} or not fields.keys() & {"hidden", "expires"}:
            # An edit that names no channels would list the item as new in `default`.
            was = recommender.item(id) or Article(id)
            fields.setdefault("channels", was.channels)
        return await change(id, fields)

    @delete(_PATH, responses=documented(503), response_description="Gone from every list.")
    async def delete_item(id: PathId) -> None:
        """Take an item off every list, whatever is clicked later. PUT brings it back."""
        await apply(Item(decoded(id), time.time(), expires=_DELETED, hidden=True))

    return [get_item, put_item, patch_item, delete_item]


def _fields(body: bytes, id: str) -> dict[str, Any]:
    if len(body) > MAX_ITEM_BYTES:
        raise too_large(f"an item may take {MAX_ITEM_BYTES >> 10} KiB")
    fields = from_json(body, dict[str, Any])
    # A misspelt `hidden` must not pass for a takedown.
    if unknown := [name for name in fields if name not in Entry.__struct_fields__]:
        known = ", ".join(Entry.__struct_fields__)
        raise InputError(f"`{unknown[0]:.60}` is not a field of an item; they are {known}")
    if str(fields.get("id", id)) != id:
        raise InputError("`id` in the body differs from the id in the path")
    return {
        name: CLEARED.get(name) if value is None or (name, value) == ("expires", "") else value
        for name, value in fields.items()
    }


def _entry(article: Article) -> Entry:
    def moment(seconds: float | None) -> datetime | None:
        never = seconds is None or seconds >= _DELETED
        return None if never else datetime.fromtimestamp(seconds or 0, UTC)

    a = article
    published, expires = moment(a.published), moment(a.expires)
    return Entry(a.id, a.title or None, a.channels, a.tags, published, expires, a.hidden)
