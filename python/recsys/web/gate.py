"""What every request passes before its route: who may ask, and how long the answer took."""

import hmac
import time
from functools import lru_cache
from typing import Any, Literal, cast

from litestar.types import ASGIApp, HTTPScope, Message, Receive, Scope, Send

from recsys.settings import Settings
from recsys.web.address import is_loopback
from recsys.web.metrics import Metrics
from recsys.web.problems import problem
from recsys.web.reading import Unread

_TRACKER = "/recsys.js"
#: These hold no data: probes, the API's description, the tracker, and the console's empty page.
_OPEN = frozenset({"/healthz", "/readyz", "/", "/openapi.json", "/schema/openapi.json", _TRACKER})
_FORMS = (b"text/plain", b"multipart/form-data")
_FORWARDED = frozenset(
    {
        b"forwarded",
        b"via",
        b"x-real-ip",
        b"x-forwarded-for",
        b"x-forwarded-host",
        b"x-forwarded-proto",
    }
)
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_NO_SNIFFING, _NO_STORE = (b"x-content-type-options", b"nosniff"), (b"cache-control", b"no-store")
#: The editors' key opens the console's routes, and no others.
_CONSOLE = "/dashboard/"

Role = Literal["admin", "editor", "browser"]


def gate(app: ASGIApp, public_app: ASGIApp | None, settings: Settings, metrics: Metrics) -> ASGIApp:
    """Browsers reach `public_app` alone. A route finds its caller's `Role` in `state["role"]`."""
    given: dict[Role, str | None] = {
        "admin": settings.api_key,
        "editor": settings.api.editor_key,
        "browser": settings.api.public_key,
    }
    keys = {role: key.encode() for role, key in given.items() if key}

    async def guarded(any_scope: Scope, receive: Receive, send: Send) -> None:
        began, status, scope = time.perf_counter(), 500, cast(HTTPScope, any_scope)
        body = Unread(receive)

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                caching = [] if scope["path"] == _TRACKER else [_NO_STORE]
                message["headers"] = [*message["headers"], _NO_SNIFFING, *caching]
                if status >= 400:
                    await body.discard()
            await send(message)

        # Routes are matched before decoding, so that `%2F` stays inside its id.
        scope["path"] = scope["raw_path"].decode("latin-1")
        if scope["method"] == "HEAD" and _is_open(scope["path"]):
            scope["method"] = "GET"  # As uptime checks ask. The server leaves out the body.
        headers = dict(scope["headers"])
        role = _role(headers, keys, scope["method"])
        scope["state"] = {"role": role}
        if refusal := _refusal(scope["path"], headers, role, "admin" in keys):
            await problem(*refusal)(scope, body.receive, sending)
        elif public_app and role == "browser" and not _is_open(scope["path"]):
            await public_app(scope, body.receive, sending)
        else:
            await app(scope, body.receive, sending)
        route = cast(dict[str, Any], scope).get("path_template", "none")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        metrics.answered(route, method, status, time.perf_counter() - began)

    return guarded


def _role(headers: dict[bytes, bytes], keys: dict[Role, bytes], method: str) -> Role | None:
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    for role, key in keys.items() if scheme.lower() == b"bearer" else ():
        if hmac.compare_digest(given.strip(), key):
            return role
    if method == "OPTIONS" and b"origin" in headers and "browser" in keys:
        return "browser"  # A preflight carries no key.
    return None if "admin" in keys else "admin"


def _refusal(
    path: str, headers: dict[bytes, bytes], role: Role | None, keyed: bool
) -> tuple[int, str] | None:
    host = headers.get(b"host", b"localhost")
    if not keyed and not _names_this_machine(host):
        # A page whose own name was pointed at 127.0.0.1 counts as our origin in every other way.
        return 403, "without RECSYS_API_KEY, the Host header must be localhost or 127.0.0.1"
    if "//" in path or (path.endswith("/") and path != "/"):
        # The router would drop the empty part, and so reach another id.
        return 404, "the path has an empty part; write a `/` inside an id as %2F"
    if _is_open(path):
        return None
    if role != "browser" and _from_another_origin(headers, host):
        return 403, "a web page on another origin may not use this API; call it from your server"
    if not keyed:
        if not _FORWARDED.isdisjoint(headers):
            # A proxy on this machine may have rewritten `Host`, and opened us to everyone.
            return 403, "a request that a proxy forwards needs a key; set RECSYS_API_KEY"
        if headers.get(b"content-type", b"").lower().startswith(_FORMS):
            # Old browsers send a page's forms without saying where they come from.
            return 415, "send the body with Content-Type: application/json"
    if role == "editor" and not path.startswith(_CONSOLE):
        return 403, "the editors' key opens only the console"
    if role is None:
        return 401, "send the API key as `Authorization: Bearer KEY`"
    return None


def _is_open(path: str) -> bool:
    return path in _OPEN or path.startswith("/static/")


@lru_cache(16)
def _names_this_machine(host: bytes) -> bool:
    text = host.decode("latin-1").lower()
    return is_loopback(text[1:].partition("]")[0] if text[:1] == "[" else text.partition(":")[0])


def _from_another_origin(headers: dict[bytes, bytes], host: bytes) -> bool:
    if site := headers.get(b"sec-fetch-site"):
        return site not in (b"same-origin", b"none")
    origin = headers.get(b"origin")
    return origin is not None and origin.partition(b"://")[2].lower() != host.lower()
