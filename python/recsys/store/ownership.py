"""Which installation a Redis database belongs to. Two that shared one would mix their results.

An installation is known by the random id in its data folder, which moves and restores with it.
Whatever writes our keys calls `claim` first. Readers and exports do not.
"""

import secrets
import socket
from pathlib import Path

import msgspec
from msgspec import Struct

from recsys.errors import StoreError
from recsys.files import locked, private_folder, write_atomically
from recsys.store import permissions
from recsys.store.connection import Store, translate_errors
from recsys.store.keys import streams

ID_FILE = "installation"


class Owner(Struct, frozen=True):
    id: str
    #: Where its data folder was when it took the database.
    host: str
    home: str


@translate_errors()
def owner(store: Store) -> Owner | None:
    found = store.client.get(store.name(streams.OWNER))
    return msgspec.json.decode(found, type=Owner) if found else None


def installation_id(home: Path) -> str | None:
    path = home / ID_FILE
    return path.read_text().strip() if path.exists() else None


@translate_errors()
def claim(store: Store) -> None:
    """Take a database that has no owner. Refuse one that has another, or that we may not use."""
    home, host, name = store.settings.home, socket.gethostname(), store.name(streams.OWNER)
    if store.settings.redis_url is None:  # The local Redis is inside the data folder.
        return
    permissions.check(store)
    found = owner(store)
    if not (id := installation_id(home)):
        # A copy from before the id was written, put back in its place, is still the owner.
        in_place = found and (found.host, found.home) == (host, str(home))
        id = _write_id(home, found.id if found and in_place else secrets.token_hex(8))
    if not found:
        store.client.set(name, msgspec.json.encode(Owner(id, host, str(home))), nx=True)
        found = owner(store)
    if found and found.id != id:
        raise StoreError(
            f"this Redis database belongs to the installation at {found.host}:{found.home}, and"
            f" not to {home}; check `home` and REDIS_URL. If that installation is gone for good,"
            f" delete the key {name} and run `recsys rebuild --force`"
        )


def _write_id(home: Path, id: str) -> str:
    with locked(private_folder(home) / f"{ID_FILE}.lock"):
        if found := installation_id(home):
            return found
        write_atomically(home / ID_FILE, id.encode())
    return id
