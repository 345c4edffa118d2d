"""An installation, a plain model of what it should hold, and the lists of operations and checks.

To extend the test, add a file `ops_NAME.py` here. An `@operation` acts on the installation through
a public interface, and makes the same change in `world.model`. An `@invariant` runs after every
step, and a `@settled` check whenever the jobs have caught up.
"""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import httpx
from hypothesis import strategies as st

from recsys.settings import load
from recsys.store import connect
from tests.support.processes import wait_until

#: A user is drawn by number: `model.user(number)` changes when that user is erased.
USERS = st.integers(0, 5)
ITEMS = st.sampled_from([f"item-{number}" for number in range(12)])
CHANNEL = "default"
OPERATIONS, INVARIANTS, SETTLED = [], [], []


class Operation(NamedTuple):
    run: Callable
    weight: int
    arguments: dict


def operation(weight, **arguments):
    """Register `function(world, **drawn)`. A post weighs 100; keep weight * seconds under 30."""
    return lambda run: OPERATIONS.append(Operation(run, weight, arguments)) or run


def invariant(check):
    INVARIANTS.append(check)
    return check


def settled(check):
    """The check is repeated until it passes, for a while, as some figures follow a moment later."""
    SETTLED.append(check)
    return check


@dataclass
class Model:
    """What has been acknowledged. It is plain data, so that a backup can take a deep copy."""

    #: Each event that counts, as a dict with `user`, `item`, `action` and `time`.
    events: list = field(default_factory=list)
    titles: dict = field(default_factory=dict)
    #: Item -> "hidden" or "deleted".
    removed: dict = field(default_factory=dict)
    #: Ids that must be nowhere. None is used again, except to test just that.
    erased: set = field(default_factory=set)
    #: Each payment's amount.
    sales: list = field(default_factory=list)
    #: For other files' operations, each under a name of its own.
    more: dict = field(default_factory=dict)

    def user(self, number):
        names = (f"person-{number}-{life}-x" for life in range(len(self.erased) + 1))
        return next(name for name in names if name not in self.erased)


class World:
    def __init__(self, site, parts):
        #: `parts` is one of the classes in installations.py.
        self.site, self.parts, self.model = site, parts, Model()
        self.http = httpx.Client(timeout=120, trust_env=False)
        #: Calls that end a fault, or wait for a command, before the installation can settle.
        self.unfinished = {}
        #: The folder of the last backup, with the model as it was then.
        self.backup = None
        self._serial = 0
        parts.start()

    def serial(self):
        """A number that no earlier call gave, whatever has been restored since."""
        self._serial += 1
        return self._serial

    def redis(self, *command):
        with connect(load()) as store:
            return wait_until(lambda: [store.client.execute_command(*command)], ignoring=Exception)[
                0
            ]

    def send(self, method, path, **options):
        """Send a request as the manual says: again after a 503, or if no answer came."""

        def answered():
            reply = self.http.request(method, self.parts.url() + path, **options)
            return reply.status_code != 503 and reply

        reply = self.parts.wait_until(answered, f"{method} {path}", ignoring=httpx.TransportError)
        assert reply.status_code < 500, reply.text
        return reply

    def read(self, path, **query):
        return self.send("GET", path, params=query).raise_for_status().json()

    def finish(self, *names):
        """End these faults and commands, or else all of them, the latest first."""
        for name in names or reversed(list(self.unfinished)):
            self.unfinished.pop(name, lambda: None)()

    def settle(self):
        self.finish("full Redis")
        self.finish()
        deadline = time.monotonic() + 60
        for check in SETTLED:
            while True:
                try:
                    check(self)
                    break
                except AssertionError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.1)
        verified = self.site.recsys("verify", check=False)
        assert verified.returncode == 0, verified.stdout + verified.stderr
