"""The lists. They run on the event loop: a thread would cost more than their one Redis call."""

import asyncio
from functools import partial
from typing import Annotated, Any

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from recsys.serve.recommender import Recommender
from recsys.serve.replies import Page
from recsys.web.list_options import split, takes_options
from recsys.web.problems import documented
from recsys.web.reading import AnyRequest, PathId, decoded
from recsys.web.service import Service
from recsys.web.shortcut import Shortcut


async def _recommend(service: Service, id: str, options: dict[str, Any]) -> Page:
    user = decoded(id)
    recommender = await service.gatherer.recommender(user)
    page = recommender.recommend(user, **options)
    service.metrics.served(page)
    if not options.get("explain"):
        service.exposures.note(user, options.get("channel"), page)
    return page


def shortcut(service: Service) -> Shortcut:
    return Shortcut("/v1/users/{id}/recommendations", partial(_recommend, service))


def routes(service: Service, personal: Shortcut) -> list[HTTPRouteHandler]:
    @get("/v1/users/{id:str}/recommendations", responses=documented(503))
    @takes_options()
    async def recommendations(request: AnyRequest, id: PathId, **options: Any) -> Page:
        """A user's best unseen items. They are logged as exposures, unless `explain` is set."""
        personal.learn(request.scope["query_string"], options)
        return await personal.answer(id, options)

    @get("/v1/together", responses=documented(503))
    @takes_options("source")
    async def together(
        items: Annotated[list[str], QueryParameter(description="The cart's ids, as `a,b`.")],
        user: Annotated[str | None, QueryParameter(description="Whose cart it is.")] = None,
        **options: Any,
    ) -> Page:
        """What is bought or used with these items. It logs no event."""
        recommender = await service.gatherer.recommender(*([user] if user else []))
        page = recommender.together(split(items), user=user or None, **options)
        service.metrics.served(page)
        return page

    @get("/v1/popular", responses=documented(503))
    @takes_options("source")
    async def popular(
        days: Annotated[int, QueryParameter(description="Local days to count: 1 to 90.")] = 7,
        action: Annotated[str | None, QueryParameter(description="Count only this.")] = None,
        **options: Any,
    ) -> Page:
        """Items by their exact count of actions in the last `days` days, today included."""
        # In a thread, because the first request reads whole days from Redis.
        page = await asyncio.to_thread(
            service.recommender.popular, days=days, action=action, **options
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
        @takes_options(*without)
        async def handler(id: PathId, **options: Any) -> Page:
            recommender = await service.gatherer.recommender()
            page: Page = method(recommender, decoded(id), **options)
            service.metrics.served(page)
            return page

        return handler

    of_channels = [impersonal("/v1/channels", name, "channel", "source") for name in CHANNEL_LISTS]
    return [recommendations, together, popular, impersonal("/v1/items", "similar"), *of_channels]


CHANNEL_LISTS = ("hot", "trending", "new")
