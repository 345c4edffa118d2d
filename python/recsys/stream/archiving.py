"""The end of the job that keeps an input's history."""

from collections.abc import Mapping, Sequence
from typing import Any

import bytewax.operators as op
from bytewax.dataflow import Dataflow, Stream, operator

from recsys.events.chunks import Decoded, RowsT
from recsys.logs.archive_tables import raw_table, to_table
from recsys.logs.archiving import FLUSH_SECONDS, ArchiveWriter
from recsys.logs.inputs import Input
from recsys.settings import Settings
from recsys.stream.batches import Batch, Span
from recsys.stream.operators import fold, read_decoded, rows
from recsys.stream.process import exit_on_error, retry_archive_write
from recsys.stream.targets import JobSink, Target


@operator
def archived(step_id: str, flow: Dataflow, source: Input[RowsT]) -> Stream[Batch[RowsT]]:
    """Like `read`, and adds each record to the archive exactly once."""

    def add(tables: list[Any], decoded: Decoded[RowsT]) -> None:
        if not tables or (decoded.chunk and decoded.chunk.count):
            tables.append((to_table(source.record, decoded), raw_table(decoded)))

    up = read_decoded("read", flow, source)
    op.output("files", fold("tables", up, list[Any], add, lambda t: t), _ArchiveSink(source))
    return rows("rows", up)


class _ArchiveSink(JobSink[list[Any]]):
    def __init__(self, source: Input[Any]) -> None:
        super().__init__(f"{source.name}-archive")
        self._source = source

    def create(self, settings: Settings, flow: str, inputs: tuple[str, ...]) -> Target[list[Any]]:
        return _ArchiveTarget(self._source, settings)


class _ArchiveTarget(Target[list[Any]]):
    def __init__(self, source: Input[Any], settings: Settings) -> None:
        self._writer = ArchiveWriter(source, settings)
        self._follow = settings.follow

    def cursors(self) -> Sequence[Mapping[str, int]]:
        return [self._writer.cursor]

    def apply(self, span: Span, rows: list[Any]) -> None:
        if span.partition:
            tables, raw = zip(*rows, strict=True)
            self._writer.add(span.partition, span.start, span.end, [*tables], raw)
        self._flush(0 if self._writer.full else FLUSH_SECONDS)
        span.applied([self._writer.cursor.get(span.partition, 0)])

    def _flush(self, older_than: float) -> None:
        retry_archive_write(lambda: self._writer.flush(older_than), self._follow)

    def close(self) -> None:
        with exit_on_error():
            self._flush(0)
