"""In-process recommendations: what the API gives over HTTP."""

import copy
import logging
import os
import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Self

from recsys.errors import InputError, UnavailableError
from recsys.events.items import Item, merge_edits
from recsys.experiments import assign
from recsys.serve import cursor as cursors
from recsys.serve import explain as explaining
from recsys.serve import lists, pipeline
from recsys.serve.context import Request, RequestContext
from recsys.serve.history import UserHistory, user_history
from recsys.serve.replies import History, Page, Pick, Step
from recsys.serve.similar import similar
from recsys.serve.snapshot import RedisSnapshot
from recsys.serve.sources import tags
from recsys.serve.state.scope import Filters
from recsys.serve.state.sync import StateSync
from recsys.settings import Settings, load
from recsys.store import trends
from recsys.store.profiles import Action

_log = logging.getLogger(__name__)

MAX_N = cursors.DEPTH
MAX_EXCLUDED = 10_000
_NOBODY = user_history("", ())


class Recommender:
    """Lists from the Redis of `settings`, which default to `recsys.toml` and the environment.

    A call sees every event and catalogue edit that Redis had applied when it began. One instance
    serves any number of threads; make it after a fork, and close it when done.

    Every list takes `n`, a `tag`, ids to `exclude`, and the `cursor` of the page before. Bad
    arguments raise InputError. With Redis down, lists come from memory and say `degraded`; if it
    has never been reached, they raise UnavailableError.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or load()
        self._ranking, self._experiments = settings.ranking, settings.experiments
        self._sync = StateSync(settings)
        self._shared: RedisSnapshot | None = None
        #: How many requests each source, or `redis`, has failed.
        self.failures: Counter[str] = Counter()

    def recommend(
        self,
        user: str | int,
        n: int = 10,
        *,
        channel: str | None = None,
        tag: str | None = None,
        exclude: Collection[str] = (),
        cursor: str | None = None,
        source: str | None = None,
        explain: bool = False,
        ranking: Mapping[str, object] | None = None,
        variant: str | None = None,
    ) -> Page:
        """The user's best unseen items.

        `ranking` overrides settings of that section. Without it, `source` and `variant`, the
        user's experiment arms apply.
        """
        user = _id(user)
        if self._experiments and ranking is None and source is None and variant is None:
            variant, ranking = assign(self._experiments, user)
        if source is not None:
            ranking = {**(ranking or {}), "source": source}
        filters = Filters(_text(channel), _text(tag))
        request = self._request(n, filters, exclude, cursor, explain, ranking)
        return self._page(pipeline.personal, request, user, variant)

    def together(self, users: Sequence[str]) -> Self:
        """A view that answers for these users, and for items and channels, as of now.

        Its calls share their trips to Redis. Use it at once, and do not close it.
        """
        view = copy.copy(self)
        view._shared = RedisSnapshot(self._sync, list(map(_id, users)))
        return view

    def similar(
        self,
        item: str | int,
        n: int = 10,
        *,
        channel: str | None = None,
        tag: str | None = None,
        exclude: Collection[str] = (),
        cursor: str | None = None,
        explain: bool = False,
    ) -> Page:
        """The items most like this one. If nothing is known of it, popular ones."""
        filters = Filters(_text(channel), _text(tag))
        request = self._request(
            n, filters, exclude, cursor, explain, {"trending": 0, "source": None}
        )
        return self._page(similar, request, user_history("", [Action(_id(item), time.time())]))

    def hot(
        self,
        channel: str | int,
        n: int = 10,
        *,
        tag: str | None = None,
        exclude: Collection[str] = (),
        cursor: str | None = None,
    ) -> Page:
        """The channel's items by their count of actions, over all time."""
        request = self._request(n, Filters(_id(channel), _text(tag), True), exclude, cursor)
        return self._page(partial(lists.stored, name="hot", channel=_id(channel)), request)

    def trending(
        self,
        channel: str | int,
        n: int = 10,
        *,
        tag: str | None = None,
        exclude: Collection[str] = (),
        cursor: str | None = None,
    ) -> Page:
        """The channel's items by how many users have acted on them lately."""
        request = self._request(n, Filters(_id(channel), _text(tag), True), exclude, cursor)
        return self._page(lists.trending, request)

    def new(
        self,
        channel: str | int,
        n: int = 10,
        *,
        tag: str | None = None,
        exclude: Collection[str] = (),
        cursor: str | None = None,
    ) -> Page:
        """The channel's items by their time of publication."""
        request = self._request(n, Filters(_id(channel), _text(tag)), exclude, cursor)
        return self._page(partial(lists.stored, name="new", channel=_id(channel)), request)

    def item(self, id: str | int) -> Item | None:
        """The catalogue's entry, even if it is hidden or has expired."""
        self._snapshot()
        with self._sync.lock:
            item = self._sync.state.item(_id(id))
        if item is None:
            return None
        blank = Item(item.id, item.time, channels=(), tags=(), hidden=False)
        return merge_edits([blank, item])[item.id]

    def edit(self, items: Sequence[Item]) -> bool:
        """Make edits hold at once. Log them first: this only runs ahead of the catalogue job.

        False if Redis is down, and only this process has them so far.
        """
        return self._sync.edit(items)

    def channels(self) -> list[str]:
        """The channels that have items."""
        self._snapshot()
        with self._sync.lock:
            state = self._sync.state
            labels = state.catalogue.channels
            listed = (name for name in labels.numbers if len(labels.rows(name)))
            return sorted({*listed, *state.visited})

    def history(self, user: str | int, n: int = 100) -> History:
        """The user's last `n` items, and their interests."""
        who = self._snapshot(_id(user)).user_history(_id(user))
        latest = {action.item: action for action in reversed(who.actions)}
        with self._sync.lock:
            state = self._sync.state
            actions = [latest[id] for id in list(who.seen)[:n]]
            steps = [
                Step(
                    a.item, a.action, a.time, a.value, state.title(state.items.rows.get(a.item, 0))
                )
                for a in actions
            ]
            numbers, strengths = tags.interests(RequestContext(state, who, Request(1, time.time())))
            names = [state.catalogue.tags.names[number] for number in numbers]
        return History(steps, dict(zip(names, strengths.round(4).tolist(), strict=True)))

    def recent_users(self, n: int = 10) -> list[str]:
        """Some of the last users to act. None of them while Redis is down."""
        with suppress(UnavailableError):
            if not self.degraded:
                heads, _ = self._sync.reader.fetch_heads_and_profiles()
                return trends.last_users(self._sync.store, trends.position(heads.trends))[:n]
        return []

    @property
    def model(self) -> str | None:
        """The version of the model in use."""
        return model.info.version if (model := self._sync.state.model) else None

    @property
    def degraded(self) -> bool:
        """Whether Redis could not be read when last tried."""
        return self._sync.problem is not None

    def close(self) -> None:
        self._sync.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _request(
        self,
        n: int,
        filters: Filters,
        exclude: Collection[str],
        cursor: str | None,
        explain: bool = False,
        changes: Mapping[str, object] | None = None,
    ) -> Request:
        if not 1 <= n <= MAX_N:
            raise InputError(f"n must be from 1 to {MAX_N}")
        if isinstance(exclude, str) or len(exclude) > MAX_EXCLUDED:
            raise InputError(f"exclude must be a list of at most {MAX_EXCLUDED} ids")
        ranking = self._ranking.overridden(changes) if changes else self._ranking
        served, excluded = cursors.decode(cursor), list(map(str, exclude))
        n = min(n, cursors.DEPTH - len(served))
        return Request(n, time.time(), ranking, filters, excluded, served, explain)

    def _page(
        self,
        route: pipeline.Route,
        request: Request,
        user: str | UserHistory = _NOBODY,
        variant: str | None = None,
    ) -> Page:
        sync = self._sync
        snapshot = self._snapshot(user) if isinstance(user, str) else self._snapshot()
        user = snapshot.user_history(user) if isinstance(user, str) else user
        with sync.lock:
            state = sync.state
            context = RequestContext(state, user, request, snapshot.lists)
            cut = pipeline.cut(context, route)
            removed = explaining.removed(context, route) + cut.capped if request.explain else None
            ids, model = state.items.ids, self.model
            items = [
                Pick(ids[row], score, source, state.title(row), why)
                for row, score, source, why in cut.entries
            ]
            served = [*request.served, *[state.items.hashes[entry[0]] for entry in cut.entries]]
            for source, error in context.errors.items():
                if source not in self.failures:
                    _log.warning("the source %s failed", source, exc_info=error)
                self.failures[source] += 1
            if not snapshot.live:
                self.failures["redis"] += 1
        degraded = not snapshot.live or bool(context.errors)
        cursor = cursors.encode(served) if cut.more and len(served) < cursors.DEPTH else None
        return Page(items, cursor, os.urandom(12).hex(), model, variant, degraded, removed)

    def _snapshot(self, *users: str) -> RedisSnapshot:
        shared = self._shared
        return shared if shared and shared.covers(users) else RedisSnapshot(self._sync, users)


def _id(value: str | int) -> str:
    """Ids are text, and a number is its digits."""
    text = str(value)
    if not text.isascii() and text != text.encode(errors="replace").decode():
        raise InputError(f"{text!a} is not valid text")
    return text


def _text(value: str | int | None) -> str | None:
    return None if value is None else _id(value)
