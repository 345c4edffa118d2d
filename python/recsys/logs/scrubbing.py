"""Removing an erased user's id from our own log and the archive. No offset moves."""

import re

import msgspec

from recsys.logs.archive import Archive
from recsys.logs.archive_tables import without_erased
from recsys.logs.control import ControlLog, Tombstone, user_digest
from recsys.logs.own import OwnLog
from recsys.settings import Settings


def scrub_own_log(settings: Settings, user: str, tombstone: Tombstone) -> None:
    log = OwnLog(settings.home, "events")
    partition = log.partition or ""
    # JSON writers differ in how they escape, so look only for a stretch that none would.
    needle = max(re.findall(rb"[ !#-.0-\[\]-~]*", user.encode()), key=len)
    needle = b'"%s"' % needle if len(needle) == len(user) else needle

    def change(first: int, content: bytes) -> bytes:
        if needle not in content:
            return content
        lines = content.split(b"\n")[:-1]
        for index, line in enumerate(lines):
            event = msgspec.json.decode(line) if needle in line else {}
            place = partition, first + index, event.get("time") or 0
            if event.get("user") == user and tombstone.covers(*place):
                lines[index] = msgspec.json.encode(
                    event | {"user": tombstone.tokens[user_digest(user)]}
                )
        return b"".join(line + b"\n" for line in lines)

    log.rewrite(change)


def scrub_archive(settings: Settings, user: str, name: str = "events") -> None:
    archive, control = Archive(name, settings), ControlLog(settings)
    with archive.exclusive():
        for partition, parts in archive.listing().items():
            for part in parts:
                rows = archive.load(part)
                table = control.rewrite_table(partition, rows)
                if (raw := archive.load_raw(part)) and (
                    len(kept := without_erased(raw, table, control)) < len(raw)
                ):
                    archive.raw.store(partition, part.start, part.end, kept)
                if table is not rows:
                    archive.store(partition, part.start, part.end, table)
