"""A text file as blocks of whole lines."""

import io
import re
from collections.abc import Callable, Iterator

from recsys.errors import InputError
from recsys.events.chunks import MAX_LINE_BYTES
from recsys.tables.sources import Source, open_bytes
from recsys.tables.table import ImportStats

TOO_LONG = f"the line is longer than {MAX_LINE_BYTES:,} characters"
BAD_BYTES = "the text is in another encoding: name it, as in --encoding cp1252"
#: Finds what `blocks` makes of bytes that do not fit the encoding.
has_bad_bytes = re.compile("[\udc80-\udcff]").search


def blocks(source: Source, encoding: str, stats: ImportStats) -> Iterator[tuple[int, str]]:
    """Each block's first line number, and its text, in which every line ends in a line feed.

    Bytes that do not fit the encoding come as lone surrogates, so that they cost only their row.
    """
    with open_bytes(source) as (file, done):
        try:
            stream = io.TextIOWrapper(file, encoding, "surrogateescape")
            yield from _blocks(stream, stats, done)
        except (LookupError, UnicodeError) as error:
            raise InputError(f"it cannot be read as {encoding}: {error}") from None


def _blocks(
    stream: io.TextIOWrapper, stats: ImportStats, done: Callable[[], float]
) -> Iterator[tuple[int, str]]:
    line = 1
    while text := stream.read(MAX_LINE_BYTES):
        whole, mark, last = text.rpartition("\n")
        last += stream.readline(MAX_LINE_BYTES) if last else ""
        lines = text.count("\n")
        if len(last) > MAX_LINE_BYTES:
            if line + lines == 1:
                raise InputError(f"line 1: {TOO_LONG}")
            stats.reject(TOO_LONG, line + lines, last[:80])
            while last and not last.endswith("\n"):
                last = stream.readline(MAX_LINE_BYTES)
            last = "\n"
        text = whole + mark + (last.removesuffix("\n") + "\n" if last else "")
        stats.done = done()
        yield line, text.removeprefix("\ufeff") if line == 1 else text
        line += lines + bool(last)


def opening(source: Source, encoding: str) -> str:
    """The first block, from which a file's layout is worked out."""
    _, text = next(blocks(source, encoding, ImportStats()), (1, ""))
    if text.count("\0", 0, 1000) > len(text[:1000]) / 10:
        raise InputError(f"it is not {encoding} text; if it is UTF-16, add --encoding utf-16")
    return text
