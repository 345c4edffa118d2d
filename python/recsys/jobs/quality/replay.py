"""A site that moves through a log as a server would have, and answers with the same code."""

from bisect import bisect_left
from math import inf

from recsys.jobs.quality.log import Log, Trial
from recsys.model.model import Model
from recsys.serve import pipeline
from recsys.serve.ask import Ask, Request
from recsys.serve.site import Site
from recsys.settings.ranking import Ranking
from recsys.store.catalogue import Article
from recsys.store.trends import WINDOW

N = 10


class Replay:
    def __init__(self, log: Log, model: Model | None = None) -> None:
        self._log = log
        # Takedowns are left out: the catalogue says how things are now, and not how they were.
        articles = [
            Article(item.id, None, item.channels or (), item.tags or (), _out(item.published))
            for item in log.catalogue
        ]
        self._articles = sorted(articles, key=lambda article: article.published or 0)
        self._times = [_out(article.published) for article in self._articles]
        self._actions = self._published = 0
        self.site = Site()
        self.site.use(model)

    def advance(self, time: float) -> None:
        """Take in everything strictly before `time`."""
        place = self._log.place(time)
        if len(self.site.rules) + place - self._actions > 2 * WINDOW or not self._actions:
            model, self.site = self.site.model, Site()
            self.site.use(model)
            self._actions, self._published = max(place - WINDOW, 0), 0
        if place > self._actions:
            self.site.observe(self._log.actions(self._actions, place))
        published = bisect_left(self._times, time)
        self.site.edit(self._articles[self._published : published])
        self._actions, self._published = place, published

    def ask(self, trial: Trial, ranking: Ranking) -> Ask:
        return Ask(self.site, trial.user, Request(N, trial.time, ranking))

    def recommend(self, trial: Trial, ranking: Ranking) -> list[str]:
        ask = self.ask(trial, ranking)
        entries = pipeline.cut(ask, pipeline.personal).entries
        ask.raise_errors()
        return [self.site.items.ids[entry[0]] for entry in entries]


def _out(published: float | None) -> float:
    return -inf if published is None else published
