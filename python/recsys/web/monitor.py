"""Watching the jobs once a second, for the metrics and the console."""

import threading
import time
from collections import deque
from collections.abc import Mapping

from msgspec import Struct

from recsys.declarations.ranking import profiles_job
from recsys.errors import UnavailableError
from recsys.jobs import schedule
from recsys.logs.feed import Feed
from recsys.logs.inputs import INPUTS
from recsys.maintenance.status import JobStatus, Status, status
from recsys.model.manifest import Manifest
from recsys.settings import Settings
from recsys.store import Store, jobs, models
from recsys.store.summaries import VIEW

_POINTS = 120


class Point(Struct, frozen=True):
    time: float
    #: Events read so far, and how many a second since the point before.
    events: int
    rate: float


class Monitor:
    def __init__(self, settings: Settings, store: Store) -> None:
        self.status = Status([], [])
        #: Whether each job is known to run. One that Redis has lost stays here, as stopped.
        self.running = {profiles_job(settings).name: False}
        #: When each job was last seen to run, and the built-in ones that have run and do not now.
        self.last_running: dict[str, float] = {}
        self.stopped: list[str] = []
        #: Whether the last look read Redis, found where every log ends, and saw events being read.
        self.reaches_redis = self.knows_ends = self.reads_events = False
        self.rejected = 0
        self.tasks: list[schedule.TaskState] = []
        #: What keeps Redis or an input from being read.
        self.problems: list[str] = []
        self.points: deque[Point] = deque(maxlen=_POINTS)
        #: The model that is published, which a server takes up within a second.
        self.model: Manifest | None = None
        self._settings = settings
        self._store = store
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._run, name="monitor", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._thread.join()

    def _run(self) -> None:
        feeds: dict[str, Feed[object]] = {}
        while True:
            ends, problems = self._scan(feeds)
            try:
                self._look(ends)
                self.reaches_redis = True
            except Exception as error:  # If this thread ended, stale figures would pass for live.
                problems.append(str(error))
                self.running, self.reaches_redis = dict.fromkeys(self.running, False), False
            self.problems = problems
            if self._closed.wait(1):
                break
        for feed in feeds.values():
            feed.close()

    def _scan(self, feeds: dict[str, Feed[object]]) -> tuple[dict[str, int], list[str]]:
        ends: dict[str, int] = {}
        problems, reached = [], True
        for source in INPUTS:
            try:
                if source.name not in feeds:
                    feeds[source.name] = Feed(source, self._settings)
                ends |= feeds[source.name].scan_written()
                if problem := feeds[source.name].problem:
                    problems.append(str(problem))
                    reached &= not isinstance(problem, UnavailableError)
            except Exception as error:
                problems.append(str(error))
                reached = False
        self.knows_ends = reached
        return ends, problems

    def _look(self, ends: dict[str, int]) -> None:
        found, now = status(self._store, ends), time.time()
        known = jobs.known(self._store)
        inputs = {job.name: job.inputs for job in known}
        # Several jobs read the events, so the one that is furthest on speaks for them.
        readers = [job for job in found.jobs if inputs.get(job.job) == ("events",)]
        events = max((job.records for job in readers), default=0)
        self.reads_events = any(job.running for job in readers)
        last = self.points[-1] if self.points else Point(now - 1, events, 0)
        rate = max(events - last.events, 0) / max(now - last.time, 1e-3)
        self.points.append(Point(now, events, rate))
        self.status = found
        # A view's job goes for good when the view is changed.
        earlier = [name for name in self.running if not (found.jobs and name.startswith(VIEW))]
        self.running = dict.fromkeys(earlier, False) | {job.job: job.running for job in found.jobs}
        self.last_running |= {job.job: now for job in found.jobs if job.running}
        self.stopped = [j.name for j in known if j.built_in and not self.running.get(j.name, True)]
        self.rejected = _rejected(found.jobs, inputs)
        self.tasks = schedule.states(self._settings, self._store, now)
        self.model = live.manifest if (live := models.published(self._store)) else None


def _rejected(found: list[JobStatus], inputs: Mapping[str, tuple[str, ...]]) -> int:
    """The greatest sum of rejects over jobs that share no input, so that none counts twice.

    A join has one count for both of its inputs.
    """
    external = {source.name for source in INPUTS}
    best = {frozenset[str](): 0}
    for job in found:
        read = external.intersection(inputs.get(job.job, ()))
        for covered, total in list(best.items()) if read else ():
            if covered.isdisjoint(read):
                best[covered | read] = max(best.get(covered | read, 0), total + job.rejects)
    return max(best.values())
