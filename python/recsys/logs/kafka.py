"""A Kafka topic as a log. Our cursors decide what is read; the consumer group only shows lag."""

import logging
import re
import threading
import time
from bisect import bisect_left
from contextlib import suppress
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
    admin,
)

from recsys.errors import MissingLogError, SettingsError, UnavailableError
from recsys.events.chunks import Chunk
from recsys.logs import partitions
from recsys.logs.known_files import KnownFiles
from recsys.logs.log import CHUNK_RECORDS, Extent, Log, Reader
from recsys.settings import Settings

log = logging.getLogger("recsys")
# The client's own lines repeat what `problem` says, many times a second.
_client_log = logging.getLogger("recsys.kafka")
_client_log.setLevel(logging.CRITICAL)

_OFFSETS: Any = admin.OffsetSpec  # type: ignore[attr-defined]
_WATCH_SECONDS = 0.25
#: After a topic is deleted, a consumer waits this long before it fetches again. So what it has
#: fetched is from the topic that we saw, as long as our last refresh is younger than this.
_TRUST_SECONDS = 1.5
_TIMEOUT_SECONDS = 3


def client_settings(url: str, settings: Settings) -> tuple[str, dict[str, Any]]:
    """The topic of a `kafka://` URL, and the settings for any client of it."""
    match = re.fullmatch(r"kafka://([^/@]+)/([A-Za-z0-9._-]+)", url)
    if not match:
        raise SettingsError("a Kafka URL is kafka://HOST:PORT/TOPIC; credentials go under [kafka]")
    passed = {name: value for name, value in settings.kafka.items() if name != "group.id"}
    common = {"enable.metrics.push": False, "reconnect.backoff.max.ms": 1000, "logger": _client_log}
    return match[2], {"bootstrap.servers": match[1], **common, **passed}


class KafkaLog(Log):
    """A thread watches the topic, so that a dead broker holds up no other input."""

    def __init__(self, name: str, url: str, settings: Settings, group: str) -> None:
        self._name = name
        self._url = url
        self.topic, self.config = client_settings(url, settings)
        self.group = f"{settings.kafka.get('group.id', 'recsys')}-{group}"
        self.extents: dict[str, Extent] = {}
        #: A message's time is its producer's. Edits need ours too, to be ordered with the API's.
        self.known_files = KnownFiles(settings.home) if name == "articles" else None
        self.refreshed = 0.0
        self._last_error = ""
        config: dict[str, Any] = {**self.config, "error_cb": self._record_error}
        try:
            self._admin = admin.AdminClient(config)
        except KafkaException as error:
            raise SettingsError(f"[kafka]: {error.args[0].str()}") from None
        self._closed = threading.Event()
        self._refresh()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def scan(self) -> dict[str, Extent]:
        return self.extents

    def open(self, partition: str, offset: int) -> Reader:
        return _KafkaReader(self, partition, offset)

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        if self.known_files:
            self.known_files.close()

    def _record_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            self._refresh()

    def _refresh(self) -> None:
        began = time.monotonic()
        try:
            extents = self._extents()
        except KafkaException as failure:
            error = failure.args[0]
            self._admin.poll(0)
            where = f"{self._name.upper()}={self._url}"
            if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                self.problem = MissingLogError(f"{where}: the topic does not exist")
            else:
                cause = self._last_error or error.str()
                self.problem = UnavailableError(f"{where}: Kafka cannot be reached: {cause}")
            return
        if self.extents.keys() - extents.keys():
            log.warning("%s was deleted and made again; reading it from its start", self._url)
        self.extents, self.refreshed, self.problem, self._last_error = extents, began, None, ""

    def _describe(self) -> tuple[int, int]:
        """The topic's id, and its number of partitions."""
        asked = self._admin.describe_topics(
            TopicCollection([self.topic]), request_timeout=_TIMEOUT_SECONDS
        )
        topic = asked[self.topic].result()
        return topic.topic_id.get_least_significant_bits(), len(topic.partitions)

    def _extents(self) -> dict[str, Extent]:
        identity, count = self._describe()
        parts = [TopicPartition(self.topic, number) for number in range(count)]
        firsts, ends = (
            self._admin.list_offsets(
                dict.fromkeys(parts, spec),
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=_TIMEOUT_SECONDS,
            )
            for spec in (_OFFSETS.earliest(), _OFFSETS.latest())
        )
        # A topic that is made again has a new id, and so new partitions with cursors at 0.
        topic = self.topic[:150], f"{identity & 0xFFFFFFFFFFFF:012x}"
        return {
            partitions.named(self._name, "kafka", *topic, part.partition): Extent(
                firsts[part].result().offset, ends[part].result().offset
            )
            for part in parts
        }


class _KafkaReader(Reader):
    """Each partition has a consumer: splitting one's messages would cost more than decoding."""

    def __init__(self, topic: KafkaLog, partition: str, offset: int) -> None:
        self._log = topic
        self._partition = partition
        self._number = int(partition.rpartition(".")[2])
        self._offset = offset
        self._waiting: list[Any] = []
        #: Nothing below this offset is still to come. Transactions leave gaps in the offsets.
        self._reached = offset
        self._consumer = Consumer(
            {
                "fetch.wait.max.ms": 100,
                # A short queue that is refilled at once is still in the cache when it is read.
                "fetch.queue.backoff.ms": 2,
                "queued.min.messages": 12_000,
                "queued.max.messages.kbytes": 16384,
                **topic.config,
                "group.id": topic.group,
                "enable.auto.commit": False,
                "enable.auto.offset.store": False,
                "enable.partition.eof": True,
                "auto.offset.reset": "error",
                "isolation.level": "read_committed",
                "fetch.error.backoff.ms": int(_TRUST_SECONDS * 1000),
            }
        )
        self._assign()

    def _assign(self) -> None:
        start = self._offset or OFFSET_BEGINNING
        self._consumer.assign([TopicPartition(self._log.topic, self._number, start)])

    def read(self, stop: int) -> Chunk | None:
        trusted = time.monotonic() - self._log.refreshed < _TRUST_SECONDS
        if not self._waiting and trusted and self._partition in self._log.extents:
            self._fetch()
        start, end = self._offset, min(self._reached, stop)
        if end <= start:
            return None
        messages, self._waiting = self._waiting, []
        if end < self._reached:
            cut = bisect_left(messages, end, key=lambda message: message.offset())
            messages, self._waiting = messages[:cut], messages[cut:]
        self._offset = end
        values: list[Any] = list(map(Message.value, messages))
        return Chunk(
            start,
            end,
            values if all(values) else [value or b"" for value in values],
            lambda: [message.offset() for message in messages],
            lambda: self._received(messages, end),
        )

    def _received(self, messages: list[Any], end: int) -> list[float]:
        times = [ms / 1000 if (ms := m.timestamp()[1]) > 0 else time.time() for m in messages]
        if messages and (known := self._log.known_files):
            first_read = known.receipts(self._partition, [m.offset() for m in messages], end)
            return list(map(min, times, first_read))
        return times

    def _fetch(self) -> None:
        messages: list[Any] = self._consumer.consume(CHUNK_RECORDS, 0)
        if any(map(Message.error, messages)):
            for message in messages:
                if error := message.error():
                    self._handle_error(error, message.offset())
            messages = [message for message in messages if not message.error()]
        if messages:
            self._waiting = messages
            self._reached = max(self._reached, messages[-1].offset() + 1)

    def _handle_error(self, error: KafkaError, offset: int) -> None:
        if error.code() == KafkaError._PARTITION_EOF:
            self._reached = max(self._reached, offset)
            return
        log.warning("%s: %s", self._partition, error.str())
        if error.code() == KafkaError._AUTO_OFFSET_RESET:
            # The consumer has stopped. The next scan shows whether the offset is gone for good.
            time.sleep(_WATCH_SECONDS)
            self._consumer.assign([TopicPartition(self._log.topic, self._number, self._reached)])

    def acknowledge(self, offset: int) -> None:
        if self._partition in self._log.extents and not self._log.problem:
            with suppress(KafkaException):
                position = TopicPartition(self._log.topic, self._number, offset)
                self._consumer.commit(offsets=[position], asynchronous=True)

    def close(self) -> None:
        # Closing waits for commits, which a dead broker never answers.
        closing = threading.Thread(target=self._consumer.close, daemon=True)
        closing.start()
        closing.join(0 if self._log.problem else _TIMEOUT_SECONDS)
