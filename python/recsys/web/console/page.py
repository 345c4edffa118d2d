"""The console's static files."""

from pathlib import Path

from litestar import Response, get
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import FromPath

_STATIC = Path(__file__).parent.with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
#: Trusted types with no policy: the browser refuses to parse any string as HTML. Only the
#: catalogue's images come from other sites.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' http: https:;"
    " connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none';"
    " require-trusted-types-for 'script'; trusted-types 'none'"
)
_HEADERS = {"content-security-policy": _POLICY, "referrer-policy": "same-origin"}


def routes() -> list[HTTPRouteHandler]:
    files = {path.name: path.read_bytes() for path in _STATIC.iterdir() if path.suffix in _TYPES}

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

    return [index, static]
