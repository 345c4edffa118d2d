"""How a dataflow's process logs, fails and stops. Bytewax alone would print a Rust panic."""

import gc
import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from recsys.errors import RecsysError, UnavailableError
from recsys.logs.feed import OUTAGE_WAIT_SECONDS
from recsys.settings import Settings, load
from recsys.stream import rendezvous, threads

log = logging.getLogger("recsys")
Result = TypeVar("Result")

#: Set by SIGTERM and Ctrl-C: the sources finish their spans, and end.
stopping = threading.Event()
#: Bytewax waits for the other processes, which may not have been told to stop.
_GRACE_SECONDS = 3
_REPEAT_SECONDS = 30
_said: dict[str, float] = {}


def _under_bytewax_run() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "name", None) == "bytewax.run"


@cache
def configure_process() -> None:
    """Set up logging, signals and the collector, if the process exists only to run a dataflow."""
    if _under_bytewax_run():
        logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", datefmt="%F %T")
        log.setLevel(logging.INFO)
        # Rows die by reference count; looking for cycles among them took an eighth of the time.
        gc.freeze()
        gc.set_threshold(200_000)
        # The thread that writes to Redis waits this long for the GIL at each step, with Redis idle.
        sys.setswitchinterval(0.0002)
        threads.allow_rest()
        # Once glibc has freed a block this large, it keeps smaller ones instead of unmapping them.
        bytes(30 << 20)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: _stop())
        arguments = sys.modules["__main__"].kwargs
        rendezvous.wait_for_listeners(
            arguments.get("addresses", ())[: arguments["process_id"] or 0]
        )


def _stop() -> None:
    stopping.set()
    timer = threading.Timer(_GRACE_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()


@contextmanager
def exit_on_error() -> Iterator[None]:
    """End the process with the error's message alone. Leaving at any point is safe."""
    try:
        yield
    except RecsysError as error:
        if not _under_bytewax_run():
            raise
        print(f"error: {error}", file=sys.stderr, flush=True)
        os._exit(1)


def settings_or_exit() -> Settings:
    """The settings, for a dataflow whose steps depend on them."""
    with exit_on_error():
        return load()


def warn_throttled(topic: str, message: str) -> None:
    if time.monotonic() - _said.get(topic, -_REPEAT_SECONDS) >= _REPEAT_SECONDS:
        _said[topic] = time.monotonic()
        log.warning("%s", message)


def retry_until_available(call: Callable[[], Result], forever: bool) -> Result:
    """Repeat a call that is safe to repeat until its server is back."""
    began, pause = time.monotonic(), 0.0
    while True:
        try:
            result = call()
        except UnavailableError as error:
            if not forever and time.monotonic() - began > OUTAGE_WAIT_SECONDS:
                raise
            warn_throttled("outage", f"{error}; waiting")
            pause = min(2 * pause + 0.01, 0.5)
            time.sleep(pause)
        else:
            if pause and _said.pop("outage", 0):
                log.info("carrying on after %.1f s", time.monotonic() - began)
            return result


def retry_archive_write(write: Callable[[], None], forever: bool) -> None:
    """Like `retry_until_available`, treating a full disk or a lost mount as an outage."""

    def attempt() -> None:
        try:
            write()
        except OSError as error:
            raise UnavailableError(f"the archive cannot be written: {error}") from None

    retry_until_available(attempt, forever)
