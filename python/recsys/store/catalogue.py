"""The catalogue: each item's merged edits, and a feed that tells servers what has changed.

A hash holds the items. A sorted set holds the number of each item's last change, so the feed is
as large as the catalogue and never needs trimming. The head is the latest number.
"""

from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Raw, Struct

from recsys.events.records import Item
from recsys.store.connection import Store, reaching
from recsys.store.keys import ranking as keys
from recsys.store.scripts import lua
from recsys.store.writes import Write, binary

_KEYS = (keys.CATALOGUE_HEAD, keys.CATALOGUE_ITEMS, keys.CATALOGUE_CHANGES)
_FIELDS = ("title", "channels", "tags", "published", "expires", "hidden")
_PAGE = 2000


class Article(Struct, frozen=True, gc=False):
    """An item as the catalogue has it now."""

    id: str
    title: str | None = None
    channels: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    published: float | None = None
    expires: float | None = None
    hidden: bool = False
    #: The time of its first edit.
    added: float = 0.0


_decode = msgspec.msgpack.Decoder(tuple[Article, Raw]).decode


def writes(edits: Iterable[Item]) -> list[Write]:
    args: list[object] = []
    for edit in edits:
        values = _values(edit)
        # The latest time wins, so negating it keeps the earliest `added`.
        times = dict.fromkeys(values, edit.time) | {"added": -edit.time}
        values |= {"id": edit.id, "added": edit.time}
        args += edit.id, binary(msgspec.msgpack.encode((values, times)))
    return [Write("catalogue", _KEYS, args)]


def apply(store: Store, edits: Iterable[Item]) -> None:
    """Write logged edits ahead of the job, whose own write then changes nothing."""
    (write,) = writes(edits)
    if write.args:
        script = lua("prelude", "ops/catalogue", "edit_catalogue")
        with reaching():
            store.client.eval(
                script, 3, *map(store.name, _KEYS), msgspec.msgpack.encode(write.args)
            )


def edited(article: Article | None, edit: Item) -> Article:
    """The article after an edit that is later than all before it."""
    return msgspec.structs.replace(article or Article(edit.id, added=edit.time), **_values(edit))


def _values(edit: Item) -> dict[str, object]:
    return {name: value for name in _FIELDS if (value := getattr(edit, name)) is not None}


def changes(store: Store, after: int) -> Iterator[tuple[list[Article], int]]:
    """Pages of the items that changed after that number, each with its last number."""
    _, items, feed = map(store.name, _KEYS)
    while True:
        with reaching():
            page = store.client.zrangebyscore(feed, f"({after}", "+inf", 0, _PAGE, withscores=True)
            if not page:
                return
            stored = store.client.hmget(items, [id for id, _ in page])
        after = int(page[-1][1])
        yield [_decode(each)[0] for each in stored if each], after
        if len(page) < _PAGE:
            return
