"""A progress bar on standard error."""

from typing import TYPE_CHECKING

from recsys.cli.output import printable

if TYPE_CHECKING:
    from rich.progress import Progress


class ProgressBar:
    """A listener of `recsys.progress`. It appears with the first step, and leaves no trace."""

    def __init__(self) -> None:
        self._bar: Progress | None = None

    def __call__(self, step: str | None, done: float) -> None:
        if step is None:
            if self._bar:
                self._bar.stop()
            self._bar = None
            return
        bar = self._bar = self._bar or _new_bar()
        [task] = bar.tasks
        task.total = 1.001 if done else None  # Never finished, or its clock would stop.
        bar.update(task.id, description=printable(step), completed=done)
        bar.start()


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)
    bar.add_task("")
    return bar
