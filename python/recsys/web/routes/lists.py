"""The lists. They run on the event loop: a thread would cost more than their one Redis call."""

import asyncio
from typing import Annotated, Any

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from msgspec import Meta

from recsys.events.forms import MAX_ID_LENGTH
from recsys.serve.recommender import Recommender
from recsys.serve.replies import Page
from recsys.serve.request import takes_request
from recsys.web.problems import documented
from recsys.web.reading import PathId, decoded
from recsys.web.service import Service


def routes(service: Service) -> list[HTTPRouteHandler]:
    @get("/v1/users/{id:str}/recommendations", responses=documented(503))
    @takes_request(_query_parameter)
    async def recommendations(id: PathId, **options: Any) -> Page:
        """A user's best unseen items. They are logged as exposures, unless `explain` is set."""
        user = decoded(id)
        recommender = await service.gatherer.recommender(user)
        page = recommender.recommend(user, **_given(options))
        service.metrics.served(page)
        if not options["explain"]:
            service.exposures.note(user, options["channel"], page)
        return page

    @get("/v1/together", responses=documented(503))
    @takes_request(_query_parameter, without=("source",))
    async def together(
        items: Annotated[list[str], QueryParameter(description="The cart's ids, as `a,b`.")],
        user: Annotated[str | None, QueryParameter(description="Whose cart it is.")] = None,
        **options: Any,
    ) -> Page:
        """What is bought or used with these items. It logs no event."""
        recommender = await service.gatherer.recommender(*([user] if user else []))
        cart = [id for id in ",".join(items).split(",") if id]
        page = recommender.together(cart, user=user or None, **_given(options))
        service.metrics.served(page)
        return page

    @get("/v1/popular", responses=documented(503))
    @takes_request(_query_parameter, without=("source",))
    async def popular(
        days: Annotated[int, QueryParameter(description="Local days to count: 1 to 90.")] = 7,
        action: Annotated[str | None, QueryParameter(description="Count only this.")] = None,
        **options: Any,
    ) -> Page:
        """Items by their exact count of actions in the last `days` days, today included."""
        # In a thread, because the first request reads whole days from Redis.
        page = await asyncio.to_thread(
            service.recommender.popular, days=days, action=action, **_given(options)
        )
        service.metrics.served(page)
        return page

    def impersonal(path: str, name: str, *without: str) -> HTTPRouteHandler:
        method = getattr(Recommender, name)

        @get(
            f"{path}/{{id:str}}/{name}",
            operation_id=name,
            summary=name.title(),
            description=method.__doc__,
            responses=documented(503),
        )
        @takes_request(_query_parameter, without=("source", *without))
        async def handler(id: PathId, **options: Any) -> Page:
            recommender = await service.gatherer.recommender()
            page: Page = method(recommender, decoded(id), **_given(options))
            service.metrics.served(page)
            return page

        return handler

    of_channels = [impersonal("/v1/channels", name, "channel") for name in CHANNEL_LISTS]
    return [recommendations, together, popular, impersonal("/v1/items", "similar"), *of_channels]


CHANNEL_LISTS = ("hot", "trending", "new")


def _query_parameter(name: str, meta: Meta) -> object:
    hint = " Write `a,b`, or repeat the parameter." if name == "exclude" else ""
    return QueryParameter(ge=meta.ge, le=meta.le, description=f"{meta.description}{hint}")


def _given(options: dict[str, Any]) -> dict[str, Any]:
    """The request's keywords. An empty parameter counts as absent."""
    given = {name: value for name, value in options.items() if value is not None and value != ""}
    if values := given.get("exclude"):
        # Clients encode a separating comma just as one inside an id, so leave out both readings.
        ids = (*values, *",".join(values).split(","))
        given["exclude"] = {id for id in ids if 0 < len(id) <= MAX_ID_LENGTH}
    return given
