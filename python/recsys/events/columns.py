"""Many events as columns, each built only when a job asks for it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, tzinfo
from functools import cached_property
from itertools import chain, compress, pairwise, repeat
from operator import attrgetter, ne
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from recsys.events.actions import CLICK, EXPOSURE
from recsys.events.forms import Flat, Trace, optional_text, read_time, shown_items
from recsys.events.records import DEFAULT_CHANNEL, NUMERIC_FIELDS, OPTIONAL_FIELDS, Event
from recsys.events.times import parse_times


class _Channels(dict[Any, str]):
    """Few channels repeat often, so looking one up beats converting it."""

    def __missing__(self, written: str | int | None) -> str:
        return self.setdefault(written, optional_text(written) or DEFAULT_CHANNEL)


def _is_empty(column: list[Any]) -> bool:
    return column[:1] == [None] and column.count(None) == len(column)


def _optional(column: list[Any]) -> list[str | None]:
    if _is_empty(column):
        return column
    kinds = set(map(type, column))
    as_read = kinds <= {str, type(None)} and (str not in kinds or "" not in column)
    return column if as_read else list(map(optional_text, column))


class Events:
    """Events in log order, with a column for each field of `Event`. Do not change a column.

    An exposure is one row for each item shown. Iterating gives `Event`s, and is slower.
    """

    def __init__(self, lines: Sequence[Any] = (), zone: tzinfo = UTC) -> None:
        self._lines = lines
        self._zone = zone
        self._arrays: dict[str, Any] = {}

    def __len__(self) -> int:
        return len(self._lines)

    def __iter__(self) -> Iterator[Event]:
        columns = [getattr(self, name) for name in Event.__struct_fields__]
        columns[Event.__struct_fields__.index("time")] = self.time.tolist()
        return map(Event, *columns)

    def __getattr__(self, name: str) -> list[Any]:
        """The column of an optional field, which is then kept as an attribute."""
        if name not in OPTIONAL_FIELDS:
            raise AttributeError(name)
        column = self._optional_column(name)
        setattr(self, name, column)
        return column

    def _optional_column(self, name: str) -> list[Any]:
        if name == "value":  # Every sum reads it, and this takes half as long as `attrgetter`.
            return [e.value for e in self._lines]
        column = list(map(attrgetter(name), self._lines))
        return column if name in NUMERIC_FIELDS else _optional(column)

    def without(self, actions: Collection[str]) -> "Events":
        """The events with any other action. Filter first: it saves building columns."""
        return Events([e for e in self._lines if (e.action or CLICK) not in actions], self._zone)

    def only(self, actions: Collection[str]) -> "Events":
        return Events([e for e in self._lines if (e.action or CLICK) in actions], self._zone)

    def where(self, keep: Iterable[object]) -> "Events":
        """The events at which `keep` is true."""
        return Events(list(compress(self._lines, keep)), self._zone)

    def column(self, name: str) -> Any:
        """A column as an Arrow array, converted once for all the jobs that ask."""
        if name not in self._arrays:
            self._arrays[name] = self._convert(name)
        return self._arrays[name]

    def table(self, names: Sequence[str]) -> Any:
        """Some columns as an Arrow table. `id` brings `item`, since both identify a repeat."""
        import pyarrow as pa

        names = [*names, "item"] if "id" in names and "item" not in names else names
        return pa.table([self.column(name) for name in names], names)

    def lists(self, names: Sequence[str]) -> Any:
        """Like `table`, with a row for each log line, in which `item` is a list."""
        import pyarrow as pa

        heads, bounds = self._as_lists()
        items = pa.ListArray.from_arrays(bounds.astype(np.int32), self.column("item"))
        return pa.table([items if name == "item" else heads.column(name) for name in names], names)

    def _as_lists(self) -> tuple["Events", NDArray[np.int64]]:
        """The lines with one row each, and the bounds of each line's rows."""
        return self, np.arange(len(self) + 1)

    def _line_items(self) -> list[list[Any]]:
        return [e.item if type(e.item) is list else [e.item] for e in self._lines]

    def folded(self) -> "Events":
        """The same rows, with each run of lines that differ only in `item` held as one list.

        That costs about half as much as decoding, and then each job handles a list once.
        """
        lines = self._lines
        if not lines or type(lines[0]) is not Flat:
            return self
        items = [line.item for line in lines]
        for line in lines:
            line.item = None
        starts = [0, *compress(range(1, len(lines)), map(ne, lines[1:], lines)), len(lines)]
        for line, item in zip(lines, items, strict=True):
            line.item = item
        if len(starts) > len(lines):
            return self
        heads = [
            lines[start] if end - start == 1 else replace(lines[start], item=items[start:end])
            for start, end in pairwise(starts)
        ]
        actions = {e.action or CLICK for e in heads if type(e.item) is list}
        return ListEvents(Events(heads, self._zone), actions)

    def _convert(self, name: str) -> Any:
        import pyarrow as pa

        values, kind = getattr(self, name), pa.float64() if name in NUMERIC_FIELDS else pa.string()
        if name in OPTIONAL_FIELDS and _is_empty(values):
            return pa.nulls(len(values), kind)
        return pa.array(values, kind)

    def last_lines(self, count: int) -> "Events":
        """The last log lines, good only for their `time`: one for each, whatever its rows."""
        return Events(self._lines[-count:], self._zone)

    def per_row(self, per_line: NDArray[Any]) -> NDArray[Any]:
        """Repeat each log line's value for each of its rows: an exposure line may have several."""
        return per_line

    @cached_property
    def user(self) -> list[str]:
        return [f"{e.user}" for e in self._lines]

    @cached_property
    def item(self) -> list[str]:
        return [f"{e.item}" for e in self._lines]

    @cached_property
    def time(self) -> NDArray[np.float64]:
        return parse_times([e.time for e in self._lines], self._zone)

    @cached_property
    def action(self) -> list[str]:
        return [e.action or CLICK for e in self._lines]

    @cached_property
    def channel(self) -> list[str]:
        channels = _Channels()
        return [channels[e.channel] for e in self._lines]

    @cached_property
    def has_ids(self) -> bool:
        return [e.id for e in self._lines].count(None) < len(self._lines) and any(self.id)


class TraceEvents(Events):
    """Events over click-trace lines. Exposures need `ListEvents` around them."""

    _lines: Sequence[Trace]

    def without(self, actions: Collection[str]) -> Events:
        return TraceEvents([e for e in self._lines if e.param.action not in actions], self._zone)

    def only(self, actions: Collection[str]) -> Events:
        return TraceEvents([e for e in self._lines if e.param.action in actions], self._zone)

    def where(self, keep: Iterable[object]) -> Events:
        return TraceEvents(list(compress(self._lines, keep)), self._zone)

    def _line_items(self) -> list[list[Any]]:
        params = (e.param for e in self._lines)
        return [shown_items(p.item) if p.action == EXPOSURE else [p.item] for p in params]

    @cached_property
    def user(self) -> list[str]:
        return [f"{e.param.user}" for e in self._lines]

    @cached_property
    def item(self) -> list[str]:
        return [f"{e.param.item}" for e in self._lines]

    @cached_property
    def action(self) -> list[str]:
        return [e.param.action for e in self._lines]

    def _optional_column(self, name: str) -> list[Any]:
        if name == "value":
            return [read_time(e.read_time) if e.read_time else None for e in self._lines]
        if name == "variant":
            return _optional([e.param.variant for e in self._lines])
        return [None] * len(self)

    @cached_property
    def has_ids(self) -> bool:
        return False


class ListEvents(Events):
    """Events over lines of which some hold a list of items, and stand for a row an item.

    `heads` has one row for each line. Only lines with one of the `listing` actions hold lists.
    """

    def __init__(self, heads: Events, listing: set[str]) -> None:
        super().__init__(heads._lines, heads._zone)
        self._heads, self._listing = heads, listing

    def __len__(self) -> int:
        return int(self._widths.sum())

    def without(self, actions: Collection[str]) -> Events:
        heads, listing = self._heads.without(actions), self._listing.difference(actions)
        return ListEvents(heads, listing) if listing else heads

    def only(self, actions: Collection[str]) -> Events:
        heads, listing = self._heads.only(actions), self._listing.intersection(actions)
        return ListEvents(heads, listing) if listing else heads

    def where(self, keep: Iterable[object]) -> Events:
        return Events(list(compress(self, keep)))

    def per_row(self, per_line: NDArray[Any]) -> NDArray[Any]:
        return np.repeat(per_line, self._widths)

    def _repeated(self, name: str) -> list[Any]:
        per_line = getattr(self._heads, name)
        return list(chain.from_iterable(map(repeat, per_line, self._widths.tolist())))

    _optional_column = _repeated

    def _convert(self, name: str) -> Any:
        import pyarrow as pa

        if name == "item":
            with suppress(TypeError):  # An id may be a number.
                return pa.array(list(chain.from_iterable(self._items)), pa.string())
            return super()._convert(name)
        column = self._heads.column(name)
        if column.null_count == len(column):
            return pa.nulls(len(self), column.type)
        return column.take(self._line_of_row)

    def _as_lists(self) -> tuple[Events, NDArray[np.int64]]:
        return self._heads, np.append(0, np.cumsum(self._widths))

    @cached_property
    def _line_of_row(self) -> Any:
        import pyarrow as pa

        return pa.array(self.per_row(np.arange(len(self._lines))))

    @cached_property
    def _items(self) -> list[list[Any]]:
        return self._heads._line_items()

    @cached_property
    def _widths(self) -> NDArray[np.int64]:
        return np.fromiter(map(len, self._items), np.int64, len(self._items))

    def folded(self) -> Events:
        return self

    def followed_by(self, more: Events) -> "ListEvents | None":
        """These rows and then the others, if both are lists in our own form."""
        if not isinstance(more, ListEvents) or {type(self._heads), type(more._heads)} != {Events}:
            return None
        heads = Events([*self._lines, *more._lines], self._zone)
        return ListEvents(heads, self._listing | more._listing)

    @cached_property
    def user(self) -> list[str]:
        return self._repeated("user")

    @cached_property
    def item(self) -> list[str]:
        return [f"{item}" for items in self._items for item in items]

    @cached_property
    def time(self) -> NDArray[np.float64]:
        return self.per_row(self._heads.time)

    @cached_property
    def action(self) -> list[str]:
        return self._repeated("action")

    @cached_property
    def channel(self) -> list[str]:
        return self._repeated("channel")

    @cached_property
    def has_ids(self) -> bool:
        return self._heads.has_ids
