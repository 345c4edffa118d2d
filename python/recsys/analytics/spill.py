"""The folders in which DuckDB keeps what does not fit in memory. They may hold users' ids.

A process locks one byte of `spill.lock` for as long as it lives, and its folders are named for that
byte. A process id would not do, since a container that restarts gives out the same ones.
"""

import fcntl
import os
import secrets
import shutil
import time
from contextlib import suppress
from functools import lru_cache
from io import FileIO
from pathlib import Path

from recsys.files import private_folder


def new_folder(home: Path) -> str:
    """For one connection. DuckDB makes the folder when it needs it, and removes it at the end."""
    return str(home / f"spill-{_lock(home, os.getpid())[1]}-{time.time_ns()}")


def remove_abandoned(home: Path) -> None:
    """Delete the folders of processes that were killed."""
    file, ours = _lock(home, os.getpid())
    for folder in home.glob("spill-*-*"):
        if (byte := int(folder.name.split("-")[1])) != ours:
            with suppress(BlockingIOError):
                fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, byte)
                shutil.rmtree(folder, ignore_errors=True)


@lru_cache(maxsize=8)
def _lock(home: Path, process: int) -> tuple[FileIO, int]:
    """The file must stay open, and a forked process needs a lock of its own."""
    file, byte = FileIO(private_folder(home) / "spill.lock", "a+"), secrets.randbits(62)
    fcntl.lockf(file, fcntl.LOCK_EX, 1, byte)
    return file, byte
