"""Many events as columns, each built only when a job asks for it."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, tzinfo
from functools import cached_property
from itertools import chain, compress, repeat
from operator import attrgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.events.actions import CLICK, EXPOSURE
from recsys.events.forms import Trace, optional_text, read_time, shown_items
from recsys.events.records import DEFAULT_CHANNEL, NUMERIC_FIELDS, OPTIONAL_FIELDS, Event
from recsys.events.times import parse_times


class _Channels(dict[Any, str]):
    """Few channels repeat often, so looking one up beats converting it."""

    def __missing__(self, written: str | int | None) -> str:
        return self.setdefault(written, optional_text(written) or DEFAULT_CHANNEL)


def _optional(column: list[Any]) -> list[str | None]:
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

    def _convert(self, name: str) -> Any:
        import pyarrow as pa

        return pa.array(
            getattr(self, name), pa.float64() if name in NUMERIC_FIELDS else pa.string()
        )

    def last_times(self, count: int) -> list[float]:
        """The times of the last log lines, without building the column."""
        times: list[float] = parse_times(
            [e.time for e in self._lines[-count:]], self._zone
        ).tolist()
        return times

    def per_row(self, per_line: Any) -> Any:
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
        return np.asarray(self.per_row(parse_times([e.time for e in self._lines], self._zone)))

    @cached_property
    def action(self) -> list[str]:
        return [e.action or CLICK for e in self._lines]

    @cached_property
    def channel(self) -> list[str]:
        channels = _Channels()
        return self.per_row([channels[e.channel] for e in self._lines])  # type: ignore[no-any-return]

    @cached_property
    def has_ids(self) -> bool:
        return any(self.id)


class TraceEvents(Events):
    """Events over click-trace lines, where one exposure stands for several rows."""

    _lines: Sequence[Trace]

    def __init__(self, lines: Sequence[Trace], zone: tzinfo, exposures: bool = True) -> None:
        super().__init__(lines, zone)
        self._exposures = exposures

    def __len__(self) -> int:
        return sum(self._widths) if self._exposures else len(self._lines)

    def without(self, actions: Collection[str]) -> Events:
        kept = [e for e in self._lines if e.param.action not in actions]
        return TraceEvents(kept, self._zone, self._exposures and EXPOSURE not in actions)

    def only(self, actions: Collection[str]) -> Events:
        kept = [e for e in self._lines if e.param.action in actions]
        return TraceEvents(kept, self._zone, self._exposures and EXPOSURE in actions)

    def where(self, keep: Iterable[object]) -> Events:
        if self._exposures:
            return Events(list(compress(self, keep)))
        return TraceEvents(list(compress(self._lines, keep)), self._zone, exposures=False)

    def per_row(self, per_line: Any) -> Any:
        if not self._exposures:
            return per_line
        if isinstance(per_line, np.ndarray):
            return np.repeat(per_line, self._widths)
        return list(chain.from_iterable(map(repeat, per_line, self._widths)))

    def _convert(self, name: str) -> Any:
        if not self._exposures or name in ("item", "time"):
            return super()._convert(name)
        return TraceEvents(self._lines, self._zone, False).column(name).take(self._line_of_row)

    @cached_property
    def _line_of_row(self) -> NDArray[np.int64]:
        return np.repeat(np.arange(len(self._lines)), self._widths)

    @cached_property
    def _items(self) -> list[list[Any]]:
        params = (e.param for e in self._lines)
        return [shown_items(p.item) if p.action == EXPOSURE else [p.item] for p in params]

    @cached_property
    def _widths(self) -> list[int]:
        return list(map(len, self._items))

    @cached_property
    def user(self) -> list[str]:
        return list(self.per_row([f"{e.param.user}" for e in self._lines]))

    @cached_property
    def item(self) -> list[str]:
        if self._exposures:
            return [f"{item}" for items in self._items for item in items]
        return [f"{e.param.item}" for e in self._lines]

    @cached_property
    def action(self) -> list[str]:
        return list(self.per_row([e.param.action for e in self._lines]))

    def _optional_column(self, name: str) -> list[Any]:
        if name == "value":
            values = [read_time(e.read_time) if e.read_time else None for e in self._lines]
            return list(self.per_row(values))
        if name == "variant":
            return list(self.per_row(_optional([e.param.variant for e in self._lines])))
        return [None] * len(self)

    @cached_property
    def has_ids(self) -> bool:
        return False
