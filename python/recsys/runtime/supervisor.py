"""Keeping processes running."""

import logging
import time
from collections.abc import Mapping, Sequence
from typing import Self

from recsys.errors import RecsysError
from recsys.runtime.child import GRACE_SECONDS, Child, ending, stop

#: A process that has lasted this long has shown that its settings work.
STEADY_SECONDS = 30
_MOST_FAILURES = 3
_FIRST_PAUSE = 0.1
_LONGEST_PAUSE = 10

_log = logging.getLogger(__name__)


class Supervisor:
    """Starts each command, and starts it again when it ends, after a pause that doubles.

    If one fails three times before it has ever lasted STEADY_SECONDS, restarts will not help, and
    `tend` raises. After that it is restarted without limit, so that the others stay up.
    """

    def __init__(
        self, commands: Mapping[str, Sequence[str]], environment: Mapping[str, str]
    ) -> None:
        self._parts = [_Part(name, command, environment) for name, command in commands.items()]

    def tend(self) -> None:
        """Restart any process that has ended. Call this several times a second."""
        for part in self._parts:
            part.tend()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A part may have children of its own to wait for.
        stop((part.child for part in self._parts if part.child), GRACE_SECONDS + 3)


class _Part:
    def __init__(self, name: str, command: Sequence[str], environment: Mapping[str, str]) -> None:
        self.child: Child | None = None
        self._name, self._command, self._environment = name, command, environment
        self._due = 0.0
        self._pause = _FIRST_PAUSE
        self._failures = 0
        self._was_steady = False

    def tend(self) -> None:
        now = time.monotonic()
        if self.child is None:
            if now >= self._due:
                self.child = Child(self._command, self._environment)
        elif (status := self.child.poll()) is not None:
            if now - self.child.started >= STEADY_SECONDS:
                self._was_steady, self._pause = True, _FIRST_PAUSE
            self.child = None
            self._failures += status > 0
            if self._failures >= _MOST_FAILURES and not self._was_steady:
                raise RecsysError(f"{self._name} cannot start; the reason is above")
            _log.warning("%s %s; restarting in %.1f s", self._name, ending(status), self._pause)
            self._due, self._pause = now + self._pause, min(2 * self._pause, _LONGEST_PAUSE)
