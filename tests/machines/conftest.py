"""Sites of several machines on one broker. A `file://` archive stands for the object store."""

from contextlib import ExitStack
from itertools import count

import pytest

from recsys.settings import load
from tests.support.processes import HOST
from tests.support.site import Site


class Machine(Site):
    def load(self):
        """Its settings, for calls in this process."""
        return load(self.variables(), self.folder)


@pytest.fixture
def topics(kafka):
    return {"events": kafka.create_topic(partitions=2), "control": kafka.create_topic()}


@pytest.fixture
def machine(kafka, topics, shared_redis, tmp_path):
    """Makes a machine with an empty data folder, at site 1 or 2."""
    numbers, urls = count(), {name: kafka.url(topic) for name, topic in topics.items()}
    with ExitStack() as stack:
        clients = {site: stack.enter_context(shared_redis.connect(10 + site)) for site in (1, 2)}
        for client in clients.values():
            client.flushdb()

        def make(site=1, **settings):
            own = {
                "redis_url": f"redis://{HOST}:{shared_redis.port}/{10 + site}",
                "archive": f"file://{tmp_path}/store-{site}",
            }
            folder = tmp_path / f"machine-{next(numbers)}"
            return stack.enter_context(Machine(folder, clients[site], **urls | own | settings))

        yield make
