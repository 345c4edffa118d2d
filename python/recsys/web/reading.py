"""Reading the parts of a request: ids in the path, and JSON bodies."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote_to_bytes

import msgspec
from litestar import Request
from litestar.exceptions import HTTPException, InternalServerException
from litestar.exceptions.http_exceptions import RequestEntityTooLarge
from litestar.params import PathParameter
from litestar.types import Receive

from recsys.errors import InputError, UnavailableError, plain_message
from recsys.events.chunks import UNREADABLE
from recsys.events.forms import MAX_ID_LENGTH

MAX_BODY_BYTES = 5 << 20
_BODY_SECONDS = 60
#: A body waits in memory up to this size.
_SPOOL_BYTES = 128 << 10
_DISCARD_SECONDS = 1
AnyRequest = Request[Any, Any, Any]
#: As it was sent: pass it to `decoded`.
PathId = Annotated[str, PathParameter(description="Any text of 1 to 512 characters.")]
_T = TypeVar("_T")


def decoded(part: str) -> str:
    """The id in a part of the path."""
    try:
        id = unquote_to_bytes(part.encode("latin-1")).decode()
    except UnicodeError:
        raise InputError("the id in the path is not percent-encoded UTF-8") from None
    if len(id) > MAX_ID_LENGTH:
        raise InputError(f"the id in the path is longer than {MAX_ID_LENGTH} characters")
    return id


async def body_of(request: AnyRequest) -> bytes:
    async with _receiving():
        return (await request.body()).removeprefix(codecs.BOM_UTF8)


@asynccontextmanager
async def body_in_turn(request: AnyRequest, turns: asyncio.Semaphore) -> AsyncIterator[bytes]:
    """The body, while holding a turn. Until it is whole it waits on the disk, and holds none.

    So clients that stall keep nobody waiting, and no number of clients can fill the memory.
    """
    with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
        async with _receiving():
            async for part in request.stream():
                spool.write(part)
            spool.seek(0)
        async with turns:
            yield spool.read().removeprefix(codecs.BOM_UTF8)


@asynccontextmanager
async def _receiving() -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            yield
    except RequestEntityTooLarge:
        raise too_large(
            f"a body may hold {MAX_BODY_BYTES >> 20} MiB, and a browser's 64 KiB,"
        ) from None
    except (TimeoutError, InternalServerException):
        raise InputError(f"the body did not arrive whole within {_BODY_SECONDS} s") from None
    except OSError as error:
        raise UnavailableError(f"the body cannot be stored: {error.strerror}") from None


class Unread:
    """A request's body, which a refusal may leave unread."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._more = True

    async def receive(self) -> Any:
        message = await self._receive()
        self._more = bool(message.get("more_body"))
        return message

    async def discard(self) -> None:
        """A client that is still sending would see a broken pipe in place of our reply."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DISCARD_SECONDS):
                while self._more:
                    await self.receive()


def too_large(limit: str) -> HTTPException:
    return HTTPException(f"{limit} at most", status_code=413)


def from_json(data: bytes | msgspec.Raw, type: type[_T]) -> _T:
    try:
        return msgspec.json.decode(data, type=type)
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except UNREADABLE as error:
        raise InputError(plain_message(error)) from None
