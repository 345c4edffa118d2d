"""The real tasks, run by a real schedule."""

import sys
import time

import numpy as np
import pytest

from recsys.analytics import history
from recsys.demo.generate import News
from recsys.jobs.schedule import states, tasks
from recsys.logs.own import OwnLog
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings import load
from recsys.store import connect, runs
from recsys.training import versions
from tests.support.databases import execute
from tests.support.traces import event_lines

EVERY_MINUTE = "* * * * *"


@pytest.fixture
def clicks(site):
    lines = event_lines(News(readers=50, articles=40), 1000, exposures=False)
    OwnLog(site.home, "events").append(lines)


def scheduled(site, **settings):
    """Run the schedule until its one task has ended once."""
    site.set(**{f"schedule_{name}": value for name, value in ({"train": "off"} | settings).items()})
    with connect(load()) as store:
        [task] = load().schedule.crons
        runs.change(store, task, lambda _: runs.Run(taken=time.time() - 60))  # It is due now.
        schedule = site.spawn([sys.executable, "-m", "recsys.jobs.schedule"])
        schedule.wait_until(lambda: states(load(), store, 0)[0].finished, timeout=120)
        [state] = states(load(), store, 0)
    schedule.terminate()
    assert schedule.wait(30) == 0
    return state


def test_a_scheduled_run_trains_and_a_failed_one_keeps_the_live_model(site, clicks):
    state = scheduled(site, train=EVERY_MINUTE)
    live, _ = versions.versions(load())
    assert live and not state.failed

    site.set(training_model="tags")  # There is no catalogue to learn from.
    state = scheduled(site, train=EVERY_MINUTE)
    assert state.failed and "tag" in state.message
    assert versions.versions(load())[0] == live
    assert state.message in site.recsys("status").stdout


def test_training_skips_an_empty_site(site):
    with pytest.raises(tasks.NothingToDoError, match="no events"):
        tasks.train(load())


def test_training_leaves_imported_vectors_live(site, clicks):
    items = Vectors(["a", "b"], np.eye(2, dtype=np.float32))
    versions.publish(load(), Model(Info("imported"), items, Vectors([], items.matrix[:0])))
    with pytest.raises(tasks.NothingToDoError, match="imported"):
        tasks.train(load())


def test_one_bad_destination_does_not_stop_the_other_exports(site, clicks, capsys):
    tasks.train(load())
    destinations = '["ftp://ann:secret@127.0.0.1/lists", "lists.csv"]'
    site.append("recsys.toml", ["[schedule]", f"export_to = {destinations}", "export_n = 1"])
    assert tasks.main("export") == 1
    message = capsys.readouterr().out
    assert "is not a file" in message and "secret" not in message
    assert 40 < len((site.folder / "lists.csv").read_text().splitlines()) <= 51


def test_hidden_items_follow_a_table(site, sqlite):
    execute(sqlite, "CREATE TABLE takedowns (id TEXT)", "INSERT INTO takedowns VALUES ('a'), ('b')")
    state = scheduled(site, hidden=EVERY_MINUTE, hidden_from=f"{sqlite}?table=takedowns")
    assert not state.failed
    execute(sqlite, "DELETE FROM takedowns WHERE id = 'a'")
    tasks.hidden(load())
    assert {item.id: item.hidden for item in history.items(load())} == {"a": False, "b": True}
