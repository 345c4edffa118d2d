"""The window of recent actions, from which each server works out popularity, rules and baskets.

Redis keeps the actions and not their sums, so no half-life is built into it, a repeat can be
recognised, and actions that arrive out of order or through several partitions still pair up.

Each batch appends JSON lines of columns to the open segment. A full segment is sealed, and beyond
`WINDOW` actions the segment with the oldest events is dropped. A reader follows by position.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from typing import TypeVar

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import astuple

from recsys.events.actions import MAX_UNKNOWN, PURCHASES, Vocabulary
from recsys.events.clock import clamp_future, clamp_lone_user
from recsys.events.columns import Events
from recsys.events.records import ERASED
from recsys.store import full
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import ranking as keys
from recsys.store.scripts import lua
from recsys.store.writes import Write

WINDOW = 500_000
_SEGMENT = 2000
SEGMENTS = WINDOW // _SEGMENT
_KEYS = (keys.TRENDS_HEAD, keys.TRENDS_OPEN, keys.TRENDS_SEALED, keys.TRENDS_AGES)

T = TypeVar("T")
Basket = tuple[str, str | float]
#: An action whose values are ratings, and one of them.
Rating = tuple[str, float]


def basket(user: str, order_id: str | None, time: float) -> Basket:
    """What the purchases of one basket share."""
    return user, order_id or time


class Actions(Struct, frozen=True, array_like=True, omit_defaults=True):
    """Actions as columns."""

    users: list[str] = []
    items: list[str] = []
    channels: list[str] = []
    times: list[float] = []
    #: A purchase's `order_id`, or "" if it has none; None for any other action. It may stop
    #: short of the other columns, so that a site without purchases stores nothing here.
    orders: list[str | None] = []
    #: Likewise for ratings. Whether one is a like depends on its scale, which readers work out.
    ratings: list[Rating | None] = []

    def baskets(self) -> list[Basket | None]:
        """Each action's basket, or None. It is as long as `orders`."""
        lines = zip(self.users, self.orders, self.times, strict=False)
        return [None if order is None else basket(user, order, time) for user, order, time in lines]

    def extend(self, more: "Actions") -> None:
        for short, added in (self.orders, more.orders), (self.ratings, more.ratings):
            if added:
                short.extend([None] * (len(self.users) - len(short)))
        for mine, theirs in zip(astuple(self), astuple(more), strict=True):
            mine.extend(theirs)

    def plausible(self, known: float) -> "Actions":
        """Without the lead of one user's fast clock. `known` is the latest time before these."""
        times = clamp_lone_user(self.users, np.array(self.times, np.float64), known)
        return msgspec.structs.replace(self, times=times.tolist())

    def at(self, places: list[int]) -> "Actions":
        users, items, channels, times = ([each[p] for p in places] for each in astuple(self)[:4])
        orders, ratings = _picked(self.orders, places), _picked(self.ratings, places)
        return Actions(users, items, channels, times, orders, ratings)


def _picked(short: list[T | None], places: list[int]) -> list[T | None]:
    """Of a column that may stop short."""
    picked = short and [short[place] if place < len(short) else None for place in places]
    return picked if set(picked) - {None} else []


def orders_of(
    actions: Sequence[str], order_ids: Callable[[], list[str | None]]
) -> list[str | None]:
    """The column `Actions.orders`, for events with these actions."""
    if set(actions).isdisjoint(PURCHASES):
        return []
    lines = zip(actions, order_ids(), strict=True)
    return [(order_id or "") if action in PURCHASES else None for action, order_id in lines]


class Additions(Struct):
    """One batch's likes and ratings, and how often each unknown action came in it."""

    likes: Actions = msgspec.field(default_factory=Actions)
    unknown: dict[str, int] = {}


class Position(Struct, frozen=True, array_like=True):
    """A place in the window. The head is its end."""

    #: Changes when the window starts afresh, as in a rebuild.
    epoch: str = ""
    segment: int = 0
    offset: int = 0
    #: How many actions have ever been appended.
    total: int = 0


_decode_head = msgspec.json.Decoder(Position).decode
_lines = msgspec.json.Decoder(Actions)


def likes_and_ratings(vocabulary: Vocabulary, events: Events) -> Events:
    """What the window takes of events that are not passive."""
    if not any(name in PURCHASES or vocabulary.weight(name) < 0 for name in set(events.action)):
        return events
    rated, pairs = vocabulary.ratings, zip(events.action, events.value, strict=True)
    values = [None if action in rated else value for action, value in pairs]
    return events.where(vocabulary.are_likes(events.action, values))


def add(vocabulary: Vocabulary, additions: Additions, events: Events) -> None:
    events = events.without(vocabulary.passive)
    names = set(events.action)
    if not all(map(vocabulary.knows, names)):
        vocabulary.count_unknown(additions.unknown, events.action)
    events, rated = likes_and_ratings(vocabulary, events), names.intersection(vocabulary.ratings)
    pairs = zip(events.action, events.value, strict=True) if rated else ()
    ratings = [(a, value) if a in rated and value is not None else None for a, value in pairs]
    times, orders = (
        clamp_future(events.time).tolist(),
        orders_of(events.action, lambda: events.order_id),
    )
    additions.likes.extend(
        Actions(events.user, events.item, events.channel, times, orders, ratings)
    )


def writes(additions: Additions) -> list[Write]:
    """Append the first of each user's actions on an item, and each basket's lines.

    Readers drop the other repeats. A rating may prove no like, so it stands for no other action.
    """
    actions = additions.likes
    users, items, channels, times, _, ratings = astuple(actions)
    order = np.argsort(times, kind="stable").tolist()
    ratings = ratings + [None] * (len(users) - len(ratings))
    first = {(users[at], items[at], channels[at], ratings[at]): at for at in reversed(order)}
    kept = {at for at in first.values() if not users[at].startswith(ERASED)}
    lines = {(each, items[at]): at for at, each in enumerate(actions.baskets()) if each}
    kept.update(at for at in lines.values() if not users[at].startswith(ERASED))
    # In order of time, each line spans little of it, so even a shuffled log loses its oldest.
    order = [at for at in order if at in kept]
    args: list[object] = []
    step = _SEGMENT // 5
    for start in range(0, len(order), step):
        part = order[start : start + step]
        line = msgspec.json.encode(actions.at(part)).decode() + "\n"
        args += line, len(part), times[part[-1]]
    found = [Write("trend", _KEYS, [_SEGMENT, WINDOW // _SEGMENT, *args])] if args else []
    if additions.unknown:
        found.append(Write("count_names", [keys.TRENDS_UNKNOWN], [MAX_UNKNOWN, additions.unknown]))
    return found


def unknown_actions(store: Store, vocabulary: Vocabulary) -> dict[str, int]:
    """How many events had each action that the vocabulary does not know."""
    with translate_errors():
        counts = store.client.hgetall(store.name(keys.TRENDS_UNKNOWN))
    return {n.decode(): int(c) for n, c in counts.items() if not vocabulary.knows(n.decode())}


def position(head: bytes | None) -> Position:
    return _decode_head(head) if head else Position()


def window(store: Store, pause: Callable[[], None] = lambda: None) -> tuple[Actions, Position]:
    """All of it, and its end. `pause` is called after each segment."""
    return _decoded(_segments(store, None), pause)


def since(store: Store, start: Position) -> tuple[Actions, Position] | None:
    """What follows `start`, and the new end. None if Redis no longer has that position."""
    try:
        actions, end = _decoded(_segments(store, start))
    except msgspec.DecodeError:
        return None  # Redis went back in time and was written again: `start` is inside a line.
    if start.epoch and (end.epoch != start.epoch or end.total < start.total):
        return None
    return actions, end


def last_users(store: Store, end: Position) -> list[str]:
    """The users of the newest segments, the last to act first."""
    found = since(store, Position(end.epoch, max(end.segment - 1, 0)))
    return list(dict.fromkeys(reversed(found[0].users))) if found else []


def forget(store: Store, users: Set[str]) -> None:
    """Blank the users' actions. Lines keep their length, so readers' positions hold."""
    only = msgspec.json.encode(*users) if len(users) == 1 else b""
    for segment, text, _ in _segments(store, None):
        if only in text:
            kept = b"".join(_without(users, text.splitlines()))
            if kept != text and not _call(store, "overwrite_trends", segment, text, kept):
                return forget(store, users)
    return None


@translate_errors()
def erasures(store: Store) -> int:
    """Changes when `forget` has taken out actions, which a reader may have counted."""
    return int(store.client.get(store.name(keys.TRENDS_ERASURES)) or 0)


def _decoded(
    segments: Iterable[tuple[int, bytes, Position]], pause: Callable[[], None] = lambda: None
) -> tuple[Actions, Position]:
    actions, end = Actions(), Position()
    for segment in segments:
        _, text, end = segment
        for line in _lines.decode_lines(text):
            actions.extend(line)
        pause()
    return actions, end


def _without(users: Set[str], lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        actions = _lines.decode(line)
        keep = [place for place, each in enumerate(actions.users) if each not in users]
        yield msgspec.json.encode(actions.at(keep)).ljust(len(line)) + b"\n"


def _segments(store: Store, start: Position | None) -> Iterator[tuple[int, bytes, Position]]:
    """Each segment's number and its text from `start` on, with the position after it."""
    if start is None:
        with translate_errors():
            head = position(store.client.get(store.name(keys.TRENDS_HEAD)))
            sealed = store.client.hkeys(store.name(keys.TRENDS_SEALED))
        for number in sorted(n for n in map(int, sealed) if n < head.segment):
            yield number, _call(store, "read_trends", number, 0)[1], head
        start = Position(head.epoch, head.segment)
    segment, offset = start.segment, start.offset
    while True:
        stored, text = _call(store, "read_trends", segment, offset)
        head = position(stored)
        yield segment, text, head
        if segment >= head.segment:
            return
        segment, offset = segment + 1, 0


def _call(store: Store, script: str, *args: object) -> list[bytes]:
    with translate_errors():
        names = map(store.name, (*_KEYS[:3], keys.TRENDS_ERASURES))
        reply: list[bytes] = store.client.eval(full.EVEN_IF_FULL + lua(script), 4, *names, *args)
        return reply
