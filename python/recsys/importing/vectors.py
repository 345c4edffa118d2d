"""Importing others' vectors as a model."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Literal

import numpy as np
from msgspec.structs import replace

from recsys import files, progress
from recsys.errors import InputError
from recsys.importing.ledger import exclusive, folder
from recsys.importing.report import ImportReport, each_source
from recsys.importing.vector_columns import from_table, join, read_vectors
from recsys.logs.control import ControlLog
from recsys.model import vectors as stored
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings import Settings
from recsys.store import foreign
from recsys.tables import names
from recsys.tables.sources import Source
from recsys.tables.table import ColumnBatch, ImportStats, ReadOptions, Table, column
from recsys.training import versions

Side = Literal["items", "users"]

_PREFIXES: dict[Side, str] = {"items": "i2vEmb:", "users": "uEmb:"}
_WORDS: dict[Side, str] = {
    "items": "item|i2v|movie|article|product",
    "users": "user|uemb|customer|reader",
}


def import_vectors(
    settings: Settings,
    sources: Sequence[Source],
    hints: ReadOptions,
    side: Side | None = None,
    ids: Source | None = None,
) -> ImportReport:
    """Publish the vectors, unless a source fails. They replace the last import's of their side."""
    parts: dict[Side, list[Vectors]] = {"items": [], "users": []}

    def take(source: Source, stats: ImportStats) -> tuple[int, int]:
        progress.report(f"Reading {source.name}")
        found: dict[Side, Vectors] = {}
        if source.is_redis:
            for each in [side] if side else _PREFIXES:
                rows = partial(_strings, settings, source, _PREFIXES[each])
                found[each] = from_table(
                    Table(["id", "vector"], rows, "typed"), ReadOptions(), stats
                )
        else:
            vectors = read_vectors(source, hints, stats, ids)
            found[side or _side(source, stats)] = vectors
        for each, vectors in found.items():
            if any(not part.rows.keys().isdisjoint(vectors.ids) for part in parts[each]):
                raise InputError(
                    f"another source has vectors for the same {each}; "
                    "if one holds users, import it by itself with --side users"
                )
            parts[each].append(_last_of_each(vectors))
        if not (read := sum(len(vectors.ids) for vectors in found.values())) and not stats.rejected:
            keys = " under i2vEmb:ID or uEmb:ID" if source.is_redis else ""
            raise InputError(f"it holds no vectors{keys}")
        return read, sum(len(vectors.rows) for vectors in found.values())

    report = each_source(sources, take)
    if report.failed:
        faulty = [each for each in report.sources if not each.read]
        return ImportReport(0, 0, report.rejected, faulty, note="No model was published.")
    with exclusive(settings):
        return _publish(settings, join(parts["items"]), join(parts["users"]), report)


def forget(settings: Settings) -> None:
    """Clear erased users from what imports keep: waiting vectors, and a killed import's files."""
    if folder(settings.home).exists():
        with exclusive(settings):
            files.remove_temporary_files(folder(settings.home))
            if (waiting := _waiting(settings)).exists():
                ids = stored.decode(waiting.read_bytes()).ids
                stored.blank(waiting, ControlLog(settings).erased(ids))


def _publish(
    settings: Settings, items: Vectors, users: Vectors, report: ImportReport
) -> ImportReport:
    """The side that is not given is the last import's, so that the two may come in either order."""
    live, waiting = versions.live(settings), _waiting(settings)
    live = live if live and live.info.kind == "imported" else None
    users = users.without(ControlLog(settings).erased(users.ids))
    if not items.ids:
        if not live or _width(live.items) != _width(users):
            if settings.control:
                raise InputError(
                    f"no item vectors of {_width(users)} dimensions are live; on several machines,"
                    " import those first, or both together"
                )
            files.write_atomically(waiting, b"".join(stored.encode(users)))
            note = f"item vectors of {_width(users)} dimensions: import those next."
            return replace(report, note=f"The {len(users.ids):,} user vectors wait for {note}")
        items = live.items
    if not users.ids:
        earlier = [stored.decode(waiting.read_bytes())] if waiting.exists() else []
        earlier += [live.users] if live else []
        users = next((each for each in earlier if _width(each) == _width(items)), users)
    items, users = items.nonzero(), users.nonzero()
    content = f"{len(items.ids):,} item and {len(users.ids):,} user vectors of {_width(items)}"
    content += " dimensions"
    if live and _same(live.items, items) and _same(live.users, users):
        versions.restore(settings)
        sources = [replace(each, added=0) for each in report.sources]
        note = f"Model {live.info.version} holds these already: {content}."
        return replace(report, added=0, sources=sources, note=note)
    info = versions.publish(settings, Model(Info("imported"), items, users))
    waiting.unlink(missing_ok=True)
    return replace(report, model=info.version, note=f"Model {info.version} is live: {content}.")


def _waiting(settings: Settings) -> Path:
    return folder(settings.home) / "users.vec"


def _width(vectors: Vectors) -> int:
    return int(vectors.matrix.shape[1])


def _same(a: Vectors, b: Vectors) -> bool:
    return a.ids == b.ids and (not a.ids or np.array_equal(a.matrix, b.matrix))


def _last_of_each(vectors: Vectors) -> Vectors:
    keep = np.zeros(len(vectors.ids), bool)
    keep[list(vectors.rows.values())] = True
    return vectors.where(keep)


def _side(source: Source, stats: ImportStats) -> Side:
    """Going by the id column's name, and then by the file's or the table's."""
    id = names.plain(stats.columns["id"])
    if id in names.USER or id in names.ITEM:
        return "users" if id in names.USER else "items"
    path = PurePosixPath(source.name if source.filesystem else source.name.partition("?")[2])
    name = path.parent.name if path.name.startswith("part") else path.name
    sides = [side for side, words in _WORDS.items() if re.search(words, name.lower())]
    if len(sides) > 1:
        raise InputError("its name speaks of items and of users; add --side items or --side users")
    return sides[0] if sides else "items"


def _strings(
    settings: Settings, source: Source, prefix: str, wanted: Sequence[int], stats: ImportStats
) -> Iterator[ColumnBatch]:
    row = 1
    for batch in foreign.scan(settings, source.path, prefix, "string"):
        columns = [column([pair[index] for pair in batch], typed=False) for index in wanted]
        yield ColumnBatch(columns, np.arange(row, row + len(batch)))
        row += len(batch)
