"""What a server has counted, summed over its workers.

Each worker counts in plain numbers, and keeps a copy in a file of the folder that they share. A
dead worker's file stays, so no sum ever falls.
"""

import asyncio
import os
import secrets
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

#: How often a worker's file is brought up to date. A worker that is killed loses this much.
_SAVE_SECONDS = 0.05

#: A metric's name, then the values of its labels.
Series = tuple[str, ...]


class Counts(Struct):
    pid: int
    degraded: bool
    values: dict[Series, float]


class SharedCounts:
    """For one event loop. Without a folder, this process is the only worker."""

    def __init__(self, folder: Path | None, own: Callable[[], Counts]) -> None:
        self._folder, self._own = folder, own
        self._name, self._saved = f"{secrets.token_hex(8)}.counts", b""

    def keep_saving(self) -> None:
        if self._folder is None:
            return
        asyncio.get_running_loop().call_later(_SAVE_SECONDS, self.keep_saving)
        if (encoded := msgspec.msgpack.encode(self._own())) != self._saved:
            with suppress(OSError):  # As on a full disk. The next turn tries again.
                (draft := self._folder / f"{self._name}.new").write_bytes(encoded)
                draft.replace(self._folder / self._name)
                self._saved = encoded

    async def of_every_worker(self) -> list[Counts]:
        if self._folder is None:
            return [self._own()]
        await asyncio.sleep(2 * _SAVE_SECONDS)  # For what the others answered before this call.
        paths = self._folder.glob("*.counts")
        return [msgspec.msgpack.decode(path.read_bytes(), type=Counts) for path in paths]


def summed(workers: list[Counts]) -> Counter[Series]:
    total: Counter[Series] = Counter()
    for worker in workers:
        total.update(worker.values)
    return total


def is_alive(worker: Counts) -> bool:
    try:
        os.kill(worker.pid, 0)
    except OSError:
        return False
    return True
