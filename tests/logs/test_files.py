"""Log files as they live. What is read must be what was written, each line once."""

import gzip
import itertools
import json
import os
import shutil
from contextlib import closing

import pytest
from hypothesis import given, note, settings
from hypothesis import strategies as st

from recsys.events.chunks import MAX_LINE_BYTES
from recsys.logs.feed import replay
from recsys.logs.files import FileLog
from recsys.logs.inputs import ARTICLES, EVENTS, PAYMENTS
from recsys.logs.log import NO_STOP
from recsys.settings import Settings
from tests.support.history import replayed


class Tail:
    """Reads as a job does: cursors last, while the log and its readers end with each restart."""

    def __init__(self, folder, pattern="app.log", follow=True):
        self.folder, self.path = folder, folder / "app.log"
        self._arguments = "events", str(folder / pattern), folder / "home", follow
        self.cursors, self.readers, self.lines, self.written = {}, {}, [], []
        self._numbers = itertools.count()
        self.log = FileLog(*self._arguments)

    def write(self, count, name="app.log"):
        lines = [b'{"n": %d}' % next(self._numbers) for _ in range(count)]
        self.written += lines
        self.add(b"".join(line + b"\n" for line in lines), name)

    def add(self, data, name="app.log"):
        with (self.folder / name).open("ab") as file:
            file.write(data)

    def read(self, scan=True):
        for partition in self.log.scan() if scan else list(self.readers):
            if partition not in self.readers:
                self.readers[partition] = self.log.open(partition, self.cursors.get(partition, 0))
            while chunk := self.readers[partition].read(NO_STOP):
                assert chunk.start == self.cursors.get(partition, 0)
                self.cursors[partition] = chunk.end
                self.lines += filter(None, chunk.lines)
        return self.lines

    def restart(self):
        self.close()
        self.readers, self.log = {}, FileLog(*self._arguments)

    def close(self):
        for reader in self.readers.values():
            reader.close()
        self.log.close()

    def check(self):
        assert sorted(self.read()) == sorted(self.written)
        assert self.log.problem is None


@pytest.fixture
def tail(tmp_path):
    with closing(Tail(tmp_path)) as tail:
        yield tail


def pack(path):
    with gzip.open(f"{path}.gz", "wb") as file:
        file.write(path.read_bytes())
    shutil.copystat(path, f"{path}.gz")
    path.unlink()


def test_a_half_written_line_waits_for_its_end(tail):
    tail.add(b'{"a": 1}\n{"b":')
    assert tail.read() == [b'{"a": 1}']
    tail.add(b" 2}")
    assert tail.read() == [b'{"a": 1}', b'{"b": 2}']
    tail.add(b"\n18,138")
    assert len(tail.read()) == 2
    tail.add(b"91\n")
    assert tail.read()[2:] == [b"18,13891"]


def test_a_run_that_ends_takes_a_last_line_without_a_newline(tmp_path):
    with closing(Tail(tmp_path, follow=False)) as tail:
        tail.add(b"18,1\n18,2")
        assert tail.read() == [b"18,1", b"18,2"]


def test_an_overlong_line_is_cut_short_and_the_rest_is_read(tail):
    tail.add(b"first\n{" + b"x" * 5 * MAX_LINE_BYTES + b"\nlast\n")
    first, long, last = tail.read()
    assert (first, last) == (b"first", b"last")
    assert MAX_LINE_BYTES < len(long) < 4 * MAX_LINE_BYTES
    tail.restart()
    tail.add(b"more\n")
    assert tail.read()[3:] == [b"more"]


def test_files_with_the_same_lines_each_count(tmp_path):
    with closing(Tail(tmp_path, "*.log")) as tail:
        for name in ("a.log", "b.log"):
            tail.add(b"same\n", name)
            tail.read()
        assert tail.read() == [b"same", b"same"]


def test_a_rotated_file_and_its_successor_each_count_even_with_the_same_lines(tail):
    tail.add(b"same\n")
    os.utime(tail.path, (2e9, 1e9))
    tail.read()
    tail.path.rename(tail.folder / "app.log.1")
    tail.add(b"same\n")
    assert tail.read() == [b"same", b"same"]


def test_a_file_replaced_by_other_lines_is_new_even_with_the_same_first_line(tail):
    tail.add(b"same\nold\n")
    tail.read()
    tail.path.write_bytes(b"same\nnew\nnewer\n")
    tail.read(scan=False)
    assert tail.read() == [b"same", b"old", b"same", b"new", b"newer"]


def test_a_file_edited_where_it_was_read_is_refused(tail):
    tail.write(1000)
    tail.read()
    tail.path.write_bytes(tail.path.read_bytes().replace(b'{"n": 900}\n', b""))
    tail.write(5)
    assert len(tail.read()) == 1000
    assert "was changed or cut" in str(tail.log.problem)


def test_rotated_files_from_before_the_first_run_need_a_glob(tmp_path):
    (tmp_path / "app.log.1").write_bytes(b"old\n")
    os.utime(tmp_path / "app.log.1", (1e9, 1e9))
    (tmp_path / "app.log").write_bytes(b"new\n")
    with closing(Tail(tmp_path)) as named, closing(Tail(tmp_path, "app.log*")) as globbed:
        assert named.read() == [b"new"]
        assert sorted(globbed.read()) == [b"new", b"old"]


def test_a_cut_gzip_file_is_reported(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"line\n" * 100)[:-9])
    with closing(Tail(tmp_path, "a.gz")) as tail:
        assert tail.read() == []
        assert "cannot be read" in str(tail.log.problem)


def test_a_line_keeps_its_time_of_first_receipt(tail, monkeypatch):
    def receipts(now):
        monkeypatch.setattr("recsys.logs.known_files.time.time", lambda: now)
        tail.restart()
        (partition,) = tail.log.scan()
        with closing(tail.log.open(partition, 0)) as reader:
            return reader.read(NO_STOP).receipts

    tail.write(2)
    assert receipts(100.0) == [100, 100]
    tail.write(1)
    assert receipts(200.0) == receipts(90_000.0) == [100, 100, 200]
    tail.write(1)
    assert receipts(150.0) == [100, 100, 200, 150]  # The clock had been fast.


def test_a_takedown_holds_whichever_clock_is_fast(tmp_path, monkeypatch):
    path, monday, week = tmp_path / "items.log", 1.7e9, 7 * 86400
    site = Settings(home=tmp_path / "home", articles=str(path))

    def hidden_after(now, **edit):
        monkeypatch.setattr("time.time", lambda: now)
        with path.open("a") as file:
            file.write(json.dumps({"id": "a", **edit}) + "\n")
        edits = replayed(ARTICLES, site)
        return sorted(edits, key=lambda edit: edit.time)[-1].hidden

    assert not hidden_after(monday, hidden=False)
    assert hidden_after(monday + 5, hidden=True, time=monday + week)
    assert not hidden_after(monday + week, hidden=False)
    assert hidden_after(monday + 10, hidden=True)


@pytest.mark.parametrize("source", [EVENTS, PAYMENTS], ids=lambda each: each.name)
def test_a_line_that_came_too_early_is_rejected_by_every_replay(tmp_path, monkeypatch, source):
    path, monday, day = tmp_path / "app.log", 1.7e9, 86400
    site = Settings(home=tmp_path / "home", **{source.name: str(path)})

    def append_and_replay(dated, now):
        monkeypatch.setattr("time.time", lambda: now)
        with path.open("a") as file:
            file.write(f'{{"user":1,"item":1,"id":1,"order_id":1,"amount":1,"time":{dated}}}\n')
        ((_, _, decoded),) = replay(source, site)
        return len(decoded.rows), [each.offset for each in decoded.rejects]

    assert append_and_replay(monday + 4 * day, now=monday) == (0, [0])
    assert append_and_replay(monday + 4 * day, now=monday + 5 * day) == (1, [0])


STEPS = ["write", "write a lot", "read", "poll", "restart", "rename", "copy", "pack", "replace"]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(STEPS), max_size=25), st.sampled_from(["app.log", "app.log*"]))
def test_every_line_is_read_once_whatever_rotation_does(tmp_path_factory, steps, pattern):
    note(f"{pattern}: {steps}")
    with closing(Tail(tmp_path_factory.mktemp("logs"), pattern)) as tail:
        tail.write(1)
        tail.read()
        for number, step in enumerate(steps):
            rotated = tail.folder / f"app.log.{number}"
            match step:
                case "write" | "write a lot":
                    tail.write(2 if step == "write" else 500)
                case "read" | "poll":
                    tail.read(scan=step == "read")
                case "restart":
                    tail.restart()
                case "rename":
                    tail.path.rename(rotated)
                    tail.write(1, rotated.name)  # The writer has not reopened its file yet.
                    tail.path.touch()
                case "copy":
                    shutil.copy(tail.path, rotated)
                    tail.read()
                    tail.path.write_bytes(b"")
                case "pack":
                    for path in tail.folder.glob("app.log.*[0-9]"):
                        pack(path)
                case "replace":
                    shutil.copy(tail.path, tail.folder / "new")
                    tail.write(1, "new")
                    (tail.folder / "new").replace(tail.path)
        tail.check()


@pytest.mark.parametrize(("count", "line"), [(1000, 0), (1000, 5), (10, 5), (10, 8)])
def test_no_line_counts_twice_after_one_is_taken_out_near_the_start(tail, count, line):
    tail.write(count)
    tail.read()
    tail.path.write_bytes(tail.path.read_bytes().replace(b'{"n": %d}\n' % line, b""))
    tail.write(5)
    tail.restart()
    assert len(tail.read()) == count
    assert "was changed or cut" in str(tail.log.problem)


def test_a_backlog_of_many_blocks_is_read_whole_and_in_order(tail):
    lines = [b"%d %s" % (number, b"x" * (number**2 % 9000)) for number in range(1200)]
    tail.add(b"\n".join(lines) + b"\n")
    assert tail.read() == lines
