"""From Kafka's acknowledgement of a click to its score in Redis, under steady load.

The broker, the producer, the dataflow and Redis all share the machine. Acknowledgements and
scores are both looked for every millisecond or so; the time from sending is an upper bound.
"""

import os
import time
from functools import partial
from itertools import cycle

import numpy as np

from bench.support.inputs import busy_site
from bench.support.targets import at_most
from tests.support.traces import trace_lines

RATE = 50_000
PARTITIONS = 4
WARM_UP_SECONDS, SECONDS = 15, int(os.environ.get("RECSYS_TEST_SECONDS", 20))
PROBE_EVERY = 500  # One event in this many is timed.
PROBE = (
    b'{"actionTime":"2025-01-01 00:00:00","readTime":"","channelId":99,"param":'
    b'{"action":"click","userId":"1","articleId":"%d","algorithmCombine":"C1"}}'
)


def steady_load(producer, topic, client, seconds):
    """For each probe, when it was due, acknowledged, and seen in Redis. Sends never wait for
    results, so a stall delays every probe that falls in it."""
    lines = cycle(list(trace_lines(busy_site(), 200_000)))
    total = RATE * seconds
    due, acknowledged, seen = np.full((3, total // PROBE_EVERY), np.nan)
    waiting = []

    def acknowledge(probe, error, _):
        assert error is None
        acknowledged[probe] = time.monotonic()

    start, sent = time.monotonic(), 0
    while sent < total or waiting:
        assert time.monotonic() < start + seconds + 30, "the dataflow has fallen far behind"
        target = min(int((time.monotonic() - start) * RATE), total)
        for number in range(sent, target):
            if number % PROBE_EVERY:
                producer.produce(topic, next(lines), partition=number % PARTITIONS)
                continue
            probe = number // PROBE_EVERY
            due[probe] = start + number / RATE
            partition, note = probe % PARTITIONS, partial(acknowledge, probe)
            producer.produce(topic, PROBE % probe, partition=partition, on_delivery=note)
            waiting.append(probe)
        sent = target
        producer.poll(0)
        if waiting:
            scores = client.zmscore("ch:99:hot", waiting)
            seen[[p for p, score in zip(waiting, scores, strict=True) if score]] = time.monotonic()
            waiting = [p for p, score in zip(waiting, scores, strict=True) if not score]
        time.sleep(0.001)
    assert producer.flush(30) == 0
    return due, acknowledged, seen


def test_latency(benchmark, site, own_redis, kafka, figures):
    topic = kafka.create_topic(partitions=PARTITIONS)
    site.use(own_redis)
    site.start_flow("hot", events=kafka.url(topic))
    arguments = kafka.producer(), topic, own_redis.client, WARM_UP_SECONDS + SECONDS
    times = benchmark.pedantic(steady_load, arguments, rounds=1)
    due, acknowledged, seen = (each[WARM_UP_SECONDS * RATE // PROBE_EVERY :] for each in times)

    table = figures[f"hot: milliseconds to the score in Redis at {RATE:,} events/s"]
    for name, since in {"from the acknowledgement": acknowledged, "from sending": due}.items():
        percentiles = np.percentile((seen - since) * 1000, [50, 99, 100]).tolist()
        table[name] = dict(zip(("p50", "p99", "max"), percentiles, strict=True))
    benchmark.extra_info.update(table)
    at_most("the p99 in ms", table["from the acknowledgement"]["p99"], 20)
