"""The catalogue in memory, arranged for filters and for ranking by tags."""

from collections.abc import Sequence
from math import inf

import numpy as np

from recsys.serve.state.item_rows import NO_ROWS, ItemRows, Numbers, Rows, distinct, grown
from recsys.serve.state.labels import Labels
from recsys.store.catalogue import Article

#: How many of an item's tags count in ranking. Filters see them all.
_RANKED_TAGS = 24
#: More items than this at one instant are an import, and not news.
_NEWEST = 200


class Catalogue:
    def __init__(self, items: ItemRows) -> None:
        self._items = items
        #: The last edited last.
        self.articles: dict[int, Article] = {}
        self.tags, self.channels = Labels(), Labels()
        #: How rare each tag is, by number, and each item's numbers padded with 0.
        self.tag_rarity: Numbers = np.zeros(1)
        self.tag_table = np.zeros((0, 1), np.int32)
        self.tag_norms: Numbers = np.zeros(0)
        #: When each item stops being eligible, and when it came out.
        self.until: Numbers = np.zeros(0)
        self.published: Numbers = np.zeros(0)
        self.in_a_channel = np.zeros(0, bool)
        self._newest = NO_ROWS
        self.newest = NO_ROWS
        self.grow()

    def grow(self) -> None:
        size = len(self._items.tie_breaker)
        self.tag_table = grown(self.tag_table, size, 0)
        self.tag_norms = grown(self.tag_norms, size, 0)
        self.until = grown(self.until, size, inf)
        self.published = grown(self.published, size, -inf)
        self.in_a_channel = grown(self.in_a_channel, size, False)

    def edit(self, rows: Rows, articles: Sequence[Article]) -> None:
        """Replace these items' entries. No row may come twice."""
        listed = rows.tolist()
        if edited := list(filter(self.articles.__contains__, listed)):
            old = list(map(self.articles.pop, edited))
            self.tags.remove(edited, [article.tags for article in old])
            self.channels.remove(edited, [article.channels for article in old])
        self.articles.update(zip(listed, articles, strict=True))
        self.channels.add(rows, [article.channels for article in articles])
        self._set_tags(rows, *self.tags.add(rows, [article.tags for article in articles]))
        self.tag_rarity = np.log1p(len(self.articles) / (self.tags.sizes + 1))
        self.tag_rarity[0] = 0
        self.until[rows] = [-inf if a.hidden else a.expires or inf for a in articles]
        self.published[rows] = [a.added if a.published is None else a.published for a in articles]
        self.in_a_channel[rows] = [bool(article.channels) for article in articles]

        candidates = distinct(np.append(self._newest, rows))
        self._newest = self.newest = self.latest(candidates, _NEWEST + 1)
        if len(self._newest) > _NEWEST:
            times = self.published.take(self._newest)
            self.newest = self._newest[times > times[-1]]

    def latest(self, rows: Rows, count: int) -> Rows:
        """The last `count` of these to come out, newest first."""
        if len(rows) > 4 * count:
            times = self.published.take(rows)
            rows = rows[times >= np.partition(times, -count)[-count]]
        order = np.lexsort((self._items.tie_breaker.take(rows), self.published.take(rows)))
        return rows.take(order[::-1][:count])

    def _set_tags(self, rows: Rows, places: Rows, numbers: Rows) -> None:
        columns = np.arange(len(places)) - places.searchsorted(places)
        ranked = columns < _RANKED_TAGS
        counts = np.bincount(places[ranked], minlength=len(rows))
        if (more := counts.max() - self.tag_table.shape[1]) > 0:
            self.tag_table = np.pad(self.tag_table, ((0, 0), (0, more)))
        self.tag_table[rows] = 0
        self.tag_table[rows.take(places[ranked]), columns[ranked]] = numbers[ranked]
        self.tag_norms[rows] = np.where(counts, counts.clip(1) ** -0.5, 0)
