"""What every request passes before its route: who may ask, and how long the answer took."""

import hmac
import time
from functools import lru_cache
from typing import Any, cast

from litestar.types import ASGIApp, HTTPScope, Message, Receive, Scope, Send

from recsys.web.address import is_loopback
from recsys.web.metrics import Metrics
from recsys.web.problems import problem
from recsys.web.reading import Unread

#: These hold no data: probes, the API's description, and the dashboard's empty page.
_OPEN = frozenset({"/healthz", "/readyz", "/", "/openapi.json", "/schema/openapi.json"})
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
_ALWAYS = ((b"cache-control", b"no-store"), (b"x-content-type-options", b"nosniff"))


def gate(app: ASGIApp, key: str | None, metrics: Metrics) -> ASGIApp:
    secret = key.encode() if key else None

    async def guarded(any_scope: Scope, receive: Receive, send: Send) -> None:
        began, status, scope = time.perf_counter(), 500, cast(HTTPScope, any_scope)
        body = Unread(receive)

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *_ALWAYS]
                if status >= 400:
                    await body.discard()
            await send(message)

        # Routes are matched before decoding, so that `%2F` stays inside its id.
        scope["path"] = scope["raw_path"].decode("latin-1")
        if scope["method"] == "HEAD" and _is_open(scope["path"]):
            scope["method"] = "GET"  # As uptime checks ask. The server leaves out the body.
        if refusal := _refusal(scope["path"], dict(scope["headers"]), secret):
            await problem(*refusal)(scope, body.receive, sending)
        else:
            await app(scope, body.receive, sending)
        route = cast(dict[str, Any], scope).get("path_template", "none")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        metrics.answered(route, method, status, time.perf_counter() - began)

    return guarded


def _refusal(path: str, headers: dict[bytes, bytes], key: bytes | None) -> tuple[int, str] | None:
    host = headers.get(b"host", b"localhost")
    if key is None and not _names_this_machine(host):
        # A page whose own name was pointed at 127.0.0.1 counts as our origin in every other way.
        return 403, "without RECSYS_API_KEY, the Host header must be localhost or 127.0.0.1"
    if "//" in path or (path.endswith("/") and path != "/"):
        # The router would drop the empty part, and so reach another id.
        return 404, "the path has an empty part; write a `/` inside an id as %2F"
    if _is_open(path):
        return None
    if _from_another_origin(headers, host):
        return 403, "a web page on another origin may not use this API; call it from your server"
    if key is None:
        if not _FORWARDED.isdisjoint(headers):
            # A proxy on this machine may have rewritten `Host`, and opened us to everyone.
            return 403, "a request that a proxy forwards needs a key; set RECSYS_API_KEY"
        if headers.get(b"content-type", b"").lower().startswith(_FORMS):
            # Old browsers send a page's forms without saying where they come from.
            return 415, "send the body with Content-Type: application/json"
        return None
    scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), key):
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
