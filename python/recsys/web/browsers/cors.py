"""Cross-origin access to the public routes, for the origins in the settings."""

import re
from collections.abc import Collection
from typing import cast

from litestar.response.base import ASGIResponse
from litestar.types import ASGIApp, HTTPScope, Message, Receive, Scope, Send

from recsys.web.problems import problem

_ROUTES = re.compile(r"POST /v1/(guests|events)|GET /v1/placements/[^/]+")
_PREFLIGHT = {
    "access-control-allow-methods": "GET, POST",
    "access-control-allow-headers": "authorization, content-type, recsys-user",
    "access-control-max-age": "7200",
}


def for_origins(app: ASGIApp, origins: Collection[str]) -> ASGIApp:
    """Answers preflights, and refuses other origins and every route but the public ones."""
    allowed = {origin.encode() for origin in origins}

    async def guarded(any_scope: Scope, receive: Receive, send: Send) -> None:
        scope = cast(HTTPScope, any_scope)
        headers = dict(scope["headers"])
        origin, preflight = headers.get(b"origin"), scope["method"] == "OPTIONS"
        asked = headers.get(b"access-control-request-method", b"").decode("latin-1")

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start" and origin:
                message["headers"] = [
                    *message["headers"],
                    (b"access-control-allow-origin", origin),
                    (b"access-control-expose-headers", b"retry-after"),
                    (b"vary", b"origin"),
                ]
            await send(message)

        if origin is not None and origin not in allowed:
            await problem(403, "this origin is not in `origins` under [api]")(scope, receive, send)
        elif not _ROUTES.fullmatch(f"{asked if preflight else scope['method']} {scope['path']}"):
            await problem(403, "the public key does not open this route")(scope, receive, send)
        elif preflight:
            await ASGIResponse(status_code=204, headers=_PREFLIGHT)(scope, receive, sending)
        else:
            await app(scope, receive, sending)

    return guarded
