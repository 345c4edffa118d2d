"""Counting events, with repeats counted once."""

from recsys.declarations.checkpoint import Checkpoint


def with_local_time(checkpoint: Checkpoint, table: str) -> str:
    """The table with `local`: its `time` on the wall clock of TIMEZONE, to the quarter hour."""
    checkpoint.database.execute(
        f"""CREATE TABLE quarters AS
        SELECT quarter, epoch(to_timestamp(quarter * 900)::TIMESTAMP) AS local
        FROM (SELECT DISTINCT floor(time / 900) AS quarter FROM {table})"""
    )
    return f"({table} JOIN quarters ON quarter = floor(time / 900))"


def forgotten(checkpoint: Checkpoint) -> str:
    """An aggregate over an event's copies: whether one may have come after its id was dropped."""
    retention, progress = checkpoint.settings.stream.dedup_seconds, checkpoint.progress
    return f"""(min(time) < '{progress.watermark}'::DOUBLE - {retention}
        AND max(time) - min(time) + {progress.lateness} > {retention})"""


def event_counts(checkpoint: Checkpoint, source: str, by: str) -> str:
    """A query of `by`, `item`, `least` and `most`, over rows that also have `id` and `time`.

    Of copies that differ in `by`, the first to arrive counts, which the logs do not tell.
    """
    retention = checkpoint.settings.stream.dedup_seconds
    return f"""SELECT {by}, item, sum(least) AS least, sum(most) AS most FROM (
        SELECT {by}, item, count(*) AS least, count(*) AS most FROM {source}
        WHERE id IS NULL GROUP BY ALL
        UNION ALL
        SELECT {by}, item, if(mixed, 0, least(periods, 2)),
            if(mixed OR forgotten, copies, least(periods, copies))
        FROM (
            SELECT {by}, item, count(*) AS copies, {forgotten(checkpoint)} AS forgotten,
                (floor(max(time)) - floor(min(time)))::BIGINT // {int(retention) + 1} + 1
                    AS periods,
                count(*) OVER (PARTITION BY id, item) > 1 AS mixed
            FROM {source} WHERE id IS NOT NULL GROUP BY {by}, item, id)
        ) GROUP BY ALL"""
