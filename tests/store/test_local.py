import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from recsys.settings import Settings
from recsys.store import connect, local
from tests.support.processes import wait_until


@pytest.fixture
def home(tmp_path):
    home = tmp_path / ("a-long-name-" * 12)
    yield home
    local.stop(home)


def ask(home, *command):
    with connect(Settings(home)) as store:
        return store.client.execute_command(*command)


def server(home):
    return psutil.Process(ask(home, "INFO")["process_id"])


def test_commands_at_once_share_one_private_server(home):
    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(lambda _: ask(home, "INCR", "n"), range(4))) == [1, 2, 3, 4]
    assert server(home).net_connections("inet") == []
    assert not local.socket_path(home).parent.stat().st_mode & 0o077


def test_stopping_leaves_no_process_and_keeps_the_data(home):
    ask(home, "SET", "a", "1")
    process = server(home)
    keeper = process.parent()
    local.stop(home)
    assert not process.is_running()
    wait_until(lambda: not keeper.is_running() or keeper.status() == psutil.STATUS_ZOMBIE)
    assert ask(home, "GET", "a") == b"1"


def test_a_log_cut_inside_a_script_loses_that_whole_script(home):
    for _ in range(2):
        ask(home, "EVAL", "redis.call('INCR', 'a') redis.call('INCR', 'b')", 0)
    process = server(home)
    process.send_signal(signal.SIGKILL)
    wait_until(lambda: not process.is_running())
    (log,) = home.glob("redis/appendonlydir/*.incr.aof")
    os.truncate(log, log.stat().st_size - 25)
    assert ask(home, "MGET", "a", "b") == [b"1", b"1"]


def test_deleting_home_deletes_the_data_and_ends_the_server(home):
    ask(home, "SET", "a", "1")
    process = server(home)
    shutil.rmtree(home)
    assert ask(home, "GET", "a") is None
    wait_until(lambda: not process.is_running())
