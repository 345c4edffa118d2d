import signal

import psutil
import pytest

from tests.support.processes import wait_until


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    """The demo's temporary folder. Every process that it starts inherits the variable."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def processes_using(scratch):
    """A Redis server overwrites its environment, but works in the folder."""
    return [
        process
        for process in psutil.process_iter(["environ", "cwd"])
        if process != psutil.Process()
        and (
            (process.info["environ"] or {}).get("TMPDIR") == str(scratch)
            or (process.info["cwd"] or "").startswith(str(scratch))
        )
    ]


def test_three_clicks_change_the_list_and_nothing_is_left_behind(site, scratch):
    site.set(events="the-users-own.log")
    tour = site.json("demo")

    def on_topic(stories):
        return sum(story["topic"] == tour["topic"] for story in stories)

    assert on_topic(tour["before"]) == 0 and on_topic(tour["after"]) >= 2
    assert sum(story["topic"] in tour["favourites"] for story in tour["before"]) >= 4
    counts = [story["score"] for story in tour["hot"]]
    assert counts == sorted(counts, reverse=True) and counts[-1] > 100
    assert site.redis.dbsize() == 0 and not [*site.folder.iterdir(), *scratch.iterdir()]
    wait_until(lambda: not processes_using(scratch), "its processes to end", timeout=2)


def test_a_demo_that_is_stopped_leaves_nothing_behind(site, scratch):
    demo = site.start("demo")
    demo.wait_until(lambda: "Streaming" in demo.output)
    assert len(processes_using(scratch)) >= 3
    demo.send_signal(signal.SIGTERM)
    demo.wait(30)
    assert "Traceback" not in demo.output and not list(scratch.iterdir())
    wait_until(lambda: not processes_using(scratch), "its processes to end", timeout=2)
