"""Sparing a dataflow's processes the second that Bytewax waits after a refused connection."""

import socket
import sys
import time
from collections.abc import Sequence

_LONGEST_SECONDS = 1.0


def wait_for_listeners(addresses: Sequence[str]) -> None:
    """Wait briefly until those of these `HOST:PORT`s that are on this machine are listening."""
    deadline = time.monotonic() + _LONGEST_SECONDS
    # Elsewhere, the probe could take a port from the process that is about to listen on it.
    for address in addresses if sys.platform == "linux" else ():
        while _is_free(address) and time.monotonic() < deadline:
            time.sleep(0.002)


def _is_free(address: str) -> bool:
    """Probe by binding, since Bytewax would take a connection for that of another process."""
    host, _, port = address.rpartition(":")
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind((host, int(port)))
        except (OSError, ValueError, OverflowError):  # In use, remote, or for Bytewax to refuse.
            return False
    return True
