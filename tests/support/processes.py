"""Ports, waiting, locks, and child processes that keep their output in a file."""

import fcntl
import random
import socket
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

HOST = "127.0.0.1"

_reservations = []


def free_port():
    """A TCP port that stays ours until this process exits, so a server can restart on it.

    It lies below the range that the kernel hands to clients, and holding the UDP port of the
    same number keeps other test processes off it.
    """
    while True:
        port = random.SystemRandom().randrange(12_000, 32_000)
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind((HOST, port))
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port


def wait_until(condition, what="the condition", *, timeout=60.0, ignoring=()):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            outcome = condition()
            if outcome:
                return outcome
        except ignoring as error:
            outcome = error
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {timeout:g} s for {what}; last saw {outcome!r}")
        time.sleep(0.02)


@contextmanager
def exclusive(lock_file):
    """Run a block in one process at a time."""
    lock_file.parent.mkdir(parents=True, exist_ok=True)
    with lock_file.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


class Child(subprocess.Popen):
    """A process whose output goes to a file, where it can never fill a pipe."""

    def __init__(self, command, log, **options):
        self.log = Path(log)
        with self.log.open("ab") as file:
            self._log_start = file.tell()
            super().__init__(
                [str(part) for part in command],
                stdin=subprocess.DEVNULL,
                stdout=file,
                stderr=subprocess.STDOUT,
                **options,
            )

    @property
    def output(self):
        return self.log.read_bytes()[self._log_start :].decode(errors="replace")

    def stop(self):
        """`kill -9`, and wait until it is gone."""
        self.kill()
        self.wait()

    def wait_until(self, condition, what="the condition", **options):
        """Like `wait_until`, but fail at once, with the output, if this process exits."""

        def checked():
            if self.poll() is not None:
                raise ChildProcessError(
                    f"exit {self.returncode} while waiting for {what}:\n{self.output[-4000:]}"
                )
            return condition()

        return wait_until(checked, what, **options)
