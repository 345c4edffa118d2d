"""Running the API: one process, which holds the item matrix. For more, run more of them."""

import asyncio
import gc
import logging
import signal
import sys
from contextlib import closing

import uvloop
from granian.constants import HTTPModes, Interfaces
from granian.http import HTTP1Settings
from granian.log import LogLevels
from granian.server.embed.asyncio import Server
from litestar.types import ASGIApp

from recsys.settings import Settings
from recsys.web.address import check_address, url
from recsys.web.app import create_app
from recsys.web.service import Service

log = logging.getLogger("recsys")

#: Of a request's line and headers together.
MAX_HEAD_BYTES = 64 << 10
#: A request gives up the GIL at each Redis call, and waits this long for a busy thread to return
#: it. Python's 5 ms would be most of the p99.
_SWITCH_SECONDS = 0.0002


def serve(settings: Settings, host: str, port: int) -> None:
    """Answer requests until SIGINT or SIGTERM."""
    host, port = check_address(settings, host, port)
    with closing(Service(settings)) as service:
        run(create_app(service), host, port)


def run(app: ASGIApp, host: str, port: int) -> None:
    sys.setswitchinterval(_SWITCH_SECONDS)
    # What is loaded by now stays, and a full collection would walk it all between two requests.
    gc.collect()
    gc.freeze()
    uvloop.run(_listen(app, host, port))


async def _listen(app: ASGIApp, host: str, port: int) -> None:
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
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, server.stop)
    log.info("The API and the dashboard are at %s", url(host, port))
    await server.serve()
