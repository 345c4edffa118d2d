"""Locks and change marks that all processes of a site share.

On one machine they are files in the data folder. On several, they are keys in Redis, and a lock is
a lease: a thread renews it, and it ends LEASE_SECONDS after its holder has died.
"""

import os
import secrets
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from pathlib import Path

from recsys.errors import RecsysError, UnavailableError
from recsys.files import locked, private_folder
from recsys.settings import Settings
from recsys.store import full
from recsys.store.connection import Store, connect, translate_errors
from recsys.store.keys import operations
from recsys.store.scripts import lua

LEASE_SECONDS = 10
_POLL_SECONDS = 0.005
_TIMEOUT_SECONDS = 2


def exclusive(
    settings: Settings, name: str, *, wait: bool = True
) -> AbstractContextManager[object]:
    """Keep other threads, processes and machines out. It is not reentrant.

    Without `wait`, raises BlockingIOError if another holds it. A lease needs Redis, and raises
    UnavailableError without it.
    """
    if settings.control:
        return leased(site_store(settings), name, wait=wait)
    private_folder(settings.home)
    private_folder(_file(settings, name).parent)
    return locked(_file(settings, name), wait=wait)


def confirm() -> None:
    """Raise unless this thread's leases still hold. Call it before a write that they guard."""
    for lease in _held.get():
        if not lease.extend(LEASE_SECONDS):
            raise UnavailableError(f"the lock {lease.name} has run out, or Redis has lost it")


def touch(settings: Settings, name: str) -> None:
    """Change the `revision` of a lock that has been taken. Readers must also look now and then."""
    if settings.control:
        with suppress(UnavailableError), translate_errors():
            store = site_store(settings)
            full.write(store, "SET", store.name(operations.revision(name)), time.time_ns())
    else:
        with suppress(FileNotFoundError):
            os.utime(_file(settings, name), ns=(time.time_ns(),) * 2)


def revision(settings: Settings, name: str) -> int:
    """A number that differs after each `touch`; 0 if it is unknown."""
    with suppress(UnavailableError, FileNotFoundError), translate_errors():
        if settings.control:
            store = site_store(settings)
            return int(store.client.get(store.name(operations.revision(name))) or 0)
        return _file(settings, name).stat().st_mtime_ns
    return 0


def site_store(settings: Settings) -> Store:
    """This process's lasting connection to the Redis that several machines share."""
    return _store(settings.redis_url)


@cache
def _store(url: str | None) -> Store:
    return connect(Settings(redis_url=url), _TIMEOUT_SECONDS)


def _file(settings: Settings, name: str) -> Path:
    return settings.home / f"{name}.lock"


class _Lease:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self.name, self._token = store, name, secrets.token_hex(8)
        self.released = threading.Event()

    @translate_errors()
    def take(self) -> bool:
        key = self._store.name(operations.lock(self.name))
        return bool(full.write(self._store, "SET", key, self._token, "NX", "EX", LEASE_SECONDS))

    @translate_errors()
    def extend(self, seconds: int) -> bool:
        key, script = self._store.name(operations.lock(self.name)), full.EVEN_IF_FULL + lua("lease")
        return bool(self._store.client.eval(script, 1, key, self._token, seconds))

    def keep(self) -> None:
        while not self.released.wait(LEASE_SECONDS / 5):
            with suppress(RecsysError):
                self.extend(LEASE_SECONDS)


_held: ContextVar[tuple[_Lease, ...]] = ContextVar("leases", default=())


@contextmanager
def leased(store: Store, name: str, *, wait: bool = True) -> Iterator[None]:
    """As `exclusive`, but always in this Redis: for work on what Redis alone holds."""
    lease, began = _Lease(store, name), time.monotonic()
    while not lease.take():
        if not wait:
            raise BlockingIOError(f"another process holds the lock {lease.name}")
        time.sleep(min(_POLL_SECONDS + (time.monotonic() - began) / 50, 0.2))
    threading.Thread(target=lease.keep, name=f"lease-{lease.name}", daemon=True).start()
    _held.set((*_held.get(), lease))
    try:
        yield
    finally:
        _held.set(tuple(each for each in _held.get() if each is not lease))
        lease.released.set()
        with suppress(RecsysError):
            lease.extend(0)
