"""A site that moves through a log as a server would have, and answers with the same code."""

from bisect import bisect_left
from operator import attrgetter

from recsys.jobs.quality.log import Log, Trial
from recsys.model.model import Model
from recsys.serve import pipeline
from recsys.serve.ask import Ask, Request
from recsys.serve.site import Site
from recsys.settings.ranking import Ranking
from recsys.store.trends import WINDOW

N = 10


class Replay:
    def __init__(self, log: Log, model: Model | None = None) -> None:
        self._log = log
        self._actions = self._published = 0
        self.site = Site()
        self.site.use(model)

    def advance(self, time: float) -> None:
        """Take in everything strictly before `time`."""
        place = self._log.place(time)
        if len(self.site.rules) + place - self._actions > 2 * WINDOW and self._actions:
            model, self.site = self.site.model, Site()
            self.site.use(model)
            self._actions = self._published = 0
        self._actions = self._actions or max(place - WINDOW, 0)
        if place > self._actions:
            self.site.observe(self._log.actions(self._actions, place))
        articles = self._log.articles
        published = bisect_left(articles, time, key=attrgetter("published"))
        self.site.edit(articles[self._published : published])
        self._actions, self._published = place, published

    def ask(self, trial: Trial, ranking: Ranking) -> Ask:
        return Ask(self.site, trial.user, Request(N, trial.time, ranking))

    def recommend(self, trial: Trial, ranking: Ranking) -> list[str]:
        ask = self.ask(trial, ranking)
        entries = pipeline.cut(ask, pipeline.personal).entries
        ask.raise_errors()
        return [self.site.items.ids[entry[0]] for entry in entries]
