"""The job of each SQL view over a log. Its name ends in a digest of its SQL."""

from collections import Counter
from itertools import chain
from typing import Any

import duckdb
import pyarrow as pa
from msgspec.structs import asdict, replace

from recsys.analytics.dimensions.histories import drop_histories
from recsys.analytics.figures import loaded_views
from recsys.analytics.history import without_repeats
from recsys.analytics.sql import reading, rows
from recsys.analytics.sql.plans import Plan
from recsys.analytics.sql.tables import LOGS
from recsys.declarations.checkpoint import Checkpoint, NoRecountError
from recsys.declarations.job import Values
from recsys.declarations.recounts.counts import forgotten
from recsys.declarations.registry import all_jobs
from recsys.declarations.summaries import SummaryJob, declare
from recsys.settings import Settings
from recsys.store import Store, clearing, connect, summaries
from recsys.store.jobs import following, unregister


class ViewJob(SummaryJob, frozen=True):
    #: The file that defines the view; empty in a record of format 1.
    file: str = ""

    def stored(self, settings: Settings, store: Store) -> Values:
        name, _ = self._view(settings)
        return _counted(reading.read(loaded_views(settings), name, settings, store)[0])

    def recount(self, checkpoint: Checkpoint) -> Values:
        """DuckDB runs the view's SQL over all the rows that the job has read."""
        return _recount(self._view(checkpoint.settings)[1], checkpoint)

    def _view(self, settings: Settings) -> tuple[str, Plan]:
        for name, view in loaded_views(settings).items():
            if view.plan and view.plan.summary.name == self.name:
                if not view.plan.exact:
                    raise NoRecountError("it is approximate")
                return name, view.plan
        raise NoRecountError("VIEWS does not define it")


def declare_view(plan: Plan, settings: Settings) -> ViewJob:
    job = declare(plan.summary.name, [plan.summary], settings)
    return replace(
        ViewJob(**asdict(job), file=_file(settings)),
        built_in=True,
        holds_users="user" in plan.flat.columns,
        derives_from_users=plan.derives_from_users,
    )


def drop_old_views(current: list[str], settings: Settings) -> None:
    """Delete the state of the views that this file no longer has, or has in another form."""
    names = {job.rpartition("-")[0] for job in current}
    with connect(settings) as store:
        for job in all_jobs(settings, store):
            if isinstance(job, ViewJob) and job.name not in current:
                ours = job.file in ("", _file(settings)) or job.name.rpartition("-")[0] in names
                if ours and not following(store, job.name):
                    clearing.clear(store, [job])
                    drop_histories(settings, job.name)
                    unregister(store, job.name)


def _file(settings: Settings) -> str:
    return str(settings.views and settings.views.absolute())


def _recount(plan: Plan, checkpoint: Checkpoint) -> Values:
    settings, database = checkpoint.settings, checkpoint.database
    if summaries.late_members(checkpoint.store, plan.summary.name):
        checkpoint.excuses.append("some rows came after their period's working state had expired")
    if plan.log == "events":
        checkpoint.load_events(rows.event_columns(plan), lambda events: events)
        once = without_repeats("events", settings)
        if _repeats_are_uncertain(plan, checkpoint):
            checkpoint.excuses.append("which copies of some events count depends on their arrival")
    else:
        checkpoint.load_applied("log", LOGS[plan.log].source)
        once = """SELECT * EXCLUDE (n, range) FROM (
            SELECT * EXCLUDE weight, sum(weight)::BIGINT AS n FROM log GROUP BY ALL), range(n)"""
    projector, records = rows.Projector(plan, settings), database.cursor().sql(once)
    batches = records.to_arrow_reader(100_000)
    tables = chain([batches.schema.empty_table()], (pa.table(batch) for batch in batches))
    checkpoint.load("rows", (projector.flattened(table, record=False) for table in tables))
    try:
        return _counted(database.sql(plan.direct).to_arrow_table())
    except duckdb.DataError as error:
        # The job takes such a value for null, and plain SQL has no answer.
        raise NoRecountError(f"its SQL fails for some row: {str(error).splitlines()[0]}") from None


def _repeats_are_uncertain(plan: Plan, checkpoint: Checkpoint) -> bool:
    """Whether copies differ in what the view reads, or one came after its id was dropped."""
    read = ", ".join(f'"{name}"' for name in sorted(plan.flat.columns | {"id"}))
    query = f"""SELECT id FROM events WHERE id IS NOT NULL GROUP BY id, item
        HAVING count(*) > 1
        AND (min(hash({read})) <> max(hash({read})) OR {forgotten(checkpoint)})"""
    return bool(checkpoint.database.sql(query).limit(1).fetchall())


def _counted(table: Any) -> Values:
    """How often each row occurs. A sum of floats depends on their order in its last digits."""
    columns = (
        [f"{value:.9g}" if isinstance(value, float) else str(value) for value in each.to_pylist()]
        for each in table.columns
    )
    return Counter(zip(*columns, strict=True))
