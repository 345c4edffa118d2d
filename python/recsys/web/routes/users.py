"""Erasing users, and merging a guest into a user."""

import asyncio
from typing import Annotated

from litestar import Response, delete, get, post
from litestar.exceptions import NotFoundException
from litestar.handlers import HTTPRouteHandler
from litestar.params import QueryParameter
from msgspec import Meta, Struct, field

from recsys.events.forms import Id
from recsys.logs.pending_erasures import MAX_USERS
from recsys.maintenance.merge import merge
from recsys.web import bodies
from recsys.web.erasing import ErasureStatus
from recsys.web.problems import documented, reply_spec
from recsys.web.reading import AnyRequest, PathId, decoded, from_json, too_large
from recsys.web.service import Service

#: How long `DELETE` waits for an erasure before it replies 202.
_ERASURE_SECONDS = 10


class Users(Struct, frozen=True, forbid_unknown_fields=True):
    users: Annotated[list[Id], Meta(min_length=1)]


class Guest(Struct, frozen=True, forbid_unknown_fields=True):
    guest: Id = field(name="from")


class Merged(Struct, frozen=True):
    #: The id that has the history now. It differs from the path's if that is a guest's too.
    user: str
    applied: bool


def _users(body: bytes) -> list[str | int]:
    if len(users := from_json(body, Users).users) > MAX_USERS:
        raise too_large(f"one erasure may have {MAX_USERS:,} users")
    return users


def routes(service: Service) -> list[HTTPRouteHandler]:
    eraser = service.eraser
    accepted = "Accepted. It finishes by itself; `Location` tells when."

    def accepted_reply(status: ErasureStatus) -> Response[ErasureStatus]:
        return Response(status, status_code=202, headers={"location": f"/v1/erasures/{status.id}"})

    @delete(
        "/v1/users/{id:str}",
        response_description="Erased.",
        responses={202: reply_spec(ErasureStatus, accepted), **documented(503)},
    )
    async def erase_user(id: PathId, wait: Annotated[bool, QueryParameter()] = True) -> None:
        """Remove a user and their guests from Redis, the models and our own files. Totals stay."""
        status = await eraser.accept([decoded(id)], _ERASURE_SECONDS * wait)
        # The annotation describes the 204 to OpenAPI.
        return None if status.done else accepted_reply(status)  # type: ignore[return-value]

    @post(
        "/v1/erasures",
        status_code=202,
        response_description=accepted,
        responses=documented(413, 503),
        operation_class=bodies.taking(bodies.schema(Users)),
    )
    async def erase_users(request: AnyRequest) -> Response[ErasureStatus]:
        """Erase up to 100,000 users in one pass."""
        async with service.bodies.parsed(request, _users) as users:
            return accepted_reply(await eraser.accept(users, 0))

    @get("/v1/erasures/{id:str}", responses=documented())
    async def get_erasure(id: PathId) -> ErasureStatus:
        """Whether an erasure is done."""
        if status := await asyncio.to_thread(eraser.status, id):
            return status
        raise NotFoundException("there is no such erasure")

    @post(
        "/v1/users/{id:str}/merge",
        status_code=200,
        response_description="The guest's history is the user's.",
        responses={
            202: reply_spec(Merged, "Logged, and not yet in Redis."),
            **documented(409, 413, 503),
        },
        operation_class=bodies.taking(bodies.schema(Guest)),
    )
    async def merge_guest(request: AnyRequest, id: PathId) -> Response[Merged]:
        """Give a guest's events, past and future, to this user."""
        user, guest = decoded(id), (await service.bodies.read(request, Guest)).guest
        applied = await asyncio.to_thread(merge, service.settings, service.store, user, guest)
        reply = Merged(eraser.control.merges().user(user), applied)
        return Response(reply, status_code=200 if applied else 202)

    return [erase_user, erase_users, get_erasure, merge_guest]
