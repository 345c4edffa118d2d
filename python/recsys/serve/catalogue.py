"""The catalogue in memory, arranged for filters and for ranking by tags."""

from collections import defaultdict
from collections.abc import Sequence
from math import inf
from zlib import crc32

import numpy as np

from recsys.serve.items import NO_ROWS, Items, Numbers, Rows, grown
from recsys.store.catalogue import Article

#: How many of an item's tags count in ranking. Filters see them all.
_RANKED_TAGS = 24
#: More items than this at one instant are an import, and not news.
_NEWEST = 200

Members = defaultdict[str, dict[int, None]]


class Catalogue:
    def __init__(self, items: Items) -> None:
        self._items = items
        #: The last edited last.
        self.articles: dict[int, Article] = {}
        #: The rows with each tag and in each channel, in the same order.
        self.tagged: Members = defaultdict(dict)
        self.listed: Members = defaultdict(dict)
        #: Tags by number, how common and how rare each is, and each item's numbers padded with 0.
        self.tags = [""]
        self.tag_numbers: dict[str, int] = {}
        self._tag_sizes: Numbers = np.zeros(1)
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
        size = len(self._items.luck)
        self.tag_table = grown(self.tag_table, size, 0)
        self.tag_norms = grown(self.tag_norms, size, 0)
        self.until = grown(self.until, size, inf)
        self.published = grown(self.published, size, -inf)
        self.in_a_channel = grown(self.in_a_channel, size, False)

    def edit(self, rows: Rows, articles: Sequence[Article]) -> None:
        """Replace these items' entries."""
        changed: set[str] = set()
        for row, article in zip(rows.tolist(), articles, strict=True):
            old = self.articles.pop(row, None) or Article("")
            self.articles[row] = article
            _move(self.tagged, row, old.tags, article.tags)
            _move(self.listed, row, old.channels, article.channels)
            changed.update(old.tags, article.tags)
        for tag in sorted(changed - self.tag_numbers.keys()):
            self.tag_numbers[tag] = len(self.tags)
            self.tags.append(tag)
        self._tag_sizes = grown(self._tag_sizes, len(self.tags), 0)
        for tag in changed:
            # The fraction orders tags of one size alike in every process.
            size = len(self.tagged[tag]) + crc32(tag.encode()) / 2**42
            self._tag_sizes[self.tag_numbers[tag]] = size
        self.tag_rarity = np.log1p(len(self.articles) / (self._tag_sizes + 1))
        self.tag_rarity[0] = 0
        self._set_tags(rows, [list(dict.fromkeys(a.tags))[:_RANKED_TAGS] for a in articles])
        self.until[rows] = [-inf if a.hidden else a.expires or inf for a in articles]
        self.published[rows] = [a.added if a.published is None else a.published for a in articles]
        self.in_a_channel[rows] = [bool(article.channels) for article in articles]

        self._newest = self.newest = self.latest(np.union1d(self._newest, rows), _NEWEST + 1)
        if len(self._newest) > _NEWEST:
            times = self.published.take(self._newest)
            self.newest = self._newest[times > times[-1]]

    def latest(self, rows: Rows, count: int) -> Rows:
        """The last `count` of these to come out, newest first."""
        order = np.lexsort((self._items.luck.take(rows), self.published.take(rows)))
        return rows.take(order[::-1][:count])

    def _set_tags(self, rows: Rows, tags: list[list[str]]) -> None:
        if (more := max(map(len, tags)) - self.tag_table.shape[1]) > 0:
            self.tag_table = np.pad(self.tag_table, ((0, 0), (0, more)))
        padding, numbers = [0] * self.tag_table.shape[1], self.tag_numbers
        self.tag_table[rows] = [[numbers[t] for t in each] + padding[len(each) :] for each in tags]
        self.tag_norms[rows] = [len(each) ** -0.5 if each else 0 for each in tags]


def _move(members: Members, row: int, old: Sequence[str], new: Sequence[str]) -> None:
    for label in old:
        members[label].pop(row, None)
    for label in new:
        members[label][row] = None
