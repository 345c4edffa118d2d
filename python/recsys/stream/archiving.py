"""The end of the job that keeps an input's history."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import bytewax.operators as op
import numpy as np
import pyarrow as pa
from bytewax.dataflow import Dataflow, Stream, operator

from recsys.errors import RecsysError, UnavailableError
from recsys.events.chunks import Decoded, RowsT
from recsys.events.columns import Events
from recsys.logs.archive import Archive
from recsys.logs.archive_tables import RAW_SCHEMA, raw_table, to_table
from recsys.logs.archiving import FLUSH_SECONDS, ArchiveWriter
from recsys.logs.inputs import Input
from recsys.settings import Settings
from recsys.stream.batches import Batch, Span
from recsys.stream.operators import fold, read_decoded, transform
from recsys.stream.process import exit_on_error, retry_archive_write, warn_throttled
from recsys.stream.targets import JobSink, Target

#: Given an input and the settings, makes the call that applies retention to that input.
RetentionFactory = Callable[[Input[Any], Settings], Callable[[], None]]
#: The most chunks of folded events in one batch.
_MOST_CHUNKS = 8


@operator
def archived(
    step_id: str, flow: Dataflow, source: Input[RowsT], retention: RetentionFactory
) -> Stream[Batch[RowsT]]:
    """Like `read`, and adds each record to the archive exactly once."""

    def add(tables: list[Any], piece: _Piece) -> None:
        if not tables or piece.raw:
            offsets: Any = np.concatenate(piece.offsets)
            raw = pa.concat_tables(piece.raw or [RAW_SCHEMA.empty_table()])
            tables.append((to_table(source.record, Decoded(piece.rows, lambda: offsets)), raw))

    decoded = read_decoded("read", flow, source)
    pieces = op.flat_map("pieces", decoded, partial(_gather, step_id))
    tables = fold("tables", pieces, list[Any], add, lambda t: t)
    op.output("files", tables, _ArchiveSink(source, retention))
    return transform("rows", pieces, lambda piece: piece.rows)


class _Piece(NamedTuple):
    """The rows of some chunks in a row, with each chunk's offsets and raw text."""

    rows: Any
    offsets: list[Any]
    raw: list[Any]


def _gather(step_id: str, batch: Batch[Decoded[Any]]) -> Iterator[Batch[_Piece]]:
    """Fold events into lists, which pays since the archive converts every column.

    A chunk then has a fraction of its lines, so several make a batch for the jobs that follow.
    """
    decoded, span = batch.rows, batch.span
    rows = decoded.rows.folded() if isinstance(decoded.rows, Events) else decoded.rows
    raw = [raw_table(decoded)] if decoded.chunk and decoded.chunk.count else []
    piece = _Piece(rows, [np.asarray(decoded.offsets(), np.int64)], raw)
    if held := span.states.pop(step_id, None):
        if raw and (both := held.rows.followed_by(rows)) is not None:
            piece = _Piece(both, held.offsets + piece.offsets, held.raw + raw)
        else:
            yield Batch(span, held, last=False)
    if rows is not decoded.rows and not batch.last and len(piece.offsets) < _MOST_CHUNKS:
        span.states[step_id] = piece
    else:
        yield batch.holding(piece)


class _ArchiveSink(JobSink[list[Any]]):
    def __init__(self, source: Input[Any], retention: RetentionFactory) -> None:
        super().__init__(f"{source.name}-archive")
        self._source, self._retention = source, retention

    def create(self, settings: Settings, flow: str, inputs: tuple[str, ...]) -> Target[list[Any]]:
        return _ArchiveTarget(self._source, settings, self._retention(self._source, settings))


class _ArchiveTarget(Target[list[Any]]):
    def __init__(self, source: Input[Any], settings: Settings, retain: Callable[[], None]) -> None:
        self._source, self._settings = source, settings
        #: None while the store is away. The source then comes back to the next writer's cursor.
        self._writer: ArchiveWriter | None = None
        self._may_lag = settings.follow and not Archive(source.name, settings).local
        self._follow = settings.follow
        self._retain = retain
        self._closed = threading.Event()
        #: A run that ends decodes its next span while this thread writes a file.
        self._thread = ThreadPoolExecutor(1, "archive")
        self._writing: Future[None] | None = None
        if self._follow:
            # A pass may rewrite many files, which must not hold up the other jobs.
            pause = min(max(settings.retention.log_minutes * 15, 2), 60)
            threading.Thread(target=self._keep_retaining, args=[pause], daemon=True).start()

    def _keep_retaining(self, pause: float) -> None:
        while not self._closed.wait(pause):
            self._try_retaining()

    def _try_retaining(self) -> None:
        try:
            self._retain()
        except (RecsysError, OSError) as error:
            warn_throttled("retention", f"old records are kept for now: {error}")

    def cursors(self) -> Sequence[Mapping[str, int]]:
        self._finish()
        with self._through_outage():
            self._writer = self._writer or ArchiveWriter(self._source, self._settings)
        return [self._writer.cursor] if self._writer else []

    @contextmanager
    def _through_outage(self) -> Iterator[None]:
        """Let the other jobs go on while a remote store is away."""
        try:
            yield
        except UnavailableError as error:
            if not self._may_lag:
                raise
            warn_throttled("archive", f"{error}; the archive will catch up")
            if self._writer and self._writer.full:
                self._writer = None

    def apply(self, span: Span, rows: list[Any]) -> None:
        self._finish()
        if self._follow:
            self._add(span, rows)
        else:
            self._writing = self._thread.submit(self._add, span, rows)

    def _finish(self) -> None:
        if self._writing:
            self._writing.result()

    def _add(self, span: Span, rows: list[Any]) -> None:
        if not (writer := self._writer):
            return
        if span.partition:
            tables, raw = zip(*rows, strict=True)
            writer.add(span.partition, span.start, span.end, [*tables], raw)
        self._flush(0 if writer.full else FLUSH_SECONDS)
        span.applied([writer.cursor.get(span.partition, 0)])

    def _flush(self, older_than: float) -> None:
        if (writer := self._writer) and self._may_lag:
            with self._through_outage():
                writer.flush(older_than)
        elif writer:
            retry_archive_write(lambda: writer.flush(older_than), self._follow)

    def close(self) -> None:
        with exit_on_error(), self._thread:
            self._finish()
            self._flush(0)
        self._closed.set()
        if not self._follow:
            self._try_retaining()
