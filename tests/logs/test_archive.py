import json
import threading
from collections import Counter

import fsspec
import pyarrow.parquet as pq
import pytest
from fsspec.implementations.local import LocalFileOpener

from recsys.analytics import history
from recsys.errors import LogError
from recsys.events.items import Item
from recsys.logs import archiving
from recsys.logs.archive_check import mend
from recsys.logs.archive_tables import to_table
from recsys.logs.archiving import ArchiveWriter, archive_now
from recsys.logs.feed import replay
from recsys.logs.inputs import ARTICLES, EVENTS
from recsys.settings import load
from tests.support.history import replayed
from tests.support.lists import TRACE, clicks, scores


@pytest.mark.parametrize("remote", [False, True])
def test_the_archive_gives_back_what_a_deleted_log_held(site, remote):
    exposure = json.loads(TRACE)
    exposure["param"] |= {"action": "exposure", "articleId": "[1, 2, 3]"}
    events = site.append("e.log", [TRACE, "bad", *[exposure] * 2500, {"user": 1, "item": 2}])
    articles = site.append("a.log", ["18,1", {"id": 2, "tags": [], "hidden": True}])
    site.set(events=events, articles=articles, archive=f"memory://{site.home}" if remote else None)
    before = replayed(EVENTS), replayed(ARTICLES)
    archive_now(EVENTS, load())
    archive_now(ARTICLES, load())
    events.unlink()
    articles.unlink()
    assert (replayed(EVENTS), replayed(ARTICLES)) == before
    assert len(before[0]) == len(history.events(load())) == 7502
    assert bool(fsspec.filesystem("memory").find(str(site.home))) == remote


def test_small_files_are_merged(site):
    site.set(events="e.log")
    for first in range(40):
        site.append("e.log", clicks("a", 1, first))
        archive = archive_now(EVENTS, load())
    (parts,) = archive.listing().values()
    assert len(parts) <= archiving.MERGE_FILES
    assert sorted(history.events(load()).select("time").fetchall()) == [
        (1.7e9 + n,) for n in range(40)
    ]


def test_a_file_is_read_by_the_calling_thread_alone(site, monkeypatch):
    """A thread of Arrow's that still holds Python's bytes at exit aborts the process."""
    site.set(events=site.append("e.log", clicks("a", 3)))
    archive = archive_now(EVENTS, load())
    ((part,),) = archive.parts().values()
    readers, read = set(), LocalFileOpener.read

    def noting_read(file, *arguments):
        readers.add(threading.get_ident())
        return read(file, *arguments)

    monkeypatch.setattr(LocalFileOpener, "read", noting_read)
    assert len(archive.load(part)) == 3
    assert readers == {threading.get_ident()}


def test_two_writers_archive_each_record_once(site):
    site.set(events=site.append("e.log", clicks("a", 5)))
    slow = ArchiveWriter(EVENTS, load())
    archive_now(EVENTS, load())
    site.append("e.log", clicks("a", 5, 5))
    for partition, chunk, decoded in replay(EVENTS, load()):
        slow.add(partition, chunk.start, chunk.end, [to_table(EVENTS.record, decoded)])
    slow.flush()
    assert len(history.records(EVENTS, load())) == 10


def test_history_counts_an_id_once_within_its_retention(site):
    times = [0, 0, 3600, 3 * 86400]
    repeats = [{"user": 1, "item": "a", "id": "x", "time": 1.7e9 + t} for t in times]
    site.set(events=site.append("e.log", [*repeats, *clicks("b", 1) * 2]))
    assert Counter(history.events(load()).select("item").fetchall()) == {("a",): 2, ("b",): 2}


def test_history_merges_an_items_edits_in_time_order(site):
    edits = [
        {"id": 1, "time": 9, "title": "New"},
        {"id": 1, "time": 5, "title": "Old", "tags": ["t"]},
    ]
    site.set(articles=site.append("a.log", edits))
    assert history.items(load()) == [Item("1", 5, "New", tags=("t",))]
    assert len(history.events(load())) == 0


def foreign(item, count):
    return [{"who": n, "what": item, "time": f"2024-01-31 12:00:{n % 60:02}"} for n in range(count)]


FIELDS = {"fields_user": "who", "fields_item": "what"}


@pytest.mark.parametrize("with_text", [True, False])
def test_a_rebuild_decodes_the_archive_again_once_the_fields_are_right(site, with_text):
    log = site.append("e.log", foreign("a", 300))
    site.set(events=log)
    archive = archive_now(EVENTS, load())
    assert len(history.events(load())) == 0
    if with_text:
        log.unlink()
    else:  # As format 1 left it, so the text must come from the log.
        [[part]] = archive.parts().values()
        archive.files.rm_file(archive.raw_part(part).path)
        pq.write_table(archive.load(part).replace_schema_metadata(None), part.path)
    site.set(**FIELDS)
    assert len(replayed(EVENTS)) == 300
    site.recsys("rebuild")
    assert scores(site.redis) == {"a": 300}
    assert len(history.events(load())) == 300


def test_new_settings_apply_to_old_records_unless_they_reject_them(site):
    request = '1.2.3.4 - - [31/Jan/2024:12:00:00 +0000] "GET /item/7 HTTP/1.1" 200 5'
    log = site.append("e.log", [*foreign("a", 1), request, "bad"])
    site.set(events=log, analytics_item_url=r"^/article/(\d+)", **FIELDS)
    archive_now(EVENTS, load())
    log.unlink()

    def archived(**settings):
        site.set(**settings)
        mend(EVENTS, load())
        found = [decoded for *_, decoded in replay(EVENTS, load())]
        assert [each.text for decoded in found for each in decoded.rejects] == ["bad"]
        return {item: time - 1706702400 for _, item, time, *_ in history.events(load()).fetchall()}

    assert archived() == {"a": 0}
    assert archived(timezone="Europe/Paris") == {"a": -3600}
    assert archived(analytics_item_url=r"^/item/(\d+)") == {"a": -3600, "7": 0}
    assert archived(fields_user="visitor", analytics_item_url=None) == {"a": -3600, "7": 0}


def test_new_settings_do_not_accept_a_record_that_came_too_early(site, monkeypatch):
    monday, day = 1.7e9, 86400
    site.set(events=site.append("e.log", [{"user": 1, "item": 2, "time": monday + 4 * day}]))
    with monkeypatch.context() as then:
        then.setattr("time.time", lambda: monday)
        archive_now(EVENTS, load())
    (site.folder / "e.log").write_text("")
    site.set(timezone="Europe/Paris")
    mend(EVENTS, load())
    assert len(history.events(load())) == 0


def test_a_later_format_is_refused(site, monkeypatch):
    site.set(events=site.append("e.log", clicks("a", 1)))
    with monkeypatch.context() as patch:
        patch.setattr("recsys.logs.archive.FORMAT_VERSION", 3)
        archive_now(EVENTS, load())
    (site.folder / "e.log").unlink()
    with pytest.raises(LogError, match="format 3"):
        replayed(EVENTS)
