"""Writes for the hot and new lists."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from recsys.events.items import Item
from recsys.store import Write
from recsys.store.keys import streams


def publications(items: Sequence[Item]) -> list[Write]:
    """Put each item in its channels' new lists, scored by `published` or else its first record."""
    rows: dict[str, list[Any]] = defaultdict(list)
    for item in items:
        for channel in item.listed_in:
            stated = False if item.published is None else item.published
            rows[channel] += (item.id, item.time, stated)
    return [
        Write("publish", [streams.new(channel), streams.stated(channel)], args)
        for channel, args in rows.items()
    ]


def with_channels(writes: Sequence[Write]) -> list[Write]:
    """Add a note of the channels whose lists these writes touch."""
    channels = sorted({write.keys[0].route for write in writes})
    return [*writes, Write("sadd", [streams.CHANNELS], channels, routes=channels)]
