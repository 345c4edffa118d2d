"""Writes for the hot and new lists."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from recsys.events.items import Item
from recsys.store import Write
from recsys.store.keys import streams

#: Before any edit's time: an item is in the default channel only until an edit gives it others.
_ALWAYS_OVERRIDDEN = -1e18


def publications(edits: Sequence[Item]) -> list[Write]:
    """Keep each item in its channels' new lists, scored by `published` or else its first edit.

    Every shard gets every edit, since one need not name the channels that its item is in.
    """
    list_name = cache(lambda channel: streams.new(channel).name)
    edits = [edit for edit in edits if not edit.only_visibility]
    rows: list[Any] = []
    for edit in edits:
        published = False if edit.published is None else edit.published
        listed_at = _ALWAYS_OVERRIDDEN if edit.channels is None else edit.time
        rows += edit.id, edit.time, published, list(map(list_name, edit.listed_in)), listed_at
    channels = sorted({channel for edit in edits for channel in edit.listed_in})
    lists = [Write("new_list", [streams.new(channel)], [channel]) for channel in channels]
    return [*lists, Write("publish", [streams.NEW_ITEMS], rows, broadcast=True)]


def with_channels(writes: Sequence[Write]) -> list[Write]:
    """Add a note of the channels whose lists these writes touch."""
    channels = sorted({write.keys[0].route for write in writes if not write.broadcast})
    return [*writes, Write("sadd", [streams.CHANNELS], channels, routes=channels)]
