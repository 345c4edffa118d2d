import itertools
from contextlib import closing

import pytest

from tests.support.api import Api
from tests.support.browser import chromium
from tests.support.console import watched_page
from tests.support.redis_servers import RedisServer
from tests.support.site import Site

_numbers = itertools.count()


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """A server and its dataflows that tests share, each with ids of its own from `name`."""
    folder = tmp_path_factory.mktemp("api")
    with (
        RedisServer(folder / "redis", aof=False) as redis,
        Site(folder / "site", redis.client, redis_url=redis.url) as site,
        closing(Api(site)) as api,
    ):
        yield api
        assert "Traceback" not in api.server.output


@pytest.fixture
def name():
    """A channel, and a prefix for ids, that no other test uses."""
    return f"t{next(_numbers)}-"


@pytest.fixture
def start(site):
    """Starts a server of the test's own in `site`."""
    started = []

    def start(**options):
        started.append(Api(site, **options))
        return started[-1]

    yield start
    for api in started:
        api.close()
        assert "Traceback" not in api.server.output


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page
