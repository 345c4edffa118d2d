"""`recsys serve`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from recsys.web.address import HOST, PORT, check_address


def serve(
    *,
    host: str = HOST,
    port: int = PORT,
    workers: int = 1,
    shared: Annotated[Path | None, Parameter(show=False)] = None,
) -> None:
    """Run the API and the console alone; the dataflows run elsewhere.

    Parameters
    ----------
    host
        The address to listen on. Any but loopback needs RECSYS_API_KEY.
    port
        0 picks a free one.
    workers
        How many processes answer on the port. Each can keep one core busy.
    shared
        Given to a worker: the folder that it shares with the others.
    """
    from recsys.serve.placements import check_requests
    from recsys.settings import load
    from recsys.web.workers import check_workers, supervise

    settings = load()
    check_workers(workers)
    check_requests(settings)
    host, port = check_address(settings, host, port, shared=shared is not None)
    if workers > 1:
        supervise(settings, host, port, workers)
    else:
        from recsys.web import server

        server.serve(settings, host, port, shared)
