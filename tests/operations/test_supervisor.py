import signal
import sys
import time
from itertools import pairwise

import psutil
import pytest

from recsys.errors import RecsysError
from recsys.runtime import supervisor
from recsys.runtime.child import Child, stop
from recsys.runtime.supervisor import Supervisor
from tests.support.processes import wait_until
from tests.support.up import gone

#: Starts a grandchild that ignores SIGTERM, and writes both process ids to the file $0.
FAMILY = ["sh", "-c", '(trap "" TERM; exec sleep 100) & echo $$ $! > "$0"; wait']


def family(path):
    ids = wait_until(lambda: path.read_text().split(), ignoring=FileNotFoundError)
    return [psutil.Process(int(each)) for each in ids]


def tend_until(running, condition):
    wait_until(lambda: running.tend() or condition())


def lines(path):
    return path.read_text().split() if path.exists() else []


def test_a_child_that_dies_takes_its_own_children_with_it(tmp_path):
    child = Child([*FAMILY, tmp_path / "ids"], {})
    processes = family(tmp_path / "ids")
    processes[0].kill()
    assert wait_until(child.poll) == -signal.SIGKILL
    assert gone(processes)


def test_a_child_that_will_not_stop_is_killed(tmp_path):
    child = Child(["sh", "-c", 'trap "" TERM; echo $$ > "$0"; sleep 100', tmp_path / "ids"], {})
    family(tmp_path / "ids")
    stop([child], grace=0.1)
    assert child.poll() == -signal.SIGKILL


def test_children_end_when_their_parent_is_killed(site):
    program = "import sys, time; from recsys.runtime.child import Child as C"
    program += "; child = C(sys.argv[1:], {}); time.sleep(100)"
    parent = site.spawn([sys.executable, "-c", program, *FAMILY, "ids"])
    family(site.folder / "ids")
    everyone = psutil.Process(parent.pid).children(recursive=True)
    parent.stop()
    assert len(everyone) == 3
    assert gone(everyone)


def test_restarts_wait_longer_each_time(tmp_path):
    command, starts = ["sh", "-c", 'echo x >> "$0"; kill -9 $$', tmp_path / "starts"], {}

    def counted():
        starts.setdefault(len(lines(tmp_path / "starts")), time.monotonic())
        return 5 in starts

    with Supervisor({"part": command}, {}) as running:
        tend_until(running, counted)
    pauses = [starts[later] - starts[earlier] for earlier, later in pairwise([3, 4, 5])]
    assert pauses[0] > 0.3
    assert pauses[1] > 0.7


def test_a_part_that_cannot_start_ends_everything(tmp_path):
    commands = {
        "good": [*FAMILY, tmp_path / "ids"],
        "bad": ["sh", "-c", 'echo x >> "$0"; exit 1', tmp_path / "starts"],
    }
    with pytest.raises(RecsysError, match="bad cannot start"), Supervisor(commands, {}) as running:
        running.tend()
        processes = family(tmp_path / "ids")
        tend_until(running, lambda: False)
    assert len(lines(tmp_path / "starts")) == 3
    assert gone(processes)


def test_a_part_that_once_worked_is_never_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(supervisor, "STEADY_SECONDS", 0.3)
    script = '[ -e "$0" ] || sleep 0.4; echo x >> "$0"; exit 1'
    with Supervisor({"part": ["sh", "-c", script, tmp_path / "starts"]}, {}) as running:
        tend_until(running, lambda: len(lines(tmp_path / "starts")) >= 5)
        assert len(lines(tmp_path / "starts")) == 5
