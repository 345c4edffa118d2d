"""Deleting the segments of our own log that the archive has held for `retention.log_minutes`.

`archived.json` beside the segments lists how far the archive had come at recent times.
"""

import msgspec

from recsys.errors import LogError
from recsys.files import write_atomically
from recsys.logs.archive import Archive, has_checksum
from recsys.logs.log import reach
from recsys.logs.own import OwnLog

_MARKS = "archived.json"


def has_run(log: OwnLog) -> bool:
    return (log.folder / _MARKS).exists()


def due(log: OwnLog, archive: Archive, cutoff: float, now: float) -> int:
    """Record how far the archive has come, and return how far it had come at `cutoff`."""
    path, archived = log.folder / _MARKS, _archived(log, archive)
    marks = msgspec.json.decode(path.read_bytes()) if path.exists() else []
    if not marks or marks[-1][1] != archived:
        older = [mark for mark in marks if mark[0] <= cutoff]
        marks = [*older[-1:], *(mark for mark in marks if mark[0] > cutoff), (now, archived)]
        write_atomically(path, msgspec.json.encode(marks))
    return min(archived, max((number for time, number in marks if time <= cutoff), default=0))


def _archived(log: OwnLog, archive: Archive) -> int:
    """The number of the log's first record that the archive lacks."""
    number = 0
    for partition, extent in sorted(log.scan().items(), key=lambda each: each[1]):
        parts = archive.parts(partition).get(partition, ())
        number = min(reach((part[:2] for part in parts), extent.first), extent.end)
        if number < extent.end:
            break
    return number


def trim(log: OwnLog, archive: Archive, number: int) -> None:
    """Delete the segments below this record, once the files that hold them prove to be sound."""
    if log.segments()[-1] < number:
        log.roll()  # Or a quiet site's last segment would stay for months.
    segments = log.segments()
    number = max(first for first in segments if first <= number)
    for partition, extent in log.scan().items():
        for part in archive.locked_parts(partition, extent.first, min(extent.end, number)):
            if damage := archive.damage(part):
                raise LogError(f"{damage}; `recsys rebuild` writes it again from the log")
            if not has_checksum(archive.notes(part)):
                archive.store(partition, part.start, part.end, archive.load(part))
    log.trim(number)
