"""One site of each size, which the commands fill and the other benchmarks then read."""

import time

import pytest

from bench.wide import generated
from tests.support.redis_servers import RedisServer
from tests.support.site import Site

VIEW = "CREATE VIEW v AS SELECT channel, count(*) AS n FROM events GROUP BY 1"
SETTINGS = """
[api]
public_key = "shop"
origins = ["https://shop.example"]

[placements.home]
filter = "in_stock"
fields = ["price"]
boost = "CASE WHEN price > 100 THEN 1.5 ELSE 1 END"
max_shows = 3
public = true
"""


@pytest.fixture(scope="package", params=[generated.SMALL, generated.LARGE], ids=["small", "large"])
def size(request):
    return request.param


@pytest.fixture(scope="package")
def shop(size, tmp_path_factory, figures):
    """The site has `users`, and `timed`, which runs a command and records its time."""
    folder = tmp_path_factory.mktemp("shop")
    with (
        RedisServer(folder / "redis") as redis,
        Site(folder / "site", redis.client, redis_url=redis.url) as site,
    ):

        def timed(name, *arguments):
            began = time.perf_counter()
            site.recsys(*arguments)
            row = figures["Commands, seconds"].setdefault(name, {})
            row[str(size)] = time.perf_counter() - began

        site.timed, site.users = timed, generated.write(site.folder, size)
        site.append("recsys.toml", [SETTINGS])
        site.set(views=site.append("views.sql", [VIEW]))
        timed("import items", "import", "items", "items.csv")
        timed("import events", "import", "events", "events.csv")
        timed("train", "train")
        yield site
