"""A Kafka user with only the ACLs that the manual lists."""

import json

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from recsys.errors import UnavailableError
from recsys.events.records import Event
from recsys.logs.kafka import KafkaLog
from recsys.logs.producers import events_producer
from recsys.settings import load
from tests.support.api import Api
from tests.support.kafka import LIMITED_USER
from tests.support.lists import scores
from tests.support.processes import wait_until


def grant(kafka, operation, name, kind=ResourceType.TOPIC, pattern=ResourcePatternType.LITERAL):
    user, admin = f"User:{LIMITED_USER}", kafka.admin()
    acl = AclBinding(kind, name, pattern, user, "*", operation, AclPermissionType.ALLOW)
    admin.create_acls([acl])[acl].result()


@pytest.fixture
def topic(site, kafka):
    """One that the site may read, and not yet write."""
    name, login = kafka.create_topic(), kafka.secure_settings | {"sasl.username": LIMITED_USER}
    lines = (f"{json.dumps(key)} = {json.dumps(value)}" for key, value in login.items())
    site.append("recsys.toml", ["[kafka]", *lines])
    site.set(events=f"kafka://{kafka.secure_address}/{name}")
    grant(kafka, AclOperation.READ, name)
    grant(kafka, AclOperation.READ, "recsys-", ResourceType.GROUP, ResourcePatternType.PREFIXED)
    return name


def test_the_api_recovers_when_write_is_granted(site, kafka, topic):
    kafka.send(topic, [{"user": "bob", "item": "a"}])
    api = Api(site, ready=False)
    api.flow.wait_until(lambda: api.recommended("ann") == ["a"], "the event")
    reply = api.post("/v1/events", json={"user": "ann", "item": "b"})
    assert reply.status_code == 503 and "no Write ACL" in reply.text
    ready = api.get("/readyz")
    assert (ready.status_code, ready.json()["log"]) == (503, False)
    wait_until(lambda: api.metrics()["recsys_exposures_dropped_total"], "a dropped exposure")

    grant(kafka, AclOperation.WRITE, topic)
    wait_until(lambda: api.get("/readyz").status_code == 200, "readiness")
    api.apply({"user": "ann", "item": "b"})
    assert scores(site.redis) == {"a": 1, "b": 1}
    assert api.recommended("cy")
    wait_until(lambda: api.metrics()["recsys_exposures_logged_total"], "a logged exposure")


def test_a_producer_that_the_broker_has_refused_recovers(site, kafka, topic, monkeypatch):
    # As with a broker that does not say beforehand what it allows.
    monkeypatch.setattr(KafkaLog, "denied", property(lambda _: (), lambda *_: None), raising=False)
    producer, events = events_producer(load()), [Event("ann", "a", 1.0)]
    with pytest.raises(UnavailableError, match=r"(?i)authoriz"):
        producer.append(events)
    grant(kafka, AclOperation.WRITE, topic)
    assert wait_until(lambda: producer.append(events), ignoring=UnavailableError) == {0: 1}
    producer.close()
