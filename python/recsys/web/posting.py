"""Making posted records durable, and waiting until the dataflows have applied them."""

import asyncio
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic

from recsys.errors import RecsysError
from recsys.logs.producers import Producer, Receipt, RecordT
from recsys.store import Store, fence, jobs

_POLL_SECONDS = 0.001
#: How often the running jobs are listed again, and the poll while there are none.
_LISTING_SECONDS = 0.1


class Poster(Generic[RecordT]):
    """For one event loop. Requests that arrive during an append share the next one's fsync."""

    def __init__(self, name: str, producer: Producer[RecordT], store: Store) -> None:
        self.producer: Producer[RecordT] = producer
        self._name = name
        self._store = store
        # Threads of their own, so that no slow view or erasure can hold up a post.
        self._threads = ThreadPoolExecutor(2, f"post-{name}")
        self._turn = asyncio.Lock()
        self._group: tuple[list[RecordT], asyncio.Task[Receipt]] | None = None
        self._look: asyncio.Task[list[dict[str, int]]] | None = None
        self._jobs: list[str] = []
        self._listed = 0.0

    async def append(self, records: Sequence[RecordT]) -> Receipt:
        if self._group is None:
            group: list[RecordT] = []
            self._group = group, asyncio.create_task(self._write(group))
        self._group[0].extend(records)
        # One client that hangs up must not cancel the others' records.
        return await asyncio.shield(self._group[1])

    async def _write(self, group: list[RecordT]) -> Receipt:
        async with self._turn:
            self._group = None
            loop = asyncio.get_running_loop()
            return await loop.run_in_executor(self._threads, self.producer.append, group)

    async def applied(self, receipt: Receipt, seconds: float, *, await_start: bool = True) -> bool:
        """Whether the jobs pass the receipt in time. `await_start` waits even if none runs."""
        ends = None
        try:
            async with asyncio.timeout(seconds):
                while True:
                    if self._look is None or self._look.done():
                        self._look = asyncio.create_task(self._cursors_soon())
                    cursors = await asyncio.shield(self._look)
                    if not cursors and not await_start:
                        return False
                    ends = ends or self.producer.ends(receipt)
                    if cursors and ends and all(_passed(each, ends) for each in cursors):
                        return True
        except TimeoutError:
            return False

    async def _cursors_soon(self) -> list[dict[str, int]]:
        await asyncio.sleep(_POLL_SECONDS if self._jobs else _LISTING_SECONDS / 10)
        return await asyncio.get_running_loop().run_in_executor(self._threads, self._cursors)

    def _cursors(self) -> list[dict[str, int]]:
        try:
            if time.monotonic() - self._listed > _LISTING_SECONDS:
                self._listed = time.monotonic()
                self._jobs = _awaited_jobs(self._store, self._name)
            return [shard for job in self._jobs for shard in fence.cursors(self._store, job)]
        except RecsysError:
            self._jobs = []
            return []


def _awaited_jobs(store: Store, source: str) -> list[str]:
    """The built-in readers that are running. If any is, the required ones count even if stopped."""
    readers = [job for job in jobs.known(store) if job.built_in and source in job.inputs]
    running = {job.name for job in readers if jobs.following(store, job.name)}
    return [job.name for job in readers if running and (job.required or job.name in running)]


def _passed(cursor: dict[str, int], ends: dict[str, int]) -> bool:
    return all(cursor.get(partition, 0) >= end for partition, end in ends.items())
