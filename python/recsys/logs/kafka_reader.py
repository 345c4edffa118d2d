"""Reading one partition of a `KafkaLog` in chunks, for a dataflow."""

import logging
import threading
import time
from bisect import bisect_left
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from recsys.events.chunks import Chunk
from recsys.events.items import deletion
from recsys.logs import partitions
from recsys.logs.kafka_client import TIMEOUT_SECONDS, WATCH_SECONDS, partition_number
from recsys.logs.log import NO_STOP, Reader

if TYPE_CHECKING:
    from recsys.logs.kafka import KafkaLog

log = logging.getLogger("recsys")

#: Each fetch is recorded in `kafka.db`, which costs too much to do for every chunk.
_FETCH_RECORDS = 6000
#: Messages take more of the processor's cache than the lines of a file do.
_CHUNK_MESSAGES = 1500
#: A reader with a backlog waits this long for the broker, rather than end its span.
_BACKLOG_SECONDS = 0.01


class KafkaReader(Reader):
    """Each partition has a consumer: splitting one's messages would cost more than decoding."""

    def __init__(self, topic: "KafkaLog", partition: str, offset: int) -> None:
        self._log = topic
        self._partition = partition
        self._number = partition_number(partition)
        self._offset = offset
        self._waiting: list[Any] = []
        #: Nothing below this offset is still to come. Transactions leave gaps in the offsets.
        self._reached = offset
        #: The last message that was fetched, until the log has confirmed it.
        self._unconfirmed: Message | None = None
        self._consumer = Consumer(topic.consumer_config())
        self._consumer.assign([TopicPartition(topic.topic, self._number, offset)])

    def _limit(self) -> int:
        """Where this epoch ended, if it has."""
        extent = self._log.extents.get(self._partition)
        return extent.end if extent and self._partition not in self._log.current else NO_STOP

    def read(self, stop: int) -> Chunk | None:
        trusted = self._log.trusted()
        exists = self._partition in self._log.extents and self._offset < self._limit()
        if not self._waiting and trusted and exists:
            self._fetch()
        if self._unconfirmed is not None:
            if not self._log.confirm(self._partition, self._unconfirmed):
                return None
            self._unconfirmed = None
        start, end = self._offset, min(self._reached, stop, self._limit())
        if end <= start:
            return None
        if len(self._waiting) > _CHUNK_MESSAGES:
            end = min(end, self._waiting[_CHUNK_MESSAGES].offset())
        cut = bisect_left(self._waiting, end, key=lambda message: message.offset())
        messages = self._waiting[:cut]
        del self._waiting[:cut]
        self._offset = end
        if start == partitions.start(self._partition):
            self._log.known.started(self._log.group, self._partition)
        values: list[Any] = list(map(Message.value, messages))
        return Chunk(
            start,
            end,
            values if all(values) else list(map(self._value, messages)),
            lambda: [message.offset() for message in messages],
            lambda: self._received(messages, end),
            readings=lambda: self._readings(messages, end),
            first_read=self._log.known_files.first_read(self._partition, start),
        )

    def _readings(self, messages: list[Any], end: int) -> list[float]:
        offsets = [message.offset() for message in messages]
        return self._log.known_files.receipts(self._partition, offsets, end) if offsets else []

    def _received(self, messages: list[Any], end: int) -> list[float]:
        """An edit is dated no later than its arrival, to be ordered with the API's."""
        times = list(map(_timestamp, messages))
        if messages and self._log.name == "articles":
            times = list(map(min, times, self._readings(messages, end)))
            if arrivals := self._log.arrivals:
                offsets = [message.offset() for message in messages]
                times = list(map(min, times, arrivals.latest(self._partition, offsets)))
        return times

    def _value(self, message: Any) -> bytes:
        """A tombstone on the topic of articles deletes the item that its key names."""
        if message.value() is None and message.key() and self._log.name == "articles":
            return msgspec.json.encode(deletion(_item_id(message.key()), _timestamp(message)))
        return message.value() or b""

    def _fetch(self) -> None:
        extent = self._log.extents.get(self._partition)
        behind = extent and extent.end - self._reached >= _FETCH_RECORDS
        messages: list[Any] = self._consumer.consume(
            _FETCH_RECORDS, _BACKLOG_SECONDS if behind else 0
        )
        if any(map(Message.error, messages)):
            for message in messages:
                if error := message.error():
                    self._handle_error(error, message.offset())
            messages = [message for message in messages if not message.error()]
        if messages:
            self._waiting, self._unconfirmed = messages, messages[-1]
            self._reached = max(self._reached, messages[-1].offset() + 1)

    def _handle_error(self, error: KafkaError, offset: int) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._reached = max(self._reached, offset)
            return
        log.warning("%s: %s", self._partition, error.str())
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            # The consumer has stopped. The next scan shows whether the offset is gone for good.
            time.sleep(WATCH_SECONDS)
            self._consumer.assign([TopicPartition(self._log.topic, self._number, self._reached)])

    def acknowledge(self, offset: int) -> None:
        if self._partition in self._log.current and not self._log.problem:
            with suppress(KafkaException):
                position = TopicPartition(self._log.topic, self._number, offset)
                self._consumer.commit(offsets=[position], asynchronous=True)

    def close(self) -> None:
        # Closing waits for commits, which a dead broker never answers.
        closing = threading.Thread(target=self._consumer.close, daemon=True)
        closing.start()
        closing.join(0 if self._log.problem else TIMEOUT_SECONDS)


def _timestamp(message: Any) -> float:
    return ms / 1000 if (ms := message.timestamp()[1]) > 0 else time.time()


def _item_id(key: bytes) -> str:
    """A key is the id itself, or JSON as Kafka Connect writes it: `"42"` or `{"id": 42}`."""
    with suppress(msgspec.DecodeError):
        if key.startswith((b"{", b'"')):
            written = msgspec.json.decode(key)
            return str(written.get("id", "") if isinstance(written, dict) else written)
    return key.decode(errors="replace")
