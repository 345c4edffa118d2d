"""The application: its routes, its description, and the gate in front."""

from typing import Any

from litestar import Litestar, get
from litestar.openapi import OpenAPIConfig
from litestar.openapi.plugins import JsonRenderPlugin
from litestar.openapi.spec import Components, SecurityScheme
from litestar.types import ASGIApp

from recsys.web import problems
from recsys.web.browsers.public_routes import create_public_app
from recsys.web.gate import gate
from recsys.web.reading import MAX_BODY_BYTES, AnyRequest
from recsys.web.routes import (
    browsers,
    dashboard,
    events,
    health,
    history,
    items,
    lists,
    placements,
    users,
    views,
)
from recsys.web.service import Service
from recsys.web.shortcut import Shortcut

_GROUPS = (browsers, events, items, placements, users, history, views, health, dashboard)


def create_app(service: Service) -> ASGIApp:
    public_app = create_public_app(service) if service.settings.api.public_key else None
    personal = lists.shortcut(service)
    app = personal.before(private_app(service, personal))
    return gate(app, public_app, service.settings, service.metrics)


def private_app(service: Service, personal: Shortcut) -> Litestar:
    """Every route but those for browsers. It checks no key, so serve it only behind the gate."""
    key = service.settings.api_key
    description = OpenAPIConfig(
        "recsys",
        "1",
        description="Recommendations that reflect the click of a moment ago.",
        components=Components(security_schemes={"key": SecurityScheme("http", scheme="bearer")}),
        security=[{"key": []}] if key else None,
        # The other renderings are pages that load scripts from other sites.
        render_plugins=[JsonRenderPlugin()],
        use_handler_docstrings=True,
        operation_id_creator=lambda handler, *_: handler.handler_name,
    )
    handlers = [handler for group in _GROUPS for handler in group.routes(service)]
    return Litestar(
        [*lists.routes(service, personal), *handlers, _openapi],
        exception_handlers={Exception: problems.answer},
        request_max_body_size=MAX_BODY_BYTES,
        openapi_config=description,
        logging_config=None,
        debug=False,
    )


@get("/openapi.json", include_in_schema=False)
async def _openapi(request: AnyRequest) -> dict[str, Any]:
    return request.app.openapi_schema.to_schema()
