"""Running the API in this process. `workers.py` runs several."""

import asyncio
import gc
import logging
import signal
import sys
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import uvloop
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server.embed.asyncio import Server
from litestar.types import ASGIApp

from recsys.settings import Settings
from recsys.web.address import url
from recsys.web.app import create_app
from recsys.web.service import Service

log = logging.getLogger("recsys")

#: Of a request's line and headers together.
MAX_HEAD_BYTES = 64 << 10
#: A request gives up the GIL at each Redis call, and waits this long for a busy thread to return
#: it. Python's 5 ms would be most of the p99.
_SWITCH_SECONDS = 0.0002
#: For requests under way to finish after a signal.
_GRACE_SECONDS = 6


def serve(settings: Settings, host: str, port: int, shared: Path | None = None) -> None:
    """Answer requests until SIGINT or SIGTERM. `shared` is the workers' folder, if this is one."""
    with closing(Service(settings, shared)) as service:
        run(create_app(service), host, port, service.metrics.counts.keep_saving)


def run(app: ASGIApp, host: str, port: int, start: Callable[[], None] = lambda: None) -> None:
    """`start` is called on the event loop, before the first request."""
    sys.setswitchinterval(_SWITCH_SECONDS)
    # What is loaded by now stays, and a full collection would walk it all between two requests.
    gc.collect()
    gc.freeze()
    gc.set_threshold(700)  # The default, which keeps each pause short.
    uvloop.run(_listen(app, host, port, start))


async def _listen(app: ASGIApp, host: str, port: int, start: Callable[[], None]) -> None:
    start()
    server = Server(
        app,
        host,
        port,
        interface=Interfaces.ASGINL,
        http=HTTPModes.http1,
        websockets=False,
        backlog=4096,
        http1_settings=HTTP1Settings(max_buffer_size=MAX_HEAD_BYTES),
        log_level=LogLevels.error,
    )
    loop, serving = asyncio.get_running_loop(), asyncio.create_task(server.serve())

    def stop() -> None:
        server.stop()  # type: ignore[no-untyped-call]
        loop.call_later(_GRACE_SECONDS, abandon)

    def abandon() -> None:
        # Once cancelled, the server trips over its own shutdown callback.
        loop.set_exception_handler(lambda *_: None)
        serving.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop)
    while not serving.done() and not await _accepts(host, port):
        await asyncio.sleep(0.002)
    log.info("The API and the console are at %s", url(host, port))
    with suppress(asyncio.CancelledError):
        await serving


async def _accepts(host: str, port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(host, port)
    except OSError:
        return False
    writer.close()
    return True
