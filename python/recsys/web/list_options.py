"""The query parameters that every list takes: the fields of `Request`, and `var.NAME`."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Any, TypeVar

from litestar.params import QueryParameter
from msgspec import Meta

from recsys.errors import InputError
from recsys.events.forms import MAX_ID_LENGTH
from recsys.serve.request import takes_request
from recsys.web.reading import AnyRequest

_Handler = TypeVar("_Handler", bound=Callable[..., Any])
#: The parameters that take several values, as `a,b` or by being repeated.
_LISTS = ("exclude", "among", "fields", "items")


def takes_options(*without: str) -> Callable[[_Handler], _Handler]:
    """Fill a handler's `**options` with the request's keywords that the query gives.

    A parameter that neither the handler nor `Request` declares is refused, as is a repeated one.
    """

    def decorate(handler: Any) -> Any:
        own = set(signature(handler).parameters)
        handler = takes_request(_query_parameter, without=("var", *without))(handler)
        declared = signature(handler)
        known = dict.fromkeys(name for name in declared.parameters if name != "request")

        @wraps(handler)
        async def checked(request: AnyRequest, **values: Any) -> Any:
            given = {name: values.pop(name) for name in own.intersection(values)}
            if "request" in own:
                given["request"] = request
            return await handler(**given, **_options(request, known, values))

        first = Parameter("request", Parameter.POSITIONAL_OR_KEYWORD, annotation=AnyRequest)
        others = [declared.parameters[name] for name in known]
        checked.__signature__ = declared.replace(parameters=[first, *others])  # type: ignore[attr-defined]
        checked.__annotations__ = handler.__annotations__ | {"request": AnyRequest}
        return checked

    return decorate


def split(values: list[str]) -> list[str]:
    return [each for each in ",".join(values).split(",") if each]


def names_and_variables(request: AnyRequest) -> tuple[list[str], dict[str, str]]:
    """The query's other parameters, and the value of each `var.NAME`. Only a list may repeat."""
    query, names, variables = request.query_params, [], {}
    for name in query:
        if name not in _LISTS and len(query.getall(name)) > 1:
            raise InputError(f"`{name:.60}` is given twice")
        if name.startswith("var."):
            variables[name.removeprefix("var.")] = query[name]
        else:
            names.append(name)
    return names, variables


def _query_parameter(name: str, meta: Meta) -> object:
    hint = " Write `a,b`, or repeat the parameter." if name in _LISTS else ""
    hint += " Give the value of `$NAME` as `var.NAME`." if name == "filter" else ""
    return QueryParameter(ge=meta.ge, le=meta.le, description=f"{meta.description}{hint}")


def _options(request: AnyRequest, known: dict[str, None], parsed: dict[str, Any]) -> dict[str, Any]:
    """An empty parameter counts as absent, but an empty `among` is no items."""
    options: dict[str, Any] = {}
    if not request.scope["query_string"]:
        return options
    query, (names, variables) = request.query_params, names_and_variables(request)
    if variables:
        options["var"] = variables
    for name in names:
        if name not in known or name in request.path_params:
            valid = ", ".join(each for each in known if each not in request.path_params)
            raise InputError(f"`{name:.60}` is not a parameter of this list; use {valid}, var.NAME")
        if name == "exclude":
            # Clients encode a separating comma just as one inside an id: leave out both readings.
            ids = (*query.getall(name), *split(query.getall(name)))
            options[name] = {id for id in ids if 0 < len(id) <= MAX_ID_LENGTH}
        elif name in parsed and name in _LISTS:
            options[name] = split(query.getall(name))
        elif name in parsed and query[name]:
            options[name] = parsed[name]
    return options
