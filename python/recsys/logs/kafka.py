"""A Kafka topic as a log. Our cursors decide what is read; the consumer group only shows lag."""

import logging
import math
import re
import threading
import time
from bisect import bisect_left
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

import msgspec
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
    admin,
)

from recsys.errors import LogError, MissingLogError, SettingsError, UnavailableError
from recsys.events.chunks import Chunk
from recsys.events.items import deletion
from recsys.logs import partitions
from recsys.logs.arrivals import Arrivals
from recsys.logs.kafka_truncation import TruncationFinder, last_read
from recsys.logs.known_files import KnownFiles
from recsys.logs.known_topics import KnownTopics
from recsys.logs.log import NO_STOP, Extent, Log, Reader
from recsys.logs.shared_topics import SharedTopics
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
#: Each fetch is recorded in `kafka.db`, which costs too much to do for every chunk.
_FETCH_RECORDS = 6000
#: Messages take more of the processor's cache than the lines of a file do.
_CHUNK_MESSAGES = 1500
#: A reader with a backlog waits this long for the broker, rather than end its span.
_BACKLOG_SECONDS = 0.01


def client_settings(url: str, settings: Settings) -> tuple[str, dict[str, Any]]:
    """The topic of a `kafka://` URL, and the settings for any client of it."""
    match = re.fullmatch(r"kafka://([^/@]+)/([A-Za-z0-9._-]+)", url)
    if not match:
        raise SettingsError("a Kafka URL is kafka://HOST:PORT/TOPIC; credentials go under [kafka]")
    passed = {name: value for name, value in settings.kafka.items() if name != "group.id"}
    common = {"enable.metrics.push": False, "reconnect.backoff.max.ms": 1000, "logger": _client_log}
    return match[2], {"bootstrap.servers": match[1], **common, **passed}


def topic_id(described: Any) -> str:
    """A topic that is made again has a new id, and so new partitions with cursors at 0."""
    return f"{described.topic_id.get_least_significant_bits() & 0xFFFFFFFFFFFF:012x}"


def partition_number(partition: str) -> int:
    return int(partitions.first_epoch(partition).rpartition(".")[2])


class KafkaLog(Log):
    """A thread watches the topic, so that a dead broker holds up no other input."""

    def __init__(
        self, name: str, url: str, settings: Settings, group: str, setting: str | None = None
    ) -> None:
        self.name = name
        self._url, self._setting = url, setting or name
        self.topic, self.config = client_settings(url, settings)
        self.group = f"{settings.kafka.get('group.id', 'recsys')}-{group}"
        self.extents: dict[str, Extent] = {}
        #: A message's time is its producer's. This has ours, for edits and for suspect times.
        self.known_files = KnownFiles(settings.home)
        #: The partitions that new records go to, as opposed to their earlier epochs.
        self.current: frozenset[str] = frozenset()
        #: When the last refresh that succeeded began, and when it ended.
        self.refreshed = self._answered = -math.inf
        self._refreshing = threading.Lock()
        #: Which of READ and WRITE the topic's ACLs deny us, as of the last refresh.
        self.denied: set[str] = set()
        self.known = SharedTopics(settings) if settings.control else KnownTopics(settings.home)
        self.arrivals = Arrivals(settings) if settings.control else None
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
        self._origin(partition)
        return _KafkaReader(self, partition, offset)

    def present(self, number: int) -> tuple[str, Extent]:
        """The name and the extent that a partition has now. Raises if the topic cannot be read."""
        self._refresh()
        if self.problem:
            raise self.problem
        name = next(name for name in self.current if partition_number(name) == number)
        return name, self.extents[name]

    def uncommitted_ends(self) -> dict[str, int]:
        parts = {TopicPartition(self.topic, partition_number(name)): name for name in self.current}
        if parts and not self.problem:
            with suppress(KafkaException):  # The watcher reports it.
                ends = self._admin.list_offsets(
                    dict.fromkeys(parts, _OFFSETS.latest()),
                    isolation_level=IsolationLevel.READ_UNCOMMITTED,
                    request_timeout=_TIMEOUT_SECONDS,
                )
                return {name: ends[part].result().offset for part, name in parts.items()}
        return {}

    def may_start_late(self, partition: str) -> bool:
        """Only history from before this dataflow first saw the topic, or that it has read."""
        if allowed := self.extents.get(partition, Extent(0, 0)).first <= self._origin(partition):
            self.known.started(self.group, partition)
        return allowed

    def _origin(self, partition: str) -> int:
        firsts = {name: extent.first for name, extent in self.extents.items()}
        return self.known.origin(self.group, partition, firsts)

    def reconcile(self, cursors: Mapping[str, int]) -> None:
        extents = self.extents
        if unknown := [n for n in cursors.keys() - extents if partitions.first_epoch(n) in extents]:
            self.known.adopt_epochs(unknown)
        ahead = {
            name: cursors[name]
            for name in self.current & cursors.keys() & extents.keys()
            if cursors[name] > max(extents[name].end, self._read_end(name))
        }
        if (unknown or ahead) and not self.problem:
            self._refresh(cursors=ahead)

    def _read_end(self, partition: str) -> int:
        last = self.known.last_of(partition)
        return last.offset + 1 if last else 0

    def confirm(self, partition: str, newest: Message) -> bool:
        """Record how far a reader has fetched. False if it must wait before it uses the records."""
        record, last = last_read(newest), self.known.last_of(partition)
        if last and record.leader_epoch > last.leader_epoch and partition in self.current:
            self._refresh(suspect=True)
        if self.problem:
            return False
        if not self.known.read_up_to(partition, record) and partition in self.current:
            self._refresh()  # Another process has ended this epoch.
        return not self.problem

    def consumer_config(self) -> dict[str, Any]:
        return {
            "fetch.wait.max.ms": 100,
            # A short queue that is refilled at once is still in the cache when it is read.
            "fetch.queue.backoff.ms": 2,
            "queued.min.messages": 12_000,
            "queued.max.messages.kbytes": 16384,
            **self.config,
            "group.id": self.group,
            "enable.auto.commit": False,
            "enable.auto.offset.store": False,
            "enable.partition.eof": True,
            "auto.offset.reset": "error",
            "isolation.level": "read_committed",
            "fetch.error.backoff.ms": int(_TRUST_SECONDS * 1000),
        }

    def close(self) -> None:
        self._closed.set()
        self._watcher.join()
        self.known_files.close()
        self.known.close()

    def _record_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:
            self._last_error = error.str()

    def _watch(self) -> None:
        while not self._closed.wait(_WATCH_SECONDS):
            self._refresh()

    def _refresh(self, suspect: bool = False, cursors: Mapping[str, int] = {}) -> None:
        with self._refreshing:
            self._try_refresh(suspect or bool(self.problem), cursors)

    def _try_refresh(self, suspect: bool, cursors: Mapping[str, int]) -> None:
        began = time.monotonic()
        try:
            extents, current = self._epochs(suspect, cursors)
        except (LogError, UnavailableError) as problem:
            self.problem = problem
            return
        except KafkaException as failure:
            error = failure.args[0]
            self._admin.poll(0)
            where = f"{self._setting.upper()}={self._url}"
            if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                self.problem = MissingLogError(f"{where}: the topic does not exist")
            elif error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
                self.problem = UnavailableError(f"{where}: our user has no ACL for the topic")
            else:
                cause = self._last_error or error.str()
                self.problem = UnavailableError(f"{where}: Kafka cannot be reached: {cause}")
            return
        if self.extents.keys() - extents.keys():
            log.warning("%s was deleted and made again; reading it from its start", self._url)
        self.extents, self.current = extents, frozenset(current)
        self.refreshed, self.problem, self._last_error = began, None, ""
        self._answered = time.monotonic()

    def _epochs(
        self, suspect: bool, cursors: Mapping[str, int]
    ) -> tuple[dict[str, Extent], list[str]]:
        """Each epoch's extent, and the current ones. Begins one where a partition has lost records.

        The last record that was read is looked up at the start, after an outage, and if `suspect`.
        """
        names = self._names()
        self.known.catch_up()
        # These come before the ends, since a reader may pass an end as soon as it is known.
        before = {name: (self.known.epochs(name)[-1], self.known.last_of(name)) for name in names}
        whole = self._extents(names)
        suspect |= time.monotonic() - self._answered > _TRUST_SECONDS
        with closing(TruncationFinder(self.topic, self.consumer_config())) as finder:
            for number, (name, extent) in enumerate(whole.items()):
                (epoch, last), start = before[name], None
                if last and (suspect or last.offset >= extent.end):
                    start = finder.divergence(number, last, extent)
                if start is None and cursors.get(epoch, 0) > extent.end:
                    start = extent.end
                if start is not None:
                    lost = "%s: partition %d lost its records from offset %d; its new ones count"
                    log.warning(lost, self._url, number, start)
                    self.known.begin_epoch(epoch, start)
        epochs = {name: self.known.epochs(name) for name in names}
        shares = (partitions.split(whole[name], epochs[name]) for name in names)
        extents = {name: extent for each in shares for name, extent in each.items()}
        return extents, [each[-1] for each in epochs.values()]

    def _label(self) -> str:
        """What stands for the topic in its partitions' names."""
        return self.topic[:150]

    def _names(self) -> list[str]:
        asked = self._admin.describe_topics(
            TopicCollection([self.topic]),
            include_authorized_operations=True,
            request_timeout=_TIMEOUT_SECONDS,
        )
        found = asked[self.topic].result()
        # Some brokers do not say. One that does lists Describe, since it has answered.
        allowed = {operation.name for operation in found.authorized_operations or ()}
        self.denied = {"READ", "WRITE"} - allowed if "DESCRIBE" in allowed else set()
        topic = partitions.named(self.name, "kafka", self._label(), topic_id(found))
        return [f"{topic}.{number}" for number in range(len(found.partitions))]

    def _extents(self, names: list[str]) -> dict[str, Extent]:
        parts = [TopicPartition(self.topic, number) for number in range(len(names))]
        firsts, ends = (
            self._admin.list_offsets(
                dict.fromkeys(parts, spec),
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=_TIMEOUT_SECONDS,
            )
            for spec in (_OFFSETS.earliest(), _OFFSETS.latest())
        )
        return {
            name: Extent(firsts[part].result().offset, ends[part].result().offset)
            for name, part in zip(names, parts, strict=True)
        }


class _KafkaReader(Reader):
    """Each partition has a consumer: splitting one's messages would cost more than decoding."""

    def __init__(self, topic: KafkaLog, partition: str, offset: int) -> None:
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
        trusted = time.monotonic() - self._log.refreshed < _TRUST_SECONDS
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
            time.sleep(_WATCH_SECONDS)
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
        closing.join(0 if self._log.problem else _TIMEOUT_SECONDS)


def _timestamp(message: Any) -> float:
    return ms / 1000 if (ms := message.timestamp()[1]) > 0 else time.time()


def _item_id(key: bytes) -> str:
    """A key is the id itself, or JSON as Kafka Connect writes it: `"42"` or `{"id": 42}`."""
    with suppress(msgspec.DecodeError):
        if key.startswith((b"{", b'"')):
            written = msgspec.json.decode(key)
            return str(written.get("id", "") if isinstance(written, dict) else written)
    return key.decode(errors="replace")
