"""Oversized input costs only itself, in a process whose memory the kernel caps."""

import gzip
import http.client
import json
import resource
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.api import Api
from tests.support.lists import scores
from tests.support.processes import HOST

MB = 1 << 20
#: Each large input below unpacks to more than this.
CAP = 1000 * MB
CLICK = b'{"user": "u", "item": "good"}\n'
CAPPED = f"""import resource, runpy, sys
resource.setrlimit({resource.RLIMIT_DATA}, ({CAP}, {CAP}))
del sys.argv[0]
runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)"""


@pytest.fixture
def capped(site, monkeypatch):
    """The command that runs a module under the cap."""
    # The cap also counts what is reserved and never touched, as by Arrow's allocator and threads.
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    return lambda *words: [sys.executable, "-c", CAPPED, *words]


def finished(site, command, **settings):
    child = site.spawn(command, **settings)
    assert child.wait(120) == 0, child.output
    return child.output


def packed(path, before, after):
    """With a run of 1,100 MB between the two."""
    middle = gzip.compress(b"x" * 10 * MB) * 110
    path.write_bytes(gzip.compress(before) + middle + gzip.compress(after))
    return path


def long_line(folder):
    return packed(folder / "events.csv.gz", b"user,item\nu,good\nu,", b"\n")


def long_cells_in_parquet(folder):
    items = pa.DictionaryArray.from_arrays([0] * 1100 + [1], ["x" * MB, "good"])
    table, path = pa.table({"user": ["u"] * len(items), "item": items}), folder / "events.parquet"
    pq.write_table(table, path, store_schema=False, dictionary_pagesize_limit=2 * MB)
    return path


def long_cells_in_a_database(folder):
    with closing(sqlite3.connect(folder / "events.db")) as database:
        database.execute(
            f"""CREATE VIEW events AS
            WITH RECURSIVE rows(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM rows WHERE n < 1100)
            SELECT 'u' AS user, iif(n, hex(zeroblob({MB // 2})), 'good') AS item FROM rows"""
        )
    return folder / "events.db"


@pytest.mark.parametrize("source", [long_line, long_cells_in_parquet, long_cells_in_a_database])
@pytest.mark.slow
def test_an_import_rejects_what_is_too_long_and_keeps_the_rest(site, capped, source):
    output = finished(site, capped("recsys", "import", "events", source(site.folder)))
    assert "is longer than" in output
    assert scores(site.redis) == {"good": 1}


@pytest.mark.slow
def test_a_dataflow_reads_on_after_a_line_that_is_too_long(site, capped):
    log = packed(site.folder / "events.log.gz", CLICK, b"\n" + CLICK)
    output = finished(site, capped("bytewax.run", "dataflows.hot"), events=log, follow=False)
    assert "the line is longer than" in output
    assert scores(site.redis) == {"good": 2}


@pytest.mark.parametrize("size", [3 * MB // 2, 1100 * MB])
def test_a_dataflow_ends_before_a_long_line_that_has_no_end(site, capped, size):
    with (log := site.folder / "events.log").open("wb") as file:
        file.write(CLICK)
        file.truncate(size)
    output = finished(site, capped("bytewax.run", "dataflows.hot"), events=log, follow=False)
    assert "unfinished line" in output
    assert scores(site.redis) == {"good": 1}


@pytest.mark.slow
@pytest.mark.parametrize("path", ["/v1/events", "/v1/items"])
def test_many_large_bodies_at_once_are_each_refused(site, capped, path):
    body = json.dumps([0] * 2_600_000, separators=(",", ":"))

    def post(_):
        with closing(http.client.HTTPConnection(HOST, api.port)) as connection:
            connection.request("POST", path, body)
            return connection.getresponse().status

    with (
        closing(Api(site, flows=False, command=capped("recsys", "serve", "--port"))) as api,
        ThreadPoolExecutor(30) as pool,
    ):
        assert set(pool.map(post, range(30))) == {413}
        assert api.post("/v1/events", content=CLICK).status_code == 202


def test_settings_nested_too_deeply_are_named(site):
    site.append("recsys.toml", ["events = " + "[" * 100_000])
    assert site.recsys("status", check=False).stderr.startswith("error: recsys.toml: ")
