"""Undoing an import: in the logs, then in Redis, the live model and the servers' memory."""

import time
from typing import get_args

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from recsys.errors import InputError
from recsys.importing.ledger import list_imports, open_ledger
from recsys.importing.undo import mark_undone, retract
from recsys.logs.control import ControlLog
from recsys.logs.import_records import SERVERS_SECONDS, UNDO_LOCK, Undone, undos_done
from recsys.maintenance.rebuild import rebuild
from recsys.settings import Settings, load
from recsys.settings.training import Algorithm, Training
from recsys.store import locks, site_state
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
    with locks.exclusive(settings, UNDO_LOCK):
        return _undo(settings, id)


def finish_undos(settings: Settings) -> None:
    """Wait for an undo that is running, and finish one that was killed."""
    with locks.exclusive(settings, UNDO_LOCK):
        for each in list_imports(settings):
            if each.state == "undoing":
                _undo(settings, each.id)


def follow_other_sites(settings: Settings) -> None:
    """Make Redis and the model follow the undos that other sites have logged. Hold the lock."""
    control = ControlLog(settings)
    records, done = control.records(Undone), undos_done(settings, control)
    if done is not None and done < len(records):
        rebuild(settings)
        for each in records[done:]:
            _unlearn(settings, each)
        site_state.write(settings, site_state.UNDONE, len(records))


def _undo(settings: Settings, id: int) -> UndoReport:
    with open_ledger(settings) as ledger:
        undone = next((each for each in ledger.imports() if each.id == id), None)
        if undone is None:
            raise InputError(f"there is no import {id}: `recsys imports` lists them")
        kept = retract(settings, ledger, undone)
    rebuild(settings)
    control, record = ControlLog(settings), Undone(id, undone.kind, undone.time)
    model = _unlearn(settings, record)
    control.append(record)
    if undos_done(settings, control) == (logged := len(control.records(Undone))) - 1:
        site_state.write(settings, site_state.UNDONE, logged)
    with open_ledger(settings) as ledger:
        mark_undone(ledger, id)
    time.sleep(SERVERS_SECONDS)
    return UndoReport(id, undone.source, kept, model)


def _unlearn(settings: Settings, undone: Undone) -> str | None:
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


if __name__ == "__main__":
    follow_other_sites(load())
