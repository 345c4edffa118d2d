"""Undoing an import: in the logs, then in Redis, the live model and the servers' memory."""

import time
from typing import get_args

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from recsys.errors import InputError, NothingToLearnError
from recsys.importing.ledger import list_imports, open_ledger
from recsys.importing.undo import mark_undone, retract
from recsys.logs.control import ControlLog
from recsys.logs.import_records import SERVERS_SECONDS, UNDO_LOCK, Undone, undos_done
from recsys.maintenance.rebuild import rebuild
from recsys.model.model import Info
from recsys.serve.state.warming import warm_caches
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
    warm_caches(settings)
    time.sleep(SERVERS_SECONDS)
    return UndoReport(id, undone.source, kept, model)


def _unlearn(settings: Settings, undone: Undone) -> str | None:
    """Replace the live model if it learned from the import, and delete every version that did."""
    version, stored = versions.versions(settings)
    kinds = ("tags",) if undone.kind == "items" else get_args(Algorithm)
    learned = {
        each.info.version: each.info
        for each in stored
        if each.created >= (undone.time or 0) and each.info.kind in kinds
    }
    outcome = _train_again(settings, learned[version]) if version in learned else None
    versions.delete(settings, learned)
    return outcome


def _train_again(settings: Settings, live: Info) -> str:
    given = asdict(settings.training) | live.parameters | {"model": live.kind}
    training = convert({name: given[name] for name in Training.__struct_fields__}, Training)
    try:
        train(replace(settings, training=training), force=True)
    except NothingToLearnError:
        versions.withdraw(settings)
        return "withdrawn"
    except InputError as error:
        raise InputError(
            f"the live model learned from the import, and cannot be trained again: {error}. Train"
            " another with `recsys train --force`, and undo the import again"
        ) from None
    return "retrained"


if __name__ == "__main__":
    follow_other_sites(load())
