"""What long work is doing now. Nothing listens but the command line, which draws a bar."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

#: Each is called with the step, which is None when work has ended, and the share that is done.
listeners: list[Callable[[str | None, float], None]] = []


def report(step: str, done: float = 0) -> None:
    """`done` is from 0 to 1, and 0 if unknown."""
    for listener in listeners:
        listener(step, done)


def countdown(step: str) -> Callable[[int], None]:
    """A function to call with the work that is left. The most that it is given is the whole."""
    most = 1

    def report_left(left: int) -> None:
        nonlocal most
        most = max(most, left)
        report(step, left and 1 - left / most)

    return report_left


def end() -> None:
    for listener in listeners:
        listener(None, 0)


@contextmanager
def working(step: str) -> Iterator[None]:
    """Report a step, and then its end. It may decorate a function."""
    report(step)
    try:
        yield
    finally:
        end()
