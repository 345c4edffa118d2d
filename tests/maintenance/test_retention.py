"""Trimming our own log behind the archive, and expiring the archive."""

import time
from collections import Counter
from unittest.mock import ANY

import pytest

from recsys.analytics import history
from recsys.analytics.joins.lists import by_value
from recsys.errors import LogError
from recsys.events.records import Event
from recsys.importing.events import import_events
from recsys.logs import own
from recsys.logs.archive import Archive
from recsys.logs.archiving import archive_now
from recsys.logs.expiry import expired
from recsys.logs.inputs import EVENTS
from recsys.logs.log import NO_STOP
from recsys.logs.own import OwnLog
from recsys.maintenance.rebuild import rebuild
from recsys.maintenance.retention import RetentionPass
from recsys.settings import load
from recsys.tables.sources import expand
from recsys.tables.table import ReadOptions
from tests.support.history import post, replayed
from tests.support.lists import clicks, scores

HOUR, DAY = 3600, 86400


def log_bytes(site):
    return sum(path.stat().st_size for path in site.home.glob("log/*/*.jsonl"))


def test_a_record_leaves_the_log_an_hour_after_the_archive_has_it(site, monkeypatch):
    monkeypatch.setattr(own, "SEGMENT_BYTES", 10)
    log, retain, now = OwnLog(site.home, "events"), RetentionPass(EVENTS, load()), time.time()
    post(site, clicks("a", 5))
    following = log.open("", 0)
    following.read(NO_STOP)
    retain(now)
    archive_now(EVENTS, load())
    post(site, clicks("b", 5))
    for later, first in [(2 * HOUR, 0), (3 * HOUR - 1, 0), (3 * HOUR, 5), (9 * HOUR, 5)]:
        retain(now + later)
        assert list(log.scan().values()) == [(first, 10)]
    assert following.read(NO_STOP).count == 5
    archive_now(EVENTS, load())
    retain(now + 10 * HOUR)
    retain(now + 11 * HOUR)
    assert log_bytes(site) == 0
    post(site, clicks("c", 5))
    assert following.read(NO_STOP).count == 5
    assert replayed() == [Event(**each) for item in "abc" for each in clicks(item, 5)]


def test_nothing_is_trimmed_behind_a_damaged_file(site):
    site.set(retention_log_minutes=0)
    post(site, clicks("a", 5))
    archive = archive_now(EVENTS, load())
    [[part]] = archive.parts().values()
    archive.files.pipe_file(part.path, b"PAR1\0" + archive.files.cat_file(part.path)[5:])
    with pytest.raises(LogError, match="has changed"):
        RetentionPass(EVENTS, load())()
    assert log_bytes(site) > 0


def test_a_killed_import_is_settled_before_its_records_are_trimmed(site, monkeypatch):

    site.set(retention_log_minutes=0)
    path = site.append("history.jsonl", clicks("a", 5))
    append = OwnLog.append

    def killed(log, lines):
        append(log, b"".join(lines.splitlines(keepends=True)[:3]))
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OwnLog, "append", killed)
        import_events(load(), expand(str(path)), ReadOptions())
    archive_now(EVENTS, load())
    RetentionPass(EVENTS, load())()
    assert log_bytes(site) == 0
    import_events(load(), expand(str(path)), ReadOptions())
    assert replayed() == [Event(**each) for each in clicks("a", 5)]


@pytest.mark.slow
def test_a_running_dataflow_trims_and_a_rebuild_loses_nothing(site):
    site.set(retention_log_minutes=0)
    post(site, [*clicks("a", 5), {"user": "lacks an item"}])
    post(site, [{"id": "a", "time": 1, "title": "Hat", "properties": {"price": 2}}], "articles")
    site.run_flow("all")
    assert log_bytes(site) == 0
    items, letters = history.items(load()), site.json("status")["dead_letters"]
    post(site, clicks("b", 2))
    flow = site.start_flow("all")
    archive_now(EVENTS, load())
    flow.wait_until(lambda: log_bytes(site) == 0)
    rebuild(load())
    assert scores(site.redis) == {"a": 5, "b": 2}
    read_again = [each | {"time": ANY} for each in letters]
    assert (history.items(load()), site.json("status")["dead_letters"]) == (items, read_again)
    assert items[0].properties == {"price": 2} and len(letters) == 1
    assert "hot" in site.json("verify")["checked"]


def test_old_exposures_and_events_expire_with_their_text_and_their_attributions(site):
    def events(days):
        made = {"user": "u", "item": f"{days} days old", "time": time.time() - days * DAY}
        return [made | {"action": "exposure"}, made]

    def texts():
        archive = Archive("events-raw", load())
        return sum(len(archive.load(part)) for each in archive.parts().values() for part in each)

    def attributions():
        archive = Archive("attribution-join", load())
        tables = [archive.load(part) for each in archive.parts().values() for part in each]
        return {item for table in tables for item in by_value(table, "item")["item"].to_pylist()}

    log = site.append("e.log", [*events(40), *events(10), *events(1)])
    site.run_flow("all", events=log)
    log.unlink()
    assert (texts(), len(attributions())) == (6, 3)
    hot = scores(site.redis)

    site.set(retention_exposure_days=7)
    RetentionPass(EVENTS, load())()
    assert (expired("events", load()), texts(), attributions()) == ((2, 0), 4, {"1 days old"})
    assert "hot" not in site.json("verify")["skipped"]

    site.set(retention_event_days=30)
    RetentionPass(EVENTS, load())()
    assert Counter(row.action for row in replayed()) == {"exposure": 1, "click": 2}
    assert (expired("events", load()), scores(site.redis)) == ((2, 1), hot)
    assert site.json("verify")["ok"]
    rebuild(load())
    assert scores(site.redis) == {"10 days old": 1, "1 days old": 1}
    assert "hot" not in site.json("verify")["skipped"]
