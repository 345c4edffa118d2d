"""A Kafka topic as a log. Our cursors decide what is read; the consumer group only shows lag."""

import logging
import math
import threading
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from typing import Any

from confluent_kafka import (
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
    admin,
)

from recsys.errors import LogError, UnavailableError
from recsys.logs import partitions
from recsys.logs.arrivals import Arrivals
from recsys.logs.kafka_client import (
    TIMEOUT_SECONDS,
    WATCH_SECONDS,
    admin_client,
    client_settings,
    consumer_group,
    partition_number,
    topic_error,
    topic_id,
)
from recsys.logs.kafka_reader import KafkaReader
from recsys.logs.kafka_truncation import TruncationFinder, last_read
from recsys.logs.known_files import KnownFiles
from recsys.logs.known_topics import KnownTopics
from recsys.logs.log import Extent, Log, Reader
from recsys.logs.shared_topics import SharedTopics
from recsys.settings import Settings

log = logging.getLogger("recsys")

_OFFSETS: Any = admin.OffsetSpec  # type: ignore[attr-defined]
#: After a topic is deleted, a consumer waits this long before it fetches again. So what it has
#: fetched is from the topic that we saw, as long as our last refresh is younger than this.
_TRUST_SECONDS = 1.5


class KafkaLog(Log):
    """A thread watches the topic, so that a dead broker holds up no other input."""

    def __init__(
        self, name: str, url: str, settings: Settings, group: str, setting: str | None = None
    ) -> None:
        self.name = name
        self._url, self._setting = url, setting or name
        self.topic, self.config = client_settings(url, settings)
        self.group = consumer_group(settings, group)
        self.extents: dict[str, Extent] = {}
        #: A message's time is its producer's. This has ours, for edits and for suspect times.
        self.known_files = KnownFiles(settings.home)
        #: The partitions that new records go to, as opposed to their earlier epochs.
        self.current: frozenset[str] = frozenset()
        #: When the last refresh that succeeded began, and when it ended.
        self._refreshed = self._answered = -math.inf
        self._refreshing = threading.Lock()
        #: Which of READ and WRITE the topic's ACLs deny us, as of the last refresh.
        self.denied: set[str] = set()
        self.known = SharedTopics(settings) if settings.control else KnownTopics(settings.home)
        self.arrivals = Arrivals(settings) if settings.control else None
        self._last_error = ""
        self._admin = admin_client({**self.config, "error_cb": self._record_error})
        self._closed = threading.Event()
        self._refresh()
        self._watcher = threading.Thread(target=self._watch, daemon=True)
        self._watcher.start()

    def scan(self) -> dict[str, Extent]:
        return self.extents

    def open(self, partition: str, offset: int) -> Reader:
        self._origin(partition)
        return KafkaReader(self, partition, offset)

    def trusted(self) -> bool:
        """Whether what a consumer fetches now is surely from the topic that we last saw."""
        return time.monotonic() - self._refreshed < _TRUST_SECONDS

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
                    request_timeout=TIMEOUT_SECONDS,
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
        while not self._closed.wait(WATCH_SECONDS):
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
            self._admin.poll(0)
            where = f"{self._setting.upper()}={self._url}"
            self.problem = topic_error(failure.args[0], where, "has no ACL", self._last_error)
            return
        if self.extents.keys() - extents.keys():
            log.warning("%s was deleted and made again; reading it from its start", self._url)
        self.extents, self.current = extents, frozenset(current)
        self._refreshed, self.problem, self._last_error = began, None, ""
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
            request_timeout=TIMEOUT_SECONDS,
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
                request_timeout=TIMEOUT_SECONDS,
            )
            for spec in (_OFFSETS.earliest(), _OFFSETS.latest())
        )
        return {
            name: Extent(firsts[part].result().offset, ends[part].result().offset)
            for name, part in zip(names, parts, strict=True)
        }
