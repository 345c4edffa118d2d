import json
import time

import pytest
from confluent_kafka import Consumer, TopicPartition

from recsys.errors import UnavailableError
from recsys.logs.feed import replay
from recsys.logs.inputs import EVENTS
from recsys.maintenance.erase import erase
from recsys.settings import load
from recsys.store import connect
from tests.support.history import replayed
from tests.support.lists import TRACE, clicks, scores
from tests.support.processes import HOST, free_port, wait_until


@pytest.fixture
def topic(site, kafka):
    name = kafka.create_topic()
    site.set(events=kafka.url(name))
    return name


def expire(kafka, topic, offset):
    admin = kafka.admin()
    for done in admin.delete_records([TopicPartition(topic, 0, offset)]).values():
        done.result()


def test_positions_reach_the_consumer_group(site, kafka, topic):
    pretty = json.dumps(json.loads(TRACE), indent=2)
    kafka.send(topic, [TRACE, pretty, "not json", "", {"user": 1, "item": "a"}])
    site.run_flow("hot")
    assert scores(site.redis, "ch:18:hot") == {"14299": 2}
    assert site.json("status")["dead_letters"][0]["offset"] == 2
    monitor = Consumer({"bootstrap.servers": kafka.address, "group.id": "recsys-hot"})
    assert monitor.committed([TopicPartition(topic, 0)], 30)[0].offset == 5
    monitor.close()


def test_a_missing_time_is_the_messages_timestamp(site, kafka, topic):
    producer = kafka.producer()
    producer.produce(topic, b'{"user": 1, "item": 2}', timestamp=1_790_000_000_000)
    producer.flush()
    assert [e.time for e in replayed()] == [1.79e9]


def test_a_record_that_came_too_early_is_rejected_by_every_replay(site, kafka, topic, monkeypatch):
    clock, day = time.time, 86400
    dated = clock() + 4 * day

    def send_and_replay():
        kafka.send(topic, [{"user": 1, "item": 2, "time": dated}])
        return [each.offset for *_, decoded in replay(EVENTS, load()) for each in decoded.rejects]

    assert send_and_replay() == [0]
    monkeypatch.setattr("time.time", lambda: clock() + 5 * day)
    assert send_and_replay() == [0]


def test_only_committed_transactions_count(site, kafka, topic):
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions(60)
    for item, end in [("a", producer.commit_transaction), ("b", producer.abort_transaction)] * 2:
        producer.begin_transaction()
        producer.produce(topic, json.dumps({"user": 1, "item": item}))
        producer.flush()
        end(60)
    wait_until(lambda: sum(chunk.end - chunk.start for _, chunk, _ in replay(EVENTS, load())) == 8)
    site.run_flow("hot")
    assert scores(site.redis) == {"a": 2}
    assert site.json("status")["jobs"][0]["lag_records"] == 0


def test_new_partitions_and_a_recreated_topic_are_read_whole(site, kafka, topic):
    kafka.send(topic, clicks("a", 3))
    flow = site.start_flow("hot")
    flow.wait_until(lambda: scores(site.redis) == {"a": 3})
    kafka.grow_topic(topic, 2)
    kafka.send(topic, clicks("b", 2), partition=1)
    flow.wait_until(lambda: scores(site.redis) == {"a": 3, "b": 2})
    kafka.delete_topic(topic)
    flow.wait_until(lambda: "the topic does not exist" in flow.output)
    kafka.create_topic(topic)
    kafka.send(topic, clicks("c", 5))
    flow.wait_until(lambda: scores(site.redis) == {"a": 3, "b": 2, "c": 5})
    assert "deleted and made again" in flow.output


def test_an_expired_offset_stops_the_job_until_the_loss_is_accepted(site, kafka, topic):
    kafka.send(topic, clicks("a", 2))
    site.run_flow("hot")
    kafka.send(topic, clicks("lost", 3) + clicks("b", 1))
    expire(kafka, topic, 5)
    assert "Kafka deleted offsets 2 to 4" in site.run_flow("hot", check=False).output
    site.run_flow("hot", stream_skip_expired=True)
    assert scores(site.redis) == {"a": 2, "b": 1}
    report = site.json("verify", check=False)
    assert not report["ok"] and "in no log and no archive" in report["failed"]["hot"]


def test_the_archive_stands_in_for_expired_offsets(site, kafka, topic):
    kafka.send(topic, clicks("a", 4))
    site.run_flow("archive")
    kafka.send(topic, clicks("b", 2))
    expire(kafka, topic, 3)
    site.run_flow("hot")
    assert scores(site.redis) == {"a": 4, "b": 2}


def test_a_missing_topic_is_named(site, kafka):
    flow = site.run_flow("hot", check=False, events=kafka.url("absent"))
    assert (flow.returncode, "the topic does not exist" in flow.output) == (1, True)


def test_a_dead_broker_is_named(site, monkeypatch):
    monkeypatch.setattr("recsys.logs.feed.OUTAGE_WAIT_SECONDS", 0)
    site.set(events=f"kafka://{HOST}:{free_port()}/clicks")
    with pytest.raises(UnavailableError, match=r"Kafka cannot be reached.*refused"):
        list(replay(EVENTS, load()))


def test_sasl_over_tls(site, kafka, topic):
    kafka.send(topic, clicks("a", 2))
    secure = {f"kafka_{k.replace('.', '_')}": v for k, v in kafka.secure_settings.items()}
    site.set(events=f"kafka://{kafka.secure_address}/{topic}", **secure)
    refused = site.start_flow("hot", kafka_sasl_password="wrong-secret")
    refused.wait_until(lambda: "uthentication" in refused.output)
    refused.kill()
    assert "wrong-secret" not in refused.output
    site.run_flow("hot")
    assert scores(site.redis) == {"a": 2}


def test_records_behind_an_open_transaction_are_lag_and_can_be_erased(site, kafka, topic):
    kafka.send(topic, [{"user": "bob", "item": "a"}])
    producer = kafka.producer({"transactional.id": topic})
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, json.dumps({"user": "ann", "item": "b"}))
    producer.flush()
    kafka.send(topic, [{"user": "bob", "item": "a"}] * 999)
    site.run_flow("hot")
    assert scores(site.redis) == {"a": 1}
    assert site.json("status")["jobs"][0]["lag_records"] == 1000
    with connect(load()) as store:
        erase(load(), store, "ann")
    producer.commit_transaction(60)

    def users():
        return [event.user for event in replayed()]

    wait_until(lambda: len(users()) == 1001)
    assert "ann" not in users()
