"""Run a dataflow on growing logs, strike it with faults, and compare its results with a recount.

By default each kind of fault strikes once. For a long run, with every kind in any order:

    RECSYS_TEST_FAULTS=40 RECSYS_TEST_SEED=7 pytest tests/faults -s --timeout=0

The seed fixes the records and the plan; where a fault lands also depends on the machine's timing.
"""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from random import Random

import psutil

from recsys.errors import UnavailableError
from recsys.settings import Settings
from recsys.store import connect, fence, jobs
from tests.faults import faults
from tests.faults.relay import LossyRelay
from tests.faults.writers import FileWriter, KafkaWriter
from tests.support.processes import wait_until
from tests.support.redis_servers import RedisCluster, RedisServer, SentinelGroup
from tests.support.site import Site

LONG_RUN = int(os.environ.get("RECSYS_TEST_FAULTS", 0))
SEED = int(os.environ.get("RECSYS_TEST_SEED", 0))

WRITERS = {"files": FileWriter, "kafka": KafkaWriter}
STORES = {
    "single": RedisServer,
    "sentinel": SentinelGroup,
    "cluster": lambda folder: RedisCluster(folder, replicated=True),
}
#: Each fault has this many slices of the logs: some to show that the job runs, the rest to be
#: written while it strikes.
SLICES, SLICES_IN_FLIGHT = 100, 60


@dataclass(frozen=True)
class Job:
    """A dataflow with an independent account of what it must produce."""

    #: A name for `Site.start_flow`.
    flow: str
    #: (seed, size) -> the lines of each input, such as {"events": [b"...", ...]}.
    logs: Callable
    #: (logs) -> the right results, worked out without the product.
    recount: Callable
    #: (site) -> the results that the site holds, in the same form.
    results: Callable
    settings: Mapping = field(default_factory=dict)
    size_per_fault: int = 10_000


class WrongResults(AssertionError):
    pass


@contextmanager
def surviving(job, folder, source="files", store="single", kinds=None):
    """Raises WrongResults unless `job` comes through exact. Yields its site, for further checks.

    `kinds` narrows the faults of a short run.
    """
    random = Random(f"{SEED} {job.flow} {source} {store}")
    plan = _plan(source, store, kinds, random)
    logs = job.logs(SEED, job.size_per_fault * len(plan))
    with ExitStack() as stack:
        trial = Trial(job, logs, len(plan) * SLICES, random)
        trial.set_up(stack, folder, source, store)
        for number, fault in enumerate(plan):
            print(f"fault {number + 1} of {len(plan)}: {fault.__name__}", flush=True)
            trial.strike(fault, until_slice=(number + 1) * SLICES)
        trial.finish()
        expected, found = job.recount(logs), job.results(trial.site)
        if found != expected:
            raise WrongResults(_differences(found, expected))
        print(f"exact after {dict(Counter(fault.__name__ for fault in plan))}")
        yield trial.site


def _plan(source, store, kinds, random):
    possible = [*faults.OF_JOBS, *faults.OF_SOURCES[source], *faults.OF_STORES[store]]
    deck = list(kinds) if kinds and not LONG_RUN else possible
    count = LONG_RUN or len(deck)
    return [fault for _ in range(count) for fault in random.sample(deck, len(deck))][:count]


def _differences(found, expected):
    if not isinstance(expected, Mapping):
        return f"found {found!r:.1000}, expected {expected!r:.1000}"
    wrong = [key for key in {*found, *expected} if found.get(key) != expected.get(key)]
    shown = [
        f"{key}: {found.get(key)!r:.300}, not {expected.get(key)!r:.300}" for key in wrong[:10]
    ]
    return "\n".join([f"{len(wrong)} of {len(expected)} results are wrong", *shown])


class Trial:
    """The servers and processes of one run, which faults act on."""

    def __init__(self, job, logs, slices, random):
        self.random = random
        self.shape = {"processes": 1, "workers": 1}
        self.flow = self.twin = None
        self.writing = threading.Lock()
        self._job, self._logs, self._slices = job, logs, slices
        self._sent = 0

    def set_up(self, stack, folder, source, store):
        self.store = stack.enter_context(STORES[store](folder / "store"))
        writer = WRITERS[source](folder / "logs", list(self._logs), Random(self.random.random()))
        self.writer = stack.enter_context(writer)
        self.relay = stack.enter_context(LossyRelay(self.store.port)) if store == "single" else None
        url = (self.relay or self.store).url
        site = Site(folder / "site", redis_url=url, **writer.settings, **self._job.settings)
        self.site = stack.enter_context(site)
        self.restart_flow()

    def restart_flow(self):
        if self.flow:
            self.flow.kill()
        self.flow = self.site.start_flow(self._job.flow, **self.shape)

    def replace_twin(self):
        if self.twin:
            self.twin.kill()
        self.twin, self.flow = self.flow, None
        self.restart_flow()

    def strike(self, fault, until_slice):
        self.wait_for_progress()
        # Half of the faults meet a steady trickle, and half a burst.
        pause, delay = self.random.choice([(0.005, 0.25), (0, 0.04)])
        with ThreadPoolExecutor(1) as background:
            sending = background.submit(self._send, SLICES_IN_FLIGHT, pause)
            time.sleep(self.random.uniform(0, delay))
            fault(self)
            sending.result()
        self._send(until_slice - self._sent - 10)

    def _send(self, slices, pause=0):
        for _ in range(slices):
            with self.writing:
                for name, lines in self._logs.items():
                    start, end = (len(lines) * (self._sent + n) // self._slices for n in (0, 1))
                    self.writer.send(name, lines[start:end])
                self._sent += 1
            time.sleep(pause)

    def feed_until(self, condition, what):
        """Write a little more now and then, until `condition()` holds."""
        due, gap = time.monotonic(), 0.05

        def fed():
            nonlocal due, gap
            if time.monotonic() >= due:
                self._send(1)
                due, gap = time.monotonic() + gap, 2 * gap
            return condition()

        self._wait(fed, what)

    def wait_for_progress(self):
        """A fault counts only if it strikes a job that has come through the one before."""
        self._wait(self._connected, "the job to start")
        with connect(Settings(redis_url=self.store.url)) as store:

            def position():
                shards = (s for job in jobs.known(store) for s in fence.cursors(store, job.name))
                return 1 + sum(sum(shard.values()) for shard in shards)

            before = self._wait(position, "Redis")
            self.feed_until(lambda: position() > before, "the job to move")

    def _connected(self):
        servers = [self.relay] if self.relay else self.store.servers
        ports = {server.port for server in servers}
        return all(
            any(line.raddr and line.raddr.port in ports for line in process.net_connections())
            for process in (psutil.Process(child.pid) for child in self.flow.processes)
        )

    def _wait(self, condition, what):
        def checked():
            for flow in filter(None, [self.flow, self.twin]):
                assert flow.running, f"the job ended by itself:\n{flow.output[-3000:]}"
            return condition()

        try:
            return wait_until(checked, what, timeout=90, ignoring=UnavailableError)
        except TimeoutError as error:
            raise TimeoutError(f"{error}\n{self.flow.output[-3000:]}") from None

    def finish(self):
        """The job that was struck must catch up by itself; a run after it must change nothing."""
        self._send(self._slices - self._sent)
        self.writer.flush()

        def caught_up():
            status = self.site.json("status")["jobs"]
            return status and not any(job["lag_records"] or job["lag_bytes"] for job in status)

        self._wait(caught_up, "the job to catch up")
        for flow in filter(None, [self.flow, self.twin]):
            flow.kill()
        self.site.run_flow(self._job.flow)
        self.site.use(self.store)
