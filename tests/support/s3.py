"""A real S3 server, SeaweedFS, and a relay before it that counts requests and can fail."""

import json
import re
import select
import socket
import threading
import time
import uuid
from contextlib import suppress

import pytest

from tests.support import conda
from tests.support.processes import HOST, Child, free_port, wait_until
from tests.support.residue import readable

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
    """While `away`, it cuts every connection. While `hanging`, it holds them open in silence."""

    def __init__(self, target):
        self.requests, self.away, self.hanging = [], False, False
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
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                ready = select.select([client, server], [], [])[0][0]
                if self.hanging:
                    while self.hanging:
                        time.sleep(0.05)
                    return
                if self.away or not (data := ready.recv(1 << 16)):
                    return
                self.requests += re.findall(rb"\A(?:GET|HEAD|PUT|POST|DELETE) /\S*", data)
                (server if ready is client else client).sendall(data)


class Bucket(Relay):
    """A new versioned bucket. The product reaches it through the relay, and the test directly."""

    def __init__(self, port):
        session = pytest.importorskip("botocore.session").get_session()
        super().__init__(port)
        self.name = uuid.uuid4().hex
        self.archive = f"s3://{self.name}/site"
        self._client = client = session.create_client("s3", endpoint_url=f"http://{HOST}:{port}")
        wait_until(lambda: client.create_bucket(Bucket=self.name), "the bucket", ignoring=Exception)
        for _ in range(3):  # One of a new server's first writes waits 10 s for its volumes.
            client.put_object(Bucket=self.name, Key="first", Body=bytes(2000))
        client.delete_object(Bucket=self.name, Key="first")
        versioned = {"Status": "Enabled"}
        client.put_bucket_versioning(Bucket=self.name, VersioningConfiguration=versioned)

    def names(self):
        return {each["Key"].removeprefix("site/") for each in self._listed("list_objects_v2")}

    def holding(self, *texts):
        """The files of which any version has any of these ASCII texts, also inside Parquet."""
        found = set()
        for each in self._listed("list_object_versions", "Versions"):
            with suppress(self._client.exceptions.ClientError):  # It has been deleted since.
                version = {"Key": each["Key"], "VersionId": each["VersionId"]}
                content = self._client.get_object(Bucket=self.name, **version)["Body"].read()
                if any(text.encode() in readable(each["Key"], content) for text in texts):
                    found.add(each["Key"].removeprefix("site/"))
        return found

    def _listed(self, call, field="Contents"):
        pages = self._client.get_paginator(call).paginate(Bucket=self.name)
        return [each for page in pages for each in page.get(field, ())]


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    process = start_server(tmp_path_factory.mktemp("s3"), port := free_port())
    yield port
    process.stop()


@pytest.fixture
def bucket(s3_port, monkeypatch):
    """This process and its children ask no other endpoint, and look up no credentials."""
    for name, value in (LOGIN | {"AWS_EC2_METADATA_DISABLED": "true", "no_proxy": HOST}).items():
        monkeypatch.setenv(name, value)
    made = Bucket(s3_port)
    monkeypatch.setenv("AWS_ENDPOINT_URL", made.url)
    with made.listener:
        yield made
        made.hanging = False
