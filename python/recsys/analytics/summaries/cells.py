"""Numbering a table's rows by group and period, and laying them out for Redis."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.analytics.arrays import (
    Indices,
    coded,
    digests,
    firsts,
    local_times,
    run_starts,
)
from recsys.analytics.summaries import HOUR, Summary
from recsys.events.clock import retained_from
from recsys.settings import Settings
from recsys.store import Write, binary
from recsys.store.constants import RECORD
from recsys.store.keys import analytics
from recsys.store.packing import as_bytes, constant, joined
from recsys.store.shards import in_shard


class Cells:
    """A table's rows, numbered by cell: a group in a period."""

    def __init__(self, summary: Summary, table: Any, settings: Settings, shards: int) -> None:
        self.summary, self.table, self.shards = summary, table, shards
        self._first_column = as_bytes(table[summary.by[0]]) if summary.by else None
        columns = [as_bytes(table[name]) for name in summary.by]
        texts = joined(columns, null=RECORD) if columns else pa.repeat(constant(b""), len(table))
        self.group, self.groups = coded(texts)
        self.period, starts = coded(_periods(summary, table, settings))
        self.starts: Indices = starts.to_numpy()
        self.labels = list(map(str, self.starts.tolist()))
        weighted = "weight" in table.column_names
        self.weight = table["weight"].to_numpy() if weighted else np.ones(len(table), np.int8)

    @cached_property
    def cell(self) -> Indices:
        if len(self.starts) == 1:
            return self.group
        return coded(self.period * len(self.groups) + self.group)[0]

    @cached_property
    def names(self) -> list[Any]:
        return list(map(binary, self.groups.to_pylist()))

    @cached_property
    def shard(self) -> Indices:
        """Each group's shard."""
        if self.shards == 1 or self._first_column is None:
            return np.zeros(len(self.groups), np.int64)
        prefixes = digests(
            self._first_column.take(firsts(self.group)).fill_null(constant(b""))
        ) >> np.uint64(60)
        return prefixes.astype(np.int64) % self.shards

    @cached_property
    def due(self) -> list[float]:
        """For each period, the event time from which its allowance for late rows is counted."""
        due = self.starts + float(self.summary.period or math.inf)
        np.maximum.at(due, self.period, retained_from(self.table["time"].to_numpy(), HOUR))
        return due.tolist()  # type: ignore[no-any-return]

    def write(self, op: str, shard: int, args: Sequence[Any], **more: Any) -> Write:
        return Write(op, [in_shard(analytics.summary(self.summary.name), shard)], args, **more)

    def by_shard(self, shard: Indices, *order: Indices) -> Iterator[tuple[int, Indices]]:
        """Yield each shard with its indices in `shard`, sorted by the `order` arrays."""
        rank = shard
        for each in order:
            rank = rank * (int(each.max(initial=0)) + 1) + each
        places = np.argsort(rank.astype(np.min_scalar_type(rank.max(initial=0))), kind="stable")
        for mine in np.split(places, run_starts(shard[places])[1:]) if len(places) else ():
            yield int(shard[mine[0]]), mine

    def runs(
        self, rows: Indices, bucket: Indices, names: Sequence[Any], *alike: Indices
    ) -> list[Any]:
        """(period, due, bucket, rows) for each run of rows that share these, and `alike`."""
        starts = run_starts(self.period[rows], bucket, *alike)
        sizes = np.diff(starts, append=len(rows))
        runs: list[Any] = []
        for period, each, size in np.column_stack(
            [self.period[rows[starts]], bucket[starts], sizes]
        ).tolist():
            runs += (self.labels[period], self.due[period], names[each], size)
        return runs

    def flat(self, rows: Indices, values: Sequence[Any]) -> list[Any]:
        """(period, group, value) for each row."""
        args: list[Any] = [None] * (3 * len(rows))
        args[0::3] = map(self.labels.__getitem__, self.period[rows].tolist())
        args[1::3] = map(self.names.__getitem__, self.group[rows].tolist())
        args[2::3] = values
        return args


def _periods(summary: Summary, table: Any, settings: Settings) -> Any:
    if summary.period is None:
        return np.zeros(len(table), np.int64)
    if "period" in table.column_names:
        return table["period"]
    micros = local_times(table["time"], settings.zone).cast(pa.int64()).to_numpy()
    return micros // (summary.period * 10**6) * summary.period
