"""Exports to Redis, in the plain forms that other programs read."""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from recsys.model.vectors import Vectors, as_text
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import models as keys
from recsys.store.scripts import lua

if TYPE_CHECKING:
    import pyarrow as pa

TTL = 24 * 3600
_COMMANDS_AT_ONCE = 500

_Command = tuple[str | int | bytes, ...]


@translate_errors()
def check_redis(store: Store) -> None:
    store.client.ping()


def write_lists(store: Store, users: Iterable[str], lists: "pa.Table") -> None:
    """A sorted set for each user, replaced in one step; deleted if they have no rows.

    `lists` is (user_id, item_id, rank, score), in order of user and rank.
    """
    _send(store, _list_commands(users, lists))


def write_vectors(store: Store, items: Vectors, users: Vectors, withdrawn: Iterable[str]) -> None:
    """A string for each vector. An earlier export's strings for `withdrawn` items are deleted."""
    for name, vectors in (keys.EXPORTED_ITEM_VECTOR, items), (keys.EXPORTED_USER_VECTOR, users):
        _send(store, (("SET", name.format(id), text, "EX", TTL) for id, text in as_text(vectors)))
    _send(store, (("UNLINK", keys.EXPORTED_ITEM_VECTOR.format(id)) for id in withdrawn))


def forget(store: Store, users: Iterable[str]) -> None:
    templates = keys.EXPORTED_LIST, keys.EXPORTED_USER_VECTOR
    _send(store, (("UNLINK", each.format(user)) for user in users for each in templates))


def _list_commands(users: Iterable[str], lists: "pa.Table") -> Iterator[_Command]:
    script = lua("replace_list")
    owners, items = (lists[name].combine_chunks() for name in ("user_id", "item_id"))
    names, codes = np.array(items.dictionary.to_pylist(), object), items.indices.to_numpy()
    scores, starts = lists["score"].to_numpy(), np.flatnonzero(lists["rank"].to_numpy() == 1)
    listed = owners.take(starts).to_pylist()
    for user, (start, end) in zip(listed, pairwise([*starts.tolist(), len(lists)]), strict=True):
        packed = msgspec.msgpack.encode(
            [scores[start:end].tolist(), names[codes[start:end]].tolist()]
        )
        yield ("EVAL", script, 1, keys.EXPORTED_LIST.format(user), TTL, packed)
    for user in set(users).difference(listed):
        yield ("UNLINK", keys.EXPORTED_LIST.format(user))


@translate_errors()
def _send(store: Store, commands: Iterator[_Command]) -> None:
    for first in commands:
        pipeline = store.client.pipeline(transaction=False)
        for command in (first, *islice(commands, _COMMANDS_AT_ONCE - 1)):
            pipeline.execute_command(*command)
        pipeline.execute()
