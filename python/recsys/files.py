"""Locks and durable writes for the files in the data folder."""

import fcntl
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISVTX


def private_folder(path: Path) -> Path:
    """Make the folder if it is missing, and close it to other users if it is open to all."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = path.stat()
    # A sticky folder, such as /tmp, is meant to be shared.
    if status.st_mode & 0o007 and not status.st_mode & S_ISVTX:
        with suppress(OSError):  # It may be another user's, or on a read-only disk.
            path.chmod(0o700)
    return path


@contextmanager
def locked(path: Path, *, wait: bool = True) -> Iterator[int]:
    """Hold a lock against other threads and processes. It ends with the process.

    Without `wait`, raises BlockingIOError if another holds it.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield descriptor
    finally:
        os.close(descriptor)


def sync(path: Path) -> None:
    """Wait until a file's content, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path whose file takes the place of `path`, whole and durably, on success."""
    temporary = path.with_name(f".{secrets.token_hex(6)}.{path.name}")
    try:
        yield temporary
        sync(temporary)
        temporary.replace(path)
        sync(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def remove_temporary_files(folder: Path) -> None:
    """Delete what killed writers have left of `replacing`. Hold the lock that keeps writers out."""
    for path in folder.glob("." + "?" * 12 + ".*"):
        path.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)
