"""Events as columns of numbers: what every algorithm trains on."""

from math import inf
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, structs
from numpy.typing import ArrayLike, NDArray

from recsys.events.actions import BUILT_IN, CLICK, Vocabulary
from recsys.model.vectors import Floats

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

Codes = NDArray[np.int32]


class Interactions(Struct, frozen=True, eq=False):
    """One entry an event, oldest first. `user` and `item` are places in `users` and `items`."""

    users: list[str]
    items: list[str]
    scales: dict[str, float]
    user: Codes
    item: Codes
    time: NDArray[np.float64]
    weight: Floats
    #: NaN where the event is not a rating.
    rating: Floats

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: slice | NDArray[np.bool_] | NDArray[np.intp]) -> "Interactions":
        """Some of the events, with the same codes."""
        columns = ("user", "item", "time", "weight", "rating")
        return structs.replace(self, **{name: getattr(self, name)[rows] for name in columns})

    def between(self, start: float = -inf, end: float = inf) -> "Interactions":
        """The events with start <= time < end."""
        return self.take(slice(*np.searchsorted(self.time, [start, end])))

    def likes(self) -> "Interactions":
        """One entry for each item that a user likes: its first time, and its greatest weight.

        Only what follows the pair's last dislike counts. Repeats add nothing.
        """
        events = self.take(self.weight != 0)
        order, starts = events._pairs()
        weights, places = events.weight[order], np.arange(len(order))
        first = np.maximum(
            starts, np.maximum.reduceat(np.where(weights < 0, places + 1, 0), starts)
        )
        lengths = np.diff(starts, append=len(order))
        weights[places < np.repeat(first, lengths)] = 0
        strongest = np.zeros(len(order), np.float32)
        liked = first < starts + lengths
        strongest[order[first[liked]]] = np.maximum.reduceat(weights, starts)[liked]
        return structs.replace(events, weight=strongest).take(strongest > 0)

    def ratings(self) -> "Interactions":
        """Each user's latest rating of each item."""
        events = self.take(~np.isnan(self.rating))
        order, starts = events._pairs()
        latest = np.zeros(len(order), bool)
        latest[order[starts - 1]] = True
        return events.take(latest)

    def compact(self) -> "Interactions":
        """Renumbered, without the users and items that have no event."""
        users, user = _used(self.users, self.user)
        items, item = _used(self.items, self.item)
        return structs.replace(self, users=users, user=user, items=items, item=item)

    def matrix(self, values: Floats) -> "csr_matrix":
        """Users by items, holding one value an event."""
        from scipy.sparse import csr_matrix

        return csr_matrix((values, (self.user, self.item)), (len(self.users), len(self.items)))

    def _pairs(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """An order by user, item and time, and where each (user, item) starts in it."""
        pair = self.user.astype(np.int64) * len(self.items) + self.item
        order = np.argsort(pair, kind="stable")
        return order, np.flatnonzero(np.diff(pair[order], prepend=-1))


def from_columns(
    user: ArrayLike,
    item: ArrayLike,
    time: ArrayLike,
    action: ArrayLike | None = None,
    value: ArrayLike | None = None,
    vocabulary: Vocabulary = BUILT_IN,
) -> Interactions:
    """Columns are lists, NumPy or Arrow arrays. Events at the same time keep their order."""
    users, user_codes = _encode(user)
    items, item_codes = _encode(item)
    count = len(user_codes)
    actions, action_codes = ([CLICK], np.zeros(count, "i4")) if action is None else _encode(action)
    values = np.full(count, np.nan) if value is None else np.asarray(value, np.float64)
    weights, ratings = np.empty(count, np.float32), np.full(count, np.nan, np.float32)
    scales: dict[str, float] = {}
    for code, name in enumerate(actions):
        rows = np.flatnonzero(action_codes == code)
        weights[rows] = vocabulary.weight(name)
        rows = rows[np.isfinite(values[rows])]
        weights[rows[values[rows] < 0]] = vocabulary.weight(name, -1.0)
        distinct, counts = np.unique(values[rows], return_counts=True)
        if len(rows) and (top := vocabulary.rating_scale(name, distinct, counts)):
            scales[name] = top
            table = np.array([vocabulary.weight(name, each, scales) for each in distinct.tolist()])
            weights[rows] = table[np.searchsorted(distinct, values[rows])]
            ratings[rows] = values[rows]
    times = np.asarray(time, np.float64)
    events = Interactions(users, items, scales, user_codes, item_codes, times, weights, ratings)
    return events.take(np.argsort(times, kind="stable"))


def _encode(column: ArrayLike) -> tuple[list[str], Codes]:
    """The distinct texts, sorted so that codes do not depend on the rows' order, and the codes."""
    array = column if isinstance(column, pa.Array | pa.ChunkedArray) else pa.array(column)
    array = array.cast(pa.large_string())
    names = pc.unique(array).sort()
    return names.to_pylist(), np.asarray(pc.index_in(array, names), np.int32)


def _used(names: list[str], codes: Codes) -> tuple[list[str], Codes]:
    used = np.bincount(codes, minlength=len(names)) > 0
    renumbered = np.cumsum(used, dtype=np.int32) - 1
    return [names[code] for code in np.flatnonzero(used).tolist()], renumbered[codes]
