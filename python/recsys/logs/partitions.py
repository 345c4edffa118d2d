"""Partitions' names: `INPUT.KIND.REST`, of letters, digits and `._-`. Cursors store them.

When a log goes back in time, its offsets are used twice. So it begins a new epoch: the records from
that offset on are a new partition, named `NAME.from-OFFSET-MARK`, which every reader reads whole.
"""

import re
from collections.abc import Sequence
from typing import Literal

from recsys.logs.log import Extent

_EPOCH = re.compile(r"\.from-(\d+)-[0-9a-f]+$")

#: Stands for the topic in the name of the control topic's edits. Kafka reserves names like it.
EDITS = "__edits"

Kind = Literal["own", "file", "kafka", "join"]


def named(source: str, kind: Kind, *rest: object) -> str:
    return ".".join(map(str, (source, kind, *rest)))


def input_of(partition: str) -> str:
    return partition.partition(".")[0]


def is_external(partition: str) -> bool:
    """Whether others write its records, so that our settings decide what they mean."""
    return (is_of("kafka", partition) and not is_edits(partition)) or is_of("file", partition)


def is_edits(partition: str) -> bool:
    """Whether it is the control topic's log of item edits."""
    return partition.split(".")[1:3] == ["kafka", EDITS]


def is_of(kind: Kind, partition: str) -> bool:
    return partition.split(".")[1:2] == [kind]


def epoch(partition: str, start: int, mark: str) -> str:
    return f"{partition}.from-{start}-{mark}"


def first_epoch(partition: str) -> str:
    return _EPOCH.sub("", partition)


def start(partition: str) -> int:
    """The offset below which the partition has never had a record."""
    return int(found[1]) if (found := _EPOCH.search(partition)) else 0


def split(extent: Extent, epochs: Sequence[str]) -> dict[str, Extent]:
    """Share out a log's offsets among its epochs, which are given oldest first."""
    shares, end = {}, extent.end
    for name in reversed(epochs):
        shares[name] = Extent(min(max(extent.first, start(name)), end), end)
        end = min(end, start(name))
    return shares
