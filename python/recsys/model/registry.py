"""Model versions as files, from which Redis can always be filled again.

models/live.json                which version is live, and those that were before it
models/VERSION/model.json       the manifest
models/VERSION/items.vec, users.vec
"""

import secrets
import shutil
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from recsys import files
from recsys.errors import InputError
from recsys.model import manifest, vectors
from recsys.model.manifest import Manifest
from recsys.model.model import Model


class Live(Struct, frozen=True):
    version: str
    #: Rises with every change, rollbacks included: of two records, the greater is the truth.
    since: float
    #: What rollbacks return to, latest first.
    earlier: tuple[str, ...] = ()


class ModelRegistry:
    """Anyone may read. A writer holds `locked()`, and a crash leaves no half-written version."""

    def __init__(self, home: Path) -> None:
        self.folder = home / "models"

    @contextmanager
    def locked(self) -> Iterator[None]:
        files.private_folder(self.folder.parent)
        with files.locked(files.private_folder(self.folder) / "lock"):
            shutil.rmtree(self._draft, ignore_errors=True)  # A crash's, maybe with erased users.
            yield

    def live(self) -> Live | None:
        path = self.folder / "live.json"
        try:
            return msgspec.json.decode(path.read_bytes(), type=Live)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError as error:
            raise InputError(f"{path} is damaged ({error}): delete it and train again") from None

    def versions(self) -> list[str]:
        """Newest first."""
        return sorted((path.name for path in self.folder.glob("[0-9]*")), reverse=True)

    def manifest(self, version: str) -> Manifest:
        with self._reading(version) as folder:
            return manifest.parse((folder / "model.json").read_bytes())

    def load(self, version: str, *, users: bool = True) -> Model:
        described = self.manifest(version)
        with self._reading(version) as folder:
            stored_users = (folder / "users.vec").read_bytes() if users else None
            return manifest.restore(described, (folder / "items.vec").read_bytes(), stored_users)

    def add(self, model: Model, now: float) -> Manifest:
        """Store the model as a new version, which is not yet live."""
        # The random part keeps apart the versions of two homes that share a Redis.
        stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime(now))
        version = f"{stamp}-{int(now % 1 * 1000):03}{secrets.token_hex(2)}"
        described = manifest.describe(model.with_info(version=version), now)
        self._draft.mkdir()
        _write(self._draft / "items.vec", vectors.encode(model.items))
        _write(self._draft / "users.vec", vectors.encode(model.users))
        _write(self._draft / "model.json", [msgspec.json.format(msgspec.json.encode(described))])
        files.sync(self._draft)
        self._draft.rename(self.folder / version)
        files.sync(self.folder)
        return described

    def set_live(self, live: Live) -> None:
        files.write_atomically(self.folder / "live.json", msgspec.json.encode(live))

    def prune(self, keep: Iterable[str]) -> None:
        for version in set(self.versions()).difference(keep):
            (self.folder / version).rename(self._draft)
            shutil.rmtree(self._draft)

    def forget(self, users: Collection[str]) -> None:
        """Overwrite the users' ids and vectors in every version."""
        for version in self.versions():
            path = self.folder / version / "users.vec"
            with suppress(FileNotFoundError):
                try:
                    vectors.blank(path, users)
                except ValueError:  # Damaged: it can neither be loaded nor be cleared of the user.
                    path.unlink()

    @property
    def _draft(self) -> Path:
        return self.folder / "draft"

    @contextmanager
    def _reading(self, version: str) -> Iterator[Path]:
        try:
            yield self.folder / version
        except (InputError, OSError) as error:
            raise InputError(f"cannot read model {version}: {error}") from None


def _write(path: Path, pieces: Iterable[bytes | memoryview]) -> None:
    with path.open("wb") as file:
        file.writelines(pieces)
    files.sync(path)
