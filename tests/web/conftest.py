import itertools

import pytest

from tests.support.api import Api, shared_api
from tests.support.browser import chromium
from tests.support.console import watched_page

_numbers = itertools.count()


@pytest.fixture(scope="session")
def api(tmp_path_factory):
    """A server and its dataflows that tests share, each with ids of its own from `name`."""
    with shared_api(tmp_path_factory.mktemp("api")) as api:
        yield api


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
