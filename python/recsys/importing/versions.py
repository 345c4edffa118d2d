"""Finding the rows of a source that were already imported from an earlier version of it.

Rows have no identity but their content, so versions are compared as multisets: a row that stands
three times in the source and twice in its earlier versions is added once. Rows may have been
added anywhere, as happens in a database or in a file sorted by user.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recsys.importing import ranges
from recsys.importing.fingerprint import Hashes
from recsys.importing.ledger import ImportLedger
from recsys.importing.spool import Spool

_BUCKET_ROWS = 500_000


class _Earlier(NamedTuple):
    """The events that one source added."""

    id: int
    place: str
    #: The hash of the source's first row, and of the first and last rows that were added.
    opening: int
    first: int
    last: int
    size: int


class Known(NamedTuple):
    #: For each row of the source, whether it has been imported.
    rows: NDArray[np.bool_]
    #: Where those rows are in the log: partitions with packed offsets.
    places: list[tuple[str, bytes]]


def is_version(*, same_place: bool, timed: bool, shared: int, earlier: int, rows: int) -> bool:
    """Whether an earlier import came from a version of this source, going by the rows they share.

    Rows without times repeat by chance, so they need stronger evidence.
    """
    if same_place and timed:
        return True
    if same_place or timed:
        return 2 * shared > min(earlier, rows)
    return shared == earlier


def known_rows(ledger: ImportLedger, spool: Spool, place: str, *, format_1: bool = False) -> Known:
    """Compare with the imports of 0.1.0, or else with the later ones: their hashes differ."""
    known = np.zeros(spool.rows, bool)
    if not (candidates := _candidates(ledger, spool, place, format_1)):
        return Known(known, [])
    buckets = _distribute(ledger, spool, candidates)
    ends = np.cumsum([each.size for each in candidates])
    shared: Counter[int] = Counter()
    if doubtful := [n for n, e in enumerate(candidates) if e.place != place or not spool.timed]:
        for hashes, rows in map(_load, buckets):
            ours, theirs = np.sort(hashes[rows >= 0]), hashes[rows < 0]
            # The earlier rows are still in their order, so each candidate's stand together.
            parts = np.split(theirs, np.searchsorted(~rows[rows < 0], ends))
            for number in doubtful:
                shared[number] += int(_matched(np.sort(parts[number]), ours).sum())
    versions = [
        is_version(
            same_place=each.place == place,
            timed=spool.timed,
            shared=shared[number],
            earlier=each.size,
            rows=spool.rows,
        )
        for number, each in enumerate(candidates)
    ]
    # At first the earlier rows that are compared, and in the end those that have a partner.
    paired = np.repeat(versions, [each.size for each in candidates])
    for hashes, rows in map(_load, buckets):
        ours, our_rows = _by_hash(hashes, rows, rows >= 0)
        theirs, their_rows = _by_hash(hashes, ~rows, (rows < 0) & paired.take(~rows, mode="clip"))
        known[our_rows], paired[their_rows] = _matched(ours, theirs), _matched(theirs, ours)
    return Known(known, [] if format_1 else list(_places(ledger, candidates, paired)))


def _candidates(ledger: ImportLedger, spool: Spool, place: str, format_1: bool) -> list[_Earlier]:
    """The earlier sources that share its path or a first or last row. Only these are compared."""
    query = """SELECT s.id, place, opening, first, last, sum(length(hashes)) / 8 AS size
        FROM sources s JOIN imports i ON i.id = import JOIN chunks c ON c.source = s.id
        WHERE (time IS NULL) = ? GROUP BY s.id HAVING size"""
    sources = [_Earlier(*row) for row in ledger.database.execute(query, [format_1])]
    found: set[int] = set()
    if sources and spool.timed:
        landmarks = np.array([(each.first, each.last) for each in sources])
        for hashes in spool.hashes():
            found.update(hashes[np.isin(hashes, landmarks)].tolist())
    return [
        each
        for each in sources
        if each.place == place or each.opening == spool.opening or {each.first, each.last} & found
    ]


def _chunks(ledger: ImportLedger, sources: list[_Earlier], columns: str) -> Iterator[Any]:
    for each in sources:
        query = f"SELECT {columns} FROM chunks WHERE source = ? AND length(hashes) ORDER BY id"
        yield from ledger.database.execute(query, [each.id])


def _places(
    ledger: ImportLedger, sources: list[_Earlier], paired: NDArray[np.bool_]
) -> Iterator[tuple[str, bytes]]:
    row = 0
    for partition, packed in _chunks(ledger, sources, "partition, offsets"):
        offsets = ranges.unpack(packed)
        if (held := paired[row : (row := row + len(offsets))]).any():
            yield partition, ranges.pack(offsets[held])


def _distribute(ledger: ImportLedger, spool: Spool, sources: list[_Earlier]) -> list[Path]:
    """Files that each fit in memory, of (hash, row). Equal hashes share a file.

    The earlier sources' rows are numbered -1, -2 and so on, through all of them.
    """

    def pairs() -> Iterator[tuple[Hashes, Hashes]]:
        row = 0
        for hashes in spool.hashes():
            yield hashes, np.arange(row, row := row + len(hashes))
        row = 0
        for (stored,) in _chunks(ledger, sources, "hashes"):
            yield np.frombuffer(stored, "<i8"), ~np.arange(row, row := row + len(stored) // 8)

    count = (spool.rows + sum(each.size for each in sources)) // _BUCKET_ROWS + 1
    buckets = [spool.folder / f"bucket-{number}" for number in range(count)]
    for hashes, rows in pairs():
        numbers = (hashes % count).astype(np.min_scalar_type(count))
        ordered = np.column_stack([hashes, rows])[np.argsort(numbers, kind="stable")]
        ends = np.bincount(numbers, minlength=count).cumsum()
        for bucket, part in zip(buckets, np.split(ordered, ends[:-1]), strict=True):
            with bucket.open("ab") as file:
                file.write(part.tobytes())
    return buckets


def _load(bucket: Path) -> tuple[Hashes, Hashes]:
    pairs = np.fromfile(bucket, np.int64)
    return pairs[0::2], pairs[1::2]


def _by_hash(hashes: Hashes, rows: Hashes, chosen: NDArray[np.bool_]) -> tuple[Hashes, Hashes]:
    """The chosen ones, sorted by hash and then by row."""
    hashes, rows = hashes[chosen], rows[chosen]
    order = np.argsort(hashes)
    ordered = hashes[order]
    # A stable sort takes several times as long, and only the rows that repeat need it.
    same = np.flatnonzero(ordered[1:] == ordered[:-1])
    repeats = np.union1d(same, same + 1)
    order[repeats] = order[repeats][np.lexsort((order[repeats], ordered[repeats]))]
    return ordered, rows[order]


def _matched(these: Hashes, those: Hashes) -> NDArray[np.bool_]:
    """Which of `these` pair off, one to one, with `those`. Both are sorted."""
    # The nth copy of a hash has a partner if `those` hold it n places after their first copy.
    places = np.arange(len(these))
    firsts = np.maximum.accumulate(np.where(np.diff(these, prepend=0) != 0, places, 0))
    partners = np.searchsorted(those, these) + places - firsts
    inside: NDArray[np.bool_] = partners < len(those)
    inside[inside] = those[partners[inside]] == these[inside]
    return inside
