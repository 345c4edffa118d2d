"""A process waits for the earlier ones to listen, without connecting to them."""

import socket
import sys
import threading

import pytest

from recsys.stream import rendezvous
from tests.support.processes import HOST, free_port


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux waits")
def test_it_waits_until_the_port_listens_and_leaves_no_connection(monkeypatch):
    monkeypatch.setattr(rendezvous, "_LONGEST_SECONDS", 60)
    port = free_port()
    waiter = threading.Thread(target=rendezvous.wait_for_listeners, args=[[f"{HOST}:{port}", "?"]])
    waiter.start()
    waiter.join(0.05)
    assert waiter.is_alive()
    with socket.create_server((HOST, port)) as server:
        waiter.join(30)
        assert not waiter.is_alive()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
