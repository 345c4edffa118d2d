"""`dataflows.hot` beside Flink, Spark and a plain loop, on the same generated click traces.

Ours starts cold each round and writes exactly once to a Redis with an AOF. The peers are warm.
"""

import json
import os
from contextlib import contextmanager
from functools import partial
from itertools import islice

import duckdb
import pytest

from bench.support.inputs import (
    busy_site,
    into_memory,
    lines_of,
    log_files,
    long_tail_files,
    topic_of,
    trace_files,
)
from bench.support.meter import metered, peak_memory
from bench.support.peers import CORES, Flink, Spark, flink_files, flink_topic
from bench.support.race import Contender, race
from bench.support.targets import at_least
from tests.faults.lists import stored_lists
from tests.support.traces import event_lines

pytestmark = pytest.mark.timeout(1800)

EVENTS = int(os.environ.get("RECSYS_TEST_EVENTS", 8_000_000))
MB = 1 << 20
#: By the number of articles: the input, its size, and the lead that was reached.
INPUTS = {20_000: (trace_files, EVENTS, 1.72), 60_000: (long_tail_files, EVENTS * 3 // 2, 1.7)}

FLINK_COUNTS = """SELECT channelId, param.articleId, count(*) AS n FROM traces
    WHERE param.action NOT IN ('exposure', 'read') GROUP BY channelId, param.articleId"""


def recount(folder, channel="channelId", item="param.articleId", action="param.action"):
    counts = duckdb.sql(
        f"""SELECT 'ch:' || {channel} || ':hot', {item}, count(*) FROM read_json('{folder}/*.log')
        WHERE coalesce({action}, 'click') NOT IN ('exposure', 'read') GROUP BY ALL"""
    )
    return {(key, member): count for key, member, count in counts.fetchall()}


def check_lists(server, expected):
    assert stored_lists(server.client, "hot") == expected


def our_job(site, server, events, expected):
    site.use(server)
    job = partial(site.run_flow, "hot", events=events, processes=CORES)
    return Contender(job, partial(check_lists, server, expected))


@contextmanager
def flink_job(folder, source, expected):
    """Flink has no Redis connector, so its output is discarded; and it takes no checkpoints."""
    table = "CREATE TABLE traces (channelId INT, param ROW<action STRING, articleId STRING>) "
    sink = "CREATE TABLE hot (c INT, i STRING, n BIGINT) WITH ('connector' = 'blackhole')"
    totals = f"SELECT count(*), sum(n), sum(n * n) FROM ({FLINK_COUNTS})"
    scores = expected.values()
    with Flink(folder) as flink:
        warm_up = flink.run(table + source, totals)
        assert warm_up == [[len(scores), sum(scores), sum(n * n for n in scores)]]
        job = partial(flink.run, table + source, sink, f"INSERT INTO hot {FLINK_COUNTS}")
        yield Contender(job, pids=[flink.pid])


@contextmanager
def spark_job(folder, server, job, expected):
    with Spark(folder) as spark:
        job(spark)
        yield Contender(partial(job, spark), partial(check_lists, server, expected), [spark.pid])


def plain_loop(lines, client):
    for line in lines:
        trace = json.loads(line)
        if trace["param"]["action"] not in ("exposure", "read"):
            client.zincrby(f"ch:{trace['channelId']}:hot", 1, trace["param"]["articleId"])


@pytest.mark.parametrize("articles", INPUTS)
def test_from_files(benchmark, site, own_redis, figures, tmp_path, articles):
    make, events, reached = INPUTS[articles]
    traces = make(events)
    expected = recount(traces)
    ours = our_job(site, own_redis, traces / "*.log", expected)
    from_files = partial(Spark.hot_from_files, folder=traces, redis_url=own_redis.url)
    with (
        flink_job(tmp_path / "flink", flink_files(traces), expected) as flink,
        spark_job(tmp_path / "spark", own_redis, from_files, expected) as spark,
    ):
        contenders = {"recsys": ours, "Flink": flink, "Spark": spark}
        table = benchmark.pedantic(race, [contenders, own_redis, [traces], events])
    figures[f"hot: {events:,} events on {articles:,} articles, from files"] = table

    sample = list(islice(lines_of(traces / "0.log"), 100_000))
    with metered() as loop:
        plain_loop(sample, own_redis.client)
    speed = len(sample) / loop.wall
    table["plain loop"] = {"records/s": speed, "our lead": table["recsys"]["records/s"] / speed}

    benchmark.extra_info.update(table)
    at_least("our lead over a plain loop", table["plain loop"]["our lead"], 40)
    lead = min(table[peer]["our lead"] for peer in ("Flink", "Spark"))
    at_least("our lead over the faster peer", lead, 2, reached)


@pytest.fixture(scope="module")
def topic(kafka):
    return topic_of(kafka, trace_files(EVENTS))


@pytest.mark.parametrize(("peer", "reached"), [("Flink", 1.03), ("Spark", 1.36)])
def test_from_kafka(benchmark, site, own_redis, kafka, topic, figures, tmp_path, peer, reached):
    """The broker shares the cores. CPU time is that of the job and Redis."""
    expected = recount(trace_files(EVENTS))
    ours = our_job(site, own_redis, kafka.url(topic), expected)
    from_topic = partial(Spark.hot_from_topic, kafka=kafka, topic=topic, redis_url=own_redis.url)
    with (
        flink_job(tmp_path, flink_topic(kafka, topic), expected)
        if peer == "Flink"
        else spark_job(tmp_path, own_redis, from_topic, expected)
    ) as theirs:
        contenders = {"recsys": ours, peer: theirs}
        table = benchmark.pedantic(race, [contenders, own_redis, [kafka.folder], EVENTS])
    figures[f"hot: {EVENTS:,} events from Kafka, beside {peer}"] = table
    benchmark.extra_info.update(table)
    at_least("our lead", table[peer]["our lead"], 1, reached)


@pytest.mark.parametrize("ids", [False, True])
def test_ids(benchmark, site, own_redis, figures, ids):
    """Our own event form without exposures, all within one retention, so every id is kept."""
    folder = log_files(
        f"actions-{EVENTS}-{'ids' if ids else 'plain'}",
        lambda: event_lines(busy_site(), EVENTS, ids=ids, exposures=False),
    )
    site.use(own_redis)
    into_memory(folder)
    empty = own_redis.client.info("memory")["used_memory"]

    def run():
        with metered(own_redis.process.pid) as usage:
            flow = site.start_flow("hot", events=folder / "*.log", processes=CORES, follow=False)
            with peak_memory([process.pid for process in flow.processes]) as peaks:
                flow.wait()
        return usage, max(peaks.values())

    usage, peak = benchmark.pedantic(run, rounds=1)
    stored = own_redis.client.info("memory")["used_memory"] - empty
    counts = recount(folder, "channel", "item", "action")
    assert stored_lists(own_redis.client, "hot") == counts
    row = {
        "events/s": EVENTS / usage.wall,
        "events/CPU s": EVENTS / usage.cpu,
        "peak MB a process": peak / MB,
        "Redis MB": stored / MB,
    }
    if ids:
        row["Redis bytes an id"] = stored / sum(counts.values())
    figures[f"hot: {EVENTS:,} events in our own form"]["with ids" if ids else "no ids"] = row
    benchmark.extra_info.update(row)
