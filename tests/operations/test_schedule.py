"""The schedule's turns, on a clock that the tests move."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from recsys.errors import SettingsError
from recsys.jobs.schedule import states
from recsys.jobs.schedule.runner import Runner
from recsys.jobs.schedule.turns import LEASE_SECONDS, next_time
from recsys.settings import load
from recsys.store import connect
from tests.support.processes import wait_until

DAY = 86_400
MIDNIGHT = datetime(2025, 1, 1, tzinfo=UTC).timestamp()
THREE = MIDNIGHT + 3 * 3600


class Copies(ExitStack):
    """Copies of the schedule whose `train` task is a shell script that first counts itself."""

    def start(self, script="echo done"):
        settings = load()
        self.store = self.enter_context(connect(settings))
        command = ["sh", "-c", f"echo run >> runs; {script}"]
        runner = self.enter_context(closing(Runner(settings, self.store, "train", command)))
        runner.tend(MIDNIGHT)
        return runner

    def state(self, now):
        [state] = states(load(), self.store, now)
        return state

    def complete(self, runner, now):
        wait_until(lambda: runner.tend(now) or self.state(now).state != "running")
        return self.state(now)


@pytest.fixture
def copies(site):
    with Copies() as started:
        yield started


def count(site):
    return len(site.append("runs", []).read_text().split())


def test_training_runs_nightly_by_default(site, copies):
    runner = copies.start()
    assert copies.complete(runner, THREE - 1).state == "waiting"
    state = copies.complete(runner, THREE)
    assert (state.state, state.message, state.succeeded) == ("ok", "done", THREE)
    assert copies.complete(runner, THREE + DAY - 1).next == THREE + DAY
    assert count(site) == 1


@pytest.mark.parametrize("deployment", ["single", "cluster"])
def test_one_of_several_copies_takes_each_run(site, copies, deployment, request):
    if deployment == "cluster":
        site.use(request.getfixturevalue("cluster"))
    runners = [copies.start() for _ in range(6)]

    def finished(now):
        list(pool.map(lambda each: each[1].tend(now + each[0]), enumerate(runners)))
        return copies.state(now).state == "ok"

    with ThreadPoolExecutor(6) as pool:
        for day in range(8):
            wait_until(lambda day=day: finished(THREE + day * DAY))
    assert count(site) == 8


def test_missed_runs_are_made_up_for_once(site, copies):
    runner = copies.start()
    copies.complete(runner, THREE + 5.5 * DAY)
    assert copies.complete(runner, THREE + 5.6 * DAY).next == THREE + 6 * DAY
    assert count(site) == 1


def test_a_long_run_keeps_its_turn(site, copies):
    site.set(schedule_train="* * * * *")
    first, second = copies.start("sleep 100"), copies.start()
    for now in range(60, 600, LEASE_SECONDS // 2):
        first.tend(MIDNIGHT + now)
        second.tend(MIDNIGHT + now + 1)
    state = copies.state(MIDNIGHT + 600)
    assert (state.state, state.started) == ("running", MIDNIGHT + 60)


def test_the_run_of_a_vanished_copy_is_taken_over(site, copies):
    first, second = copies.start("sleep 100"), copies.start()
    first.tend(THREE)
    later = THREE + LEASE_SECONDS + 1
    assert copies.state(later).failed
    assert copies.complete(second, later).state == "ok"
    first.tend(later + 1)
    assert copies.state(later + 1).state == "ok"


def test_a_run_that_loses_three_copies_is_given_up(copies):
    for number in range(4):
        copies.start("sleep 100").tend(now := THREE + 60 * number)
    state = copies.state(now)
    assert (state.state, state.next) == ("failed", THREE + DAY)


def test_a_copy_that_stops_hands_its_run_back(copies):
    first = copies.start("sleep 100")
    first.tend(THREE)
    first.close()
    assert copies.complete(copies.start(), THREE + 1).succeeded == THREE + 1


@pytest.mark.parametrize(
    ("script", "message"),
    [("echo no disk; exit 1", "no disk"), ("echo half; kill -9 $$", "killed by signal 9")],
)
def test_a_failure_shows_until_a_run_succeeds(copies, script, message):
    good, bad = copies.start(), copies.start(script)
    copies.complete(good, THREE)
    state = copies.complete(bad, THREE + DAY)
    assert (state.state, state.failed, state.succeeded) == ("failed", True, THREE)
    assert message in state.message
    good.tend(THREE + 2 * DAY)
    assert copies.state(THREE + 2 * DAY).failed
    assert not copies.complete(good, THREE + 2 * DAY).failed


def test_a_run_that_hangs_is_stopped(copies):
    runner = copies.start("sleep 100")
    runner.tend(THREE)
    assert "stopped after 720 minutes" in copies.complete(runner, THREE + 13 * 3600).message


def test_a_run_outlasts_an_outage_that_loses_its_record(site, copies, own_redis):
    site.use(own_redis)
    runner = copies.start("until [ -e go ]; do sleep 0.02; done; echo done")
    runner.tend(THREE)
    own_redis.client.flushall()
    own_redis.kill()
    runner.tend(THREE + 1)
    own_redis.start()
    site.append("go", [])
    wait_until(lambda: runner.tend(THREE + 2) or copies.state(THREE + 2).state == "ok")
    assert count(site) == 1


@pytest.mark.parametrize("start", [datetime(2025, 3, 28), datetime(2025, 10, 24)])
def test_a_nightly_run_comes_once_when_the_clocks_change(start):
    zone = ZoneInfo("Europe/Paris")
    checks = [start.replace(tzinfo=zone).timestamp() + 600 * step for step in range(4 * 144 - 12)]
    times = {next_time("30 2 * * *", now, zone) for now in checks}
    assert all(next_time("30 2 * * *", now, zone) > now for now in checks)
    assert len({datetime.fromtimestamp(t, zone).date() for t in times}) == len(times) == 5


@pytest.mark.parametrize("cron", ["nightly", "61 * * * *", "0 3 * *", "0 3 * * * *", "0 0 30 2 *"])
def test_a_bad_cron_expression_is_a_settings_error(cron):
    with pytest.raises(SettingsError, match=r"train = .*minute, hour"):
        load({"RECSYS_SCHEDULE_TRAIN": cron})


def test_only_tasks_that_have_work_are_on():
    assert list(load({}).schedule.crons) == ["train"]
    variables = {"RECSYS_SCHEDULE_TRAIN": "off", "RECSYS_SCHEDULE_EXPORT_TO": "a.csv"}
    assert list(load(variables).schedule.crons) == ["export"]
