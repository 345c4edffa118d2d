"""All that ranking knows apart from the user. A server fills it from Redis, a replay from a log."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from recsys.events.items import Item
from recsys.model.model import Model
from recsys.serve.blend import Blend
from recsys.serve.state.baskets import Baskets
from recsys.serve.state.catalogue import Catalogue
from recsys.serve.state.content import Content, DenseVectors
from recsys.serve.state.embedding import Embedding
from recsys.serve.state.first_readers import FirstReaders
from recsys.serve.state.item_rows import ItemRows, Marks, Mask, Rows
from recsys.serve.state.most_popular import MostPopular
from recsys.serve.state.next_items import NextItemRules
from recsys.serve.state.popularity import Popularity
from recsys.serve.state.scope import Scopes
from recsys.store.trends import Actions

#: An item stops being brand-new once this many users have acted on it.
_ESTABLISHED = 10
#: Actions taken in at once, which bounds the memory of pairing them.
_STEP = 100_000
#: Seconds. Partitions and clocks differ by less than this in the normal course of things.
_LATE = 300
#: The most actions that a request may have to look through to update the most popular items.
_UNSETTLED = 2000


class RankingState:
    """Not safe to share between threads without a lock."""

    def __init__(self, dense: DenseVectors | None = None, synced: bool = False) -> None:
        self.items = ItemRows()
        self.catalogue = Catalogue(self.items, synced)
        self.popularity = Popularity(self.items)
        self.most_popular = MostPopular(self.popularity)
        self.rules = NextItemRules()
        self.baskets = Baskets(self.items)
        #: How many actions have been taken in, which bounds the memory that they take.
        self.held = 0
        self.content = Content(self.items, dense or DenseVectors())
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
        self._counted: set[int] = set()
        self.scopes = Scopes(self.catalogue, self.popularity, self.visited)
        self.marks = Marks(self.items)

    @property
    def model(self) -> Model | None:
        return self.embedding.model if self.embedding else None

    def item(self, id: str) -> Item | None:
        item = self.catalogue.by_row.get(self.items.rows.get(id, 0))
        return item.unpacked() if item else None

    def title(self, row: int) -> str | None:
        return (item.title or None) if (item := self.catalogue.by_row.get(row)) else None

    def add(self, ids: Sequence[str]) -> Rows:
        """These items' rows, making room for any that are new."""
        known = len(self.items.ids)
        rows = self.items.add(ids)
        if len(self.catalogue.published) < len(self.items.tie_breaker):
            self.catalogue.grow()
            self.popularity.grow()
            self.baskets.orders.grow()
            if self.embedding:
                self.embedding.grow()
            self.scopes.clear()
        if added := range(known, len(self.items.ids)):
            self.catalogue.columns.add_ids(added)
            self.scopes.note(list(added))
        return rows

    def observe(self, actions: Actions) -> None:
        """Take in actions, in any order. Outside baskets, only a user's first on an item counts."""
        rows, times = self.add(actions.items), np.array(actions.times, np.float64)
        for channel, row in set(zip(actions.channels, rows.tolist(), strict=True)):
            self.add_to_channel(channel, row)
        order, self._brand_new = times.argsort(kind="stable"), None
        # The lines of a basket have no order, so they make no next-item rules.
        in_sequence = self._observe_baskets(actions, rows, order)
        for start in range(0, len(order), _STEP):
            part = order[start : start + _STEP]
            users = [actions.users[place] for place in part.tolist()]
            first = list(map(self._first, zip(users, rows.take(part).tolist(), strict=True)))
            if len(part := part[first]):
                self.late += int(times.take(part).searchsorted(self.popularity.now - _LATE))
                self.popularity.observe(rows.take(part), times.take(part))
            if len(part := part[in_sequence.take(part)]):
                self.held += len(part)
                users = [actions.users[place] for place in part.tolist()]
                self.rules.observe(users, rows.take(part), times.take(part))
        self.most_popular.settle(beyond=_UNSETTLED)

    def add_to_channel(self, channel: str, row: int) -> None:
        """Remember that the item was acted on in the channel."""
        if row not in self.visited[channel]:
            self.visited[channel].add(row)
            self.scopes.note([row])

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

    def _first(self, pair: tuple[str, int]) -> bool:
        # Hashes take less memory than the pairs, and at 64 bits they do not collide in a window.
        key = hash(pair)
        if key in self._counted:
            return False
        self._counted.add(key)
        return True
