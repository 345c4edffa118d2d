"""A way past Litestar for the busiest route, where its work would be a third of a request's.

Litestar parses a query string the first time that it comes. The route then tells us what it meant.
"""

import asyncio
import re
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from litestar.types import ASGIApp, Receive, Send

from recsys.serve.replies import Page

_MOST_QUERIES, _LONGEST_QUERY = 4096, 1000
_JSON = (b"content-type", b"application/json")
_encode = msgspec.json.Encoder().encode

Options = dict[str, Any]


class Shortcut:
    """For GET on a path with `{id}` in it. `answer` takes the id as it was sent, and options."""

    def __init__(self, template: str, answer: Callable[[str, Options], Awaitable[Page]]) -> None:
        self._template, self.answer = template, answer
        self._match = re.compile(template.replace("{id}", "([^/]+)")).fullmatch
        self._options: dict[bytes, Options] = {}

    def learn(self, query: bytes, options: Options) -> None:
        if len(self._options) >= _MOST_QUERIES:
            self._options.clear()
        if len(query) <= _LONGEST_QUERY:
            self._options[query] = options

    def before(self, app: ASGIApp) -> ASGIApp:
        async def routed(scope: Any, receive: Receive, send: Send) -> None:
            if (body := await self._body(scope)) is None:
                await app(scope, receive, send)
                return
            # The lists that came together are ranked first, while the processor's caches are warm.
            await asyncio.sleep(0)
            scope["path_template"] = self._template
            headers = [_JSON, (b"content-length", b"%d" % len(body))]
            await send({"type": "http.response.start", "status": 200, "headers": headers})
            await send({"type": "http.response.body", "body": body, "more_body": False})

        return routed

    async def _body(self, scope: Any) -> bytes | None:
        options = self._options.get(scope["query_string"]) if scope["method"] == "GET" else None
        if options is None or not (found := self._match(scope["path"])):
            return None
        try:
            return _encode(await self.answer(found[1], options))
        except Exception:  # The route meets the same error, and words the reply.
            return None
