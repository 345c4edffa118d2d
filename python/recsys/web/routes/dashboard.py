"""The dashboard: a static page, and the two private routes that it reads."""

import asyncio
import time
from pathlib import Path

import msgspec
from litestar import MediaType, Response, get
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath, FromQuery
from msgspec import Struct

from recsys.serve.blend import SOURCE_OF
from recsys.serve.replies import History, Page
from recsys.web.overview import overview
from recsys.web.reading import PathId, decoded
from recsys.web.service import Service

_STATIC = Path(__file__).parent.with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
#: Trusted types with no policy: the browser refuses to parse any string as HTML.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self';"
    " base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"content-security-policy": _POLICY, "referrer-policy": "same-origin"}
_HISTORY = 30


class Lookup(Struct, frozen=True):
    history: History
    page: Page
    #: The channel under which a click on each item counts.
    channels: dict[str, str]
    #: The source that each signal of an item's `why` belongs to.
    sources: dict[str, str]


def routes(service: Service) -> list[HTTPRouteHandler]:
    files = {path.name: path.read_bytes() for path in _STATIC.iterdir() if path.suffix in _TYPES}
    overviews = _Overviews(service)

    def file(name: str) -> Response[bytes]:
        if name not in files:
            raise NotFoundException
        return Response(files[name], media_type=_TYPES[Path(name).suffix], headers=_HEADERS)

    @get("/", include_in_schema=False)
    async def index() -> Response[bytes]:
        return file("index.html")

    @get("/static/{name:str}", include_in_schema=False)
    async def static(name: FromPath[str]) -> Response[bytes]:
        return file(name)

    @get("/dashboard/overview", include_in_schema=False)
    async def figures(page: FromQuery[int] = 0) -> Response[bytes]:
        return Response(await overviews.get(page), media_type=MediaType.JSON)

    @get("/dashboard/users/{id:str}", include_in_schema=False)
    async def lookup(id: PathId) -> Lookup:
        """Logs no exposure: the user did not see this list."""
        user = decoded(id)
        recommender = await service.gatherer.recommender(user)
        page = recommender.recommend(user, explain=True)
        articles = filter(None, [recommender.item(pick.id) for pick in page.items])
        channels = {article.id: article.channels[0] for article in articles if article.channels}
        return Lookup(recommender.history(user, _HISTORY), page, channels, SOURCE_OF)

    return [index, static, figures, lookup]


class _Overviews:
    """However many screens ask, the figures are read about once a refresh, or after an edit."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._seconds = min(service.settings.api.refresh_seconds / 2, 1)
        self._pages: dict[int, bytes] = {}
        self._until, self._edits = 0.0, 0
        self._turn = asyncio.Lock()

    async def get(self, page: int) -> bytes:
        async with self._turn:
            if time.monotonic() > self._until or self._edits != self._service.edits:
                self._pages, self._edits = {}, self._service.edits
            if page not in self._pages:
                found = await asyncio.to_thread(overview, self._service, page)
                if not self._pages:
                    self._until = time.monotonic() + self._seconds
                self._pages[page] = msgspec.json.encode(found)
            return self._pages[page]
