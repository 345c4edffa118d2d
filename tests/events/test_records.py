"""One path from a written record to an event, and records that can gain a field."""

import json
from datetime import UTC, datetime

import pytest

from recsys.analytics import history
from recsys.errors import InputError
from recsys.events.chunks import Chunk
from recsys.events.decoding import decode_events
from recsys.events.forms import parse_event
from recsys.logs import archiving
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import EVENTS
from recsys.settings import Settings, load
from tests.support.history import replayed
from tests.support.lists import clicks
from tests.tables.reading import events

MOMENT = datetime(2024, 1, 31, 21, 4, tzinfo=UTC).timestamp()


def imported_times(folder, key, times):
    path = folder / f"{key}.jsonl"
    path.write_text("".join(json.dumps({key: 1, "item": 2, "time": t}) + "\n" for t in times))
    read, faults = events(path)
    assert not faults
    return [event.time for event in read]


@pytest.mark.parametrize(
    "written",
    [
        *(int(MOMENT) * 1000**n for n in range(4)),
        *(f"{MOMENT:.0f}000000", "31.01.2024 21:04", "1/31/24 9:04 PM", "20240131210400"),
    ],
)
def test_logs_posts_and_imports_read_a_time_alike(tmp_path, written):
    record = {"user": 1, "item": 2, "time": written}
    chunk = Chunk(0, 1, json.dumps(record).encode() + b"\n", lambda: [0])
    assert decode_events(chunk, Settings()).rows.time.tolist() == [MOMENT]
    assert parse_event(record, UTC, MOMENT)[0].time == MOMENT
    for key in ("user", "userId"):
        assert imported_times(tmp_path, key, [written]) == [MOMENT]


def test_only_an_import_can_settle_day_and_month_from_other_rows(tmp_path):
    with pytest.raises(InputError, match="day or its month first"):
        parse_event({"user": 1, "item": 2, "time": "1/2/2024"}, UTC, MOMENT)
    for key in ("user", "userId"):
        first, _ = imported_times(tmp_path, key, ["1/2/2024", "31/1/2024"])
        assert first == datetime(2024, 2, 1, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("remote", [False, True])
def test_an_archive_from_before_a_column_opens_and_merges(site, monkeypatch, tmp_path, remote):
    site.set(events=site.append("e.log", clicks("old", 2)))
    site.set(archive=f"memory://{tmp_path.name}" if remote else None)
    archive = archive_now(EVENTS, load())
    [(partition, [part])] = archive.parts().items()
    archive.store(partition, part.start, part.end, archive.load(part).drop_columns("variant"))

    def variants():
        return history.events(load()).select("variant").order("variant").fetchall()

    assert variants() == [(None,)] * 2
    site.append("e.log", clicks("new", 1, variant="B"))
    assert variants() == [("B",), (None,), (None,)]
    monkeypatch.setattr(archiving, "MERGE_FILES", 2)
    site.append("e.log", clicks("new", 1, variant="C"))
    assert variants() == [("B",), ("C",), (None,), (None,)]
    assert len(archive.parts()[partition]) == 1
    site.set(events=None)
    assert [event.variant for event in replayed()] == [None, None, "B", "C"]
