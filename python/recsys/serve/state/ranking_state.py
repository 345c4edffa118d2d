"""All that ranking knows apart from the user. A server fills it from Redis, a replay from a log."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from recsys.events.items import Item
from recsys.kernels import TermIndex
from recsys.model.model import Model
from recsys.serve.blend import Blend
from recsys.serve.state.baskets import Baskets
from recsys.serve.state.catalogue import Catalogue
from recsys.serve.state.content import Content, DenseVectors
from recsys.serve.state.embedding import Embedding
from recsys.serve.state.first_readers import FirstReaders
from recsys.serve.state.item_rows import ItemRows, Marks, Mask, Rows
from recsys.serve.state.most_popular import MostPopular
from recsys.serve.state.next_items import NextItemRules, hashed
from recsys.serve.state.popularity import Popularity
from recsys.serve.state.ratings import Ratings
from recsys.serve.state.scope import Scopes
from recsys.store.trends import Actions

#: An item stops being brand-new once this many users have acted on it.
_ESTABLISHED = 10
#: Actions taken in between two pauses.
_STEP = 5000
#: Seconds. Partitions and clocks differ by less than this in the normal course of things.
_LATE = 300
#: The most actions that a request may have to look through to update the most popular items.
_UNSETTLED = 2000


class RankingState:
    """Not safe to share between threads without a lock."""

    def __init__(
        self, dense: DenseVectors | None = None, synced: bool = False, checkpoint: Any = None
    ) -> None:
        """`checkpoint` is from `dump_catalogue`. It is only read, so states can share one."""
        self.items, self.checkpoint = ItemRows(), checkpoint
        self.catalogue = Catalogue(self.items, synced)
        self.content = Content(self.items, dense or DenseVectors())
        if checkpoint:
            with ThreadPoolExecutor(1) as pool:  # The terms need no GIL.
                terms = pool.submit(TermIndex.from_arrays, *checkpoint["terms"])
                self.items.restore(checkpoint["items"])
                self.catalogue.restore(checkpoint["catalogue"])
                self.content.terms = terms.result()
        self.popularity = Popularity(self.items)
        self.most_popular = MostPopular(self.popularity)
        self.ratings = Ratings()
        self.rules = NextItemRules()
        self.baskets = Baskets(self.items)
        #: How many actions have been taken in, which bounds the memory that they take.
        self.held = 0
        self.first_readers = FirstReaders(self.content, self.popularity)
        self.embedding: Embedding | None = None
        self.blend = Blend()
        #: The rows that were acted on in each channel.
        self.visited: defaultdict[str, set[int]] = defaultdict(set)
        #: How many actions came after later ones, and so paired up out of order.
        self.late = 0
        #: The lists in Redis, by name and channel, whose items have been added to this state.
        self.discovered_lists: set[tuple[str, str | None]] = set()
        self._brand_new: tuple[list[int], list[float]] | None = None
        self.scopes = Scopes(self.catalogue, self.popularity, self.visited)
        self.marks = Marks(self.items)

    @property
    def model(self) -> Model | None:
        return self.embedding.model if self.embedding else None

    def dump_catalogue(self) -> Any:
        """For `mapped.save`. The state must have been given items, and nothing else."""
        return {
            "items": self.items.dump(),
            "catalogue": self.catalogue.dump(),
            "terms": self.content.terms.to_arrays(),
        }

    def item(self, id: str) -> Item | None:
        item = self.catalogue.by_row.get(self.items.row(id))
        return item.unpacked() if item else None

    def title(self, row: int) -> str | None:
        return self.catalogue.by_row.title(row)

    def add(self, ids: Sequence[str]) -> Rows:
        """These items' rows, making room for any that are new."""
        known = len(self.items.ids)
        rows = self.items.add(ids)
        if len(self.catalogue.published) < len(self.items.tie_breaker):
            self.catalogue.grow()
            self.popularity.grow()
            self.marks.grow()
            self.baskets.orders.grow()
            if self.embedding:
                self.embedding.grow()
            self.scopes.clear()
        if added := range(known, len(self.items.ids)):
            self.catalogue.columns.add_ids(added)
            self.scopes.note(list(added))
        return rows

    def observe(self, actions: Actions, pause: Callable[[], None] = lambda: None) -> None:
        """Take in actions, in any order. Outside baskets, only a user's first on an item counts.

        `pause` is called every few milliseconds.
        """
        times = np.array(actions.times, np.float64)
        rows, users = np.empty(len(times), np.intp), np.empty(len(times), np.int64)
        steps = [slice(start, start + _STEP) for start in range(0, len(times), _STEP)]
        for step in steps:
            rows[step], users[step] = self.add(actions.items[step]), hashed(actions.users[step])
            self._observe_channels(actions.channels[step], rows[step])
            pause()
        order, self._brand_new = times.argsort(kind="stable"), None
        # The lines of a basket have no order, so they make no next-item rules.
        in_sequence = self._observe_baskets(actions, rows, order)
        for step in steps:
            part = order[step]
            if len(part := part[self.rules.firsts(users.take(part), rows.take(part))]):
                self.late += int(times.take(part).searchsorted(self.popularity.now - _LATE))
                self.popularity.observe(rows.take(part), times.take(part))
            part = part[in_sequence.take(part)]
            self.held += len(part)
            self.rules.observe(users.take(part), rows.take(part), times.take(part))
            pause()
        self.most_popular.settle(beyond=_UNSETTLED)

    def add_to_channel(self, channel: str, rows: list[int]) -> None:
        """Remember that the items were acted on in the channel."""
        if new := set(rows) - self.visited[channel]:
            self.visited[channel] |= new
            self.scopes.note(list(new))

    def edit(self, items: Sequence[Item]) -> None:
        if latest := {item.id: item for item in items}:
            rows, version = self.add(list(latest)), self.catalogue.columns.version
            self.catalogue.edit(rows, list(latest.values()))
            self.content.edit(rows, latest.values(), self.catalogue)
            self.first_readers.forget(rows.tolist())
            self._brand_new = None
            self.scopes.note(rows.tolist())
            if version != self.catalogue.columns.version:
                self.scopes.clear()

    def use(self, model: Model | None, found: Rows | None = None) -> None:
        """`found` is `items.find` of the model's ids, which needs no lock and takes the longest."""
        self.embedding = None
        if model:
            rows = self.items.find(model.items.ids) if found is None else found
            unknown = np.flatnonzero(rows == 0)
            rows[unknown] = self.add([model.items.ids[place] for place in unknown.tolist()])
            self.embedding = Embedding(model, self.items, rows)
        self.blend = Blend.of(model.info.ranking, model.info.networks) if model else Blend()

    def brand_new(self) -> tuple[list[int], list[float]]:
        """The newest rows with under ten users, and minus their times of publication, ascending."""
        if self._brand_new is None:
            rows = self.catalogue.newest
            rows = rows[self.popularity.logs(rows)[:, -1] < np.log2(_ESTABLISHED - 0.5)]
            self._brand_new = rows.tolist(), (-self.catalogue.published.take(rows)).tolist()
        return self._brand_new

    def _observe_channels(self, channels: list[str], rows: Rows) -> None:
        by_channel = defaultdict(list)
        for channel, row in zip(channels, rows.tolist(), strict=True):
            by_channel[channel].append(row)
        for channel, acted_on in by_channel.items():
            self.add_to_channel(channel, acted_on)

    def _observe_baskets(self, actions: Actions, rows: Rows, order: Rows) -> Mask:
        """Take in the purchases. For each action, whether it shares no basket with another."""
        alone = np.ones(len(rows), bool)
        if baskets := actions.baskets():
            places = [at for at in order.tolist() if at < len(baskets) and baskets[at]]
            alone[places] = self.baskets.observe(
                [baskets[at] for at in places],
                rows.take(places).tolist(),
                [actions.times[at] for at in places],
            )
            self.held += len(places)
        return alone
