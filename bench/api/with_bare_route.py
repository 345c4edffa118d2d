"""`recsys serve PORT` with one more route, which returns one Redis value."""

import sys
from contextlib import closing

from litestar import get

from recsys.settings import load
from recsys.store.keys import ranking
from recsys.web.address import HOST
from recsys.web.app import create_app
from recsys.web.reading import PathId
from recsys.web.server import run
from recsys.web.service import Service

with closing(Service(load())) as service:
    client = service.store.client

    @get("/bare/{id:str}")
    async def bare(id: PathId) -> bytes:
        return client.get(ranking.profile_name(id)) or b""

    run(create_app(service, [bare]), HOST, int(sys.argv[1]))
