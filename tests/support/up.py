"""A running `recsys up`, and the processes that belong to it."""

import re
from contextlib import suppress

import psutil

from tests.support.processes import wait_until

#: A word of each part's command line.
PARTS = {"dataflows": "dataflows.all", "api": "serve", "schedule": "recsys.jobs.schedule"}


class Up:
    def __init__(self, site, command=("up",), **settings):
        self.site = site
        self.child = site.start(*command, "--port", 0, **settings)
        self.url = self.child.wait_until(
            lambda: re.search(r"is up: (\S+)", self.child.output), "the address", timeout=120
        )[1]

    def part(self, name):
        """A part's process, or None between two of its lives."""
        if name == "redis":
            return next((each for each in self.local_redis() if "server" in each.name()), None)
        for process in psutil.Process(self.child.pid).children():
            with suppress(psutil.Error):
                if PARTS[name] in (word.rpartition("/")[2] for word in process.cmdline()):
                    return process
        return None

    def local_redis(self):
        """The site's own server and its keeper, which are not children of anything."""
        folder = self.site.home / "redis"
        return [
            process
            for process in psutil.process_iter(["cwd", "cmdline"])
            if process.info["cwd"] == str(folder) or str(folder) in (process.info["cmdline"] or ())
        ]

    def family(self):
        return psutil.Process(self.child.pid).children(recursive=True)


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def gone(processes):
    return wait_until(lambda: not any(map(alive, processes)), "the processes to end", timeout=20)
