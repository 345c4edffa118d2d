"""Erasing users through the API, with 10 million generated events stored."""

import time
from contextlib import closing
from statistics import median

import duckdb

from recsys.store import local
from tests.support.api import Api
from tests.support.processes import wait_until

EVENTS = 10_000_000


def fill(site):
    """90 days of visits of 10 clicks. One visit in 100 is by one of 100 regulars."""
    path = site.folder / "events.parquet"
    duckdb.sql(
        f"""COPY (SELECT if(i // 10 % 100 = 0, 'regular-' || i // 1000 % 100,
                            'visitor-' || i // 10) || '-x' AS user,
                         (pow(hash(i) % 100000 / 100000, 3) * 20000)::INT AS item,
                         {time.time()} - ({EVENTS} - i) * 90 * 86400 / {EVENTS} AS time
                  FROM range({EVENTS}) rows(i)) TO '{path}'"""
    )
    site.recsys("import", "events", path)


def timed(send):
    """Seconds until the reply, and until the erasure is done."""
    start = time.perf_counter()
    api, reply = send()
    replied = time.perf_counter() - start
    assert reply.status_code == 202
    wait_until(lambda: api.read(reply.headers["location"])["done"], timeout=600)
    return replied, time.perf_counter() - start


def measure(api):
    def one(user):
        return timed(lambda: (api, api.delete(f"/v1/users/{user}-x?wait=false")))

    many = [f"visitor-{number}-x" for number in range(7, EVENTS // 10, 100)]
    found = {
        "the first erasure since the start": [one("visitor-1")],
        "a user of one visit": [one(f"visitor-{number}00001") for number in (3, 5, 7)],
        "a user who is in every file": [one("regular-1")],
        "10,000 users at once": [
            timed(lambda: (api, api.post("/v1/erasures", json={"users": many})))
        ],
    }
    return {
        name: {
            "accepted, ms": median(a for a, _ in runs) * 1000,
            "done, s": median(d for _, d in runs),
        }
        for name, runs in found.items()
    }


def test_erasure(site, figures):
    site.set(redis_url=None)
    try:
        fill(site)
        with closing(Api(site)) as api:
            figures[f"Erasure, with {EVENTS:,} events stored"] = measure(api)
    finally:
        local.stop(site.home)
