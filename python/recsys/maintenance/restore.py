"""Putting a backup in the place of an installation's data.

Erasures and takedowns outlast it. They are first saved to `restoring.json` in the data folder,
which is deleted last, so a restore that fails can be run again.
"""

import logging
import shutil
import time
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from recsys.analytics import history
from recsys.errors import InputError, RecsysError
from recsys.events.items import Item
from recsys.files import private_folder, sync, write_atomically
from recsys.logs.archive import Archive
from recsys.logs.control import ControlLog, Tombstone
from recsys.logs.inputs import ARTICLES, INPUTS
from recsys.logs.producers import edits_producer
from recsys.maintenance import moving
from recsys.maintenance.backup import (
    FORMAT_VERSION,
    MANIFEST,
    SQLITE_JOURNALS,
    STATE,
    Manifest,
    archive_in,
    models_in,
)
from recsys.maintenance.erase import erase_again, finish
from recsys.maintenance.rebuild import rebuild
from recsys.settings import Settings
from recsys.store import Store, catalogue, clearing, connect, jobs, models, ownership

log = logging.getLogger("recsys")

#: Longer than Redis remembers a job that has stopped.
_STOPPED_SECONDS = 5
_MODELS = jobs.JobRecord("models", keys=("recsys-model:*",))


class _Removals(Struct):
    tombstones: list[Tombstone] = []
    #: The `hidden` and `expires` of each item that is off the lists.
    items: dict[str, tuple[bool | None, float | None]] = {}


def restore(settings: Settings, folder: Path) -> Manifest:
    """What came after the backup is dropped, unless Kafka or a log file still has it."""
    home, folder = settings.home, folder.expanduser().absolute()
    manifest, saved = _whole(folder), home / "restoring.json"
    try:
        with connect(settings) as store:
            _require_stopped(store)
            log_id = moving.begin(settings, folder, manifest.control) if settings.control else None
            _claim(store, folder)
            removals = _Removals()
            if saved.exists():
                removals = msgspec.json.decode(saved.read_bytes(), type=_Removals)
            _add_removals(removals, settings, store)
            write_atomically(saved, msgspec.json.encode(removals))
            _put_back(settings, folder)
            if settings.control:
                moving.load(settings, folder, log_id)
            _remove_again(removals, settings)
            clearing.clear(store, [_MODELS], preempt=True)
            rebuild(settings, force=True)
            if settings.control:
                finish(settings, store)
            if settings.redis_url is None:
                clearing.rewrite_aof(store)
        saved.unlink()
    except OSError as error:
        raise InputError(f"the restore is not complete: {error}; run it again") from None
    return manifest


def _whole(folder: Path) -> Manifest:
    try:
        manifest = msgspec.json.decode((folder / MANIFEST).read_bytes(), type=Manifest)
    except (OSError, msgspec.DecodeError):
        raise InputError(f"{folder} is not a complete backup: it has no {MANIFEST}") from None
    if manifest.version > FORMAT_VERSION:
        raise InputError(f"{folder} has format {manifest.version}; upgrade recsys to restore it")
    for name, size in manifest.files.items():
        if not (path := folder / name).is_file() or path.stat().st_size != size:
            raise InputError(f"the backup is damaged: {path} is missing or has another size")
    return manifest


def _claim(store: Store, folder: Path) -> None:
    """Redis may belong to the installation that was backed up, or to the one that is here."""
    home, found = private_folder(store.settings.home), ownership.owner(store)
    if store.settings.control:
        ownership.hand_over(store, ownership.installation_id(folder))
    elif (id := ownership.installation_id(folder)) and (not found or found.id == id):
        write_atomically(home / ownership.ID_FILE, id.encode())
    ownership.claim(store)


def _require_stopped(store: Store) -> None:
    deadline = time.monotonic() + _STOPPED_SECONDS
    while any(jobs.following(store, job.name) for job in jobs.known(store)):
        if time.monotonic() > deadline:
            raise InputError("dataflows are running; stop them and the API before a restore")
        time.sleep(0.1)


def _add_removals(removals: _Removals, settings: Settings, store: Store) -> None:
    """Either of the logs and Redis may be what was lost, so an item is off if one says so.

    Redis may also be behind the logs, so it gives way where they have shown the item again since.
    """
    tombstones = ControlLog(settings).tombstones()
    removals.tombstones += [each for each in tombstones if each not in removals.tombstones]
    off = [item.id for batch, _ in catalogue.changes(store, 0) for item in batch if _is_off(item)]
    items = list(catalogue.last_edits(store, off).values()) if off else []
    try:
        logs = replace(settings, articles=None)
        edits = history.records(ARTICLES, logs).filter("hidden IS NOT NULL OR expires IS NOT NULL")
        latest = dict(edits.aggregate("id, max(time)").fetchall())
        items = [item for item in items if item.time >= latest.get(item.id, item.time)]
        items += history.items(logs)
    except RecsysError as error:
        log.warning("%s; only the takedowns that Redis knows of are kept", error)
    removals.items |= {item.id: (item.hidden, item.expires) for item in items if _is_off(item)}


def _is_off(item: Item) -> bool:
    return item.visible_period()[1] <= time.time()


def _put_back_data_folder(settings: Settings, folder: Path) -> None:
    for name in (name for name in STATE if name != ownership.ID_FILE):
        source, path = folder / name, settings.home / name
        if name != "erasures":  # They say what is left to erase, so the backup only adds to them.
            with suppress(FileNotFoundError):
                shutil.rmtree(path) if path.is_dir() else path.unlink()
            for suffix in SQLITE_JOURNALS:
                path.with_name(name + suffix).unlink(missing_ok=True)
        if source.is_dir():
            shutil.copytree(source, private_folder(path), dirs_exist_ok=True)
        elif source.exists() and not path.exists():
            shutil.copyfile(source, path)
        for each in (*path.rglob("*"), *filter(Path.exists, [path])):
            sync(each)


def _put_back(settings: Settings, folder: Path) -> None:
    if not settings.control:
        _put_back_data_folder(settings, folder)
    with models.locked(settings) as registry:
        registry.mirror(models_in(folder))
    for name in (source.name for source in INPUTS):
        stored, archive = archive_in(folder, name, settings), Archive(name, settings)
        with archive.exclusive():
            _mirror(stored, archive)
            _mirror(stored.raw, archive.raw)


def _mirror(stored: Archive, archive: Archive) -> None:
    wanted = stored.parts()
    for partition, parts in wanted.items():
        for part in parts:
            stored.copy(partition, part, archive)
    for partition, parts in archive.listing().items():
        kept = {part[:2] for part in wanted.get(partition, ())}
        for part in (part for part in parts if part[:2] not in kept):
            archive.remove(part.path)


def _remove_again(removals: _Removals, settings: Settings) -> None:
    control = ControlLog(settings)
    known = {repr(each) for each in control.tombstones()}
    if later := [each for each in removals.tombstones if repr(each) not in known]:
        control.append(*later)
    erase_again(settings)
    restored = history.items(replace(settings, articles=None))
    off = {item.id: (item.hidden, item.expires) for item in restored if _is_off(item)}
    now = time.time()
    if edits := [
        Item(id, now, hidden=hidden, expires=expires)
        for id, (hidden, expires) in removals.items.items()
        if off.get(id) != (hidden, expires)
    ]:
        with closing(edits_producer(settings)) as producer:
            producer.append(edits)
