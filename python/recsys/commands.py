"""The commands that fill and change a site, as functions. `recsys` exports them.

A source is what `recsys import` takes, or a table in memory: a pandas or Polars data frame, an
Arrow table, or anything else with Arrow's C stream interface. Keywords are the command's options.
"""

import os
import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

import msgspec

from recsys.errors import InputError
from recsys.importing.ledger import Import, list_imports
from recsys.importing.report import ImportReport
from recsys.importing.summary import errors
from recsys.logs.import_records import SERVERS_SECONDS
from recsys.settings import Settings, load
from recsys.settings.training import Training
from recsys.tables.sources import Source, expand, in_memory
from recsys.tables.table import ReadOptions

if TYPE_CHECKING:
    from recsys.maintenance.undo import UndoReport
    from recsys.model.model import Info

Dates = Literal["day-first", "month-first"] | None


def import_events(
    *sources: object,
    map: Mapping[str, str] | None = None,
    action: str | None = None,
    encoding: str = "utf-8",
    dates: Dates = None,
    dry_run: bool = False,
) -> ImportReport:
    """Import what is new, and return once Redis reflects it. Raises if a source fails."""
    hints = ReadOptions(map or {}, encoding, dates, action)
    return _checked(
        "events", run_import("events", load(), _sources(sources), hints, dry_run=dry_run)
    )


def import_items(
    *sources: object,
    map: Mapping[str, str] | None = None,
    sync: bool = False,
    force: bool = False,
    encoding: str = "utf-8",
    dates: Dates = None,
    dry_run: bool = False,
) -> ImportReport:
    """As `import_events`. With `sync`, the items that the sources lack are taken off the lists."""
    hints, found = ReadOptions(map or {}, encoding, dates), _sources(sources)
    report = run_import("items", load(), found, hints, dry_run=dry_run, sync=sync, force=force)
    return _checked("items", report)


def imports() -> list[Import]:
    """The imports of events and items that have not been undone, oldest first."""
    return list_imports(load())


def undo_import(id: int) -> "UndoReport":
    """Make lists, counts, views and training as if that import had never been made."""
    from recsys.maintenance import undo

    return undo.undo_import(load(), id)


def train(*, force: bool = False, **training: Any) -> "Info":
    """Tune and train a model, and make it live unless it is worse than the live one.

    Keywords are those of the `[training]` settings, such as `model="item2vec"` and `rank=64`.
    """
    from recsys.training import versions
    from recsys.training.train import train as fit

    settings = load()
    try:
        chosen = msgspec.convert(msgspec.structs.asdict(settings.training) | training, Training)
    except msgspec.ValidationError as error:
        raise InputError(str(error).replace("$.", "--")) from None
    version, stored = versions.versions(settings)
    live = {each.info.kind for each in stored if each.info.version == version}
    switch = "model" in training and bool(live - {chosen.model})
    return fit(msgspec.structs.replace(settings, training=chosen), force=force or switch)


def erase(*users: str | int) -> None:
    """Return once these users, and all merged with them, are gone from Redis, models and files."""
    from recsys.maintenance import erase as job
    from recsys.store import connect

    with connect(settings := load()) as store:
        job.erase(settings, store, *users)


def merge(user: str | int, guest: str | int) -> bool:
    """Give a guest's events to a user. False if that is logged, and not yet all in Redis."""
    from recsys.maintenance import merge as job
    from recsys.store import connect

    with connect(settings := load()) as store:
        return job.merge(settings, store, user, guest)


def run_import(
    kind: Literal["events", "items"],
    settings: Settings,
    sources: list[Source],
    hints: ReadOptions,
    *,
    dry_run: bool,
    **syncing: bool,
) -> ImportReport:
    """Import, and wait for Redis. A source that fails is only reported."""
    from recsys.declarations.refill import check_before_posting
    from recsys.importing import events, items
    from recsys.runtime.catch_up import catch_up
    from recsys.serve.state.warming import warm_caches
    from recsys.store import connect

    if hints.action is not None and not 0 < len(hints.action.strip()) <= 100:
        raise InputError("--action takes a name of 1 to 100 characters, such as purchase")
    if not dry_run and any(each.state == "undoing" for each in list_imports(settings)):
        from recsys.maintenance.undo import finish_undos

        finish_undos(settings)
    if not dry_run and settings.redis_url:  # The local Redis goes back with the data folder.
        with connect(settings) as store:
            check_before_posting(settings, store)
    if kind == "events":
        report = events.import_events(settings, sources, hints, dry_run=dry_run)
    else:
        report = items.import_items(settings, sources, hints, dry_run=dry_run, **syncing)
    if (report.read or report.removed) and not dry_run:
        catch_up(settings)
        warm_caches(settings)
        time.sleep(SERVERS_SECONDS if report.removed is not None else 0)
    return report


def _sources(given: tuple[object, ...]) -> list[Source]:
    if not given:
        raise InputError("give a table, a path or a URL to import")
    named = (
        expand(os.fspath(s)) if isinstance(s, str | os.PathLike) else [in_memory(s)] for s in given
    )
    return [source for each in named for source in each]


def _checked(kind: str, report: ImportReport) -> ImportReport:
    if report.failed:
        raise InputError("\n".join(errors(report, kind)))
    return report
