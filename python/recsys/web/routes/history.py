"""`GET /v1/users/{id}/history`."""

from typing import Annotated

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from recsys.errors import UnavailableError
from recsys.serve.replies import History
from recsys.serve.request import MAX_N
from recsys.web.problems import documented
from recsys.web.reading import PathId, decoded
from recsys.web.service import Service


def routes(service: Service) -> list[HTTPRouteHandler]:
    @get("/v1/users/{id:str}/history", responses=documented(503))
    async def history(
        id: PathId,
        n: Annotated[int, QueryParameter(ge=1, le=MAX_N, description="How many actions.")] = 100,
        cursor: Annotated[
            str | None, QueryParameter(description="The `cursor` of the page before.")
        ] = None,
    ) -> History:
        """A user's actions, newest first, and the tags that they favour. No exposures."""
        user = decoded(id)
        found = (await service.gatherer.recommender(user)).history(user, n, cursor)
        if service.recommender.degraded:
            raise UnavailableError("Redis, which holds the histories, cannot be read")
        return found

    return [history]
