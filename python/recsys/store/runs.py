"""Each scheduled task's latest run. Every copy of the schedule reads and changes the one record."""

from collections.abc import Callable
from typing import Literal

import msgspec
from msgspec import Struct

from recsys.errors import StoreError
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import operations
from recsys.store.scripts import lua

FORMAT_VERSION = 1
State = Literal["waiting", "running", "ok", "skipped", "failed"]


class Run(Struct, frozen=True):
    """Times are Unix seconds."""

    #: When the last run was claimed. The next is due at the first cron time after this.
    taken: float
    state: State = "waiting"
    #: While running: the scheduler process that has the run, and when its lease expires.
    owner: str = ""
    lease: float = 0
    #: How many schedulers claimed this run and then died.
    losses: int = 0
    started: float | None = None
    finished: float | None = None
    #: When a run last succeeded.
    succeeded: float | None = None
    #: How the last finished run ended.
    failed: bool = False
    message: str = ""
    format: int = FORMAT_VERSION


def latest(store: Store, task: str) -> Run | None:
    with translate_errors():
        return _decoded(store.client.get(store.name(operations.run(task))))


def change(store: Store, task: str, how: Callable[[Run | None], Run | None]) -> Run | None:
    """Atomically replace the record by `how(record)`, unless that is None. Returns the record."""
    with translate_errors():
        name = store.name(operations.run(task))
        while True:
            stored = store.client.get(name)
            if (new := how(old := _decoded(stored))) is None:
                return old
            if store.client.eval(lua("swap"), 1, name, stored or "", msgspec.json.encode(new)):
                return new


def _decoded(stored: bytes | None) -> Run | None:
    run = msgspec.json.decode(stored, type=Run) if stored else None
    if run and run.format != FORMAT_VERSION:
        raise StoreError(f"the schedule's record has format {run.format}; upgrade recsys")
    return run
