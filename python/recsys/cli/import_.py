"""`recsys import`."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from recsys.cli.output import describe_unknown, printable, show
from recsys.cli.progress import progress_bar
from recsys.errors import InputError, RecsysError

if TYPE_CHECKING:
    from recsys.importing.report import Outcome


def import_(
    kind: Literal["events", "items", "vectors", "hashes"],
    /,
    *source: str,
    map: Annotated[list[str] | None, Parameter(consume_multiple=True)] = None,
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
        What the sources hold.
    source
        A file (CSV, TSV, .dat, JSON Lines, Parquet, .npy; may be gzipped), a folder, a glob,
        or the URL of a file, a SQL database or a Redis.
    map
        Columns with unusual names, as in user=CustomerID, or by number, as in user=1.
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
    from recsys.settings import load
    from recsys.tables.sources import expand
    from recsys.tables.table import ReadOptions

    texts, mapping = sources_and_mapping(source, map)
    hints = ReadOptions(mapping, encoding, dates)
    if not texts:
        raise InputError(f"name a source, as in: recsys import {kind} PATH_OR_URL")
    settings = load()
    sources = [each for text in texts for each in expand(text, table=table, query=query)]
    with progress_bar("rows") as progress:
        if kind == "events":
            from recsys.importing.events import import_events

            report = import_events(settings, sources, hints, progress)
        elif kind == "items":
            from recsys.importing.items import import_items

            report = import_items(settings, sources, hints, progress)
        elif kind == "hashes":
            from recsys.importing.hashes import import_hashes

            report = import_hashes(settings, sources, progress)
        else:
            from recsys.importing.vectors import import_vectors

            id_file = expand(ids)[0] if ids else None
            report = import_vectors(settings, sources, hints, side, id_file, progress)
        if report.read and kind != "vectors":
            from recsys.runtime.catch_up import catch_up

            progress("Updating Redis", report.added, 0.0)
            catch_up(settings)
    lines = [line for outcome in report.sources for line in _describe(outcome, kind)]
    show(report, json, *lines, *filter(None, [report.note]))
    if report.failed:
        errors = [f"{each.source}: {each.error}" for each in report.sources if each.error]
        raise RecsysError("\n".join(printable(e) for e in errors) or f"no file there holds {kind}")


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


def _describe(outcome: "Outcome", kind: str) -> Iterator[str]:
    if outcome.skipped:
        yield f"{outcome.source}: skipped: {outcome.skipped.partition(';')[0]}"
    elif outcome.rejections or not outcome.error:
        known = outcome.read - outcome.added
        noun = "rows" if kind == "hashes" else kind
        counts = f"{outcome.added:,} {noun[:-1] if outcome.added == 1 else noun} added"
        counts += f", {known:,} known already" if known else ""
        yield f"{outcome.source}: {counts if outcome.read or outcome.error else 'it has no rows'}"
        if columns := [
            f"{field}={name}" for field, name in outcome.columns.items() if field != name
        ]:
            yield f"  columns: {', '.join(columns)}"
        if outcome.unused:
            yield f"  not used: {', '.join(outcome.unused)[:300]}"
        if "user" in outcome.columns and "time" not in outcome.columns:
            yield "  no time column, so the events have the time of this import"
        if outcome.unknown_actions:
            yield f"  {describe_unknown(outcome.unknown_actions)}"
        yield from (f"  {rejected}" for rejected in outcome.rejections)
