"""Where a table of lists can be written: a file or a database."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pyarrow as pa

from recsys.errors import InputError
from recsys.export.to_database import check_database, write_database
from recsys.export.to_file import file_format, write_file
from recsys.tables.urls import is_database, redact


def table_writer(destination: str) -> Callable[[pa.Table], None]:
    """What writes a table there. A destination that cannot work fails now, before the long part."""
    if is_database(destination):
        check_database(destination)
        return partial(write_database, destination)
    file_format(path := local_path(destination))
    return partial(write_file, path)


def local_path(destination: str) -> Path:
    if "://" in destination:
        raise InputError(f"{redact(destination)} is not a file, a database URL or a Redis URL")
    return Path(destination).expanduser()
