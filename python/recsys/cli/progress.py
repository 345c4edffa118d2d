"""A progress bar on standard error, if that is a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from recsys.cli.output import printable


@contextmanager
def progress_bar(unit: str) -> Iterator[Callable[[str, int, float], None]]:
    """Gives a call that takes the step, the count so far, and the share done (0 if unknown)."""
    if not sys.stderr.isatty():
        yield lambda step, rows, done: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    step = TextColumn("{task.description}", markup=False)
    rows = TextColumn("{task.fields[rows]:,} " + unit)
    console = Console(stderr=True)
    with Progress(
        step, BarColumn(), rows, TimeElapsedColumn(), console=console, transient=True
    ) as bar:
        task = bar.add_task("Starting", total=None, rows=0)

        def update(step: str, rows: int, done: float) -> None:
            bar.tasks[0].total = 1.001 if done else None  # Never finished, or its clock would stop.
            bar.update(task, description=printable(step), completed=done, rows=rows)

        yield update
