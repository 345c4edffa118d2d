"""The archive on a real S3 server."""

import io
import time
import uuid

import httpx
import pyarrow.parquet
import pytest

from tests.support import s3
from tests.support.api import Api
from tests.support.processes import HOST, free_port, wait_until
from tests.support.up import Up

session = pytest.importorskip("botocore.session")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    port = free_port()
    process = s3.start_server(tmp_path_factory.mktemp("s3"), port)
    yield port
    process.stop()


@pytest.fixture
def store(site, server, monkeypatch):
    """A relay to a versioned bucket, which holds the site's archive."""
    relay, bucket = s3.Relay(server), uuid.uuid4().hex
    local = {"AWS_ENDPOINT_URL": relay.url, "AWS_EC2_METADATA_DISABLED": "true", "no_proxy": HOST}
    for name, value in (s3.LOGIN | local).items():
        monkeypatch.setenv(name, value)
    client = session.get_session().create_client("s3", endpoint_url=f"http://{HOST}:{server}")
    wait_until(lambda: client.create_bucket(Bucket=bucket), "the bucket", ignoring=Exception)
    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})

    def users():
        """Those in any version of any file."""
        found = set()
        for each in client.list_object_versions(Bucket=bucket).get("Versions", ()):
            got = client.get_object(Bucket=bucket, Key=each["Key"], VersionId=each["VersionId"])
            rows = pyarrow.parquet.read_table(io.BytesIO(got["Body"].read())).to_pylist()
            found |= {row.get("user") for row in rows}
        return found

    relay.users = users
    site.set(archive=f"s3://{bucket}/site")
    with relay.listener:
        yield relay


def test_a_site_starts_and_works_without_the_store_and_then_catches_up(site, store):
    site.append("events.log", [{"user": user, "item": "a", "time": 1e9} for user in ("ann", "bob")])
    site.run_flow("archive", events="events.log")
    assert "ann" in store.users()
    store.away = True
    api = Api(site)
    api.apply({"user": "cy", "item": "b", "action": "exposure"}, {"user": "cy", "item": "b"})
    assert api.delete("/v1/users/ann").status_code == 202
    api.apply({"user": "di", "item": "c"})
    assert {"b", "c"} <= set(api.recommended("ed"))
    assert api.flow.running

    store.away = False
    wait_until(lambda: not list(site.home.glob("erasures/*.json")), "the erasure")
    wait_until(lambda: site.redis.zscore("ch:default:hot", "a") == 2, "the archived events")
    wait_until(lambda: "cy" in store.users(), "the joined log")

    def is_quiet():
        before = len(store.requests)
        time.sleep(3)
        return len(store.requests) == before > 0

    wait_until(is_quiet, "three seconds without a request", timeout=12)
    api.flow.send_signal(15)
    api.flow.wait()
    assert {"bob", "cy", "di"} <= store.users() and "ann" not in store.users()


def test_up_starts_without_the_store(site, store):
    store.away = True
    with httpx.Client(base_url=Up(site).url, trust_env=False, timeout=60) as api:
        event = {"user": "ann", "item": "a"}
        assert api.post("/v1/events", json=event).is_success
        wait_until(lambda: site.redis.zscore("ch:default:hot", "a") == 1, "the event")
