"""Running one task whenever it is this copy's turn.

Each run is a process, so that its memory is given back and its crash is only a failed run.
"""

import logging
import secrets
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import partial

from recsys.errors import UnavailableError
from recsys.jobs.schedule import turns
from recsys.runtime.child import Child, ending, stop
from recsys.settings import Settings, environment
from recsys.store import Store, runs
from recsys.store.runs import Run, State

#: A run's exit status when it had nothing to do. Its last line of output is its message.
SKIPPED = 3
_STATES: dict[int, State] = {0: "ok", SKIPPED: "skipped"}
#: A run that hangs would hold up all later ones.
_MOST_SECONDS = {"train": 12 * 3600, "export": 12 * 3600, "hidden": 600}

_log = logging.getLogger(__name__)


class Runner:
    def __init__(self, settings: Settings, store: Store, task: str, command: Sequence[str]) -> None:
        self._settings, self._task, self._command = settings, task, command
        self._change = partial(runs.change, store, task)
        self._owner_id = secrets.token_hex(8)
        self._running: tuple[Run, Child] | None = None
        self._cleanup = ExitStack()
        self._last_message = ""

    def tend(self, now: float) -> None:
        """Call this about once a second. While Redis is away, a run goes on and none starts."""
        with suppress(UnavailableError):
            if self._running:
                self._watch(*self._running, now)
            else:
                self._take(now)

    def close(self) -> None:
        if self._running:
            mine, _ = self._running
            self._end()
            with suppress(UnavailableError):
                self._change(partial(turns.hand_back, mine=mine))

    def _take(self, now: float) -> None:
        cron, zone = self._settings.schedule.crons[self._task], self._settings.zone
        run = self._change(partial(turns.take, cron=cron, zone=zone, me=self._owner_id, now=now))
        if run and run.owner == self._owner_id:
            self._output = self._cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            child = Child(self._command, environment(self._settings), self._output)
            self._cleanup.callback(stop, [child])
            self._running = run, child

    def _watch(self, mine: Run, child: Child, now: float) -> None:
        if (status := child.poll()) is not None:
            self._output.seek(0)
            lines = self._output.read().decode(errors="replace").splitlines() if status >= 0 else []
            message = lines[-1] if lines else f"the run {ending(status)}"
            self._finish(mine, _STATES.get(status, "failed"), message, now)
        elif now - mine.taken > (most := _MOST_SECONDS[self._task]):
            self._finish(mine, "failed", f"the run was stopped after {most // 60} minutes", now)
        elif (run := self._change(partial(turns.renew, mine=mine, now=now))) and (
            run.owner != self._owner_id
        ):
            _log.warning("Scheduled %s: another copy has taken the run over", self._task)
            self._end()

    def _finish(self, mine: Run, state: State, message: str, now: float) -> None:
        self._change(partial(turns.finish, mine=mine, state=state, message=message, now=now))
        self._end()
        if state == "failed":
            _log.error("Scheduled %s failed: %s", self._task, message)
        elif message != self._last_message:
            _log.info("Scheduled %s: %s", self._task, message)
        self._last_message = message

    def _end(self) -> None:
        self._cleanup.close()
        self._running = None
