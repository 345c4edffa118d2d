"""The writes of the three distinct counts. A member is a digest of its period, group and value."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.analytics.arrays import (
    Indices,
    coded,
    digests,
    mixed,
    run_starts,
)
from recsys.analytics.cells import Cells
from recsys.settings import Settings
from recsys.store import Write, binary
from recsys.store.packing import fixed, packed

#: Part of the stored format, as in summary.lua, and a multiple of the number of shards.
BUCKETS = 16
#: With this many members for each call, Redis may as well count each group's new ones itself.
_LONG_RUN = 4
#: Setting one bit of a filter costs Redis about as much as merging this many of a mask.
_BITS_A_PLACE = 500


def additions(
    cells: Cells, part: str, way: str, rows: Indices, values: Any, settings: Settings
) -> Iterator[Write]:
    """`way` is a kind of measure, or `weighted` for an exact count of rows that may go again."""
    seeds = digests(cells.groups)[cells.group[rows]]
    seeds += mixed(cells.starts.view(np.uint64))[cells.period[rows]]
    marks = mixed(digests(values) ^ seeds)
    order = marks.argsort()
    starts = run_starts(marks[order])
    weights = np.add.reduceat(cells.weight[rows[order]].astype(np.int64), starts)
    once = order[starts[weights != 0]]
    rows, marks, weights = rows[once], marks[once], weights[weights != 0]
    group, period = cells.group[rows], cells.period[rows]
    if way == "hyperloglog":
        for shard, mine in cells.by_shard(cells.home[group], period, group):
            args = [
                part,
                cells.runs(rows[mine], group[mine], cells.names),
                packed(fixed(marks[mine])),
            ]
            yield cells.write("summary_hyperloglog", shard, args)
        return
    bucket = (marks % np.uint64(BUCKETS)).astype(np.int64)
    by_group = way == "exact" and (
        len(cells.groups) == 1
        or len(rows) >= _LONG_RUN * BUCKETS * len(cells.groups) * len(cells.starts)
    )
    for shard, mine in cells.by_shard(bucket % cells.shards, period, bucket, *[group] * by_group):
        numbers, named = coded(group[mine])
        runs = cells.runs(rows[mine], bucket[mine], range(BUCKETS), *[numbers] * by_group)
        if way == "bloom":
            how, members, extra = _bloom(marks[mine], runs[3::4], settings)
        else:
            how, members = "one_group" if by_group else way, packed(fixed(marks[mine]))
            extra = weights[mine].tolist() if way == "weighted" else []
        groups = [packed(cells.groups.take(named)), (numbers + 1).tolist()]
        args = [part, how, runs, *groups, members, extra]
        yield cells.write("summary_distinct", shard, args)


def _bloom(
    marks: NDArray[np.uint64], runs: list[int], settings: Settings
) -> tuple[str, Any, list[Any]]:
    """The way to count, each member's bits in its bucket's filter, and that way's own arguments."""
    ideal = -math.log2(settings.analytics.bloom_error)
    bits = math.ceil(settings.analytics.bloom_capacity / BUCKETS * ideal / math.log(2))
    probes = round(ideal)
    places = mixed(marks[:, None] + mixed(np.arange(probes, dtype=np.uint64))) % np.uint64(bits)
    if places.size * _BITS_A_PLACE < bits * len(runs):
        return "bloom", places.ravel().tolist(), [bits, probes]
    masks = {}
    for start, end in pairwise(accumulate(runs, initial=0)):
        mask = np.zeros(bits, bool)
        mask[places[start:end]] = True
        masks[start + 1] = binary(np.packbits(mask).tobytes())
    return "bloom_mask", places.ravel().tolist(), [bits, probes, masks]
