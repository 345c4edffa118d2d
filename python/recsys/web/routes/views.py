"""`GET /v1/views/{name}`."""

import asyncio
import time
from typing import Any

from litestar import MediaType, Response, get
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler

from recsys.analytics import figures
from recsys.analytics.sql.encoding import ENCODER
from recsys.web.problems import documented, reply_spec
from recsys.web.reading import PathId, decoded
from recsys.web.service import Service


def routes(service: Service) -> list[HTTPRouteHandler]:
    rows = reply_spec(list[dict[str, Any]], "The rows.")
    turn = asyncio.Lock()
    #: The last reply for each view, and when its reading began.
    replies: dict[str, tuple[float, bytes, dict[str, str]]] = {}

    def read(name: str) -> tuple[float, bytes, dict[str, str]]:
        began = time.monotonic()
        try:
            result = figures.view_rows(service.settings, service.store, name)
        except figures.UnknownViewError as error:
            raise NotFoundException(str(error)) from None
        warning = ascii("; ".join(result.warnings))[1:-1]
        return began, ENCODER.encode(result.rows), {"recsys-warning": warning} if warning else {}

    @get("/v1/views/{name:str}", responses={200: rows, **documented(503)})
    async def view(name: PathId) -> Response[bytes]:
        """The rows of a SQL view or a built-in summary. Any warning is in `Recsys-Warning`."""
        name, arrived = decoded(name).lower(), time.monotonic()
        # Requests that queue up share one reading, which began after each of them arrived.
        async with turn:
            if name not in replies or replies[name][0] < arrived:
                replies[name] = await asyncio.to_thread(read, name)
            _, body, headers = replies[name]
        return Response(body, media_type=MediaType.JSON, headers=headers)

    return [view]
