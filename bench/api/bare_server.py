"""`bare_server.py PORT`: an ASGI function that returns one Redis value, as a cache of lists would.

It runs on granian with the options of `recsys serve`, and has no router, checks or metrics.
"""

import sys

from recsys.settings import load
from recsys.store import connect
from recsys.store.keys import ranking
from recsys.web.address import HOST
from recsys.web.server import run

client = connect(load()).client


async def bare(scope, _, send):
    body = client.get(ranking.profile_name(scope["path"][1:])) or b""
    await send({"type": "http.response.start", "status": 200, "headers": []})
    await send({"type": "http.response.body", "body": body})


run(bare, HOST, int(sys.argv[1]))
