"""The interface that Kafka topics, log files, our own log and the archive share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from recsys.errors import RecsysError
from recsys.events.chunks import Chunk

#: Small enough for a chunk's decoded rows to stay in the processor's cache.
CHUNK_BYTES = 1 << 18
CHUNK_RECORDS = 3000
NO_STOP = 1 << 53


class Extent(NamedTuple):
    """The offsets that a partition holds now: from `first` up to, but not including, `end`."""

    first: int
    end: int


def reach(ranges: Iterable[tuple[int, int]], offset: int) -> int:
    """How far these sorted ranges lead from an offset without a gap."""
    for first, end in ranges:
        if first <= offset < end:
            offset = end
    return offset


class Reader(ABC):
    """Reads one partition in order. Each chunk starts where the one before it ended."""

    @abstractmethod
    def read(self, stop: int) -> Chunk | None:
        """The next records below `stop`, or None if there are none now. Waits 10 ms at most."""

    def acknowledge(self, offset: int) -> None:
        """Called once everything below `offset` has been applied; Kafka commits it."""

    def close(self) -> None:
        """Close files and connections."""


class Log(ABC):
    """Partitions of records. A partition starts at offset 0, and its name is never used again."""

    #: Why the last `scan` may have missed something.
    problem: RecsysError | None = None

    @abstractmethod
    def scan(self) -> dict[str, Extent]: ...

    @abstractmethod
    def open(self, partition: str, offset: int) -> Reader: ...

    def uncommitted_ends(self) -> dict[str, int]:
        """Where partitions end with the records that an open transaction still holds back."""
        return {}

    def ranges(self, partition: str, extent: Extent) -> list[Extent]:
        """The parts of a partition's extent that can really be read. May take long."""
        return [extent]

    def may_start_late(self, partition: str) -> bool:
        """Whether a reader at the start may pass over the records that the log has deleted."""
        return False

    def reconcile(self, cursors: Mapping[str, int]) -> None:
        """Begin a new epoch if these cursors show that the log has gone back in time."""

    def close(self) -> None:
        """Close files and connections."""
