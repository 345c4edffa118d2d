"""Edits and erasures on several machines while Kafka or Redis is down."""

import pytest

from recsys.errors import UnavailableError
from recsys.logs.control import ControlLog
from recsys.serve.state import takedowns
from recsys.store import connect
from tests.machines.test_two_sites import api, history
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow


def test_lists_go_on_and_nothing_that_was_accepted_is_lost(machine, own_kafka, own_redis):
    shared = {name: own_kafka.url(own_kafka.create_topic()) for name in ("events", "control")}
    shared["redis_url"] = own_redis.url
    first, other = api(machine(**shared)), api(machine(**shared), flows=False)
    first.apply(*({"user": "ann", "item": item} for item in "abc"), {"user": "bob", "item": "a"})
    assert other.put("/v1/placements/home/pins", json=[{"item": "c", "position": 1}]).is_success

    def listed(client):
        return client.ids("/v1/placements/home")

    wait_until(lambda: listed(first) == listed(other) == ["c", "a", "b"], "the pin")
    own_redis.kill()
    assert other.patch("/v1/items/a", json={"hidden": True}).status_code == 202
    wait_until(lambda: "a" not in listed(first), "the takedown, without Redis", timeout=20)
    accepted = other.delete("/v1/users/ann")
    assert accepted.status_code == 202 and "Redis" in accepted.json()["problem"]
    own_redis.start()
    wait_until(lambda: first.read(accepted.headers["location"])["done"], "the erasure")
    wait_until(lambda: listed(first) == listed(other) == ["c", "b"], "the takedown")
    assert history(first, "ann") == []

    ControlLog(settings := first.site.load())
    own_kafka.kill()
    for refused in (first.delete("/v1/users/bob"), first.patch("/v1/items/b", json={"title": "B"})):
        assert refused.status_code == 503 and "Kafka" in refused.text
    assert listed(first) == listed(other) == ["c", "b"]
    with connect(settings) as store, pytest.raises(UnavailableError, match="takedowns"):
        takedowns.restore(settings, store)  # A server must not take it that there are none.
    other.server.terminate()
    assert other.server.wait(30) == 0
    own_kafka.start()
    other.start()
    wait_until(lambda: first.delete("/v1/users/bob").is_success, "Kafka")
    wait_until(lambda: history(other, "bob") == [], "the second erasure")
