"""Partitions' names: `INPUT.KIND.REST`, of letters, digits and `._-`. Cursors store them."""

from typing import Literal

Kind = Literal["own", "file", "kafka", "join"]


def named(source: str, kind: Kind, *rest: object) -> str:
    return ".".join(map(str, (source, kind, *rest)))


def input_of(partition: str) -> str:
    return partition.partition(".")[0]


def is_external(partition: str) -> bool:
    """Whether others write its records, so that our settings decide what they mean."""
    return is_of("kafka", partition) or is_of("file", partition)


def is_of(kind: Kind, partition: str) -> bool:
    return partition.split(".")[1:2] == [kind]
