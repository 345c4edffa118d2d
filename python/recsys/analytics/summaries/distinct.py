"""The writes of the three distinct counts. A member is a digest of its period, group and value."""

import math
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys.analytics.arrays import Indices, coded, digests, mixed, run_starts
from recsys.analytics.summaries.cells import Cells
from recsys.settings import Settings
from recsys.store import Write, binary
from recsys.store.constants import MEMBER_BUCKETS
from recsys.store.packing import fixed, packed

#: From this many members for each group and bucket, one SADD a group beats SMISMEMBER and SADD.
_LONG_RUN = 4
#: Setting one bit of a filter costs Redis about as much as merging this many bits of a mask.
_MASK_BITS_PER_PROBE = 500


def additions(
    cells: Cells, part: str, way: str, rows: Indices, values: NDArray[np.uint64], settings: Settings
) -> Iterator[Write]:
    """`way` is the measure's kind, or `weighted` for an exact count that follows retractions.

    `values` has the digest of each row's value.
    """
    seeds = digests(cells.groups)[cells.group[rows]]
    seeds += mixed(cells.starts.view(np.uint64))[cells.period[rows]]
    members = mixed(values ^ seeds)
    order = members.argsort()
    starts = run_starts(members[order])
    weights = np.add.reduceat(cells.weight[rows[order]].astype(np.int64), starts)
    once = order[starts[weights != 0]]
    rows, members, weights = rows[once], members[once], weights[weights != 0]
    group, period = cells.group[rows], cells.period[rows]
    if way == "hyperloglog":
        for shard, mine in cells.by_shard(cells.shard[group], period, group):
            runs = cells.runs(rows[mine], group[mine], cells.names)
            args = [part, runs, packed(fixed(members[mine]))]
            yield cells.write("summary_hyperloglog", shard, args)
        return
    bucket = (members % np.uint64(MEMBER_BUCKETS)).astype(np.int64)
    by_group = way == "exact" and (
        len(cells.groups) == 1
        or len(rows) >= _LONG_RUN * MEMBER_BUCKETS * len(cells.groups) * len(cells.starts)
    )
    for shard, mine in cells.by_shard(bucket % cells.shards, period, bucket, *[group] * by_group):
        numbers, named = coded(group[mine])
        runs = cells.runs(rows[mine], bucket[mine], range(MEMBER_BUCKETS), *[numbers] * by_group)
        head = [runs, packed(cells.groups.take(named)), (numbers + 1).tolist()]
        if way == "bloom":
            hashes, size, masks = _bloom(members[mine], runs[3::4], settings)
            size.append({first: binary(mask) for first, mask in masks.items()})
            args = [part, "bloom_mask" if masks else way, *head, hashes, size]
            yield cells.write("summary_distinct", shard, args, fixed=sum(map(len, masks.values())))
        else:
            extra = weights[mine].tolist() if way == "weighted" else []
            method = "one_group" if by_group else way
            args = [part, method, *head, packed(fixed(members[mine])), extra]
            yield cells.write("summary_distinct", shard, args)


def _bloom(
    members: NDArray[np.uint64], runs: list[int], settings: Settings
) -> tuple[list[int], list[Any], dict[int, bytes]]:
    """Return each member's first bit position and step (double hashing); the filter's bits and
    probes; and, if the members are many, a mask of each run's bits, keyed by its first member.
    """
    ideal = -math.log2(settings.analytics.bloom_error)
    bits = math.ceil(settings.analytics.bloom_capacity / MEMBER_BUCKETS * ideal / math.log(2))
    probes, hashes = round(ideal), mixed(members)
    firsts, steps = (half.astype(np.uint32) % bits for half in (hashes, hashes >> np.uint64(32)))
    masks = {}
    if len(members) * probes * _MASK_BITS_PER_PROBE >= bits * len(runs):
        for start, end in pairwise(accumulate(runs, initial=0)):
            mask = np.zeros(bits, bool)
            for probe in range(probes):
                mask[(firsts[start:end] + probe * steps[start:end].astype(np.int64)) % bits] = True
            masks[start + 1] = np.packbits(mask).tobytes()
    return np.column_stack([firsts, steps]).ravel().tolist(), [bits, probes], masks
