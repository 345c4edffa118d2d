"""A circuit breaker, so that only the first call of an outage waits for a store that hangs."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from recsys.errors import RecsysError, UnavailableError

_PROBE_SECONDS = 1
#: Probing ends when no call has come for this long, and the next call tries the store itself.
_FORGET_SECONDS = 30


class CircuitBreaker:
    """After a failure, calls fail at once, until a thread's `probe` gets an answer."""

    def __init__(self, probe: Callable[[], object]) -> None:
        self._probe = probe
        self._prober = threading.Thread()
        self._cause, self._called = "", 0.0

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Turn the store's failures into UnavailableError."""
        self._called = time.monotonic()
        if self._prober.is_alive():
            raise UnavailableError(self._cause)
        try:
            yield
        except (FileNotFoundError, RecsysError):
            raise
        except Exception as error:  # Each store's client has errors of its own.
            self._cause = f"the archive's store is unavailable: {str(error) or 'no answer'}"
            if not self._prober.is_alive():
                prober = threading.Thread(target=self._await_answer, daemon=True)
                prober.start()
                self._prober = prober
            raise UnavailableError(self._cause) from None

    def _await_answer(self) -> None:
        while time.monotonic() - self._called < _FORGET_SECONDS:
            time.sleep(_PROBE_SECONDS)
            with suppress(Exception):
                with suppress(FileNotFoundError):
                    self._probe()
                return
