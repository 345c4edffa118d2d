"""The popular list's counts in memory. A day is read when first asked for, and then followed."""

import threading
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from recsys.kernels import union
from recsys.serve.state.item_rows import NO_ROWS, ItemRows, Numbers, Rows, grown
from recsys.serve.state.ranking_state import RankingState
from recsys.settings.placements import POPULAR_DAYS
from recsys.store import Store, popular
from recsys.store.popular import NO_ENTRY, Counts, EntryId

#: The most counted items of a window, which answer any request that is not narrowly filtered.
_LEADERS = 3000
_WINDOWS = 16
#: Cells or ids that are taken in at once, while other threads wait.
_STEP = 1000
#: A day is read anew when its changes outnumber its counts by this many.
_WORN = 1_000_000


@dataclass
class _Day:
    """Cells by number, and their amounts. A cell comes again for each change to it."""

    entry: EntryId
    limit: int
    cells: "array[int]" = field(default_factory=lambda: array("i"))
    amounts: "array[int]" = field(default_factory=lambda: array("i"))


@dataclass
class Window:
    """The totals of some actions over some days, by the rows of `DailyCounts.items`."""

    counts_action: Callable[[str], bool]
    totals: Numbers
    #: The `_LEADERS` rows with the highest totals, best first.
    leaders: Rows


class DailyCounts:
    """Hold `lock` for any call, and take it before the lock of the ranking state."""

    def __init__(self, store: Store, uncounted: frozenset[str]) -> None:
        """The `uncounted` actions count only when they are asked for by name."""
        self.lock = threading.Lock()
        #: A numbering of its own, since the ranking state's changes whenever that is reloaded.
        self.items = ItemRows()
        self._store, self._uncounted = store, uncounted
        self._position = NO_ENTRY
        self._days: dict[int, _Day] = {}
        self._windows: dict[tuple[range, str | None], Window] = {}
        self._cells: dict[str, int] = {}
        self._actions: dict[str, int] = {}
        #: By cell number.
        self._cell_action, self._cell_item = array("i"), array("i")
        self._state_items: ItemRows | None = None
        self._state_rows = NO_ROWS
        #: The ranking state has every item below this row.
        self._added = 0

    def catch_up(self, days: range, pause: Callable[[], None]) -> None:
        """Bring these days up to date with Redis. `pause` is called while whole days are read."""
        if found := popular.changes_after(self._store, self._position):
            changes, self._position = found
            for change in changes:
                if (day := self._days.get(change.day)) and change.entry > day.entry:
                    self._add(day, change)
            stale = [number for number, day in self._days.items() if len(day.cells) > day.limit]
        else:
            self._position, entries = popular.last_entries(self._store, self._days)
            held = zip(self._days.items(), entries, strict=True)
            stale = [number for (number, day), entry in held if day.entry != entry]
        for number in [*stale, *(n for n in self._days if n < days.stop - POPULAR_DAYS)]:
            self._days.pop(number, None)
            self._windows = {key: w for key, w in self._windows.items() if number not in key[0]}
        for number in days:
            if number not in self._days:
                counts = popular.read_day(self._store, number)
                self._days[number] = _Day(NO_ENTRY, len(counts.cells) + _WORN)
                for start in range(0, len(counts.cells) or 1, _STEP):
                    step = slice(start, start + _STEP)
                    part = Counts(number, counts.entry, counts.cells[step], counts.amounts[step])
                    self._add(self._days[number], part)
                    pause()

    def window(self, days: range, action: str | None) -> Window | None:
        """None if one of the days has not been read."""
        window = self._windows.pop((days, action), None)
        if window is None:
            if not all(map(self._days.__contains__, days)):
                return None
            window = Window(
                lambda name: name == action if action else name not in self._uncounted,
                np.zeros(0),
                NO_ROWS,
            )
            by_cell = np.zeros(len(self._cells))
            for day in map(self._days.__getitem__, days):
                np.add.at(by_cell, np.asarray(day.cells), np.asarray(day.amounts, np.float64))
            cells = np.flatnonzero(by_cell)
            self._count(window, cells, by_cell.take(cells))
            if len(self._windows) >= _WINDOWS:
                del self._windows[next(iter(self._windows))]
        self._windows[days, action] = window  # The last used goes last.
        return window

    def find_in(self, state: RankingState) -> None:
        """Most of `rows_in`, which needs no lock of the ranking state, so that no list waits."""
        if state.items is not self._state_items:
            self._state_items, self._state_rows, self._added = state.items, np.zeros(1, np.intp), 1
        ids = self.items.ids
        if starts := range(len(self._state_rows), len(ids), _STEP):
            found = [state.items.find(ids[start : start + _STEP]) for start in starts]
            self._state_rows = np.concatenate([self._state_rows, *found])

    def rows_in(self, state: RankingState) -> Rows:
        """Each item's row in the ranking state, which gains the items that it lacks."""
        self.find_in(state)
        if self._added < len(rows := self._state_rows):
            lacking = self._added + np.flatnonzero(rows[self._added :] == 0)
            rows[lacking] = state.add([self.items.ids[row] for row in lacking.tolist()])
            self._added = len(rows)
        return rows

    def _add(self, day: _Day, counts: Counts) -> None:
        cells = self._numbers(counts.cells)
        day.entry = counts.entry
        day.cells.frombytes(cells.astype(np.intc).tobytes())
        day.amounts.frombytes(counts.amounts.astype(np.intc).tobytes())
        for (days, _), window in self._windows.items():
            if counts.day in days:
                self._count(window, cells, counts.amounts.astype(np.float64))

    def _count(self, window: Window, cells: Rows, amounts: Numbers) -> None:
        counted = np.array(list(map(window.counts_action, self._actions)), bool)
        wanted = counted.take(np.asarray(self._cell_action).take(cells))
        rows = np.asarray(self._cell_item).take(cells[wanted]).astype(np.intp)
        window.totals = grown(window.totals, len(self.items.tie_breaker), 0)
        np.add.at(window.totals, rows, amounts[wanted])
        # Totals only rise, so no other item can have joined the leaders.
        rows = union([window.leaders, rows])
        window.leaders = rows.take(self.items.best(rows, window.totals.take(rows), _LEADERS))

    def _numbers(self, cells: list[str]) -> Rows:
        if new := [cell for cell in cells if cell not in self._cells]:
            self._cells.update((cell, n) for n, cell in enumerate(new, len(self._cells)))
            actions, items = zip(*map(popular.split_cell, new), strict=True)
            known = self._actions
            self._cell_action.extend([known.setdefault(name, len(known)) for name in actions])
            self._cell_item.extend(self.items.add(items).tolist())
        return np.fromiter(map(self._cells.__getitem__, cells), np.intp, len(cells))
