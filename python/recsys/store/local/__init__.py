"""Reaching the local Redis of a data folder, which starts when needed and stops when idle."""

import hashlib
import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import redis

from recsys.errors import StoreError
from recsys.files import locked, private_folder, write_atomically
from recsys.store.local.binary import server_binary


def socket_path(home: Path) -> Path:
    """A private path that is short enough for a socket, however long `home` is."""
    folder = private_folder(private_folder(home) / "redis")
    # A data folder that was replaced must not find the old server.
    with locked(folder / "id.lock"):
        if not (folder / "id").exists():
            write_atomically(folder / "id", secrets.token_hex(8).encode())
    name = hashlib.sha256(os.fsencode(folder.resolve()) + (folder / "id").read_bytes()).hexdigest()
    sockets = Path(f"/tmp/recsys-{os.getuid()}")
    sockets.mkdir(mode=0o700, exist_ok=True)
    status = sockets.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise StoreError(f"{sockets} is not private to this user; remove it")
    return sockets / f"{name[:20]}.sock"


def client(home: Path, options: dict[str, Any]) -> redis.Redis:
    path = socket_path(home)

    class Connection(redis.UnixDomainSocketConnection):
        def _connect(self) -> Any:
            start(home, path)
            return super()._connect()  # type: ignore[no-untyped-call]

    return redis.Redis.from_pool(redis.ConnectionPool(Connection, path=str(path), **options))


def start(home: Path, path: Path) -> None:
    """Return once the server has loaded its data, starting it if need be."""
    if _send(path, b"PING") == b"+PONG":
        return
    folder = home / "redis"
    with locked(folder / "start.lock"):
        while (reply := _send(path, b"PING")) and reply.startswith(b"-LOADING"):
            time.sleep(0.02)
        if reply:
            return
        command = [sys.executable, "-P", "-m", "recsys.store.local.keeper"]
        command += map(str, [server_binary(), folder, path])
        # The keeper's first process exits once the server answers, or has failed to start.
        if subprocess.run(command, stdin=subprocess.DEVNULL, start_new_session=True).returncode:
            raise StoreError(f"the local Redis did not start; see {folder / 'server.log'}")


def stop(home: Path) -> None:
    """Stop the server and its keeper now. Close every store first: a client starts them again."""
    if (home / "redis").exists():
        _send(socket_path(home), b"SHUTDOWN")
        with locked(home / "redis" / "running.lock"):
            pass


def _send(path: Path, command: bytes) -> bytes | None:
    with socket.socket(socket.AF_UNIX) as line, suppress(OSError):
        line.connect(str(path))
        line.sendall(command + b"\r\n")
        return line.recv(200).strip()
    return None
