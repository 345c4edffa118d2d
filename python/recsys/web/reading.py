"""Reading the parts of a request: ids in the path, and JSON bodies."""

import asyncio
import codecs
import traceback
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from tempfile import SpooledTemporaryFile
from typing import IO, Annotated, Any, TypeVar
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
#: A larger body is parsed in a thread, so that lists are served meanwhile.
_INLINE_BYTES = 8 << 10
#: Further large bodies wait on the disk.
_LARGE_AT_ONCE = 16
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


async def small_body(request: AnyRequest) -> bytes:
    """For a body that is known to be small. Any other goes through `BodyReader`."""
    async with _receiving():
        return (await request.body()).removeprefix(codecs.BOM_UTF8)


class BodyReader:
    """Parses the bodies of all routes in bounded memory, however many arrive at once.

    A large body waits on the disk until it is whole, so clients that stall keep nobody waiting.
    It then takes one of a few turns, and is parsed while no other is.
    """

    def __init__(self) -> None:
        self._turns, self._parsing = asyncio.Semaphore(_LARGE_AT_ONCE), asyncio.Lock()

    @asynccontextmanager
    async def parsed(self, request: AnyRequest, parse: Callable[[bytes], _T]) -> AsyncIterator[_T]:
        """The turn lasts until the block ends, since what `parse` gives may be large too."""
        if request.content_length is not None and request.content_length <= _INLINE_BYTES:
            yield parse(await small_body(request))
            return
        with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            async with _receiving():
                async for part in request.stream():
                    spool.write(part)
                spool.seek(0)
            async with self._turns:
                async with self._parsing:
                    value = await asyncio.to_thread(_parse_file, spool, parse)
                yield value

    async def read(self, request: AnyRequest, type: type[_T]) -> _T:
        """A JSON body, of a type whose values are small. No body counts as `{}`."""
        async with self.parsed(request, lambda body: from_json(body or b"{}", type)) as value:
            return value


def _parse_file(file: IO[bytes], parse: Callable[[bytes], _T]) -> _T:
    try:
        return parse(file.read().removeprefix(codecs.BOM_UTF8))
    except Exception as error:
        # Its traceback would keep all that was parsed until a full garbage collection.
        failure: BaseException | None = error
        while failure:
            traceback.clear_frames(failure.__traceback__)
            failure = failure.__context__
        raise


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


def list_from_json(body: bytes, type: type[_T], most: int, what: str) -> list[_T]:
    if len(elements := from_json(body, list[type])) > most:  # type: ignore[valid-type]
        raise too_large(f"a list may hold {most:,} {what}")
    return elements


def one_or_list(body: bytes, most: int, what: str) -> list[msgspec.Raw]:
    """The records of a body that holds one, or a list of them."""
    if body.lstrip().startswith(b"["):
        return list_from_json(body, msgspec.Raw, most, what)
    return [msgspec.Raw(body)]


def from_json(data: bytes | msgspec.Raw, type: type[_T]) -> _T:
    try:
        return msgspec.json.decode(data, type=type)
    except RecursionError:
        raise InputError("the JSON is nested too deeply") from None
    except UNREADABLE as error:
        raise InputError(plain_message(error)) from None
