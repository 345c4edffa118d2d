"""Importing each source in turn, and reporting the outcome."""

from collections.abc import Callable, Sequence

from msgspec import Struct

from recsys.errors import RecsysError
from recsys.tables.sources import Source
from recsys.tables.table import ImportStats, Rejected, UnsuitableError

#: How many rows a dry run shows.
SAMPLE_ROWS = 5


class Outcome(Struct, frozen=True, omit_defaults=True):
    source: str
    #: The rows that could be read. Those of them that were not `added` were known already.
    read: int
    added: int
    columns: dict[str, str] = {}
    unused: list[str] = []
    rejections: list[Rejected] = []
    #: Why a file in a folder was passed over.
    skipped: str | None = None
    error: str | None = None
    #: How many rows had each action that is neither built in nor in `[actions]`.
    unknown_actions: dict[str, int] = {}
    #: The maker's format, if the source has one.
    format: str = ""
    properties: list[str] = []
    #: Rows that were not at fault but are no events, by the reason.
    left_out: dict[str, int] = {}
    warnings: list[str] = []


class ActionTotal(Struct, frozen=True, omit_defaults=True):
    action: str
    rows: int
    meaning: str
    #: The sum of the values of purchases, or of refunds.
    revenue: float | None = None


class ImportReport(Struct, frozen=True, omit_defaults=True):
    read: int
    added: int
    rejected: int
    sources: list[Outcome]
    #: The version that an import of vectors published.
    model: str | None = None
    #: What an import of vectors did with them, as a sentence.
    note: str | None = None
    #: For `recsys import undo`. None if it only repeated another import, or was a dry run.
    id: int | None = None
    dry_run: bool = False
    #: Distinct ids. Past a million they are estimates.
    users: int | None = None
    items: int | None = None
    #: The times of the first and the last event.
    period: tuple[float, float] | None = None
    actions: list[ActionTotal] = []
    #: How many items a sync took off the lists.
    removed: int | None = None
    #: In a dry run, the first rows as they are understood.
    sample: list[dict[str, object]] = []
    warnings: list[str] = []
    #: A failure that belongs to no one source.
    error: str | None = None

    @property
    def failed(self) -> bool:
        errors = [self.error, *(each.error for each in self.sources)]
        return any(errors) or all(each.skipped for each in self.sources)


def source_name(sources: Sequence[Source]) -> str:
    """What the list of imports calls these sources."""
    names = [source.name for source in sources]
    if len(names) <= 3:
        return ", ".join(names)
    return f"{names[0]} and {len(names) - 1:,} more, to {names[-1].rpartition('/')[2]}"


def each_source(
    sources: Sequence[Source], take: Callable[[Source, ImportStats], tuple[int, int]]
) -> ImportReport:
    """`take` returns the rows read and added. One source's failure does not stop the others."""
    outcomes = [_outcome(source, take) for source in sources]
    return ImportReport(
        sum(each.read for each in outcomes),
        sum(each.added for each in outcomes),
        sum(rejected.rows for each in outcomes for rejected in each.rejections),
        outcomes,
    )


def _outcome(source: Source, take: Callable[[Source, ImportStats], tuple[int, int]]) -> Outcome:
    stats = ImportStats()
    try:
        read, added = take(source, stats)
    except RecsysError as error:
        if isinstance(error, UnsuitableError) and not source.named:
            return Outcome(source.name, 0, 0, skipped=str(error))
        return Outcome(source.name, 0, 0, error=str(error))
    failure = "every row was rejected" if stats.rejected and not read else None
    return Outcome(
        source.name,
        read,
        added,
        stats.columns,
        stats.unused[:50],
        stats.rejected,
        error=failure,
        unknown_actions=stats.unknown_actions,
        format=stats.format,
        properties=stats.properties,
        left_out=dict(stats.left_out),
        warnings=stats.warnings,
    )
