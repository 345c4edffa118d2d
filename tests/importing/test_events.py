"""Each row lands once, however often and in whatever version its source is imported."""

import json
import random
from collections import Counter

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys.importing.events import import_events
from recsys.importing.fingerprint import fingerprints
from recsys.logs.own import OwnLog
from recsys.settings import Settings
from recsys.tables.sources import expand
from recsys.tables.table import ReadOptions
from tests.support.databases import execute


def run(folder, source):
    return import_events(Settings(home=folder / "home"), expand(str(source)), ReadOptions())


def added(folder, rows, name="clicks.csv"):
    lines = [("user", "item", "time")[: len(rows[0])], *rows]
    (folder / name).write_text("".join(",".join(map(str, line)) + "\n" for line in lines))
    return run(folder, folder / name).added


def logged(folder):
    log = OwnLog(folder / "home", "events")
    lines = b"".join(log.segment(first).read_bytes() for first in log.segments()).splitlines()
    return [(e["user"], e["item"], int(e["time"])) for e in map(json.loads, lines)]


@pytest.fixture
def small_pieces(monkeypatch):
    """So that a few rows make many blocks, runs, buckets and chunks."""
    monkeypatch.setattr("recsys.tables.text.MAX_LINE_BYTES", 60)
    monkeypatch.setattr("recsys.importing.spool.RUN_ROWS", 12)
    monkeypatch.setattr("recsys.importing.spool.PIECE_ROWS", 3)
    monkeypatch.setattr("recsys.importing.versions._BUCKET_ROWS", 10)
    monkeypatch.setattr("os.fsync", lambda _: None)


def clicks(count, seed=0):
    pick = random.Random(seed).choice
    return [(pick("abc"), pick("xyz"), pick([999_999_999, 10**9, 5])) for _ in range(count)]


def test_rows_land_in_the_order_of_their_times_and_then_of_the_file(tmp_path, small_pieces):
    rows = clicks(300)
    assert added(tmp_path, rows) == 300
    assert logged(tmp_path) == sorted(rows, key=lambda row: row[2])


@pytest.mark.parametrize("width", [2, 3], ids=["timeless", "timed"])
@pytest.mark.parametrize("seed", range(4))
def test_longer_versions_add_only_their_new_rows(tmp_path, small_pieces, width, seed):
    rows = []
    for version in range(4):
        new = [row[:width] for row in clicks(1 + 20 * ((seed + version) % 3), seed * 9 + version)]
        rows += new
        random.Random(version).shuffle(rows)
        assert added(tmp_path, rows) == len(new)
        assert added(tmp_path, rows) == 0
    assert Counter(row[:width] for row in logged(tmp_path)) == Counter(rows)


@pytest.mark.parametrize("width", [2, 3], ids=["timeless", "timed"])
def test_a_version_is_known_under_another_name(tmp_path, width):
    rows = [(f"u{n}", "x", n)[:width] for n in range(30)]
    assert added(tmp_path, rows[:10], "monday.csv") == 10
    assert added(tmp_path, rows[:20], "tuesday.csv") == 10
    assert added(tmp_path, rows, "wednesday.csv") == 10
    assert added(tmp_path, rows, "copy.csv") == 0


def test_exports_of_a_sliding_window_add_only_their_new_rows(tmp_path):
    rows = [("u", "x", n) for n in range(40)]
    assert added(tmp_path, rows[:10]) == 10
    assert added(tmp_path, rows[9:20]) == 10
    assert added(tmp_path, rows[11:25][::-1], "newest-first.csv") == 5


def test_other_files_count_the_rows_that_they_happen_to_share(tmp_path):
    assert added(tmp_path, [("a", "x", 1), ("b", "x", 2), ("c", "x", 3)], "1.csv") == 3
    assert added(tmp_path, [("c", "x", 3), ("d", "x", 4), ("e", "x", 5)], "2.csv") == 3
    assert added(tmp_path, [("a", "x"), ("b", "x"), ("c", "x")], "3.csv") == 3
    assert added(tmp_path, [("a", "x"), ("b", "x"), ("d", "x")], "4.csv") == 3
    assert added(tmp_path, [("a", "x"), ("e", "x"), ("f", "x")], "4.csv") == 3


def test_a_growing_sql_table_adds_only_its_new_rows(tmp_path, database):
    execute(database, "CREATE TABLE clicks (user_id INT, item_id INT)")
    for _ in range(2):
        execute(database, "INSERT INTO clicks VALUES (1, 1), (1, 1), (2, 1)")
        assert [run(tmp_path, database).added for _ in range(2)] == [3, 0]


@pytest.mark.parametrize("share", [0, 0.5, 1])
@pytest.mark.parametrize("chunk", [0, 2])
def test_an_append_cut_short_is_finished(tmp_path, small_pieces, monkeypatch, chunk, share):
    rows, append, calls = clicks(100), OwnLog.append, iter(range(100))

    def crash(log, lines):
        if next(calls) != chunk:
            return append(log, lines)
        append(log, b"")
        with log.segment(0).open("ab") as file:
            file.write(lines[: int(len(lines) * share)])
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(OwnLog, "append", crash)
        added(tmp_path, rows)
    OwnLog(tmp_path / "home", "events").append([b'{"user":"posted","item":"x","time":7}'])
    added(tmp_path, rows)
    assert Counter(logged(tmp_path)) == Counter([*rows, ("posted", "x", 7)])


def test_a_source_that_fails_late_adds_nothing_and_stops_no_other(tmp_path, small_pieces):
    (tmp_path / "1.csv").write_text("user,item,time\n" + "a,x,1/1/2020\n" * 50 + "a,x,1/2/2020")
    (tmp_path / "2.csv").write_text("user,item,time\nb,y,5")
    report = run(tmp_path, tmp_path / "*.csv")
    assert report.failed
    assert "--dates" in report.sources[0].error
    assert logged(tmp_path) == [("b", "y", 5)]


TEXTS = st.none() | st.text("ab\0", max_size=3)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(TEXTS, TEXTS, st.sampled_from([None, 0.0, 1.0])), min_size=1))
def test_a_fingerprint_depends_on_the_row_and_on_nothing_else(rows):
    def of(rows):
        kinds = (pa.string(), pa.string(), pa.float64())
        columns = map(pa.array, zip(*rows, strict=True), kinds)
        return fingerprints(pa.record_batch(list(columns), list("abc"))).tolist()

    assert of(rows) == [of([row])[0] for row in rows]
    assert len(set(of(rows))) == len(set(rows))


def test_fingerprints_keep_the_values_that_ledgers_hold():
    batch = pa.record_batch({"user": ["007"], "time": [1.5]})
    assert fingerprints(batch).tolist() == [-3877392058516991583]
