"""The tracker's script, and the tokens that a site's server gets for its visitors."""

import asyncio
from pathlib import Path

from litestar import Response, get, post
from litestar.exceptions import NotAuthorizedException, NotFoundException
from litestar.handlers import HTTPRouteHandler
from msgspec import Struct

from recsys.errors import InputError
from recsys.events.forms import Text
from recsys.maintenance.merge import merge
from recsys.web import bodies, browsers
from recsys.web.browsers.tokens import Tokens, UserToken
from recsys.web.problems import documented
from recsys.web.reading import AnyRequest, PathId, decoded
from recsys.web.service import Service


class Login(Struct, frozen=True, forbid_unknown_fields=True):
    #: The token of the guest who has just logged in.
    guest: Text | None = None


def routes(service: Service) -> list[HTTPRouteHandler]:
    settings, script = (
        service.settings,
        Path(browsers.__file__).with_name("tracker.js").read_bytes(),
    )
    tokens = Tokens(settings)

    def require_browsers() -> None:
        if not settings.api.public_key:
            raise NotFoundException("browsers are off; set public_key and origins under [api]")

    @get("/recsys.js", include_in_schema=False)
    async def tracker() -> Response[bytes]:
        require_browsers()
        headers = {"cache-control": "public, max-age=3600"}
        return Response(script, media_type="text/javascript", headers=headers)

    @post("/v1/guests", status_code=200, responses=documented())
    async def new_guest() -> UserToken:
        """A new guest id, and its token. Browsers may call this with the public key."""
        require_browsers()
        return tokens.new_guest()

    @post(
        "/v1/users/{id:str}/token",
        status_code=200,
        responses=documented(409, 413, 503),
        operation_class=bodies.taking(bodies.schema(Login), required=False),
    )
    async def user_token(request: AnyRequest, id: PathId) -> UserToken:
        """A token with which a browser acts as this user for a day. It merges the `guest`."""
        require_browsers()
        user, login = decoded(id), await service.bodies.read(request, Login)
        if login.guest:
            try:
                guest = tokens.check(login.guest)
            except NotAuthorizedException as error:
                raise InputError(f"`guest` takes a guest's token: {error.detail}") from None
            if not guest.guest:
                raise InputError("`guest` is the token of a logged-in user")
            await asyncio.to_thread(merge, settings, service.store, user, guest.user)
        return tokens.for_user(user)

    return [tracker, new_guest, user_token]
