"""The logs that imports append to: our own, or on several machines one partition of a topic."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from recsys.importing.ranges import Numbers
from recsys.logs.own import OwnLog
from recsys.settings import Settings

if TYPE_CHECKING:
    from recsys.logs.kafka import KafkaLog

log = logging.getLogger("recsys")

#: Others' records that may lie between two of a chunk's, by the time that a send has timed out.
_MOST_BETWEEN = 5_000_000


class ChunkId(NamedTuple):
    """Names some records that are appended together."""

    #: With the position, it tells this chunk from any other.
    id: int
    #: No record of the chunk lies below this offset.
    position: int


class Landed(NamedTuple):
    """The rows of a chunk that the log has, and their offsets."""

    partition: str | None
    rows: Numbers
    offsets: Numbers


class Destination(ABC):
    @abstractmethod
    def reserved(self) -> AbstractContextManager[int]:
        """Gives the position for a chunk, which is to be appended before this ends."""

    @abstractmethod
    def append(self, lines: bytes, chunk: ChunkId | None = None) -> Landed:
        """Append lines that each end in a newline. Only a `chunk` can be found again."""

    @abstractmethod
    def find(self, chunk: ChunkId, times: list[float]) -> Landed:
        """What an append that was killed has left of a chunk, whose records have these times."""

    def close(self) -> None:
        """Close connections."""


def destination(name: str, settings: Settings) -> Destination:
    """For the input `events` or `articles`."""
    if not settings.control:
        return _InOwnLog(OwnLog(settings.home, name))
    from recsys.logs import control_topic, kafka

    if name == "articles":
        return _InTopic(control_topic.EditsLog(settings, "import"), control_topic.EDITS)
    # One partition keeps an import in the order of its times.
    return _InTopic(kafka.KafkaLog(name, str(settings.events), settings, "import"), 0)


class _InOwnLog(Destination):
    """A kill leaves a prefix of the chunk, which others may then write behind."""

    def __init__(self, log: OwnLog) -> None:
        self._log = log

    def reserved(self) -> AbstractContextManager[int]:
        return self._log.locked()

    def append(self, lines: bytes, chunk: ChunkId | None = None) -> Landed:
        with self._log.locked() as position:
            return self._prefix(position, self._log.append(lines) - position)

    def find(self, chunk: ChunkId, times: list[float]) -> Landed:
        """Times are compared because erasure rewrites users."""
        reader, count = self._log.open("", chunk.position), 0
        while count < len(times) and (found := reader.read(chunk.position + len(times))):
            for line in found.lines:
                if msgspec.json.decode(line).get("time") != times[count]:
                    return self._prefix(chunk.position, count)
                count += 1
        return self._prefix(chunk.position, count)

    def _prefix(self, position: int, count: int) -> Landed:
        rows = np.arange(count)
        return Landed(self._log.partition_at(position), rows, position + rows)


class _InTopic(Destination):
    """Others' records lie among a chunk's, so each message's key names its chunk and its row."""

    def __init__(self, topic: "KafkaLog", number: int) -> None:
        from recsys.logs.kafka_sender import BULK, KafkaSender

        self._topic, self._number = topic, number
        self._sender = KafkaSender(topic.topic, BULK | topic.config)

    @contextmanager
    def reserved(self) -> Iterator[int]:
        yield self._topic.present(self._number)[1].end

    def append(self, lines: bytes, chunk: ChunkId | None = None) -> Landed:
        from recsys.logs.control_topic import with_unique_keys

        messages = with_unique_keys(lines.split(b"\n")[:-1], chunk and _key(chunk))
        offsets = np.array([each.offset() for each in self._sender.send(messages, self._number)])
        return Landed(self._topic.present(self._number)[0], np.arange(len(offsets)), offsets)

    def find(self, chunk: ChunkId, times: list[float]) -> Landed:
        from recsys.logs.kafka_consumer import PartitionConsumer

        (partition, extent), key = self._topic.present(self._number), f"{_key(chunk)} ".encode()
        if chunk.position < extent.first:
            log.warning("Kafka has deleted the end of a killed import; its rows may count twice")
        found: dict[int, int] = {}
        start, config = max(chunk.position, extent.first), self._topic.consumer_config()
        with closing(PartitionConsumer(config, self._topic.topic, self._number, start)) as consumer:
            for message in consumer.until(min(extent.end, chunk.position + _MOST_BETWEEN)):
                if (message.key() or b"").startswith(key):
                    found[int(message.key().removeprefix(key))] = message.offset()
                    if len(found) == len(times):
                        break
        return Landed(partition, np.array([*found], int), np.array([*found.values()], int))

    def close(self) -> None:
        self._topic.close()


def _key(chunk: ChunkId) -> str:
    return f"import-{chunk.position}-{chunk.id}"
