"""A site of several machines, which share Kafka, Redis and a bucket, and no folder."""

import shutil
import sys
from contextlib import AbstractContextManager

import httpx

from tests.support.processes import HOST, free_port, wait_until
from tests.support.site import RECSYS

APIS, FLOWS = ("api-0", "api-1"), ("flow-0", "flow-1")
PARTS = (*APIS, *FLOWS, "schedule")


def share(site, kafka, redis, bucket):
    """Give the site the settings of several machines. Returns each input's new topic."""
    topics = {name: kafka.create_topic(partitions=2) for name in ("events", "orders", "payments")}
    urls = {name: kafka.url(topic) for name, topic in topics.items()}
    site.use(redis)
    site.set(control=kafka.url(kafka.create_topic()), archive=bucket.archive, **urls)
    return topics


class Machines(AbstractContextManager):
    """Two API servers, a dataflow of two processes and a schedule, each with its own data folder.

    Nothing restarts by itself: a part that exits fails the next wait.
    """

    def __init__(self, site):
        self.site, self.processes = site, {}
        ports = {name: free_port() for name in (*APIS, *FLOWS)}
        self.urls = {name: f"http://{HOST}:{ports[name]}" for name in APIS}
        flow = [sys.executable, "-m", "bytewax.run", "dataflows.all"]
        flow += ["-a", ";".join(f"{HOST}:{ports[name]}" for name in FLOWS)]
        self._commands = {name: [RECSYS, "serve", "--port", ports[name]] for name in APIS}
        self._commands |= {name: [*flow, "-i", number] for number, name in enumerate(FLOWS)}
        self._commands["schedule"] = [sys.executable, "-m", "recsys.jobs.schedule"]

    def home(self, name):
        return self.site.folder / "machines" / name

    def start(self, names=PARTS):
        for name in names:
            self.processes[name] = self.site.spawn(self._commands[name], home=self.home(name))

    def await_ready(self, names=APIS):
        for name in names:
            self.wait_until(
                lambda url=self.urls[name]: httpx.get(f"{url}/readyz", trust_env=False).is_success,
                name,
                ignoring=httpx.TransportError,
            )

    def lose(self, name):
        """Kill a part, delete its data folder, and start it. A dataflow restarts as a whole."""
        names = FLOWS if name in FLOWS else [name]
        for each in sorted(names, key=name.__ne__):
            self.processes[each].stop()
        shutil.rmtree(self.home(name), ignore_errors=True)
        self.start(names)

    def wait_until(self, condition, what="the condition", **options):
        def checked():
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise ChildProcessError(f"{name} has exited:\n{process.output[-4000:]}")
            return condition()

        return wait_until(checked, what, **options)

    @property
    def output(self):
        return "".join(
            f"--- {name}\n{each.output[-3000:]}" for name, each in self.processes.items()
        )

    def stop(self):
        for process in self.processes.values():
            process.terminate()
        for process in self.processes.values():
            process.wait(60)

    def __enter__(self):
        self.start()
        self.await_ready()
        return self

    def __exit__(self, *_):
        print(self.output)
        self.stop()
