"""The job of each SQL view over a log. Its name ends in a digest of its SQL."""

from collections import Counter
from typing import Any

import duckdb
import pyarrow as pa

from recsys.analytics.dimensions.lookup import drop_histories
from recsys.analytics.figures import loaded_views
from recsys.analytics.history import without_repeats
from recsys.analytics.sql import reading, rows
from recsys.analytics.sql.plans import Plan
from recsys.analytics.sql.tables import LOGS, database
from recsys.declarations.checkpoint import Checkpoint, NotCheckedError
from recsys.declarations.job import Values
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
                    raise NotCheckedError("it is approximate")
                return name, view.plan
        raise NotCheckedError("VIEWS does not define it")


def declare_view(plan: Plan, settings: Settings) -> ViewJob:
    job = declare(plan.summary.name, [plan.summary], settings)
    return ViewJob(job.name, job.keys, job.fingerprint, built_in=True, file=_file(settings))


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
    settings = checkpoint.settings
    if any(cursor != checkpoint.cursors[0] for cursor in checkpoint.cursors):
        raise NotCheckedError("its shards were at different places; try again")
    if summaries.late_members(checkpoint.store, plan.summary.name):
        raise NotCheckedError("some rows came after their period's working state had expired")
    source, schema, *_ = LOGS[plan.log]
    applied = (each for each, _ in checkpoint.applied(source))
    if plan.log == "events":
        tables = [each.table(rows.event_columns(plan)) for each in applied]
        once = without_repeats("log", settings)
    else:
        tables = list(applied)
        once = """SELECT * EXCLUDE (n, range) FROM (
            SELECT * EXCLUDE weight, sum(weight)::BIGINT AS n FROM log GROUP BY ALL), range(n)"""
    records = schema.empty_table()
    if tables:
        connection = database(settings).register("log", pa.concat_tables(tables))
        records = connection.sql(once).to_arrow_table()
    projector = rows.Projector(plan, settings)
    try:
        return _counted(projector.run(plan.direct, projector.flattened(records, record=False)))
    except duckdb.Error as error:
        raise NotCheckedError(f"its SQL fails for some row: {str(error).splitlines()[0]}") from None


def _counted(table: Any) -> Values:
    """How often each row occurs. A sum of floats depends on their order in its last digits."""
    columns = (
        [f"{value:.9g}" if isinstance(value, float) else str(value) for value in each.to_pylist()]
        for each in table.columns
    )
    return Counter(zip(*columns, strict=True))
