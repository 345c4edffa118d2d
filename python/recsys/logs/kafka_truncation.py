"""Finding the offset from which a Kafka partition no longer holds the records that were read.

An unclean leader election, or a broker that is restored, cuts a partition's tail and gives its
offsets to new records. The last record that was read is then gone, or is another one.
"""

import time
import zlib
from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from recsys.logs.known_topics import LastRead
from recsys.logs.log import CHUNK_RECORDS, Extent

_TIMEOUT_SECONDS = 10


def last_read(message: Any) -> LastRead:
    stamp = message.timestamp()[1]
    digest = zlib.crc32(message.value() or b"", stamp & 0xFFFFFFFF)
    return LastRead(
        message.offset(), digest, message.leader_epoch() or 0, max(stamp / 1000, time.time())
    )


class TruncationFinder:
    def __init__(self, topic: str, consumer_config: Mapping[str, Any]) -> None:
        self._topic = topic
        self._config = {**consumer_config, "fetch.wait.max.ms": 10}
        self._consumer: Any = None

    def divergence(self, number: int, last: LastRead, extent: Extent) -> int | None:
        """The first offset whose record is not the one that was read; None if all are."""
        if last.offset < extent.first:
            return None
        if last.offset < extent.end:
            found = self._fetch(number, last.offset, last.offset + 1)
            if not found or last_read(found[0]).digest == last.digest:  # Compacted, or the same.
                return None
        # The new records are those of a later leader, or stamped after the last one was read.
        end = min(last.offset, extent.end)
        while end > extent.first:
            start = max(end - CHUNK_RECORDS, extent.first)
            for message in reversed(self._fetch(number, start, end)):
                same_leader = (message.leader_epoch() or 0) <= last.leader_epoch
                if same_leader and message.timestamp()[1] / 1000 <= last.time:
                    return int(message.offset()) + 1
            end = start
        return end

    def _fetch(self, number: int, start: int, end: int) -> list[Any]:
        self._consumer = self._consumer or Consumer(self._config)
        self._consumer.assign([TopicPartition(self._topic, number, start)])
        found: list[Any] = []
        while not found or found[-1].offset() < end - 1:
            message = self._consumer.poll(_TIMEOUT_SECONDS)
            error = message.error() if message is not None else KafkaError(KafkaError._TIMED_OUT)
            if error and error.code() != KafkaError._PARTITION_EOF:
                raise KafkaException(error)
            if error or message.offset() >= end:
                break
            found.append(message)
        return found

    def close(self) -> None:
        if self._consumer:
            self._consumer.close()
