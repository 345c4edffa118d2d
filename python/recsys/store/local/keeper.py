"""The process that runs the local Redis. Its arguments are SERVER FOLDER SOCKET."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from recsys.files import locked
from recsys.store.local.binary import check_aof_binary

IDLE_SECONDS = 30


def main(binary: Path, folder: Path, socket: Path) -> None:
    ready, notify = os.pipe()
    if os.fork():
        os.close(notify)
        sys.exit(0 if os.read(ready, 1) else 1)
    log = os.open(folder / "server.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
    os.dup2(log, 1)
    os.dup2(log, 2)
    client: Any = redis.Redis(unix_socket_path=str(socket), protocol=2, retry=Retry(NoBackoff(), 0))
    # The server inherits the lock, so two never share the data, even if this process is killed.
    with locked(folder / "running.lock") as lock:
        server = _launch(binary, folder, socket, lock, client)
        if server is None:
            _repair(binary, folder)
            server = _launch(binary, folder, socket, lock, client)
        if server:
            with suppress(BrokenPipeError):
                os.write(notify, b"1")
            _wait_until_idle(server, folder, client)
            server.terminate()
            with suppress(subprocess.TimeoutExpired):
                server.wait(60 if folder.exists() else 0)
            server.kill()
            server.wait()


def _launch(
    binary: Path, folder: Path, socket: Path, lock: int, client: Any
) -> subprocess.Popen[bytes] | None:
    options = {
        "port": "0",
        "unixsocket": str(socket),
        "unixsocketperm": "700",
        "save": "",
        "appendonly": "yes",
        # At the default of 64 MB, a backlog has the whole data set written out every few seconds.
        "auto-aof-rewrite-min-size": "256mb",
        # Loading a log that was cut inside a script would apply half of it at the next restart.
        "aof-load-truncated": "no",
    }
    arguments = [word for name, value in options.items() for word in (f"--{name}", value)]
    server = subprocess.Popen([binary, *arguments], cwd=folder, pass_fds=[lock])
    while server.poll() is None:
        with suppress(redis.RedisError):
            client.ping()
            return server
        time.sleep(0.005)
    return None


def _repair(binary: Path, folder: Path) -> None:
    """Cut the newest AOF back to its last whole transaction. The dataflows write the rest again."""
    for manifest in folder.glob("appendonlydir/*.manifest"):
        newest = manifest.with_name(manifest.read_text().splitlines()[-1].split()[1])
        subprocess.run([check_aof_binary(binary), "--fix", newest], input=b"y\n", check=False)


def _wait_until_idle(server: subprocess.Popen[bytes], folder: Path, client: Any) -> None:
    identity = folder / "id"
    inode, busy, connections = identity.stat(), time.monotonic(), 0
    with suppress(FileNotFoundError):
        while time.monotonic() - busy < IDLE_SECONDS and identity.stat().st_mtime == inode.st_mtime:
            with suppress(subprocess.TimeoutExpired):
                server.wait(0.5)
                return
            with suppress(redis.RedisError):
                info = client.info("clients", "stats")
                if (
                    info["connected_clients"] > 1
                    or info["total_connections_received"] > connections
                ):
                    busy, connections = time.monotonic(), info["total_connections_received"]


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
