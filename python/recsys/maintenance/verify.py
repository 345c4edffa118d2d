"""Recounting the exact results from the logs, and comparing them with Redis."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import Any

import duckdb
from msgspec import Struct, field

from recsys import progress
from recsys.analytics import spill
from recsys.declarations.checkpoint import (
    RECORDS_GONE,
    Checkpoint,
    NoRecountError,
    NotCheckedError,
    Rows,
)
from recsys.declarations.job import Job, Values
from recsys.declarations.registry import all_jobs
from recsys.errors import RecsysError, UnavailableError
from recsys.logs import archive_check, partitions
from recsys.maintenance import erase
from recsys.runtime.catch_up import log_ends
from recsys.settings import Settings
from recsys.store import Store, clearing, fence, inspection

MOST_LISTED = 100
#: DuckDB keeps what does not fit in this on the disk.
MEMORY = "500MB"
#: A rebuild, an erasure or a merge can fall between reading a job's results and recounting them.
_ATTEMPTS = 4
#: How long to wait for another pause to end, and for a job's shards to stand level.
_PATIENCE_SECONDS = 10
#: What reading a damaged value can raise. msgspec's errors are ValueErrors.
_UNREADABLE = (RecsysError, ValueError, LookupError, TypeError, OSError, duckdb.ConversionException)


class Difference(Struct, frozen=True):
    job: str
    key: str
    stored: object
    #: A value, or the least and the most where late or erased records leave a choice.
    recounted: object


class Verification(Struct):
    ok: bool = True
    #: How many values were compared, by job.
    checked: dict[str, int] = {}
    #: The first MOST_LISTED of each job.
    differences: list[Difference] = []
    #: Why a job has no exact results to check.
    skipped: dict[str, str] = {}
    #: Why a job that should have been checked was not.
    failed: dict[str, str] = {}


class _Outcome(Struct, frozen=True):
    checked: int = 0
    differences: list[Difference] = field(default_factory=list)
    skipped: str = ""
    failed: str = ""


def verify(settings: Settings, store: Store) -> Verification:
    """Compare up to the stored cursors, so the jobs may be running or behind."""
    report = Verification()
    declared = all_jobs(settings, store)
    for number, job in enumerate(declared):
        progress.report(f"Recounting {job.name}", number / len(declared))
        _add(report, job.name, _confirmed(partial(_check, job, settings, store), settings, store))
    if not (report.checked or report.failed) and any(log_ends(settings).values()):
        report.failed["all jobs"] = "the logs hold records, and no job has run on this Redis"
    progress.report("Checking the archive")
    _add(report, "archive", _confirmed(partial(_check_archive, settings), settings, store))
    report.ok = not (report.differences or report.failed)
    return report


def _add(report: Verification, name: str, outcome: _Outcome) -> None:
    report.differences += outcome.differences
    if outcome.failed:
        report.failed[name] = outcome.failed
    elif outcome.skipped:
        report.skipped[name] = outcome.skipped
    else:
        report.checked[name] = outcome.checked


def _check_archive(settings: Settings) -> _Outcome:
    count, faults = archive_check.problems(settings)
    return _Outcome(count, [Difference("archive", *fault, None) for fault in faults[:MOST_LISTED]])


def _confirmed(check: Callable[[], _Outcome], settings: Settings, store: Store) -> _Outcome:
    """Run a check until its subject is found sound, or wrong in the same way twice."""
    last = None
    for _ in range(_ATTEMPTS):
        try:
            outcome = check()
        except NoRecountError as error:
            return _Outcome(skipped=str(error))
        except (NotCheckedError, duckdb.OutOfMemoryException) as error:
            outcome = _Outcome(failed=str(error))
        except _UNREADABLE as error:
            outcome = _Outcome(failed=f"it cannot be read: {error}")
        if outcome == last or not (outcome.differences or outcome.failed):
            break
        last = outcome
        with suppress(RecsysError):  # Until an erasure is complete, files and keys disagree.
            erase.finish(settings, store)
    return outcome


def _check(job: Job, settings: Settings, store: Store) -> _Outcome:
    with closing(_database(settings)) as database:
        with _at_rest(job, store) as positions:
            checkpoint = Checkpoint(settings, store, positions, database)
            has_run = _check_bookkeeping(job, store, positions)
            stored = job.stored(settings, store)
            if isinstance(stored, Rows):
                checkpoint.load_rows("stored", stored)
        recounted = job.recount(checkpoint)
        if isinstance(stored, Rows) or isinstance(recounted, str):
            count, wrong = _compare_tables(checkpoint, str(recounted))
        else:
            count, wrong = _compare_values(stored, recounted)
            if checkpoint.incomplete:
                checkpoint.excuses.append("retention has removed rows that it counts")
    if wrong and checkpoint.excuses:
        return _Outcome(skipped=checkpoint.excuses[0])
    if (records := checkpoint.records()) is not None and {records} != positions.records:
        if checkpoint.has_gaps and records < max(positions.records):
            raise NotCheckedError(RECORDS_GONE)
        wrong.append((("records read",), max(positions.records), records))
    if not (has_run or wrong):
        return _Outcome(skipped="it has not run")
    names = (" ".join(str(part) for part in key if part is not None)[:200] for key, *_ in wrong)
    return _Outcome(
        count, [Difference(job.name, n, *w[1:]) for n, w in zip(names, wrong, strict=True)]
    )


def _database(settings: Settings) -> duckdb.DuckDBPyConnection:
    folder = spill.new_folder(settings.home)
    database = duckdb.connect(
        config={"threads": 2, "memory_limit": MEMORY, "temp_directory": folder}
    )
    database.execute("SET preserve_insertion_order = false")
    database.execute("SET GLOBAL TimeZone = ?", [settings.timezone])
    return database.execute("SET enable_external_access = false")


@contextmanager
def _at_rest(job: Job, store: Store) -> Iterator[inspection.Progress]:
    """Pause the writes at a moment when all of the job's shards have one cursor."""
    deadline, reason = time.monotonic() + _PATIENCE_SECONDS, "`recsys verify` is reading results"
    while True:
        with ExitStack() as stack:
            try:
                stack.enter_context(clearing.paused(store, reason))
                positions = inspection.progress(store, job.name)
                if not positions.level:
                    raise UnavailableError("its shards are at different places; run the dataflows")
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
            else:
                if not job.read_at_rest:
                    stack.close()
                yield positions
                return
        time.sleep(0.05)


def _check_bookkeeping(job: Job, store: Store, positions: inspection.Progress) -> bool:
    """Whether the job has run."""
    if not job.built_in:
        raise NoRecountError("it is a job of your own")
    found = fence.fingerprints(store, job.name)
    if found - {job.fingerprint, ""}:
        raise NotCheckedError("it has changed, and fills itself anew at its next start")
    if positions.dirty:
        raise NotCheckedError("Redis holds part of a batch")
    if positions.watermark > time.time() + 86400:
        raise NotCheckedError("its watermark is in the future")
    if job.inputs and any(partitions.input_of(p) not in job.inputs for p in positions.cursor):
        raise NotCheckedError("it has a cursor in a log that it does not read")
    return bool(found)


_Wrong = list[tuple[tuple[Any, ...], object, object]]


def _compare_values(stored: Values, recounted: Mapping[Any, object]) -> tuple[int, _Wrong]:
    keys = stored.keys() | recounted.keys()
    wrong = sorted((key for key in keys if stored.get(key) != recounted.get(key)), key=str)
    return len(keys), [(key, stored.get(key), recounted.get(key)) for key in wrong[:MOST_LISTED]]


def _compare_tables(checkpoint: Checkpoint, query: str) -> tuple[int, _Wrong]:
    """`Job.recount` describes the query. Once rows have expired, only its lower bounds hold."""
    database = checkpoint.database
    keys = ", ".join(f'"{name}"' for name in database.table("stored").columns[:-1])
    database.execute(
        f"""CREATE TABLE compared AS
        SELECT {keys}, max(value) AS value, max(least) AS least, max(most) AS most,
            count(expected) > 0 AS expected
        FROM (FROM stored UNION ALL BY NAME SELECT *, true AS expected FROM ({query}))
        GROUP BY {keys}"""
    )
    rows = database.execute(
        f"""SELECT * EXCLUDE expected FROM compared WHERE coalesce(value, 0) < least
        OR ({not checkpoint.incomplete}
            AND (NOT expected OR if(least IS NULL, value, coalesce(value, 0)) > most))
        ORDER BY ALL LIMIT {MOST_LISTED}"""
    ).fetchall()
    wrong: _Wrong = [
        (tuple(key), value, least if least == most else [least, most])
        for *key, value, least, most in rows
    ]
    return database.table("compared").shape[0], wrong
