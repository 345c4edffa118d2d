"""What the API says and does when something around it is wrong."""

import resource
import socket
import sys
from contextlib import ExitStack

import pytest

from tests.support.processes import HOST, wait_until
from tests.support.site import RECSYS


def test_stalled_uploads_hold_up_no_other_post(api, name):
    head = f"POST /v1/events HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: 20000\r\n\r\n["
    events = [{"user": f"{name}{n}", "item": name, "channel": name} for n in range(4000)]
    with ExitStack() as stack:
        for _ in range(20):
            stack.enter_context(socket.create_connection((HOST, api.port))).sendall(head.encode())
        api.read("/healthz")
        for count in (300, 4000):  # One waits in memory, and one on the disk.
            reply = api.post("/v1/events", json=events[:count], timeout=20)
            assert reply.json()["accepted"] == count


@pytest.mark.parametrize("header", ["Forwarded", "X-Forwarded-For", "X-Real-IP", "Via"])
def test_a_forwarded_request_needs_a_key(api, header):
    reply = api.get("/v1/users/ann/recommendations", headers={header: "192.0.2.1"})
    assert reply.status_code == 403
    assert "RECSYS_API_KEY" in reply.json()["error"]
    assert api.get("/readyz", headers={header: "192.0.2.1"}).status_code == 200


def test_no_job_counts_as_running_while_redis_is_down_or_empty(site, start, own_redis):
    def running():
        return api.metrics().get('recsys_job_running{name="hot"}')

    site.use(own_redis)
    api = start()
    wait_until(lambda: running() == 1)
    own_redis.kill()
    wait_until(lambda: running() == 0)
    api.flow.kill()
    own_redis.start()
    own_redis.client.flushall()
    wait_until(lambda: not api.read("/dashboard/overview")["problems"])
    assert running() == 0


@pytest.fixture
def no_bytecode(monkeypatch):
    """Under a limit on the size of files, Python would leave cut .pyc files behind."""
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")


def test_a_full_disk_fails_readiness_before_any_post_does(start, no_bytecode):
    api = start(flows=False)
    limits = resource.prlimit(api.server.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(api.server.pid, resource.RLIMIT_FSIZE, (4096, limits[1]))
    reply = api.get("/readyz")
    assert (reply.status_code, reply.json()["log"]) == (503, False)
    resource.prlimit(api.server.pid, resource.RLIMIT_FSIZE, limits)
    assert api.get("/readyz").status_code == 200


def test_train_names_a_full_disk_without_a_traceback(site, no_bytecode):
    clicks = [{"user": n % 50, "item": n % 31, "time": 1.7e9 + n} for n in range(400)]
    site.run_flow("archive", events=site.append("clicks.log", clicks))
    limited = "import os, resource as r, sys; r.setrlimit(r.RLIMIT_FSIZE, (2000, 2000));"
    run = [sys.executable, "-c", limited + "os.execv(sys.argv[1], sys.argv[1:])"]
    child = site.spawn([*run, RECSYS, "train"])
    assert child.wait(120) == 1
    assert "Traceback" not in child.output
    assert "error: a file cannot be" in child.output
