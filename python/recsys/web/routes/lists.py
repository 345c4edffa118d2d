"""The lists. They run on the event loop: a thread would cost more than their one Redis call."""

from typing import Annotated

from litestar import get
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter

from recsys.events.forms import MAX_ID_LENGTH
from recsys.serve.recommender import MAX_N, Recommender
from recsys.serve.replies import Page
from recsys.settings.ranking import Source
from recsys.web.problems import documented
from recsys.web.reading import PathId, decoded
from recsys.web.service import Service

N = Annotated[int, QueryParameter(ge=1, le=MAX_N, description="How many items.")]
Channel = Annotated[str | None, QueryParameter(description="Only items of this channel.")]
Tag = Annotated[str | None, QueryParameter(description="Only items with this tag.")]
Exclude = Annotated[
    list[str] | None, QueryParameter(description="Ids to leave out: `a,b`, or repeated.")
]
Cursor = Annotated[str | None, QueryParameter(description="The `cursor` of the page before.")]
OneSource = Annotated[Source | None, QueryParameter(description="Rank by this source alone.")]
Explain = Annotated[
    bool, QueryParameter(description="Say why each item is there, and what was removed.")
]


def routes(service: Service) -> list[HTTPRouteHandler]:
    gatherer, metrics = service.gatherer, service.metrics

    @get("/v1/users/{id:str}/recommendations", responses=documented(503))
    async def recommendations(
        id: PathId,
        n: N = 10,
        channel: Channel = None,
        tag: Tag = None,
        exclude: Exclude = None,
        cursor: Cursor = None,
        source: OneSource = None,
        explain: Explain = False,
    ) -> Page:
        """A user's best unseen items. They are logged as exposures, unless `explain` is set."""
        user = decoded(id)
        recommender = await gatherer.recommender(user)
        page = recommender.recommend(
            user,
            n,
            channel=channel or None,
            tag=tag or None,
            exclude=_ids(exclude),
            cursor=cursor or None,
            source=source,
            explain=explain,
        )
        metrics.served(page)
        if not explain:
            service.exposures.note(user, channel, page)
        return page

    @get("/v1/items/{id:str}/similar", responses=documented(503))
    async def similar(
        id: PathId,
        n: N = 10,
        channel: Channel = None,
        tag: Tag = None,
        exclude: Exclude = None,
        cursor: Cursor = None,
        explain: Explain = False,
    ) -> Page:
        """The items most like this one."""
        recommender = await gatherer.recommender()
        page = recommender.similar(
            decoded(id),
            n,
            channel=channel or None,
            tag=tag or None,
            exclude=_ids(exclude),
            cursor=cursor or None,
            explain=explain,
        )
        metrics.served(page)
        return page

    return [recommendations, similar, *(_of_a_channel(service, name) for name in CHANNEL_LISTS)]


CHANNEL_LISTS = ("hot", "trending", "new")


def _of_a_channel(service: Service, name: str) -> HTTPRouteHandler:
    method = getattr(Recommender, name)

    @get(
        f"/v1/channels/{{id:str}}/{name}",
        operation_id=name,
        summary=name.title(),
        description=method.__doc__,
        responses=documented(503),
    )
    async def of_a_channel(
        id: PathId, n: N = 10, tag: Tag = None, exclude: Exclude = None, cursor: Cursor = None
    ) -> Page:
        recommender = await service.gatherer.recommender()
        page: Page = method(
            recommender,
            decoded(id),
            n,
            tag=tag or None,
            exclude=_ids(exclude),
            cursor=cursor or None,
        )
        service.metrics.served(page)
        return page

    return of_a_channel


def _ids(values: list[str] | None) -> set[str]:
    """Clients encode a separating comma just as one inside an id, so both readings are left out."""
    if not values:
        return set()
    return {id for id in (*values, *",".join(values).split(",")) if 0 < len(id) <= MAX_ID_LENGTH}
