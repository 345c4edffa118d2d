"""The two set-ups that the operations act on, with the same methods."""

from contextlib import suppress
from itertools import cycle

import psutil

from tests.support.machines import APIS, FLOWS, Machines, share
from tests.support.residue import files_holding
from tests.support.up import Up


class OneMachine:
    """`recsys up` with its local Redis, and log files for sales."""

    def __init__(self, site):
        self._site = site
        inputs = {name: site.append(f"{name}.log", []) for name in ("orders", "payments")}
        site.set(redis_url=None, **inputs)

    def start(self):
        self._up = Up(self._site)

    def stop(self):
        self._up.child.terminate()
        self._up.child.wait(60)

    def url(self):
        return self._up.url

    def kill(self, part):
        with suppress(psutil.NoSuchProcess):
            if process := self._up.part(part):
                process.kill()

    def log(self, name, record):
        self._site.append(f"{name}.log", [record])

    def files_holding(self, *texts):
        return files_holding(self._site.home, *texts)

    def wait_until(self, *arguments, **options):
        return self._up.child.wait_until(*arguments, **options)

    @property
    def output(self):
        return self._up.child.output[-4000:]


class SeveralMachines(Machines):
    """Requests go to each server in turn, and a part that is killed loses its data folder."""

    def __init__(self, site, kafka, redis, bucket):
        super().__init__(site)
        self._kafka, self._redis, self._bucket = kafka, redis, bucket
        self._topics = share(site, kafka, redis, bucket)
        self._servers = cycle(self.urls.values())
        self._victims = {"api": cycle(APIS), "dataflows": cycle(FLOWS)}

    def url(self):
        return next(self._servers)

    def kill(self, part):
        if part == "redis":
            self._redis.restart()
        else:
            self.lose(next(self._victims[part]))

    def log(self, name, record):
        self._kafka.send(self._topics[name], [record])

    def files_holding(self, *texts):
        homes = (self.site.home, *map(self.home, self.processes))
        local = [path for home in homes for path in files_holding(home, *texts)]
        return [*local, *self._bucket.holding(*texts)]
