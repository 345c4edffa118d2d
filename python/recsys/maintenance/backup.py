"""Copying an installation into a folder while it runs.

A backup is laid out as a data folder, with the archive of the inputs wherever that was kept. It
leaves out Redis and the joined logs, which a rebuild makes again. `backup.json` is written last.
"""

import logging
import os
import shutil
import sqlite3
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from recsys import progress
from recsys.errors import InputError, RecsysError
from recsys.files import locked, private_folder, sync, write_atomically
from recsys.importing import ledger
from recsys.logs.archive import Archive
from recsys.logs.archiving import archive_now
from recsys.logs.control import ControlLog
from recsys.logs.inputs import INPUTS
from recsys.maintenance import moving, retention
from recsys.model.registry import ModelRegistry
from recsys.settings import Settings
from recsys.store import models
from recsys.store.ownership import ID_FILE

log = logging.getLogger("recsys")

FORMAT_VERSION = 1
MANIFEST = "backup.json"
#: What a backup takes from the data folder, beside the archive and the models.
STATE = ("log", "imports", "dimensions", "erasures", "files.db", "kafka.db", ID_FILE)
SQLITE_JOURNALS = ("-wal", "-shm", "-journal")


class Manifest(Struct, frozen=True):
    version: int
    time: float
    #: The size of each file, by its path in the backup.
    files: dict[str, int]
    #: The id of the control topic, if it is a backup of several machines.
    control: str | None = None


def archive_in(folder: Path, name: str, settings: Settings) -> Archive:
    return Archive(name, replace(settings, archive=str(folder / "archive"), control=None))


def models_in(folder: Path) -> ModelRegistry:
    return ModelRegistry(Settings(home=folder))


def backup(settings: Settings, folder: Path) -> Manifest:
    """Holds all that was acknowledged before the call. Posts go on meanwhile; imports wait."""
    home, folder, began = settings.home, folder.expanduser().absolute(), time.time()
    topic = ControlLog(settings).storage.id if settings.control else None
    if not (topic or any((home / name).exists() for name in (*STATE, "archive", "models"))):
        raise InputError(f"there is nothing to back up in {home}; check the setting `home`")
    if folder.resolve().is_relative_to(home.resolve()):
        raise InputError(f"a backup must lie outside the data folder, {home}")
    try:
        if any(private_folder(folder).iterdir()):
            raise InputError(f"{folder} is not empty; give each backup a folder of its own")
        progress.report("Copying")
        _copy_all(settings, folder)
        paths = sorted(folder.rglob("*"))
        for path in paths:
            sync(path)
        sizes = {str(p.relative_to(folder)): p.stat().st_size for p in paths if p.is_file()}
        manifest = Manifest(FORMAT_VERSION, began, sizes, topic)
        write_atomically(folder / MANIFEST, msgspec.json.encode(manifest))
    except (OSError, sqlite3.Error) as error:
        raise InputError(
            f"the backup in {folder} is not complete: {error}; delete it, and try again"
        ) from None
    return manifest


def _copy_all(settings: Settings, folder: Path) -> None:
    with ExitStack() as stack:
        for source in INPUTS:  # No record may leave the log and miss the copy of the archive.
            stack.enter_context(retention.held(source.name, settings))
        with ledger.exclusive(settings):  # The ledger must list just the imports that are copied.
            for source in INPUTS:
                try:
                    archive_now(source, settings)
                except RecsysError as error:
                    log.warning("%s; the backup has as much of that as the archive has", error)
                _copy_archive(
                    Archive(source.name, settings), archive_in(folder, source.name, settings)
                )
            if settings.control:
                moving.save(settings, folder)
            else:
                _copy_data_folder(settings.home, folder)
    with models.locked(settings) as registry:
        models_in(folder).mirror(registry)


def _copy_data_folder(home: Path, folder: Path) -> None:
    for path in sorted((home / "log").rglob("meta.json")):
        _copy_log(path.parent, folder / path.parent.relative_to(home))
    for path in (home / "erasures").glob("[!.]*.json"):  # The rest there is a cache.
        _copy(path, private_folder(folder / "erasures") / path.name)
    for name in sorted({*STATE} - {"log", "erasures"}):
        _copy(home / name, folder / name)


def _copy_archive(archive: Archive, copy: Archive) -> None:
    for partition in archive.parts():
        for part in archive.locked_parts(partition):
            if damage := archive.damage(part):
                log.warning("%s, and so is its copy", damage)
            archive.copy(partition, part, copy)
            with suppress(FileNotFoundError):
                archive.raw.copy(partition, archive.raw_part(part), copy.raw)


def _copy_log(source: Path, copy: Path) -> None:
    """Copy a log as it is at one moment. Writers wait only while its files are being opened."""
    copy.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        with locked(source / "lock"):
            files = [stack.enter_context(p.open("rb")) for p in _entries(source) if p.is_file()]
            sizes = [os.fstat(file.fileno()).st_size for file in files]
        for file, size in zip(files, sizes, strict=True):
            (copy / Path(file.name).name).write_bytes(file.read(size))


def _copy(source: Path, copy: Path) -> None:
    if source.is_dir():
        copy.mkdir()
        for path in _entries(source):
            _copy(path, copy / path.name)
    elif source.suffix in (".db", ".sqlite") and source.exists():
        with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(copy)) as made:
            original.backup(made)
    else:
        with suppress(FileNotFoundError):
            shutil.copyfile(source, copy)


def _entries(folder: Path) -> Iterator[Path]:
    """All but locks and files that are being written."""
    for path in folder.iterdir():
        if not (path.name.startswith(".") or path.name.endswith(("lock", *SQLITE_JOURNALS))):
            yield path
