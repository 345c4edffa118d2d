"""Fixtures for every test. A server starts only when a test asks for it."""

import os
from pathlib import Path

import pytest

from recsys.settings import load
from recsys.store import connect
from tests.support.kafka import KafkaBroker, shared_broker
from tests.support.processes import HOST
from tests.support.redis_servers import RedisCluster, RedisServer, SentinelGroup
from tests.support.site import Site

pytest_plugins = ["tests.support.databases", "tests.support.s3"]

SITE_DB = 10
REAL_DATA = os.environ.get("RECSYS_TEST_DATA")
NO_DATA = "RECSYS_TEST_DATA does not name a folder of real data"


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _without_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _without_skips_in_ci((yield))


def _without_skips_in_ci(report):
    skipped = report.skipped and not hasattr(report, "wasxfail")
    # The public data sets are not in the repository, so CI passes without them.
    if skipped and os.environ.get("CI") == "true" and NO_DATA not in report.longrepr[2]:
        report.outcome = "failed"
        report.longrepr = f"Nothing may be skipped in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets."""
    if not REAL_DATA:
        pytest.skip(NO_DATA)
    return Path(REAL_DATA)


@pytest.fixture(scope="session")
def shared_redis(tmp_path_factory):
    """This test process's server. Do not kill or reconfigure it: take `own_redis`."""
    with RedisServer(tmp_path_factory.mktemp("redis"), aof=False) as server:
        yield server


@pytest.fixture
def own_redis(tmp_path):
    """A server with an append-only file, to kill, cut and restart."""
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture
def sentinel(tmp_path):
    with SentinelGroup(tmp_path / "sentinel") as group:
        yield group


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with RedisCluster(tmp_path_factory.mktemp("cluster")) as nodes:
        yield nodes


@pytest.fixture
def cluster(shared_cluster):
    """An empty cluster of three primaries."""
    shared_cluster.client.flushall()
    return shared_cluster


@pytest.fixture(scope="session")
def kafka(tmp_path_factory):
    """The one broker of this test session. Do not kill it: take `own_kafka`."""
    base = tmp_path_factory.getbasetemp()
    session_folder = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with shared_broker(session_folder / "kafka") as broker:
        yield broker


@pytest.fixture
def own_kafka(tmp_path):
    with KafkaBroker(tmp_path / "kafka") as broker:
        yield broker


class CurrentSite(Site):
    """A site whose folder and settings are also this process's, for calls made in-process."""

    def __init__(self, folder, monkeypatch):
        super().__init__(folder)
        self._monkeypatch = monkeypatch
        monkeypatch.chdir(self.folder)

    def set(self, **settings):
        super().set(**settings)
        for name in [name for name in os.environ if name.startswith("RECSYS_")]:
            if not name.startswith("RECSYS_TEST_"):
                self._monkeypatch.delenv(name)
        for name, value in self.variables().items():
            self._monkeypatch.setenv(name, value)


@pytest.fixture
def site(tmp_path, shared_redis, monkeypatch):
    """An empty site with an empty Redis database."""
    with CurrentSite(tmp_path / "site", monkeypatch) as site, shared_redis.connect(SITE_DB) as db:
        db.flushdb()
        site.redis = db
        site.set(redis_url=f"redis://{HOST}:{shared_redis.port}/{SITE_DB}")
        yield site


@pytest.fixture
def store(site):
    """The product's own connection to the site's Redis."""
    with connect(load()) as store:
        yield store
