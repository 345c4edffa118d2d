"""A child process that never outlives its parent, and takes its own children with it."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import IO

GRACE_SECONDS = 5

# The guard leads the child's process group. Its input ends when the parent does, however that
# happens; it then asks the group to stop, and kills what is left.
_GUARD = f"""trap '' TERM; read child; read _; kill -TERM 0; n=0
while [ $n -lt {GRACE_SECONDS * 10} ] && kill -0 "$child"; do sleep 0.1; n=$((n + 1)); done
kill -KILL 0"""


class Child:
    def __init__(
        self,
        command: Sequence[str],
        environment: Mapping[str, str],
        output: IO[bytes] | None = None,
    ) -> None:
        self.started = time.monotonic()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD, "recsys-guard"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            process_group=0,
        )
        self._process = subprocess.Popen(
            command,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            process_group=self._guard.pid,
        )
        assert self._guard.stdin
        self._guard_input = self._guard.stdin
        with suppress(BrokenPipeError):
            self._guard_input.write(b"%d\n" % self._process.pid)

    def poll(self) -> int | None:
        """None while it runs. Then its exit status, or minus the signal that ended it."""
        if self._process.poll() is not None or self._guard.poll() is not None:
            self._kill()
        return self._process.returncode

    def _signal(self, number: int) -> None:
        # After `_kill`, the group's number may be someone else's.
        if not self._guard_input.closed:
            with suppress(ProcessLookupError, PermissionError):  # macOS refuses for zombies.
                os.killpg(self._guard.pid, number)

    def _kill(self) -> None:
        self._signal(signal.SIGKILL)
        self._guard_input.close()
        self._process.wait()
        self._guard.wait()


def stop(children: Iterable[Child], grace: float = GRACE_SECONDS) -> None:
    """Ask them all to stop, and kill those that have not after `grace` seconds."""
    children, deadline = list(children), time.monotonic() + grace
    for child in children:
        child._signal(signal.SIGTERM)
    for child in children:
        with suppress(subprocess.TimeoutExpired):
            child._process.wait(max(deadline - time.monotonic(), 0))
        child._kill()


def python(module: str, *arguments: str) -> list[str]:
    """The command that runs one of our modules, whatever files the working folder holds."""
    return [sys.executable, "-P", "-m", module, *arguments]


def ending(status: int) -> str:
    return f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"


def catch_stop_signals() -> list[int]:
    """Return a list to which Ctrl-C, SIGTERM or the terminal's closing will add its signal."""
    received: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, lambda caught, _: received.append(caught))
    return received
