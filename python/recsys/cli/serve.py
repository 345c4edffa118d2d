"""`recsys serve`."""

from recsys.web.address import HOST, PORT


def serve(*, host: str = HOST, port: int = PORT) -> None:
    """Run the API and the console alone; the dataflows run elsewhere.

    Parameters
    ----------
    host
        The address to listen on. Any but loopback needs RECSYS_API_KEY.
    port
        0 picks a free one.
    """
    from recsys.settings import load
    from recsys.web import server

    server.serve(load(), host, port)
