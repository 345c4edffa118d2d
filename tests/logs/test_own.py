from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys.errors import LogError
from recsys.logs import own
from recsys.logs.log import NO_STOP
from recsys.logs.own import OwnLog


@pytest.fixture(autouse=True)
def small_segments(monkeypatch):
    monkeypatch.setattr(own, "SEGMENT_BYTES", 50)


def drain(reader, stop=NO_STOP):
    lines = []
    while chunk := reader.read(stop):
        assert chunk.end - chunk.start == chunk.count
        lines += chunk.lines
    return lines


def numbers(first, end):
    return [b"%d" % number for number in range(first, end)]


def test_records_are_addressed_by_number_across_segments(tmp_path):
    log = OwnLog(tmp_path, "events")
    assert log.scan() == {}
    assert [log.append(numbers(n, n + 10)) for n in range(0, 100, 10)] == list(range(10, 101, 10))
    assert len(log.segments()) > 3
    for start in range(101):
        assert drain(log.open("", start), 90) == numbers(start, 90)
    assert OwnLog(tmp_path, "events").end() == 100


def test_writers_at_once_each_learn_their_position(tmp_path):
    logs = [OwnLog(tmp_path, "events") for _ in range(3)]
    with ThreadPoolExecutor(6) as pool:
        ends = list(pool.map(lambda n: logs[n % 3].append([b"%d" % n]), range(150)))
    lines = drain(logs[0].open("", 0))
    assert [lines[end - 1] for end in ends] == numbers(0, 150)


def test_half_a_line_from_a_crash_is_never_read(tmp_path):
    log = OwnLog(tmp_path, "events")
    log.append([b"a"])
    with log.segment(0).open("ab") as file:
        file.write(b"hal")
    reader = log.open("", 0)
    assert drain(reader) == [b"a"]
    assert OwnLog(tmp_path, "events").append([b"b"]) == 2
    assert drain(reader) == [b"b"]


@pytest.mark.parametrize("replacement", [b"", b"longer"])
def test_a_rewrite_moves_no_reader_and_no_writer(tmp_path, replacement):
    log, writer = OwnLog(tmp_path, "events"), OwnLog(tmp_path, "events")
    for n in range(0, 30, 5):
        writer.append([b"xxxx" + line for line in numbers(n, n + 5)])
    reader = log.open("", 0)
    drain(reader, 13)
    for old, new in [(b"xxxx", b"y"), (b"y", replacement)]:
        log.rewrite(lambda _, content, old=old, new=new: content.replace(old, new))
    assert writer.append([replacement + b"30"]) == 31
    assert drain(reader) == [replacement + line for line in numbers(13, 31)]


def test_a_later_format_is_refused(tmp_path):
    log = OwnLog(tmp_path, "events")
    log.append([b"a"])
    (log.folder / "meta.json").write_text('{"version": 3, "id": "x"}')
    with pytest.raises(LogError, match="format 3"):
        log.scan()
