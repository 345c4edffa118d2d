"""Reading the messages of one Kafka partition, with their keys, outside any dataflow."""

import time
from collections.abc import Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaError, TopicPartition

from recsys.errors import LogError, UnavailableError
from recsys.logs.log import CHUNK_RECORDS

_STALL_SECONDS = 10


class PartitionConsumer:
    """For one thread at a time."""

    def __init__(self, config: dict[str, Any], topic: str, partition: int, offset: int) -> None:
        self._topic = topic
        #: The offset after the last message that was read.
        self.offset = offset
        self._truncated = False
        self._consumer = Consumer(
            {"queued.max.messages.kbytes": 16384, "fetch.queue.backoff.ms": 2}
            | config
            | {"enable.auto.commit": False, "enable.partition.eof": True}
            | {"auto.offset.reset": "error"}
        )
        self._consumer.assign([TopicPartition(topic, partition, offset)])

    def arrived(self) -> Iterator[Any]:
        """The messages that the client has fetched by now."""
        while found := self._consumer.consume(CHUNK_RECORDS, 0):
            yield from self._messages(found)

    def waiting(self, end: int) -> Iterator[None]:
        """Loops until the caller, or another thread, has read up to `end`."""
        if self._truncated:
            raise LogError(f"Kafka has lost records of the topic {self._topic}; restart recsys")
        deadline = time.monotonic() + _STALL_SECONDS
        while (before := self.offset) < end:
            yield
            if self.offset > before:
                deadline = time.monotonic() + _STALL_SECONDS
            elif time.monotonic() > deadline:
                raise UnavailableError(f"Kafka sends none of the topic {self._topic}")
            else:
                time.sleep(0.001)

    def until(self, end: int) -> Iterator[Any]:
        """The messages below `end`, and perhaps more."""
        for _ in self.waiting(end):
            yield from self._messages(self._consumer.consume(CHUNK_RECORDS, 0))

    def _messages(self, found: list[Any]) -> Iterator[Any]:
        for message in found:
            if not (error := message.error()):
                self.offset = message.offset() + 1
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                self.offset = max(self.offset, message.offset())
            elif error.code() == KafkaError._AUTO_OFFSET_RESET:
                self._truncated = True

    def close(self) -> None:
        self._consumer.close()
