"""`recsys import events` on generated ratings, sorted by user as MovieLens's are."""

import os
import sys
import time

import duckdb
import pytest

from bench.support.targets import at_most
from tests.support.site import RECSYS

# The import proper, without the dataflows that the command then waits for.
APPEND = """
import sys
from recsys.importing.events import import_events
from recsys.settings import load
from recsys.tables.sources import expand
from recsys.tables.table import ReadOptions
assert import_events(load(), expand(sys.argv[1]), ReadOptions()).read == int(sys.argv[2])
"""


def ratings(path, rows):
    duckdb.sql(
        f"""COPY (SELECT i // 100 AS userId,
                         (pow(hash(i) % 100000 / 100000, 3) * 50000)::INT AS movieId,
                         (hash(i, 1) % 10 + 1) / 2 AS rating,
                         1400000000 + hash(i, 2) % 100000000 AS timestamp
                  FROM range({rows}) rows(i)) TO '{path}'"""
    )
    return path


def measured(site, rows, *command):
    """Speed, and the peak memory of the largest process. Redis, which holds the data, is none."""
    # A child's peak starts at its parent's size, so a small process starts it and reports.
    report = "import resource as r, subprocess as s, sys; s.run(sys.argv[1:], check=True)\n"
    report += "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    start = time.perf_counter()
    child = site.spawn([sys.executable, "-c", report, *command])
    assert child.wait() == 0, child.output
    seconds = time.perf_counter() - start
    peak = int(child.output.split()[-1]) / (2**20 if os.uname().sysname == "Darwin" else 2**10)
    return {"seconds": seconds, "rows/s": rows / seconds, "peak MB": peak}


@pytest.mark.parametrize(
    ("form", "rows"), [("csv", 10**7), ("csv.gz", 10**6), ("parquet", 10**6), ("jsonl", 10**6)]
)
def test_into_the_log(benchmark, site, figures, form, rows):
    command = [sys.executable, "-c", APPEND, ratings(site.folder / f"ratings.{form}", rows), rows]
    table = figures["Importing events, as far as the log"]
    table[f"{rows:,} as {form}"] = benchmark.pedantic(measured, (site, rows, *command))
    table[f"{rows:,} as {form}, again"] = measured(site, rows, *command)


@pytest.mark.timeout(1200)
def test_ten_times_the_rows_take_under_twice_the_memory(benchmark, site, figures):
    def imported(rows):
        site.redis.flushdb()
        site.set(home=site.folder / f"home-{rows}")
        path = ratings(site.folder / "ratings.csv", rows)
        result = measured(site, rows, RECSYS, "import", "events", path)
        scores = site.redis.zrange("ch:default:hot", 0, -1, withscores=True)
        assert sum(score for _, score in scores) == rows
        result["Redis MB"] = site.redis.info("memory")["used_memory"] / 2**20
        figures["recsys import events, until Redis reflects them"][f"{rows:,}"] = result
        return result["peak MB"]

    growth = benchmark.pedantic(imported, (10**7,)) / imported(10**6)
    at_most("the memory for ten times the rows, as a multiple", growth, 2)
