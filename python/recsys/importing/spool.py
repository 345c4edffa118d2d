"""One source's events in scratch files, to be read back in the order of their times.

Dataflows expire state and decay scores by event time, so a file sorted by user must not reach
them as it is. This is a merge sort of our own: DuckDB's needs about 80 MB more for plain ratings,
and at that size runs out of memory on long ids.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.importing.event_columns import ROWS
from recsys.importing.fingerprint import Hashes
from recsys.tables.table import gathered

RUN_ROWS = 200_000
PIECE_ROWS = 2000

_SPOOLED = ROWS.append(pa.field("row", pa.int64()))


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.rows = self._timeless = 0
        #: The first row's hash.
        self.opening = 0
        #: The sum of all rows' hashes.
        self.digest = 0
        #: The time and the row with which each piece starts.
        self._starts: list[tuple[float, int]] = []

    @property
    def timed(self) -> bool:
        return 2 * self._timeless < self.rows

    def fill(self, batches: Iterable[pa.RecordBatch]) -> Iterator[int]:
        """Write sorted runs in small pieces, giving the number of rows so far."""
        with (
            pa.ipc.new_file(str(self.folder / "pieces"), _SPOOLED) as pieces,
            (self.folder / "hashes").open("wb") as file,
        ):
            for run in _runs(batches):
                hashes = run["hash"].to_numpy()
                file.write(hashes.tobytes())
                self.opening = self.opening if self.rows else int(hashes[0])
                self.digest = (self.digest + int(hashes.sum())) % 2**64
                rows = np.arange(self.rows, self.rows + len(run))
                run = pa.record_batch([*run.columns, rows], schema=_SPOOLED)
                times = _times(run)
                order = np.argsort(times, kind="stable")
                run, firsts = _taken(run, order), order[::PIECE_ROWS]
                self._starts += zip(times[firsts].tolist(), rows[firsts].tolist(), strict=True)
                for start in range(0, len(run), PIECE_ROWS):
                    pieces.write_batch(run.slice(start, PIECE_ROWS))
                self._timeless += run["time"].null_count
                self.rows += len(run)
                yield self.rows

    def hashes(self) -> Iterator[Hashes]:
        """In the source's order."""
        with (self.folder / "hashes").open("rb") as file:
            while block := file.read(8 * RUN_ROWS):
                yield np.frombuffer(block, np.int64)

    def in_order(self, without: NDArray[np.bool_]) -> Iterator[pa.RecordBatch]:
        """By time, then by row. Rows without a time come last."""
        order = sorted(range(len(self._starts)), key=self._starts.__getitem__)
        order = [] if without.all() else order
        held: list[pa.RecordBatch] = []
        with pa.OSFile(str(self.folder / "pieces")) as file:
            pieces = pa.ipc.open_file(file)
            while order:
                # Reading as much again as is held keeps the sorting linear in the rows.
                count = max(RUN_ROWS // 2, sum(map(len, held))) // PIECE_ROWS
                rows = pa.concat_batches([*held, *map(pieces.get_batch, order[:count])])
                del order[:count]
                times, numbers = _times(rows), rows["row"].to_numpy()
                # What lies before the start of the next piece lies before all that is unread.
                time, row = self._starts[order[0]] if order else (np.inf, self.rows)
                early = (times < time) | ((times == time) & (numbers < row))
                wanted = ~without[numbers]
                ready = np.flatnonzero(early & wanted)
                held = [_taken(rows, np.flatnonzero(~early & wanted))]
                yield _taken(rows, ready[np.lexsort((numbers[ready], times[ready]))])


def _runs(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    runs = gathered(filter(len, batches), lambda batch: batch.nbytes, RUN_ROWS)
    return map(pa.concat_batches, runs)


def _taken(rows: pa.RecordBatch, places: NDArray[np.intp]) -> pa.RecordBatch:
    """Arrow takes as long over an empty column as over a full one, and most columns are empty."""
    indices = pa.array(places)
    columns = [
        pa.nulls(len(places), each.type) if each.null_count == len(each) else each.take(indices)
        for each in rows.columns
    ]
    return pa.record_batch(columns, schema=rows.schema)


def _times(rows: pa.RecordBatch) -> NDArray[np.float64]:
    return np.asarray(rows["time"].fill_null(np.inf))
