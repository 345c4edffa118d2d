"""Errors as replies. Each is `{"error": TEXT}`, and the text names the cause."""

import logging
from typing import Any

import msgspec
from litestar import Request, Response
from litestar.exceptions import HTTPException, ValidationException
from litestar.openapi import ResponseSpec
from litestar.response.base import ASGIResponse
from msgspec import Struct

from recsys.errors import ConflictError, InputError, RecsysError

log = logging.getLogger("recsys")

_MEANINGS = {
    400: "The request is wrong; nothing of it was applied.",
    401: "The key is missing or wrong.",
    403: "The request came from another origin, or under another host name.",
    404: "There is no such thing.",
    409: "It contradicts an earlier request.",
    413: "The body is too large.",
    415: "The body was sent as a form.",
    503: "Redis or the log is unavailable; send the request again.",
}
#: A decoder quotes an unknown field or value whole.
_LONGEST_TEXT = 2000
_HEADERS = {401: {"www-authenticate": "Bearer"}, 503: {"retry-after": "1"}}


class Problem(Struct, frozen=True):
    error: str


def problem(status: int, text: str) -> ASGIResponse:
    body = msgspec.json.encode(Problem(text))
    return ASGIResponse(body=body, status_code=status, headers=_HEADERS.get(status))


def reply_spec(reply: Any, description: str) -> ResponseSpec:
    """For OpenAPI: a reply of this type."""
    return ResponseSpec(reply, description=description, generate_examples=False)


def documented(*statuses: int) -> dict[int, ResponseSpec]:
    """For OpenAPI: these errors, and those that any guarded route can give."""
    return {
        status: reply_spec(Problem, _MEANINGS[status])
        for status in sorted({400, 401, 403, 404, 415, *statuses})
    }


def answer(request: Request[Any, Any, Any], error: Exception) -> Response[Problem]:
    headers = None
    match error:
        case ConflictError():
            status, text = 409, str(error)
        case InputError():
            status, text = 400, str(error)
        case RecsysError() if request.scope["state"].get("role") == "editor":
            status, text = 503, "Redis or the log is unavailable"  # Its text may name servers.
        case RecsysError():
            status, text = 503, str(error)
        case ValidationException(extra=[*faults]):
            status, text = 400, "; ".join(f"`{f.get('key')}`: {f['message']}" for f in faults)
        case HTTPException():
            status, text, headers = error.status_code, error.detail, error.headers
        case _:
            log.error("%s failed", request.scope.get("path_template"), exc_info=error)
            status, text = 500, "an internal error; the server's log has the details"
    return Response(
        Problem(text[:_LONGEST_TEXT]), status_code=status, headers=headers or _HEADERS.get(status)
    )
