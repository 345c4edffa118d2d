"""A clean installation to run commands and dataflows in, as a user would."""

import json
import os
import subprocess
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil

from tests.support.processes import HOST, Child, free_port

RECSYS = Path(sys.executable).with_name("recsys")


class Site(AbstractContextManager):
    """A working folder with its own settings. Whatever was started in it ends with it.

    Settings are keywords: `events=path` is RECSYS_EVENTS, and None unsets one. Those given to a
    single command hold for that command alone. `redis` is a client of the site's Redis.
    """

    def __init__(self, folder, redis=None, **settings):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.home = self.folder / ".recsys"
        self.redis = redis
        self.settings = {"home": self.home, **settings}
        self._children = []

    def set(self, **settings):
        self.settings |= settings

    def use(self, server):
        """Keep the site's data in another server, Sentinel group or cluster."""
        self.redis = server.client
        self.set(redis_url=server.url)

    def variables(self, **settings):
        return {
            f"RECSYS_{name.upper()}": str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in (self.settings | settings).items()
            if value is not None
        }

    def environment(self, **settings):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("RECSYS_")}
        return inherited | self.variables(**settings)

    def append(self, name, lines):
        """Add lines (bytes, text, or dicts to write as JSON) to a file; return its path."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.writelines(_encoded(line) + b"\n" for line in lines)
        return path

    def recsys(self, *arguments, check=True, **settings):
        """Run `recsys ...` to its end. The result has `returncode`, `stdout` and `stderr`."""
        result = subprocess.run(
            [RECSYS, *map(str, arguments)],
            cwd=self.folder,
            env=self.environment(**settings),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert not check or result.returncode == 0, result.stdout + result.stderr
        return result

    def json(self, *arguments, **settings):
        return json.loads(self.recsys(*arguments, "--json", **settings).stdout)

    def spawn(self, command, **settings):
        log = self.folder / f"process-{len(self._children)}.out"
        child = Child(command, log, cwd=self.folder, env=self.environment(**settings))
        self._children.append(child)
        return child

    def start(self, *arguments, **settings):
        """Start `recsys ...` in the background."""
        return self.spawn([RECSYS, *arguments], **settings)

    def start_flow(self, name, *, processes=1, workers=1, **settings):
        """Start `dataflows.NAME`, or a flow given as `module:variable`, in the background."""
        target = name if ":" in name else f"dataflows.{name}"
        command = [sys.executable, "-m", "bytewax.run", target, "-w", workers]
        if processes == 1:
            return Flow([self.spawn(command, **settings)])
        addresses = ";".join(f"{HOST}:{free_port()}" for _ in range(processes))
        children = []
        for number in range(processes):
            children.append(self.spawn([*command, "-i", number, "-a", addresses], **settings))
        return Flow(children)

    def run_flow(self, name, *, check=True, **options):
        """Run a dataflow to the end of its input."""
        return self.start_flow(name, follow=False, **options).wait(check=check)

    def __exit__(self, *_):
        for child in self._children:
            with suppress(psutil.NoSuchProcess):
                # Only a supervisor needs the time to stop its own children.
                if child.poll() is None and not psutil.Process(child.pid).children():
                    child.kill()
            child.terminate()
        for child in self._children:
            try:
                child.wait(10)
            except subprocess.TimeoutExpired:
                child.stop()


class Flow:
    """The processes of one running dataflow."""

    def __init__(self, processes):
        self.processes = processes

    @property
    def output(self):
        return "".join(process.output for process in self.processes)

    @property
    def running(self):
        return all(process.poll() is None for process in self.processes)

    @property
    def returncode(self):
        """0 if every process succeeded, else the first other code; None while one runs."""
        codes = [process.poll() for process in self.processes]
        return None if None in codes else next(filter(None, codes), 0)

    def wait(self, timeout=240, *, check=True):
        for process in self.processes:
            process.wait(timeout)
        assert not check or self.returncode == 0, self.output[-4000:]
        return self

    def wait_until(self, condition, what="the condition", **options):
        """Poll until `condition()` is true; fail with the output if the dataflow exits first."""
        return self.processes[0].wait_until(condition, what, **options)

    def send_signal(self, number):
        for process in self.processes:
            process.send_signal(number)

    def kill(self):
        for process in self.processes:
            process.stop()


def _encoded(line):
    if isinstance(line, dict):
        line = json.dumps(line)
    return line.encode() if isinstance(line, str) else line
