"""Two costs of Bytewax's worker threads, which it uses with several processes or workers.

A single worker runs on the main thread, and has neither.
"""

import _thread
import ctypes
import signal
import threading
import time

#: Ignored by default, and never really sent.
_REST_SIGNAL = signal.SIGURG
_REST_SECONDS = 0.01
_worked, _resting = threading.Event(), threading.Event()


def keep_thread_state() -> None:
    """Keep the calling worker's Python thread state until the process ends.

    Bytewax would make one for each call of an operator, which maps and unmaps memory.
    """
    if threading.current_thread() is not threading.main_thread():
        ctypes.pythonapi.PyGILState_Ensure()


def allow_rest() -> None:
    """Let `rest_main_thread` take effect. Call it on the main thread."""
    signal.signal(_REST_SIGNAL, _rest)


def rest_main_thread() -> None:
    """Keep the main thread asleep for as long as workers go on calling this.

    It takes the GIL from them every millisecond to look for signals, and only a signal's handler
    can hold it up. Other signals are still handled meanwhile.
    """
    if threading.current_thread() is not threading.main_thread():
        _worked.set()
        if not _resting.is_set():
            _resting.set()
            _thread.interrupt_main(_REST_SIGNAL)


def _rest(*_: object) -> None:
    while _worked.is_set():
        _worked.clear()
        time.sleep(_REST_SECONDS)
    _resting.clear()
