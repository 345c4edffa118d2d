"""`recsys up`."""

from recsys.web.address import HOST, PORT, check_address, url


def up(*, host: str = HOST, port: int = PORT, workers: int = 1) -> None:
    """Run everything, supervised: the local Redis if needed, the dataflows, the API, the schedule.

    Parameters
    ----------
    host
        The address to listen on. Any but loopback needs RECSYS_API_KEY.
    port
        The port of the API and the console; 0 picks a free one.
    workers
        How many processes answer on the port. Each can keep one core busy.
    """
    from recsys.runtime.up import up as run
    from recsys.serve.placements import check_requests
    from recsys.settings import load
    from recsys.web.workers import check_workers

    settings = load()
    check_workers(workers)
    check_requests(settings)
    host, port = check_address(settings, host, port)
    run(
        settings,
        host,
        port,
        lambda at: print(f"recsys is up: {url(at, port)}", flush=True),
        workers,
    )
