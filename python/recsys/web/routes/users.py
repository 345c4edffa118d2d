"""`DELETE /v1/users/{id}`."""

import asyncio

from litestar import delete
from litestar.handlers import HTTPRouteHandler

from recsys.settings import Settings
from recsys.store import connect
from recsys.web.problems import documented
from recsys.web.reading import PathId, decoded
from recsys.web.service import Service


def routes(service: Service) -> list[HTTPRouteHandler]:
    # Each erasure rewrites files. One at a time leaves threads for the other routes.
    turn = asyncio.Lock()

    @delete("/v1/users/{id:str}", response_description="Erased.", responses=documented(503))
    async def erase_user(id: PathId) -> None:
        """Remove a user from Redis, the models and our own files. Totals stay."""
        user = decoded(id)
        async with turn:
            await asyncio.to_thread(_erase, service.settings, user)

    return [erase_user]


def _erase(settings: Settings, user: str) -> None:
    from recsys.maintenance.erase import erase

    with connect(settings) as store:
        erase(settings, store, user)
