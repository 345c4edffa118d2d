"""Which installation a Redis database belongs to. Two that shared one would mix their results.

On one machine, an installation is known by the random id in its data folder, which moves and
restores with it. On several, it is known by the names of its topics and by its archive.
Whatever writes our keys calls `claim` first. Readers and exports do not.
"""

import re
import secrets
import socket
import time
from contextlib import suppress
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Struct

from recsys.errors import StoreError, UnavailableError
from recsys.files import locked, private_folder, write_atomically
from recsys.object_store import ObjectStore
from recsys.settings import Settings
from recsys.store import full, permissions
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import streams

ID_FILE = "installation"
#: In the archive of several machines: the address of their Redis.
_REDIS_FILE = "redis.txt"
_RUNNING_SECONDS = 3


class Owner(Struct, frozen=True):
    id: str
    #: Where its data folder was when it took the database; empty for several machines.
    host: str = ""
    home: str = ""

    def __str__(self) -> str:
        return f"at {self.host}:{self.home}" if self.home else f"with {self.id}"


@translate_errors()
def owner(store: Store) -> Owner | None:
    found = store.client.get(store.name(streams.OWNER))
    return msgspec.json.decode(found, type=Owner) if found else None


def installation_id(home: Path) -> str | None:
    path = home / ID_FILE
    return path.read_text().strip() if path.exists() else None


@translate_errors()
def claim(store: Store, *, running: bool = False) -> None:
    """Take a database that has no owner. Refuse one that has another, or that we may not use.

    A dataflow that is `running` repeats this every second.
    """
    settings, name = store.settings, store.name(streams.OWNER)
    if settings.redis_url is None:  # The local Redis is inside the data folder.
        return
    permissions.check(store)
    found = owner(store)
    ours = _shared_owner(settings) if settings.control else _folder_owner(settings.home, found)
    if not found:
        if settings.control:
            with suppress(UnavailableError):  # Lists need not wait for the object store.
                _claim_archive(settings)
        full.write(store, "SET", name, msgspec.json.encode(ours), "NX")
        found = owner(store)
    if found and found.id != ours.id:
        raise StoreError(
            f"this Redis database belongs to the installation {found}, and not to the one {ours};"
            " check REDIS_URL and those settings. Machines can share a Redis only with the same"
            " `control`, `events` and `archive`. If that installation is gone for good, delete"
            f" the key {name} and run `recsys rebuild --force`"
        )
    if not settings.control:
        _require_one_place(store, running)


def _require_one_place(store: Store, running: bool) -> None:
    """A copy of a data folder has its id. So has the folder itself, mounted on another machine."""
    home, name = store.settings.home, store.name(streams.RUNNING)
    status = (home / ID_FILE).stat()  # No copy keeps these two.
    ours = f"{_boot_id()} {status.st_ino} {status.st_ctime_ns}".encode()
    deadline = time.monotonic() + _RUNNING_SECONDS + 1
    while store.client.get(name) not in (None, ours):
        if time.monotonic() > deadline:
            raise StoreError(
                f"dataflows on this Redis run from a copy of {home}, or mount it on another"
                " machine; machines cannot share a data folder, so set `control` for several"
            )
        time.sleep(0.1)
    if running:
        full.write(store, "SET", name, ours, "EX", _RUNNING_SECONDS)


@cache
def _boot_id() -> str:
    """The same in all containers of one machine. Only Linux has it."""
    path = Path("/proc/sys/kernel/random/boot_id")
    return path.read_text().strip() if path.exists() else ""


def hand_over(store: Store, id: str | None) -> None:
    """Leave the database without an owner, if it belongs to the installation with this id."""
    if (found := owner(store)) and found.id == id:
        with translate_errors():
            store.client.unlink(store.name(streams.OWNER))


def _claim_archive(settings: Settings) -> None:
    """A site's locks are in its Redis, so two sites would overwrite each other's files."""
    files, ours = ObjectStore.of(settings), _without_login(str(settings.redis_url))
    try:
        theirs = files.cat_file(f"{files.root}/{_REDIS_FILE}").decode()
    except FileNotFoundError:
        files.write(f"{files.root}/{_REDIS_FILE}", ours.encode())
        return
    if theirs != ours:
        raise StoreError(
            f"this archive belongs to the site whose Redis is {theirs}; a second site needs its"
            f" own. If that Redis is gone for good, delete the archive's file {_REDIS_FILE}"
        )


def _without_login(url: str) -> str:
    return re.sub(r"//.*@", "//", url.partition("?")[0]).rstrip("/")


def _shared_owner(settings: Settings) -> Owner:
    """Brokers are left out, since each machine may name another."""
    control, events = (
        (url or "").rpartition("/")[2] for url in (settings.control, settings.events)
    )
    archive = _without_login(str(settings.archive))
    return Owner(f"control={control} events={events} archive={archive}")


def _folder_owner(home: Path, found: Owner | None) -> Owner:
    host = socket.gethostname()
    if not (id := installation_id(home)):
        # A copy from before the id was written, put back in its place, is still the owner.
        in_place = found and (found.host, found.home) == (host, str(home))
        id = _write_id(home, found.id if found and in_place else secrets.token_hex(8))
    return Owner(id, host, str(home))


def _write_id(home: Path, id: str) -> str:
    with locked(private_folder(home) / f"{ID_FILE}.lock"):
        if found := installation_id(home):
            return found
        write_atomically(home / ID_FILE, id.encode())
    return id
