"""A relay in front of our own Redis server that can lose the reply to a write."""

import socket
import threading
from contextlib import AbstractContextManager, suppress

from tests.support.processes import HOST, free_port


class LossyRelay(AbstractContextManager):
    """While `to_lose` is above 0, a script runs but its caller is cut off before the reply."""

    def __init__(self, server_port):
        self.to_lose = 0
        self._server_port = server_port
        self.port = free_port()
        self.url = f"redis://{HOST}:{self.port}/0"
        self._listener = socket.create_server((HOST, self.port))
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                threading.Thread(target=self._serve, args=[client], daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError), socket.create_connection((HOST, self._server_port)) as db:
            for end in (client, db):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            doomed = threading.Event()
            threading.Thread(target=self._requests, args=[client, db, doomed], daemon=True).start()
            with suppress(OSError):
                while reply := db.recv(1 << 16):
                    if doomed.is_set():
                        self.to_lose -= 1
                        break
                    client.sendall(reply)
            client.shutdown(socket.SHUT_RDWR)

    def _requests(self, client, db, doomed):
        with suppress(OSError):
            while request := client.recv(1 << 16):
                if self.to_lose > 0 and _is_write(request):
                    doomed.set()
                db.sendall(request)
        with suppress(OSError):
            db.shutdown(socket.SHUT_WR)

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


def _is_write(request):
    """A script call that names a partition, which an idle job's calls do not."""
    head = request[:1000]
    return b"EVAL" in head and b"\r\n$0\r\n\r\n" not in head
