"""Looking rows up in a dimension, with the same answer on every replay.

Each row that is used goes into a history. When a row changes, its new version holds
from the latest event time that has been looked up so far. So a record meets the version of its own
time, whether it is read live, replayed after a crash, or retracted. A record from a fast clock
would hold every change back until its time, so the row that it met is logged for it alone.
"""

import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct, structs

from recsys.analytics.arrays import Indices, coded, firsts
from recsys.analytics.dimensions import sources
from recsys.analytics.dimensions.histories import history_names, open_history
from recsys.analytics.dimensions.items import ItemsDimension
from recsys.analytics.dimensions.sources import Row
from recsys.errors import InputError, RecsysError, SettingsError, UnavailableError
from recsys.events import clock
from recsys.settings import Settings
from recsys.store.constants import RECORD
from recsys.store.packing import as_bytes, joined, single

log = logging.getLogger("recsys")
_FAILURES = (RecsysError, pa.ArrowException)
_WARNING_SECONDS = 30


class _Version(Struct, frozen=True, array_like=True):
    key: Row
    #: Holds for event times after this; None for all.
    since: float | None
    #: When it was read from the source, so that a worker with an older copy does not undo a change.
    read_at: float
    row: Row | None
    #: If set, this row is for the records of exactly this time, and for no others.
    only_at: float | None = None
    #: The user from whose id the key was made, or "" if none. 0.1.0 did not say.
    user: str | None = None

    @property
    def users(self) -> set[str]:
        """The ids whose erasure takes this version with it."""
        return set(filter(None, self.key if self.user is None else [self.user]))


#: Stands in the place of an erased version, since a history keeps its number of lines.
_BLANK = _Version((), None, 0, None)
_VERSION = msgspec.json.Decoder(_Version)
_ENCODER = msgspec.json.Encoder()


class Lookup:
    """Some columns of a dimension by key. `history` names the record of the rows that were used."""

    def __init__(
        self, settings: Settings, history: str, name: str, keys: Sequence[str], wanted: Any
    ) -> None:
        self._settings, self._name, self._keys, self._wanted = settings, name, keys, wanted
        self._dimension = sources.declared(name, settings)
        self._catalogue = None
        if self._dimension is sources.CATALOGUE:
            if list(keys) != ["id"]:
                raise SettingsError(f"the dimension {name} can be joined only on its id")
            self._catalogue = ItemsDimension(settings)
        self._history = open_history(settings, history)
        self._versions: dict[Row, list[_Version]] = {}
        self._exceptions: dict[Row, dict[float, Row | None]] = {}
        self._last_times = np.zeros(0)
        self._current: dict[Row, Row | None] = {}
        self._read_at = self._tried_at = self._warned_at = -math.inf

    def columns(
        self, keys: Sequence[Any], times: Any, users: Any = None, record: bool = True
    ) -> list[Any]:
        """For each row, the wanted columns; null where the dimension has no such key.

        Give the column `users` if the keys depend on it, so that an erasure finds their rows.
        Without `record`, only the rows used before are consulted.
        """
        if not len(times):
            return [pa.array([], field.type) for field in self._wanted]
        codes, _ = coded(joined(list(map(as_bytes, keys)), null=RECORD))
        examples = [single(key).take(firsts(codes)).cast(pa.string()).to_pylist() for key in keys]
        distinct: list[Row] = list(zip(*examples, strict=True))
        if record:
            owners = [] if users is None else single(users).take(firsts(codes)).to_pylist()
            self._record(distinct, codes, times, dict(zip(distinct, owners, strict=False)))
        self._catch_up()
        histories = [self._versions.get(key, ()) for key in distinct]
        rows = [history[-1].row if history else None for history in histories]
        chosen, earliest = codes.copy(), times.min()
        for code, history in enumerate(histories):
            if len(history) > 1 and earliest <= (history[-1].since or 0):
                mine = np.flatnonzero(codes == code)
                changes = [version.since or 0 for version in history[1:]]
                chosen[mine] = len(rows) + np.searchsorted(changes, times[mine])
                rows += [version.row for version in history]
            if len(history) > 1 and (exceptions := self._exceptions.get(distinct[code])):
                for place in np.flatnonzero(codes == code).tolist():
                    if times[place] in exceptions:
                        chosen[place] = len(rows)
                        rows.append(exceptions[times[place]])
        return [
            pa.array([row and row[i] for row in rows], pa.string()).cast(field.type).take(chosen)
            for i, field in enumerate(self._wanted)
        ]

    def _record(
        self, distinct: list[Row], codes: Indices, times: clock.Times, users: Mapping[Row, str]
    ) -> None:
        keys = [key for key in distinct if None not in key]
        self._refresh(keys)
        with self._history.locked():
            self._catch_up()
            reached = self._history.reached()
            changes = []
            for key in keys:
                row, known = self._current.get(key), self._versions.get(key)
                if not known or (known[-1].row != row and known[-1].read_at < self._read_at):
                    changes.append(_Version(key, reached if known else None, self._read_at, row))
            self._append(changes, users)
            ahead = times > max(reached, self._plausible_until(times))
            early = {
                *zip(map(distinct.__getitem__, codes[ahead]), times[ahead].tolist(), strict=True)
            }
            self._append(
                [
                    _Version(key, None, self._read_at, self._versions[key][-1].row, at)
                    for key, at in early
                    if None not in key and at not in self._exceptions.get(key, ())
                ],
                users,
            )
            if (latest := float(times[~ahead].max(initial=reached))) > reached:
                self._history.set_reached(latest)

    def _plausible_until(self, times: clock.Times) -> float:
        self._last_times = np.concatenate([self._last_times, times])[-clock.QUORUM :]
        return clock.plausible_until(self._last_times, times)

    def _append(self, versions: list[_Version], users: Mapping[Row, str]) -> None:
        if versions:
            owned = [structs.replace(each, user=users.get(each.key) or "") for each in versions]
            self._history.append(_ENCODER.encode_lines(owned))
            self._catch_up()

    def _catch_up(self) -> None:
        lost, lines = self._history.read()
        if lost:
            self._versions, self._exceptions = {}, {}
        for version in _VERSION.decode_lines(lines):
            if version.only_at is None:
                self._versions.setdefault(version.key, []).append(version)
            else:
                self._exceptions.setdefault(version.key, {})[version.only_at] = version.row

    def check(self) -> None:
        """Fail at once if the source is unreadable and has never been read, instead of waiting."""
        with suppress(UnavailableError):
            self._catch_up()
        if not self._dimension.on_demand and not self._versions:
            try:
                self._load()
            except _FAILURES as error:
                raise SettingsError(f"the dimension {self._name}: {error}") from None

    def _refresh(self, keys: list[Row]) -> None:
        """Re-read the source if due. If that fails, use the last rows; raise for an unknown key."""
        try:
            if time.time() - self._tried_at >= self._dimension.refresh_seconds:
                self._load()
            if self._dimension.on_demand:
                self._fetch([key for key in keys if key not in self._current])
        except _FAILURES as error:
            problem = f"the dimension {self._name} cannot be read: {error}"
            if self._dimension.on_demand or self._read_at == -math.inf:
                self._catch_up()
                self._tried_at = -math.inf
                if not all(key in self._versions for key in keys):
                    raise UnavailableError(problem) from None
                self._current = {key: self._versions[key][-1].row for key in keys}
            if time.time() - self._warned_at >= _WARNING_SECONDS:
                self._warned_at = time.time()
                log.warning("%s; using the rows from before", problem)

    def _load(self) -> None:
        self._tried_at = time.time()
        on_demand = self._dimension.on_demand
        self._current = {} if on_demand else self._index(sources.whole(self._name, self._settings))
        self._read_at = self._tried_at

    def _fetch(self, keys: list[Row]) -> None:
        if not keys:
            return
        if self._catalogue:
            table = self._catalogue.fetched([key[0] or "" for key in keys], self._wanted)
        else:
            name, column = self._name, self._keys[0]
            kind = sources.schema(name, self._settings, fresh=False).field(column).type
            values = sources.key_values(list({key[0] or "" for key in keys}), kind)
            table = sources.fetched(name, self._settings, column, values)
        found = self._index(table)
        self._current |= {key: found.get(key) for key in keys}

    def _index(self, table: Any) -> dict[Row, Row | None]:
        keys, rows = sources.as_rows(table, self._keys), sources.as_rows(table, self._wanted.names)
        for field in self._wanted:  # Raises if a column no longer fits the type that it had.
            table[field.name].cast(pa.string()).cast(field.type)
        found: dict[Row, Row | None] = {}
        for key, row in zip(keys, rows, strict=True):
            if None not in key and found.setdefault(key, row) != row:
                raise InputError(f"it has two rows where {', '.join(self._keys)} is {key}")
        return found


def forget(
    settings: Settings, erased: Callable[[set[str]], Set[str]], spared: tuple[str, ...] = ()
) -> None:
    """Drop the rows of erased users from every history but those with a `spared` prefix.

    `erased` picks those users out of some ids. A person's row may identify them by any column.
    """

    def change(content: bytes) -> bytes:
        versions = _VERSION.decode_lines(content)
        if not (gone := erased(set().union(*(each.users for each in versions)))):
            return content
        return _ENCODER.encode_lines([v if gone.isdisjoint(v.users) else _BLANK for v in versions])

    for name in history_names(settings):
        if not name.startswith(spared):
            open_history(settings, name).rewrite(change)
