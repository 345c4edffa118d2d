"""Finding the rows of a source that no earlier version of it has brought, in bounded memory.

Rows have no identity but their content, so versions are compared as multisets: a row that stands
three times in the source and twice in its earlier versions is added once. Rows may have been
added anywhere, and in any order, as happens in a database or in a file sorted by user.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from recsys.jobs.importing.ledger import Import, Ledger
from recsys.tables.events import SCHEMA
from recsys.tables.table import BATCH_ROWS

_MEMORY = "128MB"
# Part of the ledger's format. DuckDB's own `hash` may change from one release to the next.
_CONTENT = ", ".join(f"coalesce(\"{name}\"::VARCHAR, '')" for name in SCHEMA.names)
_HASH = f"(md5_number_lower(concat_ws(chr(0), {_CONTENT})) >> 1)::BIGINT"
_SPOOLED = SCHEMA.append(pa.field("hash", pa.int64()))
_EARLIER = pa.schema([("import", pa.int64()), ("hash", pa.int64())])


def is_version(*, same_place: bool, timed: bool, shared: int, earlier: int, rows: int) -> bool:
    """Whether an earlier import came from a version of this source, going by the rows they share.

    Rows without times repeat by chance, so they need stronger evidence.
    """
    if same_place and timed:
        return True
    if same_place or timed:
        return 2 * shared > min(earlier, rows)
    return shared == earlier


class Spool:
    """One source's events in a scratch file. Nothing is appended until all of it has been read."""

    def __init__(self, ledger: Ledger, sql: duckdb.DuckDBPyConnection) -> None:
        self._ledger, self._sql = ledger, sql
        self.rows = self.opening = self._timed = 0
        self._in_order = True
        self._earlier = ledger.imports()
        self._landmarks: set[int] = set()

    def fill(self, batches: Iterable[pa.RecordBatch]) -> Iterator[int]:
        """Gives the number of rows so far, after each batch."""
        landmarks = pa.array(
            [h for each in self._earlier for h in (each.first, each.last)], "int64"
        )
        latest = -np.inf
        with _writer(self._ledger.scratch / "rows", _SPOOLED) as file:
            for batch in filter(len, batches):
                hashes = (
                    self._sql.from_arrow(batch).select(_HASH).to_arrow_table()[0].combine_chunks()
                )
                file.write_batch(batch.append_column("hash", hashes))
                self.opening = self.opening if self.rows else hashes[0].as_py()
                self._landmarks.update(hashes.filter(pc.is_in(hashes, landmarks)).unique().tolist())
                times = batch["time"].fill_null(np.finfo(float).max).to_numpy()
                self._in_order &= bool(latest <= times[0] and (times[:-1] <= times[1:]).all())
                latest = times[-1]
                self._timed += len(batch) - batch["time"].null_count
                self.rows += len(batch)
                yield self.rows
        self._view("spool", "rows")

    def new_rows(self, place: str) -> Iterator[pa.RecordBatch]:
        """With their hashes, and in the order of their times, which is what dataflows expect."""
        query = "SELECT * FROM spool"
        if versions := self._versions(place):
            self._sql.execute(
                """CREATE OR REPLACE TABLE surplus AS SELECT hash, sum(n)::BIGINT AS n
                FROM (SELECT hash, 1 AS n FROM spool
                      UNION ALL SELECT hash, -1 FROM earlier WHERE import IN (SELECT unnest(?)))
                GROUP BY hash HAVING sum(n) > 0""",
                [versions],
            )
            self._sql.execute(
                """CREATE OR REPLACE TABLE fresh AS SELECT file_row_number
                FROM spool JOIN surplus USING (hash)
                QUALIFY row_number() OVER (PARTITION BY hash ORDER BY file_row_number DESC) <= n"""
            )
            query += " SEMI JOIN fresh USING (file_row_number)"
        if versions or not self._in_order:
            query += " ORDER BY time NULLS LAST, file_row_number"
        yield from self._sql.sql(query).to_arrow_reader(BATCH_ROWS)

    def _versions(self, place: str) -> list[int]:
        timed = 2 * self._timed > self.rows
        candidates = [
            each
            for each in self._earlier
            if each.place == place
            or each.opening == self.opening
            or (timed and not self._landmarks.isdisjoint((each.first, each.last)))
        ]
        if not candidates:
            return []
        sizes = self._spool_earlier(candidates)
        shared = self._shared([each.id for each in candidates if each.place != place or not timed])
        return [
            each.id
            for each in candidates
            if is_version(
                same_place=each.place == place,
                timed=timed,
                shared=shared.get(each.id, 0),
                earlier=sizes[each.id],
                rows=self.rows,
            )
        ]

    def _spool_earlier(self, imports: list[Import]) -> dict[int, int]:
        sizes = {each.id: 0 for each in imports}
        with _writer(self._ledger.scratch / "earlier", _EARLIER) as file:
            for each in imports:
                for hashes in self._ledger.hashes(each):
                    sizes[each.id] += len(hashes)
                    file.write_batch(
                        pa.record_batch([np.full(len(hashes), each.id), hashes], _EARLIER.names)
                    )
        self._view("earlier", "earlier")
        return sizes

    def _shared(self, imports: list[int]) -> dict[int, int]:
        if not imports:
            return {}
        self._sql.execute(
            """CREATE OR REPLACE TABLE theirs AS SELECT import, hash, count(*) AS n FROM earlier
            WHERE import IN (SELECT unnest(?)) GROUP BY ALL""",
            [imports],
        )
        self._sql.execute(
            "CREATE OR REPLACE TABLE ours AS SELECT hash, count(*) AS n FROM spool GROUP BY ALL"
        )
        query = "SELECT import, sum(least(ours.n, theirs.n)) FROM ours JOIN theirs USING (hash) GROUP BY ALL"
        return dict(self._sql.execute(query).fetchall())

    def _view(self, name: str, file: str) -> None:
        path = str(self._ledger.scratch / file).replace("'", "''")
        self._sql.execute(
            f"CREATE OR REPLACE VIEW {name} AS FROM read_parquet('{path}', file_row_number = true, hive_partitioning = false)"
        )


def connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    config = {
        "memory_limit": _MEMORY,
        "threads": "2",
        "temp_directory": str(scratch / "spill"),
        "enable_external_file_cache": "false",
    }
    sql = duckdb.connect(config=config)
    sql.execute("SET enable_progress_bar = false")
    return sql


def _writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path,
        schema,
        compression="none",
        write_statistics=False,
        use_dictionary=["action", "channel"],
    )
