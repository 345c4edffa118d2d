"""Prometheus metrics. No label holds a user's text, so their number is bounded."""

import math
import os
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path

from prometheus_client import ProcessCollector, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)
from prometheus_client.registry import Collector

from recsys.serve.recommender import Recommender
from recsys.serve.replies import Page
from recsys.web.counters import Counts, Series, SharedCounts, is_alive, summed
from recsys.web.exposures import Exposures
from recsys.web.monitor import Monitor

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, math.inf)
_BOUNDS = (*map(str, _BUCKETS[:-1]), "+Inf")
_JOB_FIGURES = {
    "lag_records": (GaugeMetricFamily, "Records of Kafka and our own log still to read."),
    "lag_bytes": (GaugeMetricFamily, "Bytes of log files still to read."),
    "records": (CounterMetricFamily, "Records read, rejects included."),
    "rejects": (CounterMetricFamily, "Records that could not be read."),
}
_COUNTERS = {
    "events_posted": ("Events that this server has made durable.", ()),
    "lists": ("Lists served.", ()),
    "lists_degraded": ("Lists served without Redis or a source.", ()),
    "exposures_logged": ("Served items that were logged.", ()),
    "exposures_dropped": ("Served items that could not be.", ()),
    "items_served": ("Items served.", ("source",)),
    "source_failures": ("Failures of a source.", ("source",)),
}


class Metrics(Collector):
    """Written and collected on the event loop alone. `shared` is the workers' folder."""

    def __init__(
        self, monitor: Monitor, recommender: Recommender, exposures: Exposures, shared: Path | None
    ) -> None:
        self._monitor, self._recommender, self._exposures = monitor, recommender, exposures
        self.posted = self._lists = self._degraded = 0
        self._sources: defaultdict[str, int] = defaultdict(int)
        #: By route, method and status: the requests in each bucket, and then their seconds.
        self._requests: defaultdict[tuple[str, str, int], list[float]] = defaultdict(
            lambda: [0] * (len(_BUCKETS) + 1)
        )
        self.counts = SharedCounts(shared, self._own_counts)
        self._labels_processes = shared is not None
        self._workers: list[Counts] = []

    def answered(self, route: str, method: str, status: int, seconds: float) -> None:
        counts = self._requests[route, method, status]
        counts[bisect_left(_BUCKETS, seconds)] += 1
        counts[-1] += seconds

    def served(self, page: Page) -> None:
        self._lists += 1
        self._degraded += page.degraded
        sources = self._sources
        for item in page.items:
            sources[item.source] += 1

    async def text(self) -> bytes:
        self._workers = await self.counts.of_every_worker()
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        living = list(filter(is_alive, self._workers))
        yield from _counters(summed(self._workers))
        yield from _processes(living, self._labels_processes)
        yield GaugeMetricFamily("recsys_workers", "Processes that answer requests.", len(living))
        down = any(worker.degraded for worker in living)
        yield GaugeMetricFamily("recsys_degraded", "Whether lists come from memory alone.", down)
        yield from self._site()

    def _own_counts(self) -> Counts:
        values: dict[Series, float] = {
            ("events_posted",): self.posted,
            ("lists",): self._lists,
            ("lists_degraded",): self._degraded,
            ("exposures_logged",): self._exposures.logged,
            ("exposures_dropped",): self._exposures.dropped,
        }
        values |= {("items_served", source): n for source, n in self._sources.items()}
        failures = self._recommender.failures.copy()
        values |= {("source_failures", source): n for source, n in failures.items()}
        for (route, method, status), counts in self._requests.items():
            for bound, count in zip((*_BOUNDS, "sum"), counts, strict=True):
                values["requests", route, method, str(status), bound] = count
        return Counts(os.getpid(), self._recommender.degraded, values)

    def _site(self) -> Iterator[Metric]:
        """What every worker sees alike."""
        # Prometheus keeps the label `job` for itself.
        running = GaugeMetricFamily(
            "recsys_job_running", "Whether the job is following its logs.", labels=["name"]
        )
        for name, value in self._monitor.running.items():
            running.add_metric([name], value)
        yield running
        for name, (family, text) in _JOB_FIGURES.items():
            metric = family(f"recsys_job_{name}", text, labels=["name"])
            for job in self._monitor.status.jobs:
                metric.add_metric([job.job], getattr(job, name))
            yield metric
        age = GaugeMetricFamily(
            "recsys_model_age_seconds", "Since the served model was made.", labels=["version"]
        )
        if (live := self._monitor.model) and live.info.version == self._recommender.model:
            age.add_metric([live.info.version], time.time() - live.created)
        yield age
        failed = GaugeMetricFamily(
            "recsys_task_failed", "Whether a scheduled task's last run failed.", labels=["task"]
        )
        for task in self._monitor.tasks:
            failed.add_metric([task.task], task.failed)
        yield failed


def _counters(total: Counter[Series]) -> Iterator[Metric]:
    for name, (text, labels) in _COUNTERS.items():
        counter = CounterMetricFamily(f"recsys_{name}", text, labels=labels)
        for series in sorted(each for each in total if each[0] == name):
            counter.add_metric(series[1:], total[series])
        yield counter
    latency = HistogramMetricFamily(
        "recsys_request_seconds",
        "From a request's arrival in Python to its reply.",
        labels=("route", "method", "status"),
    )
    for series in sorted({each[:-1] for each in total if each[0] == "requests"}):
        counts = accumulate(total[*series, bound] for bound in _BOUNDS)
        latency.add_metric(series[1:], [*zip(_BOUNDS, counts, strict=True)], total[*series, "sum"])
    yield latency


def _processes(workers: list[Counts], labelled: bool) -> Iterable[Metric]:
    """Each worker's CPU time, memory and files. A sum would count shared memory many times."""
    families: dict[str, Metric] = {}
    for worker in workers:
        labels = {"pid": str(worker.pid)} if labelled else {}
        for found in ProcessCollector(pid=partial(int, worker.pid), registry=None).collect():
            empty = Metric(found.name, found.documentation, found.type)
            for sample in found.samples:
                families.setdefault(found.name, empty).add_sample(sample.name, labels, sample.value)
    return families.values()
