"""A real S3 server, SeaweedFS, and a relay before it that counts requests and can go away."""

import json
import re
import select
import socket
import threading
from contextlib import suppress

from tests.support import conda
from tests.support.processes import HOST, Child, free_port

LOGIN = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test-only"}


def start_server(folder, port):
    key, secret = LOGIN.values()
    user = {"name": key, "credentials": [{"accessKey": key, "secretKey": secret}]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    parts = ("master.port", "volume.port", "filer.port")
    ports = [f"-{name}={free_port()}" for part in parts for name in (part, f"{part}.grpc")]
    options = (
        f"-dir=. -ip={HOST} -ip.bind={HOST} -master.telemetry=false -master.peers=none"
        " -master.volumeSizeLimitMB=16 -volume.max=100 -volume.minFreeSpace=0 -s3"
        f" -s3.config=s3.json -s3.port={port} -s3.port.grpc={free_port()} -s3.port.iceberg=0"
    )
    weed = conda.program("seaweedfs", "4.18", "weed")
    return Child([weed, "server", *ports, *options.split()], folder / "weed.log", cwd=folder)


class Relay:
    def __init__(self, target):
        self.requests, self.away = [], False
        self.listener = socket.create_server((HOST, 0))
        self.url = f"http://{HOST}:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=[target], daemon=True).start()

    def _accept(self, target):
        with suppress(OSError):
            while True:
                client = self.listener.accept()[0]
                threading.Thread(target=self._pass_on, args=[client, target], daemon=True).start()

    def _pass_on(self, client, target):
        with suppress(OSError), client, socket.create_connection((HOST, target)) as server:
            while True:
                ready = select.select([client, server], [], [])[0][0]
                if self.away or not (data := ready.recv(1 << 16)):
                    return
                self.requests += re.findall(rb"\A(?:GET|HEAD|PUT|POST|DELETE) /\S*", data)
                (server if ready is client else client).sendall(data)
