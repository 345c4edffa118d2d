"""A log of actions in order of time, and samples of it to predict."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from numpy.typing import NDArray

from recsys.algorithms.interactions import from_columns
from recsys.content.terms import EncodedItem, encode
from recsys.events.actions import BUILT_IN, Vocabulary
from recsys.events.items import Item
from recsys.events.records import DEFAULT_CHANNEL
from recsys.serve.history import UserHistory, user_history
from recsys.serve.state.content import DenseVectors
from recsys.store.constants import PROFILE_ITEMS
from recsys.store.profiles import Action
from recsys.store.trends import Actions

COLUMNS = ("user", "item", "time", "action", "value")
#: A log with fewer distinct times is taken to have none: its rows got the times of their imports.
_MIN_DISTINCT_TIMES = 50
_ACTIONS = 2 * PROFILE_ITEMS


class Trial(Struct, frozen=True):
    """An action to predict from what was strictly earlier."""

    user: UserHistory
    item: str
    time: float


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
        self.events = from_columns(**{name: table[name] for name in COLUMNS}, vocabulary=vocabulary)
        self._names = pc.unique(table["action"]).to_pylist()
        codes = pc.index_in(table["action"], pa.array(self._names, pa.string()))
        self._action = np.asarray(codes)[order]
        self._value = np.asarray(table["value"], np.float64)[order]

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

    def place(self, time: float) -> int:
        """How many actions are earlier."""
        return int(self.events.time.searchsorted(time))

    def actions(self, start: int, stop: int) -> Actions:
        """The likes among rows `start` to `stop`, as the trends job would store them."""
        events = self.events
        names = [self._names[code] for code in self._action[start:stop].tolist()]
        values = [None if each != each else each for each in self._value[start:stop].tolist()]
        places = start + np.flatnonzero(self._vocabulary.are_likes(names, values))
        users = [events.users[code] for code in events.user.take(places).tolist()]
        items = [events.items[code] for code in events.item.take(places).tolist()]
        return Actions(
            users, items, [DEFAULT_CHANNEL] * len(items), events.time.take(places).tolist()
        )

    def trials(self, start: int, stop: int, count: int, seed: int) -> list[Trial]:
        """Sample rows `start` to `stop` in time order, without items that the user had seen."""
        events = self.events
        sample = np.random.default_rng(seed).choice(stop - start, min(count, stop - start), False)
        sample = start + np.sort(sample)
        theirs = np.flatnonzero(np.isin(events.user[:stop], events.user.take(sample)))
        histories: defaultdict[int, list[Action]] = defaultdict(list)
        trials, done = [], 0
        for place in sample.tolist():
            user, time = int(events.user[place]), float(events.time[place])
            earlier = int(theirs.searchsorted(self.place(time)))
            self._extend(histories, theirs[done:earlier])
            done = earlier
            # Bounded, since a crawler with a million actions is sampled in proportion.
            trial = Trial(
                user_history(events.users[user], histories[user][-_ACTIONS:], self._vocabulary),
                self.item(place),
                time,
            )
            if trial.item not in trial.user.seen:
                trials.append(trial)
        return trials

    def item(self, place: int) -> str:
        return self.events.items[int(self.events.item[place])]

    def _extend(self, histories: dict[int, list[Action]], places: NDArray[np.intp]) -> None:
        events = self.events
        columns = events.user, events.item, events.time, self._action, self._value
        for user, item, time, action, value in zip(
            *(c.take(places).tolist() for c in columns), strict=True
        ):
            value = None if value != value else value
            histories[user].append(Action(events.items[item], time, self._names[action], value))


def _out(published: float | None) -> float:
    return -np.inf if published is None else published
