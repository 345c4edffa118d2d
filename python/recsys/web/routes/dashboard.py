"""The console's private routes. The editors' key opens them, so only two of them write.

Nothing that is looked at here is logged as an exposure, or counted as a list served. An item's id
goes in the query or the body, since a browser would drop the id `..` from a path.
"""

import asyncio
from functools import partial
from typing import Annotated, Any

from litestar import get, put
from litestar.exceptions import NotFoundException, PermissionDeniedException
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromQuery, QueryParameter
from msgspec import Struct

from recsys.errors import UnavailableError
from recsys.events.forms import Text
from recsys.serve.pins import Pin
from recsys.serve.replies import History
from recsys.serve.request import MAX_N
from recsys.settings.placements import POPULAR_DAYS
from recsys.store import lists
from recsys.web.console import figures, page
from recsys.web.console.cards import card, explained
from recsys.web.console.changes import Change, Changes
from recsys.web.console.overview import Channel, Overview, Overviews, channel, in_order
from recsys.web.console.readings import Readings
from recsys.web.list_options import names_and_variables, split
from recsys.web.reading import AnyRequest, PathId, decoded
from recsys.web.routes.items import item_reply
from recsys.web.routes.placements import pin_end
from recsys.web.service import Service

_Count = Annotated[int, QueryParameter(ge=1, le=MAX_N)]
_Days = Annotated[int, QueryParameter(ge=1, le=POPULAR_DAYS)]
_ITEM_DAYS, _NEIGHBOURS, _CHANNEL_ITEMS = 28, 6, 30
#: Stands for a user without a history.
_NEWCOMER = "a new visitor"
#: These block on Redis, files or a search, so they run in a thread.
_reads = partial(get, include_in_schema=False, sync_to_thread=True)


class SetHidden(Struct, forbid_unknown_fields=True):
    item: Text
    hidden: bool


class SetPin(Struct, forbid_unknown_fields=True):
    placement: Text
    item: Text
    #: None unpins the item.
    position: int | None = None
    until: float | None = None


def routes(service: Service) -> list[HTTPRouteHandler]:
    return [*page.routes(), *_figures(service), *_lists(service), *_changes(service)]


def _is_editor(request: AnyRequest) -> bool:
    return bool(request.scope["state"]["role"] != "admin")


def _figures(service: Service) -> list[HTTPRouteHandler]:
    settings, store, recommender = service.settings, service.store, service.recommender
    overviews, readings = Overviews(service), Readings(service)

    @get("/dashboard/overview", include_in_schema=False)
    async def overview(request: AnyRequest, page: FromQuery[int] = 0) -> Overview:
        found = await overviews.get(page)
        return found.for_editors() if _is_editor(request) else found

    @_reads("/dashboard/placements")
    def placements(days: _Days = 14) -> dict[str, Any]:
        read = partial(figures.of_placements, settings, store, days)
        return {
            "names": list(settings.placements),
            "days": list(figures.last_days(settings, days).values()),
            "figures": readings.take(f"{days} days", read, *figures.PLACEMENT_JOBS),
        }

    @_reads("/dashboard/channels")
    def all_channels() -> list[str]:
        """Also those that have gone quiet."""
        return in_order({*recommender.channels(), *lists.hot_channels(store)})

    @_reads("/dashboard/channel")
    def one_channel(name: FromQuery[str]) -> Channel:
        return channel(recommender, name, _CHANNEL_ITEMS)

    @_reads("/dashboard/item")
    def item(id: FromQuery[str]) -> dict[str, Any]:
        if not recommender.search.knows(id):
            raise NotFoundException("the catalogue has no such item")
        view = recommender.batch([])
        entry, read = view.item(id), partial(figures.of_item, settings, store, id, _ITEM_DAYS)
        similar = view.similar(id, _NEIGHBOURS, fill=False).items
        together = view.together([id], _NEIGHBOURS, fill=False).items
        return {
            "item": card(view, id),
            "entry": entry and item_reply(entry),
            "days": list(figures.last_days(settings, _ITEM_DAYS).values()),
            "figures": Readings(service).take("item", read, "popular"),
            "similar": [card(view, each.id) for each in similar],
            "together": [card(view, each.id) for each in together],
            "pins": {name: view.pins(name) for name in settings.placements},
        }

    return [overview, placements, all_channels, one_channel, item]


def _lists(service: Service) -> list[HTTPRouteHandler]:
    settings, recommender = service.settings, service.recommender

    @_reads("/dashboard/search")
    def search(
        q: FromQuery[str] = "", hidden: FromQuery[bool] = False, n: _Count = 30
    ) -> dict[str, Any]:
        ids, total = recommender.search.find(q, n, hidden)
        view = recommender.batch([])
        return {"items": [card(view, id) for id in ids], "total": total}

    @_reads("/dashboard/preview")
    def preview(
        request: AnyRequest,
        placement: FromQuery[str] = "",
        user: FromQuery[str] = "",
        items: FromQuery[str] = "",
    ) -> dict[str, Any]:
        """Without a placement, the user's plain recommendations."""
        view = recommender.batch([user := user or _NEWCOMER])
        if not placement:
            return {"list": explained(view, view.recommend(user, explain=True)), "pins": []}
        given, (_, var) = split([items]), names_and_variables(request)
        found = view.placement(placement, user=user, items=given, var=var, explain=True)
        pins = [{"pin": pin, "item": card(view, pin.item)} for pin in view.pins(placement)]
        return {"list": explained(view, found), "pins": pins}

    @_reads("/dashboard/definitions")
    def definitions() -> list[dict[str, Any]]:
        return [
            {"name": name, "list": p.list, "filter": p.filter, "boost": p.boost, "var": p.var}
            for name, p in settings.placements.items()
        ]

    @_reads("/dashboard/users/{id:str}")
    def history(
        request: AnyRequest, id: PathId, n: _Count = 30, cursor: FromQuery[str | None] = None
    ) -> History:
        if _is_editor(request):
            raise PermissionDeniedException("the editors' key does not open users' histories")
        found = recommender.history(decoded(id), n, cursor)
        if recommender.degraded:
            raise UnavailableError("Redis, which holds the histories, cannot be read")
        return found

    return [search, preview, definitions, history]


def _changes(service: Service) -> list[HTTPRouteHandler]:
    changes = Changes(service)

    @_reads("/dashboard/changes")
    def recent(n: _Count = 50) -> list[Change]:
        return changes.recent(n)

    @put("/dashboard/hidden", include_in_schema=False)
    async def set_hidden(request: AnyRequest) -> dict[str, bool]:
        asked = await service.bodies.read(request, SetHidden)
        return {"everywhere": await changes.set_hidden(asked.item, asked.hidden)}

    @put("/dashboard/pin", include_in_schema=False)
    async def set_pin(request: AnyRequest) -> dict[str, bool]:
        asked = await service.bodies.read(request, SetPin)
        until = pin_end(asked.until, service.settings.zone)
        pin = None if asked.position is None else Pin(asked.item, asked.position, until)
        await asyncio.to_thread(changes.set_pin, asked.placement, asked.item, pin)
        return {"everywhere": True}

    return [recent, set_hidden, set_pin]
