"""A file that lists users, such as those to erase."""

from collections.abc import Iterator, Sequence

import pyarrow.compute as pc

from recsys.errors import InputError
from recsys.tables.cells import listed, scan
from recsys.tables.layout import UNIT, Header
from recsys.tables.names import EVENTS, Schema, find, plain
from recsys.tables.reading import open_table
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats
from recsys.tables.whole import read_all

_COLUMNS = Schema({"user": f"{EVENTS.fields['user']} users id", "email": EVENTS.fields["email"]})


def read_users(file: str, encoding: str = "utf-8") -> list[str]:
    """The distinct ids of a file with one on each line, or of a table with a column of users.

    They are read as an import of events reads them. A row that cannot be read is an error.
    """
    batches = read_all([file], lambda source, stats: _ids(source, encoding, stats))
    return list(dict.fromkeys(id for ids in batches for id in ids if id))


def _columns(names: Sequence[str]) -> dict[str, int]:
    return find(names, _COLUMNS, {})


def _known(row: Sequence[str]) -> int:
    """Somebody may be called `user`, but nobody `user_id`, so such a name counts twice."""
    names = [plain(row[index]) for index in _columns(row).values()]
    return len(names) + sum(len(name) > 3 and name.endswith("id") for name in names)


def _ids(source: Source, encoding: str, stats: ImportStats) -> Iterator[list[str | None]]:
    header = Header(_known, optional=True, in_values=("|", UNIT))
    table = open_table(source, encoding, header)
    if not table.names:
        return
    if not (found := _columns(table.present)) and len(table.present) > 1:
        raise InputError("it has several columns, and none is called user, user_id or email")
    for cells in scan(table, found or {"user": 0}, stats):
        cells.reject_totals("user", "email")
        yield listed(pc.coalesce(cells.ids("user"), pc.utf8_lower(cells.ids("email"))))
    if stats.rejected:
        raise InputError(stats.rejected[0])
