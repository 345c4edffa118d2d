"""Model versions as files, from which Redis can always be filled again.

models/live.json                which version is live, and those that were before it
models/VERSION/model.json       the manifest
models/VERSION/items.vec, users.vec

They lie beside a remote archive, and otherwise in the data folder. A single machine whose data
folder already has versions keeps them there.
"""

import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress

import msgspec
from msgspec import Struct

from recsys.errors import InputError
from recsys.model import manifest, vectors
from recsys.model.manifest import Manifest
from recsys.model.model import Model
from recsys.model.storage import ITEMS, MANIFEST, USERS, Bucket, Folder, Pieces
from recsys.object_store import ObjectStore, is_remote
from recsys.settings import Settings

_LIVE = "live.json"


class Live(Struct, frozen=True):
    version: str
    #: Rises with every change, rollbacks included: of two records, the greater is the truth.
    since: float
    #: What rollbacks return to, latest first.
    earlier: tuple[str, ...] = ()


class ModelRegistry:
    """Anyone may read. A writer gets it from `store.models.locked`.

    A crash leaves no half-written version. `confirm` is called before each write to a remote store.
    """

    def __init__(self, settings: Settings, confirm: Callable[[], None] = lambda: None) -> None:
        folder = Folder(settings.home / "models")
        self.remote = is_remote(settings) and bool(settings.control or not folder.versions())
        self._files = Bucket(ObjectStore.of(settings), confirm) if self.remote else folder

    def live(self) -> Live | None:
        try:
            return msgspec.json.decode(self._files.read(_LIVE), type=Live)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            path = f"{self._files.root}/{_LIVE}"
            raise InputError(f"{path} is damaged ({error}): delete it and train again") from None

    def versions(self) -> list[str]:
        """Newest first."""
        return sorted(self._files.versions(), reverse=True)

    def manifest(self, version: str) -> Manifest:
        with _reading(version):
            return manifest.parse(self._files.read(f"{version}/{MANIFEST}"))

    def load(self, version: str, *, users: bool = True) -> Model:
        described = self.manifest(version)
        with _reading(version):
            stored_users = self._files.read(f"{version}/{USERS}") if users else None
            return manifest.restore(described, self._files.read(f"{version}/{ITEMS}"), stored_users)

    def add(self, model: Model, now: float) -> Manifest:
        """Store the model as a new version, which is not yet live."""
        # The random part keeps apart the versions of machines whose clocks differ.
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
        version = f"{stamp}-{int(now % 1 * 1000):03}{secrets.token_hex(2)}"
        described = manifest.describe(model.with_info(version=version), now)
        contents: dict[str, Pieces] = {
            ITEMS: vectors.encode(model.items),
            USERS: vectors.encode(model.users),
            MANIFEST: [msgspec.json.format(msgspec.json.encode(described))],
        }
        self._files.add_version(version, contents)
        return described

    def set_live(self, live: Live | None) -> None:
        if live:
            self._files.write(_LIVE, msgspec.json.encode(live))
        else:
            self._files.delete(_LIVE)

    def prune(self, keep: Iterable[str]) -> None:
        self._files.remove_leftovers()
        for version in set(self.versions()).difference(keep):
            self._files.delete_version(version)

    def forget(self, users: Collection[str]) -> None:
        """Overwrite the users' ids and vectors in every version."""
        self._files.remove_leftovers()  # A crash's, which may hold the users.
        for version in self.versions() if users else ():
            with self._users_file(version) as name:
                self._files.blank(name, users)
        self._files.remove_old_copies()

    def user_ids(self) -> set[str]:
        """The users of every version, for an erasure. It writes, as `forget` does."""
        ids: set[str] = set()
        for version in self.versions():
            with self._users_file(version) as name:
                ids.update(vectors.decode(self._files.read(name)).ids)
        return ids

    @contextmanager
    def _users_file(self, version: str) -> Iterator[str]:
        """Deletes it if it proves damaged: it can neither be loaded nor be cleared of a user."""
        name = f"{version}/{USERS}"
        with suppress(FileNotFoundError):
            try:
                yield name
            except ValueError:
                self._files.delete(name)

    def mirror(self, other: "ModelRegistry") -> None:
        """Hold just what another registry holds, byte for byte. Repeat it after a failure."""
        self.set_live(None)
        self.prune(())
        for version in other.versions():
            contents: dict[str, Pieces] = {}
            for name in (ITEMS, USERS, MANIFEST):
                with suppress(FileNotFoundError):
                    contents[name] = [other._files.read(f"{version}/{name}")]
            self._files.add_version(version, contents)
        with suppress(FileNotFoundError):
            self._files.write(_LIVE, other._files.read(_LIVE))


@contextmanager
def _reading(version: str) -> Iterator[None]:
    try:
        yield
    except (InputError, OSError) as error:
        raise InputError(f"cannot read model {version}: {error}") from None
