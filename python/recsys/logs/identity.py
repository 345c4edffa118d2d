"""Recognising a log file after it was renamed, copied, truncated, replaced or gzipped.

A file continues a known one when it starts with the same line, and holds the same bytes at the
start and at the end of what was read. Inodes and names only settle which of several is which.
"""

import gzip
import hashlib
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from msgspec import structs

from recsys.logs import partitions
from recsys.logs.known_files import KnownFile, KnownFiles

HEAD_BYTES = 4096
TAIL_BYTES = 1024
LAST_LINES_BYTES = 16 << 10
#: How far an edit may move the last lines that were read, for them still to be found.
_SHIFT_BYTES = 4 << 20
#: What rotation adds to a name: `.1`, `-20270102`, `.2027-01-02.gz` or just `.gz`.
ROTATED = re.compile(r"([.-][0-9][0-9._-]*(\.gz)?|\.gz)$")


def digest(data: bytes) -> str:
    return hashlib.blake2b(data, digest_size=8).hexdigest()


def last_lines(data: bytes) -> str:
    """Digests of the last three pairs of lines, so that one outlasts the loss of any line."""
    return " ".join(_pairs(data.rsplit(b"\n", 5)[-5:]))


def _pairs(lines: list[bytes]) -> Iterator[str]:
    return (digest(a + b"\n" + b) for a, b in pairwise(lines) if a and b and a != b)


def open_log(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


@dataclass(eq=False)
class FoundFile:
    """A file as a scan found it."""

    path: Path
    inode: int
    #: Where its last whole line ends; for gzip, after unpacking.
    end: int
    size: int = 0
    changed: float = 0

    def bytes_before(self, end: int, count: int) -> bytes:
        with open_log(self.path) as file:
            file.seek(max(end - count, 0))
            return file.read(min(count, end))

    @cached_property
    def head(self) -> bytes:
        return self.bytes_before(HEAD_BYTES, HEAD_BYTES)

    def continues(self, known: KnownFile) -> bool:
        return known.size == 0 or (
            self.starts_like(known)
            and digest(self.bytes_before(known.size, TAIL_BYTES)) == known.tail
        )

    def starts_like(self, known: KnownFile) -> bool:
        return digest(self.head[: known.size]) == known.head

    def holds_last_lines(self, known: KnownFile) -> bool:
        near = self.bytes_before(known.size + _SHIFT_BYTES, 2 * _SHIFT_BYTES)
        return not set(known.last_lines.split()).isdisjoint(_pairs(near.split(b"\n")))

    def copies(self, other: "FoundFile") -> bool:
        """Whether this is a copy of `other`, as `app.log.1` is until `app.log` is truncated."""
        shared = min(self.end, other.end)
        return _named_after(self.path, other.path) and (
            self.bytes_before(shared, TAIL_BYTES) == other.bytes_before(shared, TAIL_BYTES)
        )


@dataclass
class Identities:
    partitions: dict[str, FoundFile]
    #: Files whose lines were changed after they had been read: reading cannot resume exactly.
    edited: list[Path]


def identify(
    name: str, files: Sequence[FoundFile], optional: set[Path], known_files: KnownFiles
) -> Identities:
    """Give each file of the input `name` its partition. An `optional` file gets no new one."""
    groups: dict[str, list[FoundFile]] = {}
    for file in sorted(files, key=lambda file: file.path):
        first_line = file.head.split(b"\n")[0].strip()
        groups.setdefault(digest(name.encode() + first_line), []).append(file)
    found = Identities({}, [])
    with known_files.transaction():
        known = {first: known_files.starting_with(first) for first in groups}
        recognised = {first: _recognise(group, known[first]) for first, group in groups.items()}
        present = {entry.partition for taken in recognised.values() for entry in taken.values()}
        for first, group in groups.items():
            taken = recognised[first]
            for file in group:
                if file in taken or file.path in optional or any(map(file.copies, group)):
                    continue
                earlier = [*known[first], *filter(None, [known_files.last_at(file.path)])]
                if any(_edited(file, each) for each in earlier if each.partition not in present):
                    found.edited.append(file.path)
                    continue
                label = re.sub(r"[^A-Za-z0-9_-]", "_", file.path.name)[:60]
                unique = digest(bytes(file.path) + f"{first}{len(known[first])}".encode())
                taken[file] = KnownFile(
                    partitions.named(name, "file", label, unique), first, "", ""
                )
            for file, entry in taken.items():
                found.partitions[entry.partition] = file
                if (entry.path, entry.inode) != (str(file.path), str(file.inode)):
                    known_files.put(
                        structs.replace(entry, path=str(file.path), inode=str(file.inode))
                    )
    return found


def _recognise(
    files: Sequence[FoundFile], known: Sequence[KnownFile]
) -> dict[FoundFile, KnownFile]:
    """Pair files that share a first line with known ones, by the surest test first."""
    free, taken = list(known), dict[FoundFile, KnownFile]()
    for matches in (_same_file, _moved, _cut_copy):
        for file in files:
            originals = [other for other in files if file.copies(other)]
            # A known file that is older than its look-alike was renamed, not copied.
            renamed = matches is _same_file and all(file.changed < o.changed for o in originals)
            if file in taken or (originals and not renamed):
                continue
            nearest = sorted(free, key=lambda entry: entry.path != str(file.path))
            if entry := next((entry for entry in nearest if matches(file, entry)), None):
                free.remove(entry)
                taken[file] = entry
    return taken


def _same_file(file: FoundFile, known: KnownFile) -> bool:
    return known.inode == str(file.inode) and file.continues(known)


def _moved(file: FoundFile, known: KnownFile) -> bool:
    old = Path(known.path)
    with suppress(FileNotFoundError):
        unrelated = old != file.path and not _named_after(file.path, old)
        if unrelated and str(old.stat().st_ino) == known.inode:
            original = FoundFile(old, 0, 0)
            if original.head[:1] and original.continues(known):
                return False
    return file.continues(known)


def _cut_copy(file: FoundFile, known: KnownFile) -> bool:
    """Whether this is a rotated copy that lacks the last lines that we read from the original."""
    return (
        file.end < known.size
        and (known.inode == str(file.inode) or _named_after(file.path, Path(known.path)))
        and (file.end < HEAD_BYTES or file.starts_like(known))
        and (known.path != str(file.path) or bool(ROTATED.search(file.path.name)))
    )


def _edited(file: FoundFile, known: KnownFile) -> bool:
    # Other inputs' records have ids, so a new version of their file may be read whole.
    repeats_count = partitions.input_of(known.partition) == "events"
    return known.path == str(file.path) and (
        (known.size >= HEAD_BYTES and file.starts_like(known))
        or (repeats_count and file.holds_last_lines(known))
    )


def _named_after(path: Path, original: Path) -> bool:
    suffix = path.name.removeprefix(original.name)
    return suffix != path.name and suffix[:1] in (".", "-", "_", "~") and path != original
