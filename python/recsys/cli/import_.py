"""`recsys import`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from recsys.cli.output import printable, show
from recsys.errors import InputError, RecsysError

if TYPE_CHECKING:
    from datetime import tzinfo

    from recsys.importing.report import ImportReport

#: The options that only some kinds take.
_ONLY_FOR = {"action": ["events"], "sync": ["items"], "force": ["items"]}
_ONLY_FOR["dry-run"] = ["events", "items"]


def import_(
    kind: Literal["events", "items", "vectors", "hashes", "undo"],
    /,
    *source: str,
    map: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
    dry_run: bool = False,
    action: str | None = None,
    sync: bool = False,
    force: bool = False,
    table: str | None = None,
    query: str | None = None,
    encoding: str = "utf-8",
    dates: Literal["day-first", "month-first"] | None = None,
    side: Literal["items", "users"] | None = None,
    ids: str | None = None,
    json: bool = False,
) -> None:
    """Read events, items, vectors or hashes. Importing a source again adds only what is new.

    Parameters
    ----------
    kind
        What the sources hold. `undo ID` takes back one of `recsys imports`.
    source
        A file (CSV, TSV, .dat, JSON Lines, Parquet, .npy; may be gzipped), a folder, a glob,
        or the URL of a file, a SQL database or a Redis.
    map
        Columns with unusual names, as in user=CustomerID, or by number, as in user=1.
    dry_run
        Show the report and a few rows as they are understood, and write nothing.
    action
        One action for every event, such as purchase.
    sync
        These items are the whole catalogue: take the others off the lists.
    force
        Sync even if that takes off over half of the catalogue, or if rows were rejected.
    table
        The database's table to read.
    query
        A SELECT to read, instead of a table.
    encoding
        Of text files, such as cp1252 or utf-16.
    dates
        How to read 01/02/2024, where no other row tells.
    side
        Whose vectors these are, where no file or column name tells.
    ids
        A file with an id on each line, for the rows of a .npy array.
    json
        Print the report as JSON.
    """
    given = {"action": action, "sync": sync, "force": force, "dry-run": dry_run}
    for option, kinds in _ONLY_FOR.items():
        if given[option] and kind not in kinds:
            raise InputError(f"--{option} is for importing {' and '.join(kinds)}")
    if kind == "undo":
        _undo(source, json)
        return

    from recsys.commands import run_import
    from recsys.importing import summary
    from recsys.settings import load
    from recsys.tables.sources import expand
    from recsys.tables.table import ReadOptions

    texts, mapping = sources_and_mapping(source, map)
    hints = ReadOptions(mapping, encoding, dates, action)
    if not texts:
        raise InputError(f"name a source, as in: recsys import {kind} PATH_OR_URL")
    settings = load()
    sources = [each for text in texts for each in expand(text, table=table, query=query)]
    if kind == "vectors":
        from recsys.importing.vectors import import_vectors

        id_file = expand(ids)[0] if ids else None
        report = import_vectors(settings, sources, hints, side, id_file)
    elif kind == "hashes":
        from recsys.importing.hashes import import_hashes
        from recsys.runtime.catch_up import catch_up
        from recsys.serve.state.warming import warm_caches

        if (report := import_hashes(settings, sources)).read:
            catch_up(settings)
            warm_caches(settings)
    else:
        options = {"dry_run": dry_run, "sync": sync, "force": force}
        report = run_import(kind, settings, sources, hints, **options)
    sample = list(_sample(report, settings.zone))
    show(report, json, *summary.describe(report, kind, settings.zone), *[sample] * bool(sample))
    if report.failed:
        raise RecsysError("\n".join(printable(line) for line in summary.errors(report, kind)))


def _undo(words: Sequence[str], json: bool) -> None:
    from recsys.commands import undo_import

    if len(words) != 1 or not words[0].isdecimal():
        raise InputError(
            "name one import, as in: recsys import undo 3. `recsys imports` lists them"
        )
    report = undo_import(int(words[0]))
    lines = [f"Import {report.id} ({report.source}) is undone."]
    if report.kept:
        lines.append(f"{report.kept:,} of its events stay, since other imports hold them too.")
    if report.model:
        lines.append(f"The live model had learned from it, and is {report.model}.")
    show(report, json, *lines)


def _sample(report: "ImportReport", zone: "tzinfo") -> Iterator[dict[str, object]]:
    """The rows of a dry run, with readable times and short cells."""
    from recsys.importing.summary import written_time

    for row in report.sample:
        cells: dict[str, object] = {}
        for name, value in row.items():
            if name in ("time", "published", "expires") and isinstance(value, float):
                value = written_time(value, zone)
            elif isinstance(value, dict):
                value = ", ".join(f"{key}={each!r}" for key, each in value.items())
            elif isinstance(value, list | tuple):
                value = ", ".join(map(str, value))
            if isinstance(value, str) and len(value) > 60:
                value = value[:59] + "…"
            if value is not None:
                cells[name] = value
        yield cells


def sources_and_mapping(
    sources: Sequence[str], words: Sequence[str] | None
) -> tuple[list[str], dict[str, str]]:
    """--map takes every word after it, so a source may stand among them."""
    pairs = (word.partition("=") for word in words or () if _is_pair(word))
    strays = (word for word in words or () if not _is_pair(word))
    return [*sources, *strays], {field.lower(): name for field, _, name in pairs}


def _is_pair(word: str) -> bool:
    field, mark, _ = word.partition("=")
    return bool(mark) and field.isidentifier()
