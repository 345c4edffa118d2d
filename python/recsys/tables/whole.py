"""Sources read whole into memory, without importing them."""

import logging
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import pyarrow as pa

from recsys.errors import InputError
from recsys.events.records import Item
from recsys.settings import Settings
from recsys.tables.events import SCHEMA, event_batches
from recsys.tables.items import item_batches
from recsys.tables.layout import Header
from recsys.tables.names import plain
from recsys.tables.reading import naming, open_table
from recsys.tables.sources import Source, expand
from recsys.tables.table import Account, Hints, UnsuitableError

Rows = TypeVar("Rows")
_NO_HINTS = Hints()
log = logging.getLogger(__name__)


def read_events(sources: Sequence[str], settings: Settings, hints: Hints = _NO_HINTS) -> pa.Table:
    """`Event`'s columns, in the sources' order; `time` is null where they give none."""
    batches = _read(
        sources, lambda source, account: event_batches(source, settings, hints, account)
    )
    events = pa.Table.from_batches(batches, SCHEMA)
    if not len(events):
        raise InputError("the sources hold no events")
    return events


def read_items(sources: Sequence[str], settings: Settings, hints: Hints = _NO_HINTS) -> list[Item]:
    """One item for each row. A folder without a catalogue gives none."""
    batches = _read(sources, lambda source, account: item_batches(source, settings, hints, account))
    return [item for batch in batches for item in batch]


def read_table(source: str, columns: Sequence[str] = (), encoding: str = "utf-8") -> pa.Table:
    """Any table, with its own column names. Delimited files give text; the rest keep their types.

    `columns` are names that the header is known to hold, which helps to find it below a title.
    """
    header = Header(lambda row: len({*map(plain, columns)} & {*map(plain, row)}))

    def parts(source: Source, account: Account) -> Iterator[pa.Table]:
        table = open_table(source, encoding, header)
        wanted = [index for index, name in enumerate(table.names) if name]
        names = [table.names[index] for index in wanted]
        yield pa.table([pa.nulls(0)] * len(names), names)
        for batch in table.scan(wanted, account) if wanted else ():
            yield pa.table(batch.columns, names)

    try:
        return pa.concat_tables(_read([source], parts), promote_options="permissive")
    except pa.ArrowException as error:
        raise InputError(f"a column changes its type from row to row: {error}") from None


def _read(texts: Sequence[str], read: Callable[[Source, Account], Iterator[Rows]]) -> list[Rows]:
    batches: list[Rows] = []
    for source in (source for text in texts for source in expand(text)):
        account = Account()
        try:
            with naming(source):
                batches += read(source, account)
        except UnsuitableError:
            if source.named:
                raise
        for rejected in account.rejected:
            log.warning("%s: %s", source.name, rejected)
    return batches
