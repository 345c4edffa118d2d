"""A `RankingState` that follows Redis.

Each request learns, in the round trip that fetches its user, whether the catalogue or the window
of actions has moved, and takes in the difference first. So no cache outlives a takedown. A thread
does what would be too slow for that: loading a model, or the whole window.

Redis may have lost takedowns at the start, after an outage, and when the catalogue's epoch changes.
Until the thread has restored them from the logs, no change may show an item that memory holds back.
"""

import logging
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

from recsys.errors import RecsysError, UnavailableError
from recsys.events.actions import vocabulary
from recsys.events.items import Item, merge_edits
from recsys.logs.control import ControlLog
from recsys.logs.import_records import is_synced, undos_done
from recsys.serve.state import checkpoint, takedowns
from recsys.serve.state.encoding import Encoding
from recsys.serve.state.ranking_state import RankingState
from recsys.serve.state.refill import Refill
from recsys.settings import Settings
from recsys.store import catalogue, connect, trends
from recsys.store.live_model import LiveModel
from recsys.store.serving import Heads, Reader

_log = logging.getLogger(__name__)

#: Seconds that a request waits for Redis before it answers from memory.
_TIMEOUT = 1
_TICK = 0.2
#: The most actions that are taken in while requests wait.
_BACKLOG = 50_000
#: The thread rests this many times as long as it works on the window, to leave time for serving.
_REST = 4
#: The least time between two checkpoints of the catalogue.
_CHECKPOINT_SECONDS = 300


class StateSync:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.store = connect(settings, _TIMEOUT)
        self.reader = Reader(self.store)
        self.vocabulary = vocabulary(settings)
        self.dedup_seconds = settings.stream.dedup_seconds
        #: Held to read or change `state`.
        self.lock = threading.Lock()
        self.state = RankingState()
        #: Why Redis cannot be read. Requests leave it alone until the thread gets through.
        self.problem: RecsysError | None = None
        self._live = LiveModel(self.store)
        self._control = ControlLog(settings)
        #: After each further undo of an import, memory is dropped.
        self._undos: int | None = None
        self._heads: Heads | None = None
        self._edited = self._erasures = 0
        #: The epoch in which Redis is known to have every takedown.
        self._epoch: bytes | None = None
        #: The epoch in which the whole catalogue was last read.
        self._loaded_epoch: bytes | None = None
        self._checkpoint_after = 0.0
        #: The items to read again once Redis has every takedown.
        self._held_back: set[str] = set()
        self._refill = Refill(self.store)
        self._log_follower = takedowns.LogFollower(settings, self.store)
        self._position: trends.Position | None = None
        self._stale, self._loaded, self._rested = True, 0, 0.0
        #: When a request last came.
        self._asked = 0.0
        self._reachable = False
        self._closed = threading.Event()
        model, dense = settings.text.model, self.state.content.dense
        self._encoding = Encoding(model, self.store, dense) if model else None
        with ThreadPoolExecutor(1) as pool:  # Most of loading a model needs no GIL.
            pool.submit(self._live.refresh)
            self._refresh()
        if self._encoding:
            self._encoding.start()
        self._thread = threading.Thread(target=self._keep, name="recsys-mirror", daemon=True)
        self._thread.start()

    def sync(self, *users: str) -> tuple[bool, list[bytes | None]]:
        """Catch up with Redis. Whether that worked, and the users' profiles."""
        self._asked = time.monotonic()
        if self.problem is None:
            try:
                return True, self._sync(*users)
            except RecsysError as error:
                self._fail(error)
        if self._position is None:
            # Memory has never held the catalogue, so an answer could hold items that were hidden.
            raise type(self.problem or UnavailableError())(str(self.problem))
        return False, [None] * len(users)

    def edit(self, edits: Sequence[Item]) -> bool:
        """Apply logged edits to Redis, or failing that to memory. Whether Redis has them."""
        if self._reachable:
            try:
                catalogue.apply(self.store, edits)
                return True
            except RecsysError as error:
                self._fail(error)
        with self.lock:
            self.state.edit(self._merged(edits))
        return False

    def _merged(self, edits: Sequence[Item]) -> list[Item]:
        known = filter(None, [self.state.item(edit.id) for edit in edits])
        return list(merge_edits([*known, *edits]).values())

    def giving_way(self, rest: float = 1) -> Callable[[], None]:
        """A pause for this thread to call between the short steps of a long task.

        While requests are coming, it rests `rest` times as long as the step took. Otherwise each
        would wait for the GIL a dozen times.
        """
        last = time.thread_time()

        def pause() -> None:
            nonlocal last
            worked, last = time.thread_time() - last, time.thread_time()
            if time.monotonic() - self._asked < _TICK:
                self._closed.wait(min(rest * worked, _TICK))

        return pause

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._log_follower.close()
        if self._encoding:
            self._encoding.close()
        self.store.close()

    def _sync(self, *users: str) -> list[bytes | None]:
        heads, profiles = self.reader.fetch_heads_and_profiles(*users)
        if heads != self._heads:
            with self.lock:
                self._follow(heads)
        return profiles

    def _follow(self, heads: Heads) -> None:
        if heads.catalogue_epoch != self._epoch:
            self._epoch = None
        if (edited := int(heads.catalogue or 0)) != self._edited:
            # A head behind ours was read before another thread moved on, or Redis lost writes.
            if edited < self._edited:
                edited = int(self.reader.fetch_heads_and_profiles()[0].catalogue or 0)
            if edited < self._edited:
                self._epoch, self._edited = None, 0
            self._edited = self._edit(self.state, self._edited)
        if not self._stale and self._position:
            head = trends.position(heads.trends)
            if head.total - self._position.total > _BACKLOG:
                self._stale = True
            elif head != self._position:
                found = trends.since(self.store, self._position)
                self._stale = found is None
                if found:
                    self.state.observe(self._likes(self.state, found[0]))
                    self._position = found[1]
        self._heads = heads

    def _likes(self, state: RankingState, actions: trends.Actions) -> trends.Actions:
        return state.ratings.likes(actions, self.vocabulary).plausible(state.popularity.now)

    def _edit(self, state: RankingState, after: int) -> int:
        for items, after in catalogue.changes(self.store, after):  # noqa: B020, B007
            if not items:
                continue
            items = self._refill.screened(items, epoch := catalogue.epoch(self.store), state)
            if self._epoch != epoch:
                self._epoch = None
                held = {
                    item.id for item in items if takedowns.shows_more(item, state.item(item.id))
                }
                self._held_back |= held
                state.edit([item for item in items if item.id not in held])
            else:
                state.edit(items)
        return after

    def _restore_takedowns(self) -> None:
        epoch = catalogue.epoch(self.store)
        self._reachable = True  # An edit that the logs get from now on must go to Redis itself.
        takedowns.restore(self._settings, self.store)
        with self.lock:
            found = (catalogue.read(self.store, id) for id in self._held_back)
            items = self._refill.screened(list(filter(None, found)), epoch, self.state)
            if epoch == catalogue.epoch(self.store):
                self.state.edit(items)
                self._epoch, self._held_back = epoch, set()

    def _follow_log(self) -> None:
        """With Redis down, only the logs tell of others' takedowns."""
        if edits := self._log_follower.read():
            with self.lock:
                state, items = self.state, self._merged(edits)
                state.edit([i for i in items if not takedowns.shows_more(i, state.item(i.id))])
                self._held_back.update(item.id for item in items)

    def _keep(self) -> None:
        while not self._closed.wait(_TICK):
            try:
                self._refresh()
                if self.problem and self._position:
                    self._follow_log()
            except Exception:
                _log.exception("cannot follow Redis")

    def _refresh(self) -> None:
        try:
            if self._epoch is None:
                self._restore_takedowns()
            undos, synced = undos_done(self._settings, self._control) or 0, is_synced(self._control)
            self._undos = undos if self._undos is None else self._undos
            if undos > self._undos:
                self._live = LiveModel(self.store)
                self._live.refresh()
                self._reload(synced, from_memory=False)
                self._undos = undos
            elif self._position is None or self._wants_checkpoint():
                self._reload(synced, from_memory=False)
            elif synced != self.state.catalogue.synced:
                self._reload(synced)
            elif time.monotonic() >= self._rested and (self._stale or self._has_drifted()):
                self._reload(synced, pause=self.giving_way(_REST))
            self._sync()
            self._log_follower.rest()
            if self._refill.is_complete():
                with self.lock:
                    self._refill.finish(self.state)
            if (model := self._live.refresh()) is not self.state.model:
                found = checkpoint.model_rows(self._settings.home, self.state, model)
                with self.lock:
                    self.state.use(model, found)
        except RecsysError as error:
            self._fail(error)
        else:
            if self.problem:
                _log.warning("Redis is back")
            self.problem = None

    def _has_drifted(self) -> bool:
        """Whether memory differs from what a new reading of the window would give."""
        state = self.state
        worn = state.held > self._loaded + trends.WINDOW or state.late * 100 > state.held
        return worn or state.ratings.misjudged or trends.erasures(self.store) != self._erasures

    def _reload(
        self, synced: bool, from_memory: bool = True, pause: Callable[[], None] = lambda: None
    ) -> None:
        """Build a state from the whole window, in order of time, while the old one serves."""
        started = time.monotonic()
        state, edited = (self._copy_catalogue if from_memory else self._load_catalogue)(synced)
        erasures = trends.erasures(self.store)
        actions, position = trends.window(self.store, pause)
        state.observe(self._likes(state, actions), pause)
        self._loaded = state.held
        model = self._live.model if self._position else self._live.refresh()
        state.use(model, checkpoint.model_rows(self._settings.home, state, model))
        for name in list(self.state.catalogue.columns.built):
            state.catalogue.columns.find(name)  # Here, and not while a request waits.
        if found := trends.since(self.store, position):  # What came meanwhile, for the same reason.
            state.observe(self._likes(state, found[0]), pause)
            position = found[1]
        edited = self._edit(state, edited)
        with self.lock:
            edited = self._edit(state, edited)
            if not from_memory:
                if self._epoch is None:
                    raise UnavailableError("the catalogue is being filled anew; try again")
                self._loaded_epoch, self._refill = self._epoch, Refill(self.store, self._epoch)
            self.state, self._position, self._stale, self._heads = state, position, False, None
            self._edited, self._erasures = edited, erasures
        self._rested = time.monotonic() + _REST * (time.monotonic() - started)

    def _copy_catalogue(self, synced: bool) -> checkpoint.Loaded:
        """From memory: if Redis has lost the catalogue, takedowns hold until it is rebuilt."""
        with self.lock:
            old, edited = self.state, self._edited
            items = list(old.catalogue.by_row.edited.values())
        state = RankingState(old.content.dense, synced, old.checkpoint)
        state.edit(items)
        return checkpoint.Loaded(state, edited)

    def _load_catalogue(self, synced: bool) -> checkpoint.Loaded:
        """From Redis: at the start, for a new checkpoint, and after an undo has removed items."""
        self._checkpoint_after = time.monotonic() + _CHECKPOINT_SECONDS
        loaded = checkpoint.load(self.store, synced, undos_done(self._settings, self._control) or 0)
        if self._epoch != catalogue.epoch(self.store):
            self._epoch = None
        dense = self.state.content.dense  # The encoder's thread fills it.
        dense.take_over(loaded.state.content.dense)
        loaded.state.content.dense = dense
        return loaded

    def _wants_checkpoint(self) -> bool:
        """Only while memory holds nothing that Redis has lost, since it is made from Redis."""
        in_step = self._epoch is not None and self._epoch == self._loaded_epoch
        due = checkpoint.is_due(self.state) and time.monotonic() >= self._checkpoint_after
        return in_step and due

    def _fail(self, error: RecsysError) -> None:
        if self.problem is None and self._position is not None:
            _log.warning("answering from memory: %s", error)
        self.problem, self._epoch, self._reachable = error, None, False
