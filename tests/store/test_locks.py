import sys
import threading
import time

import pytest
from msgspec.structs import replace

from recsys.errors import UnavailableError
from recsys.settings import load
from recsys.store import locks

HOLD = """
import os, sys
from recsys.settings import Settings
from recsys.store import locks
locks.LEASE_SECONDS = 1
with locks.exclusive(Settings(control="kafka://unused/control", redis_url=sys.argv[1]), "a"):
    os._exit(0)
"""


@pytest.fixture
def machines(site):
    shared = replace(load(), control="kafka://unused/control")
    return [replace(shared, home=site.folder / name) for name in "abcd"]


def test_machines_take_turns_and_see_each_others_changes(machines):
    total = [0]

    def add(settings):
        for _ in range(10):
            with locks.exclusive(settings, "a"):
                before = total[0]
                time.sleep(0.001)
                total[0] = before + 1

    threads = [threading.Thread(target=add, args=[each]) for each in machines]
    [each.start() for each in threads]
    [each.join() for each in threads]
    assert total == [40]
    before = locks.revision(machines[0], "a")
    locks.touch(machines[1], "a")
    assert locks.revision(machines[0], "a") != before


def test_a_lease_lasts_while_its_holder_lives_and_no_longer(site, machines, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1)
    assert site.spawn([sys.executable, "-c", HOLD, machines[0].redis_url]).wait() == 0
    with locks.exclusive(machines[0], "a"):
        time.sleep(1.1)
        locks.confirm()
        with pytest.raises(BlockingIOError), locks.exclusive(machines[1], "a", wait=False):
            pass
        site.redis.flushdb()
        with pytest.raises(UnavailableError, match="lock a"):
            locks.confirm()
    locks.confirm()
