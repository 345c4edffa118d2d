"""Write a table to a file in the format that its name gives. Readers never see a part of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb
import pyarrow as pa

from recsys.errors import InputError, RecsysError
from recsys.files import replacing
from recsys.model.vectors import Vectors, as_text

_FORMATS = {
    ".csv": "FORMAT csv",
    ".tsv": "FORMAT csv, DELIMITER '\t'",
    ".parquet": "FORMAT parquet",
    ".jsonl": "FORMAT json",
    ".ndjson": "FORMAT json",
    ".json": "FORMAT json, ARRAY true",
}
# A spreadsheet runs a cell that starts so as a formula, unless it is a plain negative number.
_AS_TEXT = r"""CASE WHEN regexp_matches({0}, '^(\s*[=+@-]|[\t\r])')
    AND NOT regexp_full_match({0}, '-\d+') THEN '''' || {0} ELSE {0} END AS {0}"""


def file_format(path: Path) -> str:
    """DuckDB's options for this name; an error if it has none, or the folder is missing."""
    compressed = path.suffix.lower() == ".gz"
    options = _FORMATS.get((path.with_suffix("") if compressed else path).suffix.lower())
    if options is None:
        raise InputError(f"cannot tell the format of {path}: end it in {', '.join(_FORMATS)}")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    return options + (", COMPRESSION gzip" if compressed else "")


def write_file(path: Path, table: pa.Table) -> None:
    options = file_format(path)
    columns = [
        (_AS_TEXT if "csv" in options and _is_text(field.type) else "{0}").format(f'"{field.name}"')
        for field in table.schema
    ]
    with _writing(path) as draft, duckdb.connect() as database:
        database.register("rows", table)
        query = f"COPY (SELECT {', '.join(columns)} FROM rows) TO ? ({options})"
        database.execute(query, [str(draft)])


def write_vector_files(folder: Path, items: Vectors, users: Vectors) -> None:
    """`items.txt` and `users.txt`, with a line `id:f f f` for each vector."""
    if broken := [id for id in (*items.ids, *users.ids) if "\n" in id or "\r" in id]:
        raise InputError(f"a text file cannot hold the id {broken[0]!r}: export to Redis instead")
    for name, vectors in ("items.txt", items), ("users.txt", users):
        with _writing(folder / name) as draft:
            folder.mkdir(exist_ok=True)
            with draft.open("w", encoding="utf-8") as file:
                file.writelines(f"{id}:{text}\n" for id, text in as_text(vectors))


@contextmanager
def _writing(path: Path) -> Iterator[Path]:
    """A draft that takes the place and the permissions of a user's file if the block succeeds."""
    try:
        with replacing(path.resolve()) as draft:
            yield draft
            if path.exists():
                draft.chmod(path.stat().st_mode)
    except (OSError, duckdb.IOException) as error:
        raise RecsysError(f"cannot write {path}: {error}") from None


def _is_text(column: pa.DataType) -> bool:
    return bool(pa.types.is_dictionary(column) or pa.types.is_string(column))
