"""Several processes that serve on one port. The kernel shares out the connections."""

import logging
import tempfile
import time

from recsys.errors import InputError
from recsys.runtime.child import catch_stop_signals, python
from recsys.runtime.supervisor import Supervisor
from recsys.settings import Settings, environment
from recsys.web.address import url

log = logging.getLogger("recsys")

MAX_WORKERS = 256


def check_workers(count: int) -> None:
    if not 1 <= count <= MAX_WORKERS:
        raise InputError(f"--workers must be from 1 to {MAX_WORKERS}")


def supervise(settings: Settings, host: str, port: int, count: int) -> None:
    """Keep `count` workers running until SIGINT or SIGTERM.

    They share a temporary folder, which holds their metrics and the browsers' rate limits.
    """
    stopping = catch_stop_signals()
    with tempfile.TemporaryDirectory(prefix="recsys-workers-") as shared:
        command = python("recsys", "serve", "--host", host, "--port", str(port), "--shared", shared)
        commands = {f"worker {number + 1}": command for number in range(count)}
        log.info("Starting %d workers at %s", count, url(host, port))
        with Supervisor(commands, environment(settings)) as supervisor:
            while not stopping:
                supervisor.tend()
                time.sleep(0.05)
