"""Sources read whole into memory."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import pyarrow as pa

from recsys.errors import InputError
from recsys.tables.layout import Header
from recsys.tables.reading import naming, open_table
from recsys.tables.sources import Source, expand
from recsys.tables.table import ImportStats, UnsuitableError

Rows = TypeVar("Rows")
log = logging.getLogger(__name__)


def read_table(source: str) -> pa.Table:
    """Any table, with its own column names. Delimited files give text; others keep their types."""

    def parts(source: Source, stats: ImportStats) -> Iterator[pa.Table]:
        table = open_table(source, "utf-8", Header(lambda _: 0))
        wanted = [index for index, name in enumerate(table.names) if name]
        names = [table.names[index] for index in wanted]
        yield pa.table([pa.nulls(0)] * len(names), names)
        for batch in table.scan(wanted, stats) if wanted else ():
            yield pa.table(batch.columns, names)

    try:
        return pa.concat_tables(read_all([source], parts), promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"a column changes its type from row to row: {error}") from None


def read_all(
    texts: Sequence[str], read: Callable[[Source, ImportStats], Iterator[Rows]]
) -> list[Rows]:
    batches: list[Rows] = []
    for source in (source for text in texts for source in expand(text)):
        stats = ImportStats()
        try:
            with naming(source):
                batches += read(source, stats)
        except UnsuitableError:
            if source.named:
                raise
        for rejected in stats.rejected:
            log.warning("%s: %s", source.name, rejected)
    return batches
