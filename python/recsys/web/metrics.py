"""Prometheus metrics. No label holds a user's text, so their number is bounded."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping

from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from recsys.serve.recommender import Recommender
from recsys.serve.replies import Page
from recsys.web.exposures import Exposures
from recsys.web.monitor import Monitor

_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
_JOB_FIGURES = {
    "lag_records": (GaugeMetricFamily, "Records of Kafka and our own log still to read."),
    "lag_bytes": (GaugeMetricFamily, "Bytes of log files still to read."),
    "records": (CounterMetricFamily, "Records read, rejects included."),
    "rejects": (CounterMetricFamily, "Records that could not be read."),
}


class Metrics(Collector):
    """Written and collected on the event loop alone."""

    def __init__(self, monitor: Monitor, recommender: Recommender, exposures: Exposures) -> None:
        self._monitor, self._recommender, self._exposures = monitor, recommender, exposures
        self.posted = self.lists = self.degraded = 0
        self.sources: Counter[str] = Counter()
        self._registry = CollectorRegistry()
        self._latency = Histogram(
            "recsys_request_seconds",
            "From a request's arrival in Python to its reply.",
            ("route", "method", "status"),
            registry=self._registry,
            buckets=_BUCKETS,
        )
        self._series: dict[tuple[str, str, int], Histogram] = {}
        ProcessCollector(registry=self._registry)
        self._registry.register(self)

    def answered(self, route: str, method: str, status: int, seconds: float) -> None:
        labels = route, method, status
        if labels not in self._series:
            self._series[labels] = self._latency.labels(*labels)
        self._series[labels].observe(seconds)

    def served(self, page: Page) -> None:
        self.lists += 1
        self.degraded += bool(page.degraded)
        self.sources.update([item.source for item in page.items])

    def text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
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
        for name, text, count in (
            ("events_posted", "Events that this server has made durable.", self.posted),
            ("lists", "Lists served.", self.lists),
            ("lists_degraded", "Lists served without Redis or a source.", self.degraded),
            ("exposures_logged", "Served items that were logged.", self._exposures.logged),
            ("exposures_dropped", "Served items that could not be.", self._exposures.dropped),
        ):
            yield CounterMetricFamily(f"recsys_{name}", text, count)
        yield _by_source("items_served", "Items served.", self.sources)
        yield _by_source("source_failures", "Failures of a source.", self._recommender.failures)
        down = self._recommender.degraded
        yield GaugeMetricFamily("recsys_degraded", "Whether lists come from memory alone.", down)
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


def _by_source(name: str, text: str, counts: Mapping[str, int]) -> Metric:
    metric = CounterMetricFamily(f"recsys_{name}", text, labels=["source"])
    for source, count in sorted(counts.items()):
        metric.add_metric([source], count)
    return metric
