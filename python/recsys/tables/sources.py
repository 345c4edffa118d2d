"""What a SOURCE names: files, folders, globs, URLs and database tables."""

import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPException
from lzma import LZMAError
from pathlib import Path, PurePosixPath
from tempfile import NamedTemporaryFile
from typing import Any, BinaryIO
from urllib.parse import urlsplit
from zipfile import BadZipFile

from msgspec import Struct
from msgspec.structs import replace

from recsys.errors import InputError, RecsysError
from recsys.tables.urls import is_database, is_redis, redact, with_options, with_sqlite_as_url

_DATA = re.compile(r"(|\.(csv|tsv|tab|txt|dat|data|log|(nd)?jsonl?|parquet|pq|npy|vec|inter|item))")
_PACKED = re.compile(r"\.(gz|bz2|xz|zst)$")
_NOT_DATA = ("readme", "license", "licence", "_", ".")


class Source(Struct, frozen=True):
    """One file, one table of a database or in memory, or a Redis."""

    #: For messages.
    name: str
    #: The same from any working folder. Like `name`, it holds no password.
    place: str
    #: A path in `filesystem`, or a server's URL.
    path: str
    filesystem: Any = None
    #: False for a file that was only found in a folder.
    named: bool = True
    #: The temporary file that `path` lies in, which lasts as long as this does.
    copy: object = None
    #: The Arrow table, for a source in memory.
    table: Any = None

    @property
    def is_redis(self) -> bool:
        return self.filesystem is None and is_redis(self.path)


def expand(text: str, *, table: str | None = None, query: str | None = None) -> list[Source]:
    """The sources that one argument names, in the order of their names."""
    text = with_sqlite_as_url(text)
    if is_database(text) or is_redis(text):
        text = with_options(text, table=table, query=query)
        return [Source(redact(text), redact(text), text)]
    if table or query:
        raise InputError(f"{redact(text)} is not a database, so it has no tables to choose from")
    try:
        once = text.startswith(("http://", "https://")) or Path(text).is_fifo()
        return _copied(text) if once else _files(text)
    except RecsysError:
        raise
    except (ImportError, ValueError, OSError, BadZipFile, HTTPException) as error:
        raise InputError(f"{redact(text)}: {str(error).replace(text, redact(text))}") from None


def in_memory(data: Any) -> Source:
    """A data frame, or any other table with Arrow's C stream interface."""
    import pyarrow as pa

    kind = type(data)
    name = f"{kind.__module__.partition('.')[0]} {kind.__name__}"
    try:
        table = pa.table(data)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(f"the {name} cannot be read as a table: {error}") from None
    # pandas gives an index without a name as one more column.
    table = table.select([n for n, c in enumerate(table.column_names) if "__index_level_" not in c])
    return Source(name, f"memory: {', '.join(table.column_names)}", "", table=table)


def _copied(text: str) -> list[Source]:
    """A source is read more than once, which a pipe does not allow and a web server may not."""
    from urllib.request import urlopen

    url = urlsplit(text)
    if url.password:
        raise InputError(f"{redact(text)}: download a file that needs a password yourself")
    suffix = PurePosixPath(url.path).suffix[:10]
    copy = NamedTemporaryFile(suffix=suffix)  # noqa: SIM115
    with urlopen(text, timeout=60) if url.netloc else Path(text).open("rb") as stream:
        shutil.copyfileobj(stream, copy)
        if getattr(stream, "length", None):
            raise InputError(f"{redact(text)}: the download was cut short")
    copy.flush()
    sources = []
    for source in _files(copy.name):
        name = redact(text) if source.named else f"{redact(text)}/{source.path}"
        sources.append(replace(source, name=name, place=name, copy=copy))
    return sources


def _files(text: str) -> list[Source]:
    from fsspec.core import url_to_fs

    name = redact(text)
    archive = text.lower().endswith(".zip")
    filesystem, root = url_to_fs(f"zip://::{text}" if archive else text)
    sources = []
    # A name that exists is no pattern, whatever brackets it holds.
    matches = [root] if not root or filesystem.exists(root) else filesystem.glob(root)
    for match in matches:
        named = filesystem.isfile(match)
        for path in [match] if named else filesystem.find(match):
            if named or _may_hold_data(path.removeprefix(match)):
                place = f"{name}/{path}" if archive else redact(filesystem.unstrip_protocol(path))
                place = os.fsencode(place).decode(errors="backslashreplace")
                sources.append(Source(_short(place), place, path, filesystem, named))
    if not sources:
        raise InputError(f"{name}: {'it holds no data files' if matches else 'no such file'}")
    return sorted(sources, key=lambda source: source.path)


def _may_hold_data(relative: str) -> bool:
    path = PurePosixPath(_PACKED.sub("", relative.lower()))
    hidden = any(part.startswith(_NOT_DATA) for part in path.parts)
    return not hidden and _DATA.fullmatch(path.suffix) is not None


def _short(place: str) -> str:
    return place.removeprefix("file://").removeprefix(f"{Path.cwd()}/")


@contextmanager
def open_bytes(source: Source) -> Iterator[tuple[BinaryIO, Callable[[], float]]]:
    """A file's bytes, unpacked, and a call for the share of them read so far."""
    from fsspec.compression import compr
    from fsspec.utils import infer_compression

    unpack = compr[infer_compression(source.path)]
    try:
        size = source.filesystem.size(source.path)
        with source.filesystem.open(source.path, "rb") as raw:
            yield unpack(raw, mode="rb"), lambda: raw.tell() / size if size else 0.0
    except (OSError, EOFError, zlib.error, LZMAError, BadZipFile) as error:
        reason = str(error).replace(source.path, source.name)
        raise InputError(f"it cannot be read to its end: {reason}") from None
