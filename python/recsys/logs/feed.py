"""Reading an input: from its live logs, and from the archive what those have lost."""

import logging
import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from typing import Any, Generic

from recsys.errors import LogError, MissingLogError, RecsysError, UnavailableError
from recsys.events.chunks import Chunk, Decoded, RowsT
from recsys.logs import partitions
from recsys.logs.archive import Archive
from recsys.logs.archive_reader import ArchivedChunk, ArchivedLog
from recsys.logs.control import ControlLog
from recsys.logs.inputs import Input
from recsys.logs.log import NO_STOP, Extent, Log, Reader, reach
from recsys.settings import Settings

log = logging.getLogger("recsys")

#: How long a run with FOLLOW=false waits for a server.
OUTAGE_WAIT_SECONDS = 30


class Feed(Generic[RowsT]):
    """An open input. What a live log has lost, it reads from the archive."""

    def __init__(self, source: Input[RowsT], settings: Settings, group: str = "reader") -> None:
        self.source = source
        self.settings = settings
        self.archive = Archive(source.name, settings)
        self.archived_log = ArchivedLog(source, settings)
        self.archived: dict[str, Extent] = {}
        self.live: dict[str, tuple[Log, Extent]] = {}
        self._logs = source.logs(source.name, settings, group)
        self.control = ControlLog(settings)
        self._scanned = False
        self._archive_problem: UnavailableError | None = None

    def scan(self) -> dict[str, int]:
        """Return each partition's end offset."""
        if not self._scanned and self._scan_archive():
            self.reconcile(())
        live = {name: (each, extent) for each in self._logs for name, extent in each.scan().items()}
        if self.live.keys() - live.keys():
            self._scan_archive()
        self.live = live
        ends = {name: extent.end for name, extent in self.archived.items()}
        ends |= {name: max(e.end, ends.get(name, 0)) for name, (_, e) in live.items()}
        # An epoch without records must not count as lag, or hold the watermark back.
        return {name: end if end > partitions.start(name) else 0 for name, end in ends.items()}

    def _scan_archive(self) -> bool:
        try:
            self.archived, self._archive_problem = self.archive.scan(), None
        except UnavailableError as error:
            self._archive_problem = error
        self._scanned = not self._archive_problem
        return self._scanned

    def scan_written(self) -> dict[str, int]:
        """`scan`, counting also the records that cannot be read until a transaction ends."""
        ends = self.scan()
        for each in self._logs:
            for name, end in each.uncommitted_ends().items():
                if end > max(ends.get(name, 0), partitions.start(name)):
                    ends[name] = end
        return ends

    @property
    def problem(self) -> RecsysError | None:
        """Why the last scan may have missed something."""
        return next((each.problem for each in self._logs if each.problem), self._archive_problem)

    def scan_whole(self) -> dict[str, int]:
        """`scan`, for a reader that must miss nothing: waits for a server, or raises."""
        deadline, warned = time.monotonic() + OUTAGE_WAIT_SECONDS, False
        while True:
            ends, problem = self.scan(), self.problem
            if isinstance(problem, UnavailableError) and time.monotonic() < deadline:
                if not warned:
                    log.warning("%s; waiting up to %d s", problem, OUTAGE_WAIT_SECONDS)
                warned = True
                time.sleep(0.1)
            elif isinstance(problem, MissingLogError) and self._archive_has_lost_partitions():
                log.warning("%s; reading its archive", problem)
                return ends
            elif problem:
                raise problem
            else:
                return ends

    def reconcile(self, cursors: Iterable[Mapping[str, int]]) -> None:
        """Let the logs compare their ends with what jobs and the archive have read."""
        furthest = {name: extent.end for name, extent in self.archived.items()}
        for each in cursors:
            furthest |= {name: max(at, furthest.get(name, 0)) for name, at in each.items()}
        for live in self._logs:
            live.reconcile(furthest)

    def readable_ranges(self, partition: str) -> list[Extent]:
        """What the live log, as of the last scan, and the archive hold. They may overlap."""
        live, extent = self.live.get(partition, (None, Extent(0, 0)))
        held = live.ranges(partition, extent) if live else []
        parts = self.archive.parts(partition).get(partition, ())
        return sorted([*held, *(Extent(part.start, part.end) for part in parts)])

    def replayable_end(self, partition: str) -> int:
        """How far the partition can be read from its start without a gap."""
        return reach(self.readable_ranges(partition), partitions.start(partition))

    def _archive_has_lost_partitions(self) -> bool:
        gone = self.archived.keys() - self.live.keys()
        return not all(partitions.is_of("own", name) for name in gone)

    def open(self, partition: str, offset: int) -> "FeedReader":
        return FeedReader(self, partition, offset)

    def live_chunks(self, partition: str, start: int, end: int) -> Iterator[Chunk]:
        """What the live log held of a range at the last scan, up to any gap."""
        live, extent = self.live.get(partition, (None, Extent(0, 0)))
        start, end = max(start, extent.first), min(end, extent.end)
        if live and start < end:
            with closing(live.open(partition, start)) as reader:
                deadline = time.monotonic() + OUTAGE_WAIT_SECONDS
                while start < end:
                    if chunk := reader.read(end):
                        yield chunk
                        start, deadline = chunk.end, time.monotonic() + OUTAGE_WAIT_SECONDS
                    elif not partitions.is_of("kafka", partition):
                        return
                    elif time.monotonic() > deadline:
                        raise live.problem or UnavailableError(f"Kafka sends none of {partition}")
                    else:
                        time.sleep(0.002)

    def decode(self, partition: str, chunk: Chunk) -> Decoded[RowsT]:
        decoded = self.source.decode(chunk, self.settings)
        if isinstance(chunk, ArchivedChunk):
            chunk.complete(decoded)
        else:
            decoded.chunk = chunk
        return self.control.rewrite(partition, decoded)

    def close(self) -> None:
        for each in self._logs:
            each.close()


class FeedReader(Reader):
    def __init__(self, feed: Feed[Any], partition: str, offset: int) -> None:
        self._feed = feed
        self._partition = partition
        self._start = partitions.start(partition)
        self.offset = offset
        #: Whether the last read returned records.
        self.flowing = False
        self._buffered: Chunk | None = None
        self._log: Log | None = None
        self._reader: Reader | None = None
        #: Up to where Kafka stands in for an archive that is away, and where it last could not.
        self._standing_in_until, self._gap = 0, -1

    def read(self, stop: int, most: int = NO_STOP) -> Chunk | None:
        """As `Reader.read`, with no more than `most` records unless they share an offset."""
        if self.offset >= stop:
            return None
        if not self._buffered or self._buffered.end <= self.offset:
            self._buffered = None  # So that the next records take its memory, which is in cache.
            self._buffered = self._next_chunk(stop)
        chunk, self.flowing = self._buffered, self._buffered is not None
        if chunk and (chunk.count > most or chunk.start < self.offset or chunk.end > stop):
            offsets = chunk.offsets()
            first = bisect_left(offsets, self.offset)
            cut = max(first + most, bisect_right(offsets, self.offset))
            chunk = chunk.between(self.offset, int(min(stop, chunk.end, *offsets[cut : cut + 1])))
        if chunk:
            self.offset = chunk.end
        return chunk

    def _next_chunk(self, stop: int) -> Chunk | None:
        """While the archive's store is away, Kafka serves for as long as it skips no offset."""
        try:
            chunk = (self._reader and self._reader.read(stop)) or self._switch_log(stop)
        except UnavailableError:
            live, extent = self._feed.live.get(self._partition, (None, Extent(0, 0)))
            held = extent.first <= self.offset < extent.end and self.offset != self._gap
            archived = self._log is self._feed.archived_log
            if not (archived and held and partitions.is_of("kafka", self._partition)):
                raise
            self._standing_in_until = extent.end
            chunk = self._read_from(live, stop)
        unchecked = self.offset < self._standing_in_until
        if chunk and unchecked and chunk.count < chunk.end - chunk.start:
            self._standing_in_until, self._gap = 0, self.offset
            self.close()
            return None
        return chunk

    def _switch_log(self, stop: int) -> Chunk | None:
        """Read from whichever of the live log and the archive has the offset."""
        feed, name, offset = self._feed, self._partition, self.offset
        live, extent = feed.live.get(name, (None, Extent(0, 0)))
        end = max(extent.end, feed.archived.get(name, extent).end)
        if offset < self._start:
            return self._skip(min(self._start, stop)) if end > self._start else None
        if offset >= end:
            if self._log is feed.archived_log:  # Or each look for more would list the archive.
                self.close()
            return self._read_from(live, stop)
        # Our own log never makes a reader wait, so one that got nothing has met a missing segment.
        stuck = self._log is live and partitions.is_of("own", name)
        held = extent.first <= offset < extent.end and not stuck
        # Compaction takes records out of a topic without a trace, so there the archive goes first.
        if not held or (partitions.is_of("kafka", name) and self._log is not live):
            self.close()
            if chunk := self._read_from(feed.archived_log, stop):
                return chunk
        if held:
            return self._read_from(live, stop)
        later = (first for first, end in feed.readable_ranges(name) if end > offset)
        end = min(next(later, max(extent.end, offset)), stop)
        if end <= offset:
            return None
        late = live and offset == self._start and live.may_start_late(name)
        return self._skip(end) if late else self._lost(end)

    def _read_from(self, source: Log | None, stop: int) -> Chunk | None:
        if source is None or source is self._log:
            return None
        self.close()
        self._log, self._reader = source, source.open(self._partition, self.offset)
        return self._reader.read(stop)

    def _lost(self, end: int) -> Chunk:
        offsets = f"offsets {self.offset} to {end - 1} of {self._partition}"
        if partitions.is_of("kafka", self._partition):
            lost = f"Kafka deleted {offsets} unread"
        else:
            lost = f"{offsets} are in no log and no archive"
        if not self._feed.settings.stream.skip_expired:
            raise LogError(f"{lost}; set RECSYS_STREAM_SKIP_EXPIRED=true to carry on without them")
        log.warning("%s; carrying on without them", lost)
        return self._skip(end)

    def _skip(self, end: int) -> Chunk:
        self.close()
        return Chunk(self.offset, end, [], list)

    def acknowledge(self, offset: int) -> None:
        if self._reader:
            self._reader.acknowledge(offset)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._log = self._reader = None


def replay(
    source: Input[RowsT],
    settings: Settings,
    starts: Mapping[str, int] | None = None,
    stops: Mapping[str, list[int]] | None = None,
) -> Iterator[tuple[str, Chunk, Decoded[RowsT]]]:
    """Read an input once, outside any dataflow, up to its present end.

    With `stops`, read only those partitions, ending a chunk at each offset, up to the last one.
    """
    with closing(Feed(source, settings)) as feed:
        for partition, end in sorted(feed.scan_whole().items()):
            with closing(feed.open(partition, (starts or {}).get(partition, 0))) as reader:
                for stop in [end] if stops is None else sorted(stops.get(partition, ())):
                    for chunk in _chunks(feed, partition, reader, stop):
                        yield partition, chunk, feed.decode(partition, chunk)


def _chunks(feed: Feed[Any], partition: str, reader: FeedReader, stop: int) -> Iterator[Chunk]:
    while reader.offset < stop:
        waited = 0
        while not (chunk := reader.read(stop)):
            waited += 1
            time.sleep(0.002)
            if waited % 500 == 0 and feed.scan_whole().get(partition, 0) <= reader.offset:
                return
        yield chunk
