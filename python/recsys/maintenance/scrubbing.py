"""Removing erased users' ids from our own log and the archive. No offset moves.

The control log decides what changes. `users` says where to look: None is anywhere, for anyone.
"""

import hashlib
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.arrays import digests
from recsys.analytics.summaries.erased import text_digests
from recsys.events.chunks import Chunk, possible_ids
from recsys.events.decoding import decode_lines
from recsys.files import private_folder, remove_temporary_files, write_atomically
from recsys.logs.archive import Archive, Part
from recsys.logs.archive_tables import rowless_texts, without_erased
from recsys.logs.control import ControlLog
from recsys.logs.own import OwnLog
from recsys.settings import Settings

Users = Collection[str] | None
#: For more users than this, decoding a segment is faster than searching it for each.
_MOST_SEARCHED = 10


class _Line(msgspec.Struct, gc=False):
    user: str | int = ""
    time: float = 0


_LINE = msgspec.json.Decoder(_Line)


def scrub_own_log(settings: Settings, control: ControlLog, users: Users) -> None:
    log, needles = OwnLog(settings.home, "events"), _needles(users)

    def change(first: int, content: bytes) -> bytes:
        if needles is not None and not any(each in content for each in needles):
            return content
        lines = content.split(b"\n")[:-1]
        partition, places = log.partition_at(first) or "", list(range(len(lines)))
        if needles is not None:
            places = sorted({i for each in needles for i, line in enumerate(lines) if each in line})
        suspects = [lines[place] for place in places]
        events, failed = decode_lines(Chunk(0, 0, suspects, list), _LINE) if suspects else ([], [])
        erased = control.erased(str(event.user) for event in events)
        for place, event in zip(np.delete(places, failed).tolist(), events, strict=True):
            if (user := str(event.user)) in erased:
                name = control.name(user, partition, first + place, event.time)
                if name != user:
                    lines[place] = msgspec.json.encode(
                        msgspec.json.decode(lines[place]) | {"user": name}
                    )
        for index in failed:
            if control.erased(possible_ids(suspects[index].decode(errors="replace"))):
                lines[places[index]] = b"{}"
        return b"\n".join([*lines, b""])

    if not log.folder.exists():
        return
    with log.locked():  # Whoever appends after this has seen the tombstone.
        remove_temporary_files(log.folder)
    for first in log.segments():
        with suppress(FileNotFoundError):  # It may just have been trimmed.
            _rewrite_segment(log, first, change)


def _rewrite_segment(log: OwnLog, first: int, change: Callable[[int, bytes], bytes]) -> None:
    """Work the change out before taking the lock, for which posts wait."""
    old = log.segment(first).read_bytes()
    if (new := change(first, old)) != old:
        log.rewrite(lambda _, now: new if now == old else change(first, now), [first])


def scrub_archives(settings: Settings, control: ControlLog, users: Users) -> None:
    """Rewrite the files of events and of joined logs that hold any of the users."""
    wanted = None if users is None else text_digests(users)
    for name in Archive("events", settings).names():
        if _holds_users(name):
            index = _UserIndex(settings.home / "erasures" / "index" / name)
            _scrub_archive(Archive(name, settings), index, control, wanted)
    Archive("events", settings).remove_old_versions(_holds_users)


def _holds_users(archive: str) -> bool:
    return archive == "events" or archive.endswith("-join")


def _scrub_archive(archive: Archive, index: "_UserIndex", control: ControlLog, wanted: Any) -> None:
    done: set[str] = set()
    # The writer may merge files meanwhile, so list them until none is new.
    while parts := _listed(archive, done):
        for partition, part in parts:
            done.add(part.path)
            with archive.exclusive(), suppress(FileNotFoundError):
                if wanted is None or index.may_hold(archive, part, wanted):
                    _scrub_file(archive, partition, part, control)
    index.prune(done)


def _listed(archive: Archive, done: set[str]) -> list[tuple[str, Part]]:
    with archive.exclusive():
        archive.remove_leftovers()
        listing = archive.listing().items()
    return [(name, part) for name, parts in listing for part in parts if part.path not in done]


def _scrub_file(archive: Archive, partition: str, part: Part, control: ControlLog) -> None:
    rows = archive.load(part)
    table = control.rewrite_table(partition, rows)
    if (raw := archive.load_raw(part)) and len(kept := without_erased(raw, table, control)) < len(
        raw
    ):
        archive.raw.store(partition, part.start, part.end, kept)
    if table is not rows:
        archive.store(partition, part.start, part.end, table)


class _UserIndex:
    """For each file of an archive, 32 bits of the digest of each id in it, sorted.

    The first erasure that meets a file makes its entry, so each file is searched only once. An
    entry is named for the file's path and version, and may be deleted at any time.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = private_folder(folder)
        self._current: dict[str, str] = {}

    def may_hold(self, archive: Archive, part: Part, wanted: Any) -> bool:
        version = f"{part.path} {archive.files.ukey(part.path)}"
        name = self._current[part.path] = hashlib.blake2b(
            version.encode(), digest_size=12
        ).hexdigest()
        if not (path := self._folder / name).exists():
            write_atomically(path, np.unique(_ids(archive, part).astype("<u4")).tobytes())
        if not path.stat().st_size:
            return False
        known, wanted = np.memmap(path, "<u4", "r"), wanted.astype("<u4")
        return bool((known[known.searchsorted(wanted).clip(max=len(known) - 1)] == wanted).any())

    def prune(self, paths: set[str]) -> None:
        kept = {name for path, name in self._current.items() if path in paths}
        for entry in self._folder.iterdir():
            if entry.name not in kept:
                entry.unlink()


def _ids(archive: Archive, part: Part) -> Any:
    """The digests of a file's users, and of every word that could be one in a rejected record."""
    rows = archive.load(part, ["user", "offset"])
    if "user" not in rows.column_names:
        return np.zeros(0, np.uint64)
    found = digests(pc.unique(rows["user"]).drop_null().cast(pa.binary()))
    offsets = archive.load_raw(part, ["offset"])
    if offsets and not np.isin(offsets["offset"].to_numpy(), rows["offset"].to_numpy()).all():
        _, texts = rowless_texts(archive.load_raw(part), rows)
        found = np.concatenate([found, text_digests(set().union(*map(possible_ids, texts)))])
    return found


def _needles(users: Users) -> list[bytes] | None:
    """Bytes that each user's lines must hold. JSON writers escape all others in different ways."""
    if users is None or len(users) > _MOST_SEARCHED:
        return None
    plain = {user: max(re.findall(rb"[ !#-.0-\[\]-~]*", user.encode()), key=len) for user in users}
    return [b'"%s"' % each if len(each) == len(user) else each for user, each in plain.items()]
