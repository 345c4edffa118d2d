"""In-process recommendations: what the API gives over HTTP."""

import copy
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Any, Self

from msgspec import structs

from recsys.errors import InputError, RecsysError, UnavailableError
from recsys.events.items import Item, merge_edits
from recsys.events.properties import Type
from recsys.experiments import assign
from recsys.serve import cursor as cursors
from recsys.serve import explain, history, history_pages, lists, pipeline, placements, popular
from recsys.serve.context import RequestContext
from recsys.serve.history import UserHistory, user_history
from recsys.serve.pins import Pin, Pins
from recsys.serve.placement_rules import PlacementRules
from recsys.serve.replies import History, HistoryItem, Page
from recsys.serve.request import MAX_N, Request, as_id
from recsys.serve.search import CatalogueSearch
from recsys.serve.similar import similar
from recsys.serve.snapshot import RedisSnapshot
from recsys.serve.sources import tags
from recsys.serve.state.daily_counts import DailyCounts
from recsys.serve.state.item_rows import item_hash
from recsys.serve.state.sync import StateSync
from recsys.serve.together import as_cart, together
from recsys.settings import Settings, load
from recsys.store import catalogue, shows, trends
from recsys.store.popular import day_of
from recsys.store.profiles import Action

_log = logging.getLogger(__name__)

_NOBODY = user_history("", ())
_RANKERS: dict[str, pipeline.Ranker] = {
    "recommendations": pipeline.personal,
    "together": together,
    "similar": similar,
    "hot": lists.hot,
    "trending": lists.trending,
    "new": lists.new,
}


class Recommender:
    """Lists from the Redis of `settings`, which default to `recsys.toml` and the environment.

    A call sees every event and catalogue edit that Redis had applied when it began. One instance
    serves any number of threads; make it after a fork, and close it when done.

    Every list takes the fields of `Request` as keywords. Bad values raise InputError. With Redis
    down, lists come from memory and say `degraded`; if it has never been reached, they raise
    UnavailableError.
    """

    def __init__(self, settings: Settings | None = None) -> None:
        settings = settings or load()
        self._ranking, self._experiments = settings.ranking, settings.experiments
        placements.check_requests(settings)
        self._settings, self._pins = settings, Pins(settings)
        self._sync = StateSync(settings)
        self.search = CatalogueSearch(self._sync)
        self._zone = settings.zone
        self._daily_counts = DailyCounts(self._sync.store, self._sync.vocabulary.not_hot)
        self._shared: RedisSnapshot | None = None
        #: How many requests each source, or `redis`, has failed.
        self.failures: Counter[str] = Counter()

    def recommend(
        self, user: str | int, n: int | None = None, *, variant: str | None = None, **options: Any
    ) -> Page:
        """The user's best unseen items.

        Without `ranking`, `source` and `variant`, the user's experiment arms apply.
        """
        user, request = as_id(user), Request(n, **options)
        if self._experiments and (request.ranking, request.source, variant) == (None, None, None):
            variant, request.ranking = assign(self._experiments, user)
        return self._answer(pipeline.personal, request, user, variant)

    def batch(self, users: Sequence[str]) -> Self:
        """A view that answers for these users, and for items and channels, as of now.

        Its calls share their trips to Redis. Use it at once, and do not close it.
        """
        view = copy.copy(self)
        view._shared = RedisSnapshot(self._sync, list(map(as_id, users)))
        return view

    def together(
        self,
        items: Sequence[str | int],
        n: int | None = None,
        *,
        user: str | int | None = None,
        **options: Any,
    ) -> Page:
        """What is bought or used with these items. With a user, `seen` applies to their history."""
        cart, request = as_cart(items), Request(n, **options)
        request.exclude = [*cart, *(request.exclude or ())]
        return self._answer(together, request, _NOBODY if user is None else as_id(user), given=cart)

    def similar(self, item: str | int, n: int | None = None, **options: Any) -> Page:
        """The items most like this one. If nothing is known of it, popular ones."""
        return self._answer(similar, Request(n, **options), given=(as_id(item),))

    def hot(self, channel: str | int, n: int | None = None, **options: Any) -> Page:
        """The channel's items by their count of actions, over all time."""
        return self._answer(lists.hot, Request(n, as_id(channel), **options), by_activity=True)

    def trending(self, channel: str | int, n: int | None = None, **options: Any) -> Page:
        """The channel's items by how many users have acted on them lately."""
        return self._answer(lists.trending, Request(n, as_id(channel), **options), by_activity=True)

    def new(self, channel: str | int, n: int | None = None, **options: Any) -> Page:
        """The channel's items by their time of publication."""
        return self._answer(lists.new, Request(n, as_id(channel), **options))

    def popular(
        self, n: int | None = None, *, days: int = 7, action: str | None = None, **options: Any
    ) -> Page:
        """Items by their count of `action` in the last `days` local days, today included.

        By default the actions of the hot list count. The first call reads those days from Redis.
        """
        request = Request(n, **options)
        with self._popular(days, action) as ranker:
            return self._answer(ranker, request)

    def placement(
        self,
        name: str,
        n: int | None = None,
        *,
        user: str | int | None = None,
        items: Sequence[str | int] = (),
        **options: Any,
    ) -> Page:
        """The list of `[placements.NAME]`, as the user's experiment arms change it.

        `items` are the cart, or the item on view. `filter` and `exclude` add to the placement's
        own, and other options replace its own.
        """
        user = None if user is None else as_id(user)
        chosen, variant = placements.for_user(self._settings, name, user)
        request = placements.as_request(chosen, {"n": n, **options})
        if not items and chosen.list in ("together", "similar"):
            raise InputError(f'the placement {name} needs items, since its list is "{chosen.list}"')
        given = as_cart(items) if items else ()
        rules = PlacementRules(chosen, self._pins.of(name))
        if user is not None and chosen.max_shows and not self.degraded:
            with suppress(UnavailableError):
                rules.shows = shows.read(self._sync.store, user, name)
        with (
            self._popular(chosen.days or 7, chosen.action)
            if chosen.list == "popular"
            else nullcontext(_RANKERS[chosen.list])
        ) as ranker:
            by_activity = chosen.list in ("hot", "trending")
            who = _NOBODY if user is None else user
            return self._answer(ranker, request, who, variant, by_activity, given, rules)

    def pins(self, placement: str) -> list[Pin]:
        """The placement's pins that have not ended, by position."""
        placements.named(self._settings, placement)
        return self._pins.of(placement)

    def set_pins(self, placement: str, pins: Sequence[Pin]) -> None:
        """Replace all of its pins, for every process that shares the control log."""
        placements.named(self._settings, placement)
        self._pins.replace(placement, pins)

    def item(self, id: str | int, *, content: bool = True) -> Item | None:
        """The catalogue's entry, even if it is hidden or has expired.

        Only Redis holds `text` and `vector`, so they are missing while it is down, or without
        `content`, which saves a round trip.
        """
        live = self._snapshot().live
        with self._sync.lock:
            item = self._sync.state.item(as_id(id))
        if item and live and content:
            with suppress(UnavailableError):
                stored = catalogue.read(self._sync.store, item.id) or item
                item = structs.replace(item, text=stored.text, vector=stored.vector)
        if item is None:
            return None
        blank = Item(item.id, item.time, channels=(), tags=(), hidden=False)
        return merge_edits([blank, item])[item.id]

    def property_type(self, name: str) -> Type | None:
        """The type that most items give it, as far as this process has read the catalogue."""
        return self._sync.state.catalogue.columns.types.get(name)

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

    def history(self, user: str | int, n: int = 100, cursor: str | None = None) -> History:
        """A page of the user's actions, newest first, and their interests."""
        who = self._snapshot(as_id(user)).user_history(as_id(user))
        actions, following = history_pages.page(who.actions, n, cursor)
        with self._sync.lock:
            state = self._sync.state
            steps = [
                HistoryItem(a.item, a.action, a.time, a.value, state.title(state.items.row(a.item)))
                for a in actions
            ]
            context = RequestContext(state, who, Request(), self._ranking, time.time())
            names = state.catalogue.tags.names
            interests = {names[tag]: round(share, 4) for tag, share in tags.interests(context)}
        return History(steps, interests, following)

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

    def _answer(
        self,
        ranker: pipeline.Ranker,
        request: Request,
        user: str | UserHistory = _NOBODY,
        variant: str | None = None,
        by_activity: bool = False,
        given: tuple[str, ...] = (),
        rules: PlacementRules | None = None,
    ) -> Page:
        changes = request.ranking
        if ranker is similar:
            if request.source not in (None, "text"):
                raise InputError("similar items take only the source text")
            changes = {**(changes or {}), "trending": 0, "source": None}
        if request.source is not None:
            if ranker not in (pipeline.personal, similar):
                raise InputError("only recommendations and similar items take a source")
            changes = {**(changes or {}), "source": request.source}
        ranking = self._ranking.overridden(changes) if changes else self._ranking
        snapshot = self._snapshot(user) if isinstance(user, str) else self._snapshot()
        user = snapshot.user_history(user) if isinstance(user, str) else user
        if rules:
            rules.wear_out(user)
        disliked = None
        if ranker is together:
            user = structs.replace(user, cart=given)
        elif ranker is similar:
            # The item stands in for the user's actions. What they have seen still counts.
            disliked = history.disliked(user, self._sync.state.model)
            viewing = user_history(user.id, [Action(given[0], time.time())])
            user = structs.replace(viewing, seen=user.seen)
        with self._sync.lock:
            state = self._sync.state
            context = RequestContext(
                state,
                user,
                request,
                ranking,
                time.time(),
                snapshot.read_list,
                by_activity,
                self._zone,
                given,
                disliked,
            )
            if rules:
                page = rules.select(context, ranker)
                removed = rules.removed(context, ranker, page) if request.explain else None
            else:
                page = pipeline.select(context, ranker(context))
                removed = (
                    explain.removed(context, ranker) + page.capped if request.explain else None
                )
            items, model = pipeline.recommendations(context, page), self.model
            served = list(context.served)
            if page.more:
                served += [state.items.hashes[item[0]] for item in page.items]
                served += map(item_hash, page.unknown)
            for source, error in context.errors.items():
                if source not in self.failures:
                    _log.warning("the source %s failed", source, exc_info=error)
                self.failures[source] += 1
            if not snapshot.live:
                self.failures["redis"] += 1
        degraded = not snapshot.live or bool(context.errors)
        cursor = cursors.encode(served) if page.more and len(served) < MAX_N else None
        return Page(items, cursor, os.urandom(12).hex(), model, variant, degraded, removed)

    @contextmanager
    def _popular(self, days: int, action: str | None) -> Iterator[pipeline.Ranker]:
        """A popular list's ranker, for use inside the block."""
        counted = popular.last_days(days, day_of(time.time(), self._zone))
        action, counts = popular.counted_action(action, self._sync.vocabulary), self._daily_counts
        with counts.lock:
            live = not self.degraded
            try:
                if live:
                    counts.catch_up(counted, self._sync.giving_way())
            except RecsysError:
                live = False
            counts.find_in(self._sync.state)
            yield partial(popular.popular, counts, counts.window(counted, action), live)

    def _snapshot(self, *users: str) -> RedisSnapshot:
        shared = self._shared
        return shared if shared and shared.covers(users) else RedisSnapshot(self._sync, users)
