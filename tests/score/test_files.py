"""Saving and loading, and files that are not what was saved."""

import zlib

import numpy as np
import pytest

from recsys.score import Index
from tests.score.oracle import assert_same


@pytest.fixture(params=[int, str])
def name(request):
    return request.param


@pytest.fixture
def index(name, rng):
    index = Index(rng.standard_normal((600, 5)), [name(id) for id in range(600)], "dot")
    index.remove([name(id) for id in range(0, 600, 7)])
    return index


@pytest.fixture
def path(index, tmp_path):
    index.save(tmp_path / "items.index")
    return tmp_path / "items.index"


def test_a_loaded_index_answers_and_changes_like_the_original(index, path, name, rng):
    saved, loaded = path.read_bytes(), Index.load(str(path))
    queries, rows = rng.standard_normal((9, 5)), rng.standard_normal((700, 5))
    assert_same(loaded.search(queries, 50), index.search(queries, 50))
    for each in (index, loaded):
        each.upsert([name(id) for id in range(400, 1100)], rows)
    assert_same(loaded.search(queries, 50), index.search(queries, 50))
    assert path.read_bytes() == saved

    loaded.save(path)
    assert_same(Index.load(path).search(queries, 50), index.search(queries, 50))


def test_saving_over_a_loaded_file_leaves_its_readers_alone(index, path):
    loaded = Index.load(path)
    Index([]).save(path)
    assert_same(loaded.search(np.ones(5)), index.search(np.ones(5)))
    assert len(Index.load(path)) == 0
    assert list(path.parent.iterdir()) == [path]


def test_a_failed_save_leaves_nothing_behind(index, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(IsADirectoryError):
        index.save(tmp_path / "folder")
    assert list(tmp_path.iterdir()) == [tmp_path / "folder"]


def test_a_missing_file_or_folder_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="absent"):
        Index.load(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match="absent"):
        Index([]).save(tmp_path / "absent" / "index")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda saved: b"", "cut short"),
        (lambda saved: saved[:-1], "cut short"),
        (lambda saved: b"id,vector\n" * 20, "not an index file"),
        (lambda saved: saved[:8] + b"\x09" + saved[9:], "format version 9"),
        (lambda saved: saved[:100] + bytes(4) + saved[104:], "wrong checksum"),
    ],
)
def test_the_error_names_the_file_and_the_fault(path, damage, message):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(
        ValueError, match=rf"items\.index: {message}|items\.index: corrupt: {message}"
    ):
        Index.load(path)


def test_every_cut_and_every_changed_bit_is_refused(path, rng):
    saved = path.read_bytes()
    for at in [*range(80), *rng.integers(len(saved), size=150)]:
        changed = bytearray(saved)
        changed[at] ^= 1 << rng.integers(8)
        for content in (saved[:at], changed):
            path.write_bytes(content)
            with pytest.raises(ValueError, match=r"items\.index"):
                Index.load(path)


def test_damage_under_a_right_checksum_never_crashes(path, name, rng):
    body, loads = path.read_bytes()[:-4], 0
    header, tables = range(64), range(64 + 768 * (5 * 4 + 8), 64 + 768 * (5 * 4 + 8) + 300)
    words = [b"\xff\xff\xff\xff", b"\0\0\x80\x7f", b"\0\0\x80\xff", b"\xff\xff\x7f\x7f", bytes(4)]
    for trial in range(1200):
        changed = bytearray(body)
        for _ in range(rng.integers(1, 4)):
            at = rng.choice([header, tables, tables, range(len(body) - 4)][trial % 4]) // 4 * 4
            changed[at : at + 4] = [*words, rng.bytes(4)][rng.integers(6)]
        path.unlink()  # The last index may still have it mapped.
        path.write_bytes(changed + zlib.crc32(changed).to_bytes(4, "little"))
        try:
            loaded = Index.load(path)
            loaded.search(rng.standard_normal((5, loaded.dimensions)), 20, exclude=[name(1)])
            loaded.upsert([name(id) for id in range(300)], np.ones((300, loaded.dimensions)))
            loaded.search(np.ones(loaded.dimensions), 3)
        except ValueError:  # A panic is no Exception, so it fails the test.
            continue
        loads += 1
    assert 200 < loads < 1100
