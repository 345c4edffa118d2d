"""Where a registry's files lie: in a folder, or in the object store. Names are relative to it."""

import shutil
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from recsys import files
from recsys.model import vectors
from recsys.object_store import ObjectStore

MANIFEST, ITEMS, USERS = "model.json", "items.vec", "users.vec"
Pieces = Iterable[bytes | memoryview]


class Folder:
    """A version appears and goes by renaming its folder."""

    def __init__(self, path: Path) -> None:
        self.root = path
        self._draft = path / "draft"

    def read(self, name: str) -> bytes:
        return (self.root / name).read_bytes()

    def versions(self) -> list[str]:
        return [path.name for path in self.root.glob("[0-9]*")]

    def write(self, name: str, content: bytes) -> None:
        files.write_atomically(files.private_folder(self.root) / name, content)

    def delete(self, name: str) -> None:
        (self.root / name).unlink(missing_ok=True)

    def add_version(self, version: str, contents: Mapping[str, Pieces]) -> None:
        self.remove_leftovers()
        files.private_folder(self.root)
        self._draft.mkdir()
        for name, pieces in contents.items():
            with (self._draft / name).open("wb") as file:
                file.writelines(pieces)
            files.sync(self._draft / name)
        files.sync(self._draft)
        self._draft.rename(self.root / version)
        files.sync(self.root)

    def delete_version(self, version: str) -> None:
        self.remove_leftovers()
        (self.root / version).rename(self._draft)
        shutil.rmtree(self._draft)

    def blank(self, name: str, users: Collection[str]) -> None:
        vectors.blank(self.root / name, users)

    def remove_leftovers(self) -> None:
        shutil.rmtree(self._draft, ignore_errors=True)

    def remove_old_copies(self) -> None:
        """A folder keeps none."""


class Bucket:
    """A version exists while its manifest does, which is written last and deleted first."""

    def __init__(self, store: ObjectStore, confirm: Callable[[], None]) -> None:
        self.root = f"{store.root}/models"
        self._store, self._confirm = store, confirm

    def read(self, name: str) -> bytes:
        content: bytes = self._store.cat_file(f"{self.root}/{name}")
        return content

    def versions(self) -> list[str]:
        return [version for version, name in self._listing() if name == MANIFEST]

    def write(self, name: str, content: bytes | bytearray) -> None:
        self._confirm()
        self._store.write(f"{self.root}/{name}", content)

    def delete(self, name: str) -> None:
        self._confirm()
        with suppress(FileNotFoundError):
            self._store.rm_file(f"{self.root}/{name}")

    def add_version(self, version: str, contents: Mapping[str, Pieces]) -> None:
        for name in sorted(contents, key=MANIFEST.__eq__):
            self.write(f"{version}/{name}", b"".join(contents[name]))

    def delete_version(self, version: str) -> None:
        for name in (MANIFEST, USERS, ITEMS):
            self.delete(f"{version}/{name}")

    def blank(self, name: str, users: Collection[str]) -> None:
        if vectors.blank_bytes(content := bytearray(self.read(name)), users):
            self.write(name, content)

    def remove_leftovers(self) -> None:
        listing = self._listing()
        for version, name in listing:
            if (version, MANIFEST) not in listing or name.startswith("."):
                self.delete(f"{version}/{name}")

    def remove_old_copies(self) -> None:
        """A versioned bucket keeps what was overwritten or deleted."""
        self._store.remove_old_versions(self.root, lambda name: name.endswith(USERS))

    def _listing(self) -> set[tuple[str, str]]:
        """Each file of a version, as the version and its name."""
        paths = (path.removeprefix(f"{self.root}/") for path in self._store.find(self.root))
        return {path.partition("/")[::2] for path in paths if "/" in path}
