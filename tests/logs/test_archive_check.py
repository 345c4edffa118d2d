"""Each way of damaging the archive is found, and a rebuild mends what the logs still hold."""

import os
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from recsys.analytics import history
from recsys.errors import LogError
from recsys.logs.archive_check import mend, problems
from recsys.logs.archiving import archive_now
from recsys.logs.inputs import EVENTS
from recsys.logs.own import OwnLog
from recsys.maintenance.retention import RetentionPass
from recsys.settings import load
from tests.support.lists import clicks


def flip_a_bit(paths):
    content = bytearray(paths[1].read_bytes())
    content[40] ^= 1
    paths[1].write_bytes(content)


def with_other_items(path):
    table = pq.read_table(path, partitioning=None)
    return table.set_column(1, "item", pa.array(["other"] * len(table)))


DAMAGE = {
    "the first file is missing": lambda paths: paths[0].unlink(),
    "a middle file is missing": lambda paths: paths[1].unlink(),
    "truncated": lambda paths: os.truncate(paths[1], 100),
    "emptied": lambda paths: os.truncate(paths[2], 0),
    "a flipped bit": flip_a_bit,
    "replaced by its neighbour": lambda paths: paths[1].write_bytes(paths[0].read_bytes()),
}
ALTERED = {
    "altered": lambda paths: pq.write_table(with_other_items(paths[1]), paths[1]),
    "altered, without its notes": lambda paths: pq.write_table(
        with_other_items(paths[1]).replace_schema_metadata(None), paths[1]
    ),
}


def three_files(site, log):
    site.set(retention_log_minutes=0)
    for item in "abc":
        if log == "file":
            site.set(events=site.append("e.log", clicks(item, 5)))
        else:
            OwnLog(site.home, "events").append(map(msgspec.json.encode, clicks(item, 5)))
        archive = archive_now(EVENTS, load())
    if log == "trimmed":
        RetentionPass(EVENTS, load())()
    assert problems(load()) == (3, [])
    return [Path(part.path) for parts in archive.parts().values() for part in parts]


@pytest.mark.parametrize("log", ["file", "own", "trimmed"])
@pytest.mark.parametrize("damage", DAMAGE | ALTERED)
def test_damage_is_found(site, log, damage):
    (DAMAGE | ALTERED)[damage](three_files(site, log))
    assert len(problems(load())[1]) == 1
    if damage in DAMAGE and log == "trimmed":
        with pytest.raises(LogError, match="from a backup"):
            mend(EVENTS, load())
    elif damage in DAMAGE:
        mend(EVENTS, load())
        assert (problems(load()), len(history.events(load()))) == ((3, []), 15)


def test_a_missing_last_file_is_found_once_the_log_is_trimmed(site):
    three_files(site, "trimmed")[2].unlink()
    assert "from offset 10 are in no log" in problems(load())[1][0][1]


def test_missing_text_is_found(site):
    Path(str(three_files(site, "file")[1]).replace("/events/", "/events-raw/")).unlink()
    assert "is missing" in problems(load())[1][0][1]


def test_rows_that_were_decoded_under_a_wrong_setting_are_found(site):
    site.set(events=site.append("e.log", [{"who": 1, "item": 2}]))
    archive_now(EVENTS, load())
    site.set(timezone="Asia/Tokyo")
    assert problems(load()) == (1, [])
    site.set(fields_user="who")
    assert "run `recsys rebuild`" in problems(load())[1][0][1]
