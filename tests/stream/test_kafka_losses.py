"""Topics that lose records: by truncation, expiry and compaction."""

import json
import os
import time
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from recsys.analytics import history
from recsys.errors import LogError, UnavailableError
from recsys.logs.archive import Archive
from recsys.logs.archiving import archive_now
from recsys.logs.feed import Feed
from recsys.logs.inputs import ARTICLES
from recsys.settings import load
from tests.support.history import archived, replayed
from tests.support.lists import clicks, scores
from tests.support.processes import wait_until
from tests.support.site import Site


def test_new_records_count_after_a_partition_loses_its_tail(site, own_kafka, own_redis, tmp_path):
    """One job runs throughout. The other is stopped until the log has grown past its cursor."""
    topic = own_kafka.create_topic()
    site.set(events=own_kafka.url(topic))
    segment = own_kafka.folder / "data" / f"{topic}-0" / f"{0:020}.log"
    with Site(tmp_path / "running", events=own_kafka.url(topic)) as running:
        running.use(own_redis)
        flow = running.start_flow("hot")
        own_kafka.send(topic, clicks("a", 100))
        size = segment.stat().st_size
        own_kafka.send(topic, clicks("b", 100))
        site.run_flow("hot")
        assert archived() == {"a": 100, "b": 100}
        flow.wait_until(lambda: scores(running.redis) == {"a": 100, "b": 100})

        own_kafka.kill()
        os.truncate(segment, size)
        own_kafka.start()
        own_kafka.send(topic, clicks("c", 150))
        everything = {"a": 100, "b": 100, "c": 150}
        site.run_flow("hot")
        assert scores(site.redis) == archived() == everything
        flow.wait_until(lambda: scores(running.redis) == everything)
        assert "lost its records from offset 100" in flow.output

    (site.home / "kafka.db").unlink()  # The archive's and the cursors' names tell of the epoch too.
    own_kafka.send(topic, clicks("d", 1))
    site.redis.flushdb()
    site.run_flow("hot")
    assert scores(site.redis) == archived() == everything | {"d": 1}


def test_a_new_partition_that_expires_unread_stops_the_job_but_old_history_does_not(site, kafka):
    topic = kafka.create_topic()
    site.set(events=kafka.url(topic))

    def expire(partition):
        admin = kafka.admin()
        for done in admin.delete_records([TopicPartition(topic, partition, 90)]).values():
            done.result()

    kafka.send(topic, clicks("a", 100))
    expire(0)
    assert archived() == {"a": 10}
    kafka.grow_topic(topic, 2)
    kafka.send(topic, clicks("b", 100), partition=1)
    expire(1)
    with pytest.raises(LogError, match="Kafka deleted offsets 0 to 89"):
        archived()
    site.set(stream_skip_expired=True)
    assert archived() == {"a": 10, "b": 10}


def test_a_tombstone_from_a_fast_clock_deletes_its_item(site, kafka):
    topic = kafka.create_topic(config={"message.timestamp.after.max.ms": str(2**62)})
    site.set(articles=kafka.url(topic))
    producer = kafka.producer()
    producer.produce(topic, None, "1", timestamp=int((time.time() + 3 * 86400) * 1000))
    producer.flush()
    assert [edit.deleted for edit in replayed(ARTICLES)] == [True]


def test_the_archive_wins_over_a_compacted_topic_and_a_tombstone_deletes(site, kafka, monkeypatch):
    config = {"cleanup.policy": "compact", "segment.ms": "1", "min.cleanable.dirty.ratio": "0"}
    topic, producer = kafka.create_topic(), kafka.producer()
    site.set(articles=kafka.url(topic))

    def produce(key, value):
        producer.produce(topic, value and json.dumps(value), key)
        producer.flush()

    def takedown_is_in_kafka():
        with closing(Feed(ARTICLES, load())) as feed:
            ((partition, end),) = feed.scan().items()
            return any(0 in chunk.offsets() for chunk in feed.live_chunks(partition, 0, end))

    produce("1", {"id": 1, "hidden": True})
    produce("1", {"id": 1, "title": "Hat"})
    for key in ("2", '{"id": 3}'):
        produce(key, {"id": key.strip('{"id: }'), "title": "Mug"})
        produce(key, None)
    archive_now(ARTICLES, load())
    kafka.configure_topic(topic, config)
    wait_until(lambda: produce("4", {"id": 4}) or not takedown_is_in_kafka(), "compaction")

    edits = replayed(ARTICLES)
    assert [edit.id for edit in edits[:6]] == [*"112233"]
    items = {item.id: (item.hidden, item.deleted) for item in history.items(load())}
    assert items == {"1": (True, False), "2": (True, True), "3": (True, True), "4": (None, False)}

    # While the archive is away, the topic stands in only for a range without gaps.
    def away(*_):
        raise UnavailableError("away")

    monkeypatch.setattr(Archive, "parts", away)
    with closing(Feed(ARTICLES, load())) as feed:
        ((partition, end),) = feed.scan().items()
        with closing(feed.open(partition, end - 1)) as reader:
            assert wait_until(lambda: reader.read(end)).count == 1
        with closing(feed.open(partition, 0)) as reader, pytest.raises(UnavailableError):
            wait_until(lambda: reader.read(end))
