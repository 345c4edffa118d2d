"""A log of actions in order of time, and samples of it to predict."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct, structs
from numpy.typing import NDArray

from recsys.algorithms.interactions import from_columns
from recsys.content.terms import EncodedItem, encode
from recsys.events.actions import BUILT_IN, PURCHASES, Vocabulary
from recsys.events.items import Item
from recsys.events.records import DEFAULT_CHANNEL
from recsys.serve.history import UserHistory, user_history
from recsys.serve.request import Seen
from recsys.serve.state.content import DenseVectors
from recsys.serve.state.ranking_state import RankingState
from recsys.store.constants import PROFILE_ITEMS
from recsys.store.profiles import Action
from recsys.store.trends import Actions, basket

COLUMNS = ("user", "item", "time", "action", "value", "order_id")
#: A log with fewer distinct times is taken to have none: its rows got the times of their imports.
_MIN_DISTINCT_TIMES = 50
_ACTIONS = 2 * PROFILE_ITEMS


class Trial(Struct, frozen=True):
    """An action, or the lines of a basket, to predict from what was strictly earlier."""

    user: UserHistory
    items: tuple[str, ...]
    time: float
    seen: Seen = "hide"


def are_times(ascending: NDArray[np.float64]) -> bool:
    return int(np.count_nonzero(np.diff(ascending))) >= _MIN_DISTINCT_TIMES


class ActionLog:
    def __init__(
        self, table: pa.Table, catalogue: Sequence[Item] = (), vocabulary: Vocabulary = BUILT_IN
    ) -> None:
        """`table` has `COLUMNS`, and no exposures. Actions at one time keep their order."""
        order = np.argsort(np.asarray(table["time"]), kind="stable")
        self.catalogue, self._vocabulary = catalogue, vocabulary
        #: Content vectors, which every replay of this log shares.
        self.dense = DenseVectors()
        self._checkpoint: tuple[int, Any] = 0, None
        self.events = from_columns(
            **{name: table[name] for name in COLUMNS[:-1]}, vocabulary=vocabulary
        )
        self._names = pc.unique(table["action"]).to_pylist()
        codes = pc.index_in(table["action"], pa.array(self._names, pa.string()))
        self._action = np.asarray(codes)[order]
        self._value = np.asarray(table["value"], np.float64)[order]
        #: For each action, the place of the first line of its basket, or else its own.
        self._firsts = np.arange(len(order))
        #: By that first place, the places of each basket's lines.
        self.baskets: dict[int, list[int]] = {}
        self._find_baskets(table["order_id"].take(order))

    def __len__(self) -> int:
        return len(self.events)

    @cached_property
    def timed(self) -> bool:
        return are_times(self.events.time)

    @cached_property
    def articles(self) -> list[Item]:
        """By time of publication. No takedowns: the catalogue says how things are, not were."""
        articles: list[Item] = [
            EncodedItem(
                item.id,
                _out(item.published),
                channels=item.channels,
                tags=item.tags,
                vector=item.vector,
                **encode(item),
            )
            for item in self.catalogue
        ]
        return sorted(articles, key=attrgetter("time"))

    def checkpoint(self, count: int) -> Any:
        """The first `count` articles, for a `RankingState`. Tuning's replays all start from one."""
        if count != self._checkpoint[0]:
            state = RankingState(self.dense)
            state.edit(self.articles[:count])
            self._checkpoint = count, state.dump_catalogue() if count else None
        return self._checkpoint[1]

    def repeat_share(self, stop: int) -> float:
        """The share of the purchases, or else of all actions, that repeat an earlier day's."""
        events = self.events
        places = [at for lines in self.baskets.values() for at in lines if at < stop] or slice(stop)
        columns = {"user": events.user, "item": events.item, "action": self._action}
        table = pa.table(
            {n: c[places] for n, c in (columns | {"day": events.time // 86400}).items()}
        )
        days = table.group_by(table.column_names).aggregate([])
        return 1 - len(days.group_by(list(columns)).aggregate([])) / max(len(days), 1)

    def place(self, time: float) -> int:
        """How many actions are earlier."""
        return int(self.events.time.searchsorted(time))

    def actions(self, start: int, stop: int) -> Actions:
        """The likes among rows `start` to `stop`, as a server would take them in."""
        events = self.events
        names = [self._names[code] for code in self._action[start:stop].tolist()]
        values = [None if each != each else each for each in self._value[start:stop].tolist()]
        scales = {n: top for n, top in events.scales.items() if n in self._vocabulary.ratings}
        places = start + np.flatnonzero(self._vocabulary.are_likes(names, values, scales))
        users = [events.users[code] for code in events.user.take(places).tolist()]
        items = [events.items[code] for code in events.item.take(places).tolist()]
        # The place of a basket's first line serves as its order id.
        firsts = self._firsts.take(places).tolist() if self.baskets else []
        orders = [str(first) if first in self.baskets else None for first in firsts]
        channels = [DEFAULT_CHANNEL] * len(items)
        return Actions(users, items, channels, events.time.take(places).tolist(), orders)

    def trials(
        self, start: int, stop: int, count: int, seed: int, seen: Seen = "hide"
    ) -> list[Trial]:
        """Sample rows `start` to `stop`, in time order. A basket is one trial."""
        places = start + np.flatnonzero(self._firsts[start:stop] == np.arange(start, stop))
        return self.trials_at(sample(places, count, seed), stop, seen)

    def carts(self, start: int, stop: int, count: int, seed: int) -> list[Trial]:
        """Sample the orders of 3 to 100 items. Two random ones are the cart; the rest is wanted."""
        orders = {
            first: self.items_of(first, stop) for first in self.baskets if start <= first < stop
        }
        places = np.array(
            [first for first, items in orders.items() if 3 <= len(items) <= 100], np.intp
        )
        random, trials = np.random.default_rng(seed), []
        for first in sample(places, count, seed).tolist():
            items = tuple(random.permutation(orders[first]).tolist())
            user = user_history(self.events.users[self.events.user[first]], ())
            time = float(self.events.time[first])
            trials.append(Trial(structs.replace(user, cart=items[:2]), items[2:], time))
        return trials

    def trials_at(self, places: NDArray[np.intp], stop: int, seen: Seen) -> list[Trial]:
        """Hidden items are not wanted, and a trial that wants nothing is dropped."""
        events = self.events
        theirs = np.flatnonzero(np.isin(events.user[:stop], events.user.take(places)))
        histories: defaultdict[int, list[Action]] = defaultdict(list)
        trials, done = [], 0
        for place in places.tolist():
            user, time = int(events.user[place]), float(events.time[place])
            earlier = int(theirs.searchsorted(self.place(time)))
            self._extend(histories, theirs[done:earlier])
            done = earlier
            # Bounded, since a crawler with a million actions is sampled in proportion.
            history = user_history(
                events.users[user], histories[user][-_ACTIONS:], self._vocabulary
            )
            hidden = history.seen if seen == "hide" else ()
            if wanted := tuple(id for id in self.items_of(place, stop) if id not in hidden):
                trials.append(Trial(history, wanted, time, seen))
        return trials

    def items_of(self, first: int, stop: int) -> list[str]:
        """The distinct items of the basket or the single action at `first`, before row `stop`."""
        places = [place for place in self.baskets.get(first, [first]) if place < stop]
        return [self.events.items[code] for code in np.unique(self.events.item[places]).tolist()]

    def _find_baskets(self, order_ids: pa.ChunkedArray) -> None:
        bought = [code for code, name in enumerate(self._names) if name in PURCHASES]
        places = np.flatnonzero(np.isin(self._action, bought))
        users, times = (
            self.events.user.take(places).tolist(),
            self.events.time.take(places).tolist(),
        )
        firsts: dict[object, int] = {}
        baskets = map(basket, users, order_ids.take(places).to_pylist(), times)
        for place, key in zip(places.tolist(), baskets, strict=True):
            self._firsts[place] = first = firsts.setdefault(key, place)
            self.baskets.setdefault(first, []).append(place)

    def _extend(self, histories: dict[int, list[Action]], places: NDArray[np.intp]) -> None:
        events = self.events
        columns = events.user, events.item, events.time, self._action, self._value
        for user, item, time, action, value in zip(
            *(c.take(places).tolist() for c in columns), strict=True
        ):
            value = None if value != value else value
            histories[user].append(Action(events.items[item], time, self._names[action], value))


def sample(places: NDArray[np.intp], count: int, seed: int) -> NDArray[np.intp]:
    chosen = np.random.default_rng(seed).choice(len(places), min(count, len(places)), False)
    return places.take(np.sort(chosen))


def _out(published: float | None) -> float:
    return -np.inf if published is None else published
