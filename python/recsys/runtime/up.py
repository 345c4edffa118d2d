"""Everything on one machine: Redis, the dataflows, the API and the schedule."""

import http.client
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from msgspec import structs

from recsys.errors import UnavailableError
from recsys.runtime.catch_up import dataflow_command
from recsys.runtime.child import catch_stop_signals, python
from recsys.runtime.supervisor import Supervisor
from recsys.settings import Settings, environment
from recsys.store import Store, connect, jobs, local

#: How long to wait for the dataflows before printing the address; a broker may be down.
_ANNOUNCE_ANYWAY_SECONDS = 10
#: When the cores are all busy, requests go before a backlog or a training run.
_NICE = ("nice", "-n", "5")

_log = logging.getLogger(__name__)


def up(
    settings: Settings, host: str, port: int, announce: Callable[[str], None], workers: int = 1
) -> None:
    """Run until Ctrl-C or SIGTERM. `announce` gets a host of the API, once it answers there."""
    settings, stopping = structs.replace(settings, follow=True), catch_stop_signals()
    commands = {
        "dataflows.all": [*_NICE, *dataflow_command("all")],
        "the API": python(
            "recsys", "serve", "--host", host, "--port", str(port), "--workers", str(workers)
        ),
        "the schedule": [*_NICE, *python("recsys.jobs.schedule")],
    }
    here = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    with _redis(settings) as store, Supervisor(commands, environment(settings)) as supervisor:
        announced, deadline = False, time.monotonic() + _ANNOUNCE_ANYWAY_SECONDS
        while not stopping:
            supervisor.tend()
            if not announced and (time.monotonic() > deadline or _dataflows_running(store)):
                announced = _api_answers(here, port)
                if announced:
                    announce(here)
            time.sleep(0.05)
        _log.info("Stopping")


@contextmanager
def _redis(settings: Settings) -> Iterator[Store]:
    """Any client starts the local server again if it has died, so it needs no supervision."""
    with connect(settings, timeout=1) as store:
        try:
            jobs.check_safe(store)
        except UnavailableError as error:
            _log.warning("%s; starting without it", error)
        try:
            yield store
        finally:
            if settings.redis_url is None:
                store.close()
                local.stop(settings.home)


def _dataflows_running(store: Store) -> bool:
    with suppress(UnavailableError):
        return jobs.following(store, "hot") is not None
    return False


def _api_answers(host: str, port: int) -> bool:
    connection = http.client.HTTPConnection(host, port, timeout=1)
    with closing(connection), suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/healthz")
        return connection.getresponse().status == 200
    return False
