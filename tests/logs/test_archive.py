import json
from collections import Counter

import fsspec
import pytest

from recsys.analytics import history
from recsys.events.items import Item
from recsys.logs import archiving
from recsys.logs.archiving import ArchiveWriter, archive_now, to_table
from recsys.logs.feed import replay
from recsys.logs.inputs import ARTICLES, EVENTS
from recsys.settings import load
from tests.support.lists import TRACE, clicks


def replayed(source, **options):
    return [row for *_, decoded in replay(source, load(), **options) for row in decoded.rows]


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
