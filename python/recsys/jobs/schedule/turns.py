"""Which copy of the schedule takes a run. Functions return the new record, or None to keep it.

Times that were missed, because nothing ran or a run took long, are made up for by one run.
"""

from datetime import datetime
from zoneinfo import ZoneInfo

from cronsim import CronSim
from msgspec import Struct
from msgspec.structs import replace

from recsys.settings import Settings
from recsys.store import Store, runs
from recsys.store.runs import Run, State

LEASE_SECONDS = 30
#: A run fails once this many copies have died during it: it may be what kills them.
_MOST_LOSSES = 3


class TaskState(Struct, frozen=True):
    """Times are Unix seconds."""

    task: str
    cron: str
    #: In the past when no copy of the schedule is running.
    next: float
    state: State
    started: float | None
    finished: float | None
    succeeded: float | None
    #: The last finished run's outcome, which is kept while the next one runs.
    failed: bool
    message: str


def states(settings: Settings, store: Store, now: float) -> list[TaskState]:
    """The state of each enabled task."""
    found = []
    for task, cron in settings.schedule.crons.items():
        run = runs.latest(store, task) or Run(taken=now)
        run = _lost(run, now) if _abandoned(run, now) else run
        due = next_time(cron, run.taken, settings.zone)
        times = run.started, run.finished, run.succeeded
        found.append(TaskState(task, cron, due, run.state, *times, run.failed, run.message))
    return found


def next_time(cron: str, after: float, zone: ZoneInfo) -> float:
    # In the hour that repeats when clocks go back, cronsim may first name a time that has passed.
    times = (each.timestamp() for each in CronSim(cron, datetime.fromtimestamp(after, zone)))
    return next(each for each in times if each > after)


def take(run: Run | None, *, cron: str, zone: ZoneInfo, me: str, now: float) -> Run | None:
    if run is None:
        return Run(taken=now)
    if _abandoned(run, now):
        losses = run.losses + bool(run.owner)
        if losses >= _MOST_LOSSES:
            return _lost(run, now)
    elif run.state != "running" and next_time(cron, run.taken, zone) <= now:
        losses = 0
    else:
        return None
    lease = now + LEASE_SECONDS
    return replace(
        run, taken=now, state="running", owner=me, lease=lease, losses=losses, started=now
    )


def renew(run: Run | None, *, mine: Run, now: float) -> Run | None:
    return replace(mine, lease=now + LEASE_SECONDS) if _holds(run, mine) else None


def hand_back(run: Run | None, *, mine: Run) -> Run | None:
    """Release the run, so that any copy can take it at once, such as this one after a restart."""
    return replace(mine, owner="", lease=0) if _holds(run, mine) else None


def finish(run: Run | None, *, mine: Run, state: State, message: str, now: float) -> Run | None:
    return _ended(mine, state, message, now) if _holds(run, mine) else None


def _holds(run: Run | None, mine: Run) -> bool:
    # A Redis that has lost its last writes holds an older record, or none.
    return run is None or run.taken < mine.taken or run.owner == mine.owner


def _abandoned(run: Run, now: float) -> bool:
    return run.state == "running" and run.lease < now


def _lost(run: Run, now: float) -> Run:
    return _ended(run, "failed", "the schedule stopped during the run", now)


def _ended(run: Run, state: State, message: str, now: float) -> Run:
    succeeded, failed = now if state == "ok" else run.succeeded, state == "failed"
    return Run(run.taken, state, "", 0, 0, run.started, now, succeeded, failed, message)
