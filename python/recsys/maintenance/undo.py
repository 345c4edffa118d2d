"""Undoing an import: in the logs, then in Redis, the live model and the servers' memory."""

import time
from contextlib import AbstractContextManager
from typing import get_args

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from recsys import files
from recsys.errors import InputError
from recsys.importing.ledger import Import, list_imports, open_ledger
from recsys.importing.undo import mark_undone, retract
from recsys.logs.control import ControlLog
from recsys.logs.import_records import SERVERS_SECONDS, Undone
from recsys.maintenance.rebuild import rebuild
from recsys.settings import Settings
from recsys.settings.training import Algorithm, Training
from recsys.training import versions
from recsys.training.train import train


class UndoReport(Struct, frozen=True):
    id: int
    source: str
    #: How many of its events stay, because other imports hold them too.
    kept: int
    #: What became of a live model that had learned from it: `retrained` or `withdrawn`.
    model: str | None


def undo_import(settings: Settings, id: int) -> UndoReport:
    """Takes as long as a rebuild, and lists are thin meanwhile. After a failure, call it again."""
    with _alone(settings):
        return _undo(settings, id)


def finish_undos(settings: Settings) -> None:
    """Wait for an undo that is running, and finish one that was killed."""
    with _alone(settings):
        for each in list_imports(settings.home):
            if each.state == "undoing":
                _undo(settings, each.id)


def _alone(settings: Settings) -> AbstractContextManager[int]:
    return files.locked(files.private_folder(settings.home) / "undo.lock")


def _undo(settings: Settings, id: int) -> UndoReport:
    with open_ledger(settings.home) as ledger:
        undone = next((each for each in ledger.imports() if each.id == id), None)
        if undone is None:
            raise InputError(f"there is no import {id}: `recsys imports` lists them")
        kept = retract(settings, ledger, undone)
    rebuild(settings)
    model = _unlearn(settings, undone)
    ControlLog(settings).append(Undone(id))
    with open_ledger(settings.home) as ledger:
        mark_undone(ledger, id)
    time.sleep(SERVERS_SECONDS)
    return UndoReport(id, undone.source, kept, model)


def _unlearn(settings: Settings, undone: Import) -> str | None:
    version, stored = versions.versions(settings)
    live = next((each for each in stored if each.info.version == version), None)
    if not live or live.created < (undone.time or 0) or live.info.kind not in get_args(Algorithm):
        return None
    if undone.kind == "items" and live.info.kind != "tags":
        return None
    given = asdict(settings.training) | live.info.parameters | {"model": live.info.kind}
    training = convert({name: given[name] for name in Training.__struct_fields__}, Training)
    try:
        train(replace(settings, training=training), force=True)
    except InputError:  # Nothing is left to learn from.
        versions.withdraw(settings)
        return "withdrawn"
    return "retrained"
