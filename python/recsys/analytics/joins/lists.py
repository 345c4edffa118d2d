"""Records that hold a list, such as the items of one exposure. See `Join.listed`.

In the joined log, the values of a left record that have no partner and repeat nothing stay together
in one row: its listed column is null, LIST has the values, and SIZE their number. Every other row
has one value in the listed column, and nulls in those two.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from recsys.analytics.arrays import Indices, coded
from recsys.store.constants import VALUE
from recsys.store.packing import single

LIST, SIZE = pa.field("list", pa.list_(pa.string())), pa.field("size", pa.int32())
Flags = NDArray[np.bool_]


class Values:
    """The values of records' lists, and which of them a join's rule has to see.

    `key` is each record's. The rule sees the values that occur twice under a key, once of them in
    a record that is `changing`; and all those of records that are `always` seen.
    """

    def __init__(self, lists: Any, key: Indices, changing: Flags, always: Flags) -> None:
        split = pc.split_pattern(lists.view(pa.binary()), VALUE)
        self._values = split.values.view(pa.string())
        self._starts, self._sizes = split.offsets.to_numpy()[:-1], np.diff(split.offsets)
        codes, distinct = coded(self._values)
        pair = np.repeat(key * len(distinct), self._sizes) + codes
        order = pair.argsort()
        twice, seen = np.flatnonzero(np.diff(pair[order]) == 0), np.repeat(always, self._sizes)
        seen[order[twice]] = seen[order[twice + 1]] = True
        places = np.flatnonzero(seen)
        record = np.repeat(np.arange(len(key), dtype=np.int32), self._sizes)[places]
        pair = coded(pair[places])[0]
        wanted = np.bincount(pair, changing[record], 1)[pair] > 0
        self._places = places[wanted]
        #: For each value that the rule sees: its record, and a number for its key and value.
        self.record, self.key = record[wanted].astype(np.int64), pair[wanted]

    def column(self, seen: Indices) -> Any:
        """These values among those that the rule sees, and null for a negative index."""
        return self._values.take(pa.array(np.append(self._places, 0)[seen], mask=seen < 0))

    def rest(self, records: Flags, taken: Flags) -> tuple[Indices, Indices, Any]:
        """Of these records, those with values besides the `taken`; how many; and the values."""
        kept = np.repeat(records, self._sizes)
        kept[self._places[taken]] = False
        sizes = np.add.reduceat(kept, self._starts, dtype=np.int64)
        return np.flatnonzero(sizes), sizes[sizes > 0], self._values.filter(kept)


def with_lists(table: Any, sizes: Indices, values: Any) -> Any:
    """Give each row of a joined log this many of the values. With none, it is no list."""
    bounds, absent = np.append(0, np.cumsum(sizes)).astype(np.int32), sizes == 0
    lists = pa.ListArray.from_arrays(bounds, values, mask=pa.array(absent))
    table = table.append_column(LIST, lists)
    return table.append_column(SIZE, pa.array(sizes, SIZE.type, mask=absent))


def sizes_of(table: Any) -> NDArray[np.int32]:
    """How many rows each row of a joined log stands for."""
    return np.asarray(table[SIZE.name].fill_null(pa.scalar(1, SIZE.type)))


def by_value(table: Any, listed: str) -> Any:
    """Rows of a joined log, with a row for each value of each list."""
    if table[SIZE.name].null_count == len(table):
        return table
    lists, rows = single(table[LIST.name]), np.repeat(np.arange(len(table)), sizes_of(table))
    table = table.drop_columns([LIST.name, SIZE.name]).take(rows)
    column = single(table[listed])
    column = pc.replace_with_mask(column, column.is_null(), lists.flatten())
    return table.set_column(table.column_names.index(listed), listed, column)
