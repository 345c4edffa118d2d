"""An import's report in words: one summary, however many sources it had."""

from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime, tzinfo

from recsys.events.records import NEVER
from recsys.importing.report import ImportReport, Outcome
from recsys.tables.table import Rejected

_MOST_LINES = 5
#: What to do about a rejected row, by words in the reason. Other reasons say it themselves.
_REMEDIES = {
    "user is missing": "if another column names these visitors, add --map session=COLUMN",
    "is missing": "fill it in, or name another column with --map",
    "row of totals": "nothing to do, if that is what it is",
    "does not have": "put quotation marks around values that hold the separator",
    "never closed": "close it, or write it twice if it is part of the value",
    "is not a date": "write it as 2024-01-31 21:04, or name another column with --map",
    "in the future": "check the column's unit, and this machine's clock",
    "is not a number": "correct it, or ignore the column with --map FIELD=",
    "is neither": "write true or false, or ignore the column with --map FIELD=",
    "longer than": "shorten it, or name another column with --map",
    "too large to be exact": "export that column as text or as whole numbers",
    "JSON": "write one whole JSON object on each line",
}


def describe(report: ImportReport, kind: str, zone: tzinfo) -> Iterator[str]:
    used = [each for each in report.sources if not each.skipped and (each.read or not each.error)]
    used = used or [each for each in report.sources if each.rejections]
    if used:
        yield _totals(report, used, "rows" if kind == "hashes" else kind)
        yield from (f"  {line}" for line in _details(report, used, zone))
    skipped = [
        f"{s.source}: skipped: {s.skipped.partition(';')[0]}" for s in report.sources if s.skipped
    ]
    yield from _few(skipped)
    yield from filter(None, [report.note])
    if report.dry_run and used:
        yield "This was a dry run, and wrote nothing."
    elif report.id:
        yield f"To take it back: recsys import undo {report.id}"


def errors(report: ImportReport, kind: str) -> list[str]:
    """Why the import failed. Sources that failed alike share a line."""
    named: dict[str, list[str]] = {}
    for each in report.sources:
        if each.error:
            named.setdefault(each.error, []).append(each.source)
    lines = [f"{_some(sources)}: {error}" for error, sources in named.items()]
    return [*_few(lines), *filter(None, [report.error])] or [f"no file there holds {kind}"]


def _totals(report: ImportReport, used: list[Outcome], noun: str) -> str:
    name = used[0].source if len(used) == 1 else f"{len(used):,} sources"
    if not report.read and not report.rejected:
        return f"{name}: it has no {noun}"
    known = (report.items or 0 if noun == "items" else report.read) - report.added
    counts = f"{_count(report.added, noun)} {'would be added' if report.dry_run else 'added'}"
    counts += f", {known:,} known already" if known else ""
    counts += f", {report.removed:,} taken off the lists" if report.removed is not None else ""
    counts += f", {_count(report.rejected, 'rows')} rejected" if report.rejected else ""
    return f"{name}: {counts}"


def _details(report: ImportReport, used: list[Outcome], zone: tzinfo) -> Iterator[str]:
    if report.users:
        size = f"{_count(report.users, 'users')} and {_count(report.items or 0, 'items')}"
        period = " to ".join(written_time(time, zone) for time in report.period or ())
        yield f"{size}, from {period} ({zone})" if period else size
    yield from _few(f"read as {each.format}" for each in used if each.format)
    for each in report.actions:
        revenue = "" if each.revenue is None else f", worth {each.revenue:,.2f}"
        yield f"{each.action:.40}: {each.rows:,}{revenue} ({each.meaning})"
    mapped = ([f"{f}={name}" for f, name in each.columns.items() if f != name] for each in used)
    yield from _few(f"columns: {', '.join(columns)}" for columns in mapped if columns)
    for label, names in (("properties", "properties"), ("not used", "unused")):
        if listed := ", ".join(dict.fromkeys(n for each in used for n in getattr(each, names))):
            yield f"{label}: {listed[:300]}{'…' * (len(listed) > 300)}"
    for reason, rows in sum((Counter(each.left_out) for each in used), Counter[str]()).items():
        yield f"{_count(rows, 'rows')} left out: {reason}"
    yield from _rejections(report.sources)
    yield from dict.fromkeys([*(text for each in used for text in each.warnings), *report.warnings])


def _rejections(outcomes: list[Outcome]) -> Iterator[str]:
    rows: Counter[str] = Counter()
    firsts: dict[str, tuple[str, Rejected]] = {}
    for outcome in outcomes:
        for each in outcome.rejections:
            rows[each.reason] += each.rows
            firsts.setdefault(each.reason, (outcome.source if len(outcomes) > 1 else "", each))
    for reason, count in rows.most_common(4 * _MOST_LINES):
        source, first = firsts[reason]
        line = Rejected(reason, count, first.line, first.text).describe(source)
        remedy = next((text for words, text in _REMEDIES.items() if words in reason), None)
        yield f"{line}; {remedy}" if remedy else line


def written_time(time: float, zone: tzinfo) -> str:
    return f"{datetime.fromtimestamp(min(time, NEVER), zone):%Y-%m-%d %H:%M}"


def _few(lines: Iterable[str]) -> list[str]:
    distinct = list(dict.fromkeys(lines))
    more = len(distinct) - _MOST_LINES
    return distinct[:_MOST_LINES] + [f"and {more:,} more like these; --json has all"] * (more > 0)


def _some(sources: list[str]) -> str:
    return sources[0] + (f" and {len(sources) - 1:,} more" if sources[1:] else "")


def _count(count: int, plural: str) -> str:
    return f"{count:,} {plural[:-1] if count == 1 else plural}"
