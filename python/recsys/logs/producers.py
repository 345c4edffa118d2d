"""Where posted records go: the topics of `events` and `control`, or else our own log."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Generic, TypeVar

import msgspec

from recsys.errors import RecsysError, UnavailableError
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.logs.control import ControlLog
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from recsys.settings.sharing import KAFKA

RecordT = TypeVar("RecordT", bound=Event | Item)
#: Partition number -> the offset after the last record that was appended there.
Receipt = dict[int, int]

#: How long `problem` reports a failed append. An unready server gets no next one to clear it.
_UNHEALTHY_SECONDS = 10
#: A data folder without room for this many bytes counts as full.
_PROBE_BYTES = 64 << 10


class Producer(ABC, Generic[RecordT]):
    """Safe to share between threads."""

    @abstractmethod
    def append(self, records: Sequence[RecordT]) -> Receipt:
        """Returns once all are durable. After an UnavailableError, some of them may be."""

    @abstractmethod
    def ends(self, receipt: Receipt) -> dict[str, int] | None:
        """Key the receipt by partition name, as cursors are. None until all names are known."""

    @abstractmethod
    def problem(self) -> RecsysError | None:
        """Why an append would probably fail now."""

    def close(self) -> None:
        """Close connections."""


def events_producer(settings: Settings) -> Producer[Event]:
    if settings.events and settings.events.startswith(KAFKA):
        from recsys.logs.kafka_producer import KafkaEventsProducer

        return KafkaEventsProducer(settings.events, settings)
    return _EventsProducer(settings)


def edits_producer(settings: Settings) -> Producer[Item]:
    if settings.control:
        from recsys.logs.kafka_producer import KafkaEditsProducer

        return KafkaEditsProducer(settings)
    return OwnLogProducer(settings.home, "articles")


class OwnLogProducer(Producer[RecordT]):
    def __init__(self, home: Path, name: str) -> None:
        self._log = OwnLog(home, name)
        self._failure: tuple[RecsysError | None, float] = (None, 0)
        # Dataflows look for new logs once a second; the first post should not wait for that.
        with suppress(OSError), self._log.locked():
            pass

    def append(self, records: Sequence[RecordT]) -> Receipt:
        try:
            end = self._write(records)
        except OSError as error:
            failure = _unwritable(error)
            self._failure = (failure, time.monotonic() + _UNHEALTHY_SECONDS)
            raise failure from None
        self._failure = (None, 0)
        return {0: end}

    def _write(self, records: Sequence[RecordT]) -> int:
        return self._log.append(msgspec.json.Encoder().encode_lines(records))

    def ends(self, receipt: Receipt) -> dict[str, int] | None:
        return {partition: receipt[0]} if (partition := self._log.partition) else None

    def problem(self) -> RecsysError | None:
        failure, until = self._failure
        if time.monotonic() < until:
            return failure
        try:
            with TemporaryFile(dir=self._log.folder) as probe:
                probe.write(bytes(_PROBE_BYTES))
        except OSError as error:
            return _unwritable(error)
        return None


def _unwritable(error: OSError) -> UnavailableError:
    return UnavailableError(f"the data folder cannot be written: {error.strerror}")


class _EventsProducer(OwnLogProducer[Event]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.home, "events")
        self._control = ControlLog(settings)

    def _write(self, records: Sequence[Event]) -> int:
        with self._log.locked():  # An erasure takes this lock before it searches the log.
            return super()._write(list(self._control.before_logging(records)))
