"""Finding the rows of a source that were already imported from an earlier version of it.

Rows have no identity but their content, so versions are compared as multisets: a row that stands
three times in the source and twice in its earlier versions is added once. Rows may have been
added anywhere, as happens in a database or in a file sorted by user.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from recsys.importing.fingerprint import Hashes
from recsys.importing.ledger import Import, ImportLedger
from recsys.importing.spool import Spool

_BUCKET_ROWS = 500_000


def is_version(*, same_place: bool, timed: bool, shared: int, earlier: int, rows: int) -> bool:
    """Whether an earlier import came from a version of this source, going by the rows they share.

    Rows without times repeat by chance, so they need stronger evidence.
    """
    if same_place and timed:
        return True
    if same_place or timed:
        return 2 * shared > min(earlier, rows)
    return shared == earlier


def known_rows(ledger: ImportLedger, spool: Spool, place: str) -> NDArray[np.bool_]:
    """For each row of the source, whether it has been imported."""
    known = np.zeros(spool.rows, bool)
    if not (candidates := _candidates(ledger, spool, place)):
        return known
    buckets = _distribute(ledger, spool, candidates)
    shared: Counter[int] = Counter()
    if doubtful := [each.id for each in candidates if each.place != place or not spool.timed]:
        for hashes, owners in map(_load, buckets):
            ours = np.sort(hashes[owners >= 0])
            for id in doubtful:
                shared[id] += int(_matched(np.sort(hashes[owners == -id]), ours).sum())
    versions = [
        -each.id
        for each in candidates
        if is_version(
            same_place=each.place == place,
            timed=spool.timed,
            shared=shared[each.id],
            earlier=ledger.size(each),
            rows=spool.rows,
        )
    ]
    for hashes, owners in map(_load, buckets):
        ours, rows = hashes[owners >= 0], owners[owners >= 0]
        order = np.argsort(ours, kind="stable")
        known[rows[order]] = _matched(ours[order], np.sort(hashes[np.isin(owners, versions)]))
    return known


def _candidates(ledger: ImportLedger, spool: Spool, place: str) -> list[Import]:
    """The earlier imports that share its path or a first or last row. Only these are compared."""
    imports = ledger.imports()
    found: set[int] = set()
    if imports and spool.timed:
        landmarks = np.array([(each.first, each.last) for each in imports])
        for hashes in spool.hashes():
            found.update(hashes[np.isin(hashes, landmarks)].tolist())
    return [
        each
        for each in imports
        if each.place == place or each.opening == spool.opening or {each.first, each.last} & found
    ]


def _distribute(ledger: ImportLedger, spool: Spool, imports: list[Import]) -> list[Path]:
    """Files that each fit in memory, of (hash, owner). Equal hashes share a file.

    An owner is a row of the source, or minus the id of an import.
    """

    def pairs() -> Iterator[tuple[Hashes, Hashes]]:
        row = 0
        for hashes in spool.hashes():
            yield hashes, np.arange(row, row := row + len(hashes))
        for each in imports:
            yield from ((hashes, np.full(len(hashes), -each.id)) for hashes in ledger.hashes(each))

    count = (spool.rows + sum(map(ledger.size, imports))) // _BUCKET_ROWS + 1
    buckets = [spool.folder / f"bucket-{number}" for number in range(count)]
    for hashes, owners in pairs():
        numbers = (hashes % count).astype(np.min_scalar_type(count))
        ordered = np.column_stack([hashes, owners])[np.argsort(numbers, kind="stable")]
        ends = np.bincount(numbers, minlength=count).cumsum()
        for bucket, part in zip(buckets, np.split(ordered, ends[:-1]), strict=True):
            with bucket.open("ab") as file:
                file.write(part.tobytes())
    return buckets


def _load(bucket: Path) -> tuple[Hashes, Hashes]:
    pairs = np.fromfile(bucket, np.int64)
    return pairs[0::2], pairs[1::2]


def _matched(these: Hashes, those: Hashes) -> NDArray[np.bool_]:
    """Which of `these` pair off, one to one, with `those`. Both are sorted."""
    repeats_before = np.arange(len(these)) - np.searchsorted(these, these)
    partners = np.searchsorted(those, these, "right") - np.searchsorted(those, these)
    return repeats_before < partners
