"""The three routes that the public key opens.

They are an application of their own, so no other route can become public by mistake.
"""

import hashlib
import time
from typing import Annotated

from litestar import Litestar, Response, get, post
from litestar.exceptions import NotAuthorizedException, NotFoundException, PermissionDeniedException
from litestar.types import ASGIApp
from msgspec import Meta, Struct

from recsys.errors import InputError
from recsys.events import actions
from recsys.events.forms import Id, Number, Text
from recsys.events.properties import Properties
from recsys.events.records import Event
from recsys.serve import placements
from recsys.serve.recommender import Recommender
from recsys.settings import Settings
from recsys.web import problems
from recsys.web.browsers.cors import for_origins
from recsys.web.browsers.rate_limit import RateLimit
from recsys.web.browsers.tokens import Tokens, UserToken
from recsys.web.list_options import names_and_variables, split
from recsys.web.reading import AnyRequest, PathId, decoded, from_json, small_body, too_large
from recsys.web.routes.events import WAIT_SECONDS, Accepted, Wait
from recsys.web.routes.placements import answer
from recsys.web.service import Service

#: What a browser can send while its page unloads.
_MOST_BYTES = 64 << 10
_MOST_EVENTS = 100
#: A new guest has an allowance of their own, so making one costs their address this much.
_GUEST_COST = 20


class BrowserEvent(Struct, frozen=True, forbid_unknown_fields=True):
    """It has no time, channel or variant: the server knows those better."""

    item: Id
    user: Id | None = None
    action: Text | None = None
    value: Number | None = None
    id: Text | int | None = None
    request_id: Annotated[str, Meta(max_length=64)] | None = None
    placement: Text | None = None


class PublicItem(Struct, frozen=True):
    """Without a score, which may tell how much an item sells."""

    id: str
    title: str | None
    properties: Properties


class PublicPage(Struct, frozen=True):
    items: list[PublicItem]
    cursor: str | None
    request_id: str


def create_public_app(service: Service) -> ASGIApp:
    settings = service.settings
    tokens, limit = Tokens(settings), RateLimit(settings.api.public_rate, service.shared)
    allowed_actions = _browser_actions(settings)

    def admit(request: AnyRequest) -> str | None:
        """The token's user. Even a request that is refused counts against its address."""
        user = None
        try:
            if (token := request.headers.get("recsys-user")) is not None:
                user = tokens.check(token).user
        finally:
            limit.spend(request, user)
        return user

    def as_event(written: BrowserEvent, user: str, recommender: Recommender) -> Event:
        action, item = (
            actions.normalize(written.action),
            recommender.item(written.item, content=False),
        )
        if written.user is not None and str(written.user) != user:
            raise PermissionDeniedException("a browser may post only as its token's user")
        if action not in allowed_actions:
            raise PermissionDeniedException(
                f"a browser may not post {action!r:.60}: post sales from your server, and list"
                " actions of your own under [actions]"
            )
        if item is None or item.deleted:
            raise InputError(f"the catalogue has no item {written.item!r:.60}")
        variant = None
        if written.placement is not None:
            _require_public(settings, written.placement)
            _, variant = placements.for_user(settings, written.placement, user)
        # One user's id must not make another's event look like a repeat.
        scoped = f"{len(user)} {user} {written.id}".encode()
        return Event(
            user=user,
            item=item.id,
            time=time.time(),
            action=action,
            channel=item.listed_in[0],
            value=written.value,
            id=hashlib.blake2b(scoped, digest_size=10).hexdigest() if written.id else None,
            request_id=written.request_id,
            variant=variant,
            placement=written.placement,
        )

    @post("/v1/guests", status_code=200)
    async def new_guest(request: AnyRequest) -> UserToken:
        limit.spend(request, None, _GUEST_COST)
        return tokens.new_guest()

    @post("/v1/events")
    async def post_events(request: AnyRequest, wait: Wait = False) -> Response[Accepted]:
        if (user := admit(request)) is None:
            raise NotAuthorizedException("send the user's token as `Recsys-User: TOKEN`")
        found = from_json(await small_body(request), list[BrowserEvent] | BrowserEvent)  # type: ignore[arg-type]
        written = found if isinstance(found, list) else [found]
        if len(written) > _MOST_EVENTS:
            raise too_large(f"a browser may post {_MOST_EVENTS} events")
        if not written:
            raise InputError("the list holds no event")
        limit.spend(request, user, len(written) - 1)
        recommender = await service.gatherer.recommender()
        receipt = await service.events.append([as_event(e, user, recommender) for e in written])
        service.metrics.posted += len(written)
        done = wait and await service.events.applied(receipt, WAIT_SECONDS, await_start=False)
        return Response(Accepted(len(written), done), status_code=200 if done else 202)

    @get("/v1/placements/{name:str}")
    async def placement(request: AnyRequest, name: PathId) -> PublicPage:
        """Logs no exposure: the tracker posts one when an item is on screen."""
        user, query = admit(request), request.query_params
        _require_public(settings, name := decoded(name))
        if user is not None and service.eraser.control.merges().user(user) != user:
            # Whoever still holds the guest's token must not read the account's lists.
            raise NotAuthorizedException("this guest has logged in; get a new token")
        names, variables = names_and_variables(request)
        if not {"items", "cursor"}.issuperset(names):
            raise PermissionDeniedException("a browser may give only items, cursor and var.*")
        page = await answer(
            service,
            name,
            user,
            items=split(query.getall("items", [])),
            cursor=query.get("cursor") or None,
            var=variables,
        )
        items = [PublicItem(each.id, each.title, each.properties or {}) for each in page.items]
        return PublicPage(items, page.cursor, page.request_id)

    app = Litestar(
        [new_guest, post_events, placement],
        exception_handlers={Exception: problems.answer},
        request_max_body_size=_MOST_BYTES,
        openapi_config=None,
        logging_config=None,
    )
    return for_origins(app, settings.api.allowed_origins)


def _require_public(settings: Settings, name: str) -> None:
    if name not in settings.placements or not settings.placements[name].public:
        raise NotFoundException(f"there is no placement {name!r:.60} with `public = true`")


def _browser_actions(settings: Settings) -> set[str]:
    """The known actions, but for those that move money or name no item."""
    known = actions.vocabulary(settings)
    return {*known.weights, *known.ratings} - {
        *actions.PURCHASES,
        *actions.REFUNDS,
        actions.INTEREST,
    }
