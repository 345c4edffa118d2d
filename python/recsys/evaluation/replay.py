"""Replaying a log into a `RankingState`, to rank at any moment with the code that serves."""

from bisect import bisect_left
from operator import attrgetter

from recsys.evaluation.action_log import ActionLog, Trial
from recsys.mapped import MANY_ITEMS
from recsys.model.model import Model
from recsys.serve import pipeline
from recsys.serve.context import RequestContext
from recsys.serve.request import Request
from recsys.serve.state.ranking_state import RankingState
from recsys.serve.together import together
from recsys.settings.ranking import Ranking
from recsys.store.trends import WINDOW

N = 10


class Replay:
    def __init__(self, log: ActionLog, model: Model | None = None) -> None:
        self._log = log
        self._actions = self._published = 0
        self.state = RankingState(log.dense)
        self.state.use(model)

    def advance(self, time: float) -> None:
        """Take in everything strictly before `time`."""
        place = self._log.place(time)
        articles = self._log.articles
        published = bisect_left(articles, time, key=attrgetter("time"))
        worn = self._actions and self.state.held + place - self._actions > 2 * WINDOW
        if worn or (not self._published and published >= MANY_ITEMS):
            self._restart(published - published % MANY_ITEMS)
        self._actions = self._actions or max(place - WINDOW, 0)
        if place > self._actions:
            self.state.observe(self._log.actions(self._actions, place))
        self.state.edit(articles[self._published : published])
        self._actions, self._published = place, published

    def _restart(self, published: int) -> None:
        """With the first so many articles, and no actions."""
        model, self._actions, self._published = self.state.model, 0, published
        self.state = RankingState(self._log.dense, checkpoint=self._log.checkpoint(published))
        self.state.use(model)

    def context(self, trial: Trial, ranking: Ranking) -> RequestContext:
        return RequestContext(
            self.state, trial.user, Request(N, seen=trial.seen), ranking, trial.time
        )

    def recommend(self, trial: Trial, ranking: Ranking) -> list[str]:
        context = self.context(trial, ranking)
        ranker = together if trial.user.cart else pipeline.personal
        entries = pipeline.select(context, ranker(context)).items
        context.raise_errors()
        return [self.state.items.ids[entry[0]] for entry in entries]
