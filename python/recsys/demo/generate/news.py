"""A news site: what it publishes, who reads it, and what they are shown and click."""

from functools import cached_property
from random import Random

import numpy as np
from numpy.typing import NDArray

from recsys.demo.generate.headlines import TOPICS, headline
from recsys.events.items import Item

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]

START = 1_735_689_600.0  # 2025-01-01, UTC
DAY = 86_400.0
FIRST_ITEM = 10_000
LIST_LENGTH = 8


class News:
    """The articles and readers of a site over `seconds` from `start`.

    Readers are numbered from 0 and articles from `FIRST_ITEM`. Each reader has two favourite
    topics. A fifth of the articles are published by `start`, and all fade with age. One in a
    hundred is a breaking story, which briefly draws everyone.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        readers: int = 10_000,
        articles: int = 2_000,
        start: float = START,
        seconds: float = DAY,
    ) -> None:
        self.seed, self.start, self.end = seed, start, start + seconds
        rng = np.random.default_rng(seed)
        # Articles are in order of publication, and the first ones cover every topic.
        self.topics = rng.integers(len(TOPICS), size=articles)
        self.topics[: len(TOPICS)] = np.arange(len(TOPICS))[:articles]
        ages = np.sort(rng.uniform(-0.25, 1, articles))
        ages[: len(TOPICS)] = -0.25
        self.published = np.floor(start + seconds * ages)
        self.breaking = rng.random(articles) < 0.01
        self._popularity = rng.lognormal(0, 1, articles) * np.where(self.breaking, 40, 1)
        self._half_life = seconds * np.where(self.breaking, 0.02, 0.25)
        self._by_topic = np.argsort(self.topics, kind="stable")
        self._topic_bounds = np.searchsorted(self.topics[self._by_topic], range(len(TOPICS) + 1))

        self.tastes = rng.integers(len(TOPICS), size=(readers, 2))
        self._click_factor = rng.uniform(0.5, 1.5, readers)
        self._activity = np.cumsum(rng.lognormal(0, 1, readers))
        self.arm_draw = rng.random(readers)

    @cached_property
    def items(self) -> list[Item]:
        """The catalogue, oldest first."""
        random = Random(self.seed)
        facts = zip(self.topics, self.published.tolist(), self.breaking.tolist(), strict=True)
        return [
            Item(
                id=str(FIRST_ITEM + row),
                time=published,
                title=headline(TOPICS[topic], random, breaking=breaking),
                channels=(TOPICS[topic].channel,),
                tags=(TOPICS[topic].tag,),
                published=published,
            )
            for row, (topic, published, breaking) in enumerate(facts)
        ]

    def favourites(self, user: str) -> set[str]:
        """The tags that a reader likes."""
        return {TOPICS[topic].tag for topic in self.tastes[int(user)]}

    def visitors(self, count: int, rng: np.random.Generator) -> Ints:
        draws: Floats = rng.uniform(0, self._activity[-1], count)
        return np.searchsorted(self._activity, draws)

    def lists(self, readers: Ints, time: float, rng: np.random.Generator) -> Ints:
        """The article rows shown to each reader: half to their taste, half from the whole site.

        A row of the result holds -1 in place of a repeat.
        """
        age = time - self.published
        weight = self._popularity * (0.001 + 0.5 ** (np.abs(age) / self._half_life))
        edges = np.concatenate([[0], np.cumsum(np.where(age >= 0, weight, 0)[self._by_topic])])
        topics = np.tile(self.tastes[readers], LIST_LENGTH // 2)
        low, high = edges[self._topic_bounds[topics]], edges[self._topic_bounds[topics + 1]]
        anywhere = (high == low) | (np.arange(LIST_LENGTH) >= LIST_LENGTH // 2)
        low, high = np.where(anywhere, 0, low), np.where(anywhere, edges[-1], high)
        rows = self._by_topic[np.searchsorted(edges, rng.uniform(low, high), side="right") - 1]
        rows.sort(axis=1)
        rows[:, 1:][rows[:, 1:] == rows[:, :-1]] = -1
        return np.asarray(rows, np.int64)

    def click_rates(self, readers: Ints, rows: Ints) -> Floats:
        """The chance that each reader clicks each article of their list."""
        topics, tastes = self.topics[rows], self.tastes[readers]
        liked = (topics == tastes[:, :1]) | (topics == tastes[:, 1:])
        rates = np.where(liked, 0.3, np.where(self.breaking[rows], 0.2, 0.02))
        return np.where(rows >= 0, rates * self._click_factor[readers, None], 0)
