"""The joins' pending records and joined logs, from the records on their two sides.

Which late records were joined depends on when they came, which the logs do not tell. But a record
that missed its partner leaves a trace: it is pending without it, or in the log of unmatched
records. A key with such a trace is held to bounds, and every other key to the exact result.
"""

import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.analytics.joins import joined_logs, purchases
from recsys.analytics.joins.built_in import CLICK_JOIN, CLOCK_SKEW, ORDER_JOIN
from recsys.analytics.joins.definition import Join
from recsys.analytics.joins.purchases import PURCHASE_JOIN
from recsys.declarations.checkpoint import Checkpoint, Rows
from recsys.events.actions import CLICK, vocabulary
from recsys.events.records import ERASED
from recsys.logs import partitions
from recsys.logs.feed import replay
from recsys.logs.inputs import EVENTS, ORDERS, PAYMENTS, Input
from recsys.settings import Settings
from recsys.store import Store, inspection, joins
from recsys.store.constants import FIELD, RECORD, VALUE

_SEPARATOR = "\x1f"
#: The recount takes a list as a record for each item.
_BY_ITEM = replace(CLICK_JOIN, key=("user", "item"), kept=CLICK_JOIN.kept[:-1])
#: A strict join refuses a new key with a record that has expired, and any other join keeps no
#: late record in a full shard.
_PENDING = """SELECT 'pending' AS part, key, record, count(*) AS most,
    if(bool_or(unsure) OR bool_or(old) OR ({strict} AND bool_or(has_old)), 0, count(*)) AS least
    FROM records JOIN keys USING (key) GROUP BY key, record
    UNION ALL BY NAME
    SELECT DISTINCT 'due' AS part, key, 1 AS least FROM stored WHERE part = 'pending'"""


def stored(join: Join, settings: Settings, store: Store) -> Rows:
    """The pending records, and where the joined log ends. The recount reads the log itself."""

    def rows() -> Iterator[tuple[Any, ...]]:
        joined_logs.relay(join, settings, store)
        for shard, head in enumerate(inspection.outbox_heads(store, join.name)):
            yield "head", joined_logs.partition_of(shard), None, head
        due = set(map(_SEPARATOR.join, inspection.due(store, join.name)))
        for key, records in joins.scan(store, join.name):
            found = Counter(_pending(join, key, records))
            yield from (("pending", *each, copies) for each, copies in found.items())
            if _text(key) in due:
                yield from (("due", name, None, 1) for name in {name for name, _ in found})

    return Rows("part TEXT, key TEXT, record TEXT, value BIGINT", rows())


def _pending(join: Join, key: bytes, records: bytes) -> Iterator[tuple[str, str]]:
    """The key and the text of each record, or of each value in its list."""
    for record in records.split(RECORD)[:-1]:
        side, *fields, _ = record.split(FIELD)
        values = [FIELD + each for each in fields.pop().split(VALUE)] if join.listed else [b""]
        text = _text(FIELD.join([b"right" if side else b"left", *fields]))
        yield from ((_text(key + value), text) for value in values)


def _text(fields: bytes) -> str:
    return fields.replace(FIELD, _SEPARATOR.encode()).decode()


def recount_clicks(checkpoint: Checkpoint) -> str:
    """An exposure must be clicked if it is the only one that some click can belong to."""
    exposures = vocabulary(checkpoint.settings).exposures

    columns = [*CLICK_JOIN.key, *CLICK_JOIN.kept, "time"]

    def sides() -> Iterator[tuple[Any, bool | None]]:
        for events in checkpoint.applied(EVENTS):
            others = events.without({CLICK, *exposures})
            yield events.only(exposures).table(columns), False
            yield events.only({CLICK}).table(columns), True
            yield others.where(others.id).table(columns), None

    shown = "concat_ws(chr(31), micros, coalesce(request_id, ''), coalesce(variant, ''))"
    _load(checkpoint, _BY_ITEM, sides(), joined_logs.ATTRIBUTIONS, joined_logs.UNMATCHED_CLICKS)
    window = round(CLICK_JOIN.window(checkpoint.settings) * 1e6)
    _drop_near_retention(checkpoint)
    checkpoint.database.execute(
        f"""INSERT INTO stored
        SELECT 'shown', key, {shown}, sum(weight) AS n FROM matched GROUP BY ALL HAVING n <> 0
        UNION ALL SELECT 'clicked', key, {shown}, sum(weight) AS n FROM matched WHERE clicked
            GROUP BY ALL HAVING n <> 0;

        -- Of repeats that differ, the first to arrive may be the one that counts.
        CREATE TABLE distinct_records AS
        SELECT *, twin OR (id IS NOT NULL AND count(*) OVER (PARTITION BY key, id) > 1)
            OR (request_id IS NOT NULL AND NOT "right"
                AND count(*) OVER (PARTITION BY key, request_id, "right") > 1) AS contested
        FROM (SELECT key, record, "right", micros, request_id, id, twin, {shown} AS name,
            count(*) AS copies FROM records GROUP BY ALL);

        CREATE TABLE candidates AS
        SELECT c.key, c.record, c.contested, e.name, e.contested OR e.copies > 1 AS repeated
        FROM (FROM distinct_records WHERE "right") c
        JOIN (FROM distinct_records WHERE NOT "right") e
            ON c.key = e.key AND coalesce(c.request_id = e.request_id, true)
            AND c.micros - e.micros BETWEEN
                if(c.request_id = e.request_id, -{window}, -{CLOCK_SKEW}) AND {window}"""
    )
    return f"""{_PENDING.format(strict=False)}
        UNION ALL BY NAME
        SELECT 'shown' AS part, key, name AS record, sum(copies) AS most, sum(CASE WHEN contested
            THEN 0 WHEN id IS NULL AND request_id IS NULL THEN copies ELSE 1 END) AS least
        FROM distinct_records WHERE NOT "right" GROUP BY key, name
        UNION ALL BY NAME
        SELECT 'clicked' AS part, key, name AS record, sum(copies) AS most,
            (bool_or(sure) AND NOT bool_or(unsure OR unmatched OR (pending_right
                AND pending < records)))::INT AS least
        FROM distinct_records e JOIN keys USING (key) LEFT JOIN (
            SELECT key, name, bool_or(sure) AS sure FROM (
                SELECT key, name, NOT (contested OR repeated)
                    AND count(*) OVER (PARTITION BY key, record) = 1 AS sure FROM candidates)
            GROUP BY ALL) USING (key, name)
        WHERE NOT "right" AND (sure IS NOT NULL OR erased) GROUP BY key, name
        UNION ALL BY NAME
        SELECT 'unmatched' AS part, key, rights AS most,
            (NOT (unsure OR pending_right) AND rights = records)::INT AS least
        FROM keys WHERE rights > 0"""


def _drop_near_retention(checkpoint: Checkpoint) -> None:
    """Leave out the keys whose events or joined rows `[retention]` may have removed, or will."""
    settings = checkpoint.settings
    if days := min(
        filter(None, [settings.retention.exposure_days, settings.retention.event_days]), default=0
    ):
        cutoff = (time.time() - days * 86400 + CLICK_JOIN.minutes_kept(settings) * 60) * 1e6
        checkpoint.database.execute(
            f"""CREATE TABLE old AS SELECT key FROM records WHERE micros < {cutoff}
            UNION SELECT key FROM matched WHERE micros < {cutoff}
            UNION SELECT key FROM unmatched WHERE micros < {cutoff}"""
        )
        for table in ("records", "keys", "matched", "stored"):
            checkpoint.database.execute(f"DELETE FROM {table} WHERE key IN (FROM old)")


def recount_orders(checkpoint: Checkpoint) -> str:
    """An order whose records may not all have been pending together can have any of its rows."""
    sides = chain(
        ((table, False) for table in checkpoint.applied(PAYMENTS)),
        ((table, True) for table in checkpoint.applied(ORDERS)),
    )
    paid = """concat_ws(chr(31), payment_id, micros, amount::DECIMAL(38, 8),
        coalesce(seller_id, ''), coalesce(item_id, ''))"""
    window = round(ORDER_JOIN.window(checkpoint.settings) * 1e6)
    _load(checkpoint, ORDER_JOIN, sides, joined_logs.PAID_ORDERS, joined_logs.UNMATCHED_ORDERS)
    checkpoint.database.execute(
        f"""INSERT INTO stored
        SELECT 'paid', key, {paid}, sum(weight) AS n FROM matched GROUP BY ALL HAVING n <> 0;

        -- A change log's latest version is current, and else the earliest. Ties go by arrival.
        CREATE TABLE versions AS
        SELECT *, place = 1 AS current,
            count(*) FILTER (place = 1) OVER (PARTITION BY key, "right", payment_id) > 1 AS tied
        FROM (
            SELECT *, rank() OVER (PARTITION BY key, "right", payment_id ORDER BY
                changed::DOUBLE DESC NULLS LAST, if(changed IS NULL, micros, -micros)) AS place
            FROM (SELECT * EXCLUDE (old, erased), count(*) AS copies FROM records GROUP BY ALL))"""
    )
    return f"""{_PENDING.format(strict=True)}
        UNION ALL BY NAME
        SELECT 'paid' AS part, key, {paid} AS record, max((exact AND current)::INT) AS least,
            if(bool_and(exact), max(current::INT), sum(copies)) AS most
        FROM (
            SELECT key, p.payment_id, p.micros, p.amount, o.seller_id, o.item_id, p.copies,
                p.current AND o.current AND p.deleted IS NULL AND o.deleted IS NULL AS current,
                NOT (p.tied OR o.tied OR unmatched) AND (pending = records OR (pending = 0
                    AND NOT unsure AND 1 IN (rights, records - rights) AND key NOT IN (
                        SELECT key FROM versions WHERE deleted IS NOT NULL))) AS exact
            FROM (FROM versions WHERE NOT "right") p
                JOIN (FROM versions WHERE "right") o USING (key) JOIN keys USING (key)
            WHERE abs(p.micros - o.micros) <= {window})
        GROUP BY key, record
        UNION ALL BY NAME
        SELECT 'unmatched' AS part, key, records AS most, (pending = 0 AND rights IN (0, records)
            AND key NOT IN (SELECT key FROM versions WHERE deleted IS NOT NULL))::INT AS least
        FROM keys"""


def recount_purchases(checkpoint: Checkpoint) -> str:
    """The join's own rule, over all of a key's records at once.

    Where some may have expired before the others came, or belong to a guest, any rows will do.
    """
    control, matched = checkpoint.control, joined_logs.CREDITED_PURCHASES
    clicks = checkpoint.applied(joined_logs.PLACEMENT_CLICKS)
    tables = chain(
        (purchases.from_events(control, each) for each in checkpoint.applied(EVENTS)),
        (purchases.from_clicks(control, each) for each in clicks),
    )
    sides = ((t.filter(pc.equal(t["right"], side)), side) for t in tables for side in (False, True))
    unmatched = joined_logs.joined_input(matched.name, PURCHASE_JOIN, matched=False)
    _load(checkpoint, PURCHASE_JOIN, sides, matched, unmatched)
    merged = ((id, id == pair[0]) for pair in control.merges().users.items() for id in pair)
    checkpoint.load_rows("merged", Rows("user TEXT, guest BOOL", merged))
    records = checkpoint.stream(
        f"""SELECT key, "right", micros / 1e6, {", ".join(PURCHASE_JOIN.kept)}
        FROM records ORDER BY key, micros"""
    )
    rows = (
        (key, order, placement, f"{amount:f}", round(time * 1e6))
        for key, mine in groupby(records, itemgetter(0))
        for order, placement, amount, time in purchases.credited(
            [record[1:] for record in mine], checkpoint.settings
        )
    )
    columns = "key TEXT, order_id TEXT, placement TEXT, amount TEXT, micros BIGINT"
    checkpoint.load_rows("credited", Rows(columns, rows))
    row = """concat_ws(chr(31), micros, amount::DECIMAL(38, 8), coalesce(order_id, ''),
        coalesce(placement, ''))"""
    of_merged = "split_part(key, chr(31), 1) IN (SELECT user FROM merged WHERE {})".format
    checkpoint.database.execute(
        f"""CREATE TABLE inexact AS SELECT key FROM keys
        WHERE unsure OR (has_old AND records > 1) OR {of_merged("guest")};
        INSERT INTO stored SELECT 'credited', key, {row}, sum(weight) AS n
        FROM matched ANTI JOIN inexact USING (key) GROUP BY ALL HAVING n <> 0;
        -- A merge copies only the guest's clicks that stand and have not expired.
        DELETE FROM records WHERE "right" AND {of_merged("true")};
        DELETE FROM stored WHERE part = 'pending' AND starts_with(record, 'right')
            AND ({of_merged("true")} OR starts_with(key, '{ERASED}'));
        DELETE FROM stored
        WHERE part = 'due' AND key NOT IN (SELECT key FROM stored WHERE part = 'pending')"""
    )
    return f"""{_PENDING.format(strict=False)}
        UNION ALL BY NAME
        SELECT 'credited' AS part, key, {row} AS record, count(*) AS least, count(*) AS most
        FROM credited ANTI JOIN inexact USING (key) GROUP BY key, record"""


def _load(
    checkpoint: Checkpoint,
    join: Join,
    sides: Iterable[tuple[Any, bool | None]],
    matched: Input[Any],
    unmatched: Input[Any],
) -> None:
    """Create `records`, `keys`, and `matched` and `unmatched`, the two parts of the joined log."""
    database, settings = checkpoint.database, checkpoint.settings
    horizon = checkpoint.progress.watermark - join.minutes_kept(settings) * 60
    empty = join.schema.empty_table()
    records = (
        _as_records(checkpoint, join, *each, horizon) for each in chain([(empty, False)], sides)
    )
    checkpoint.load("loaded", records)
    # The job may have dropped an event for a twin: one of any action with its id, item and time.
    twin = """id IS NOT NULL AND count(*) OVER (
        PARTITION BY coalesce(id, key), split_part(key, chr(31), 2), micros) > 1"""
    database.execute(
        f"""CREATE TABLE records AS
        FROM (SELECT *, {twin if "id" in join.kept else "false"} AS twin FROM loaded)
        WHERE "right" IS NOT NULL; DROP TABLE loaded"""
    )
    heads = database.execute("SELECT key, value FROM stored WHERE part = 'head'").fetchall()
    for name, source in (("matched", matched), ("unmatched", unmatched)):
        stops = {partitions.named(source.name, "join", p): [head + 1] for p, head in heads if head}
        tables = (each.rows for _, _, each in replay(source, settings, stops=stops))
        checkpoint.load(name, (_keyed(join, t) for t in chain([checkpoint.empty(source)], tables)))
    size = "sum(strlen(record) + 10)"
    if join.listed:
        size = (
            "sum(sum(strlen(record || key) + 10)) OVER (PARTITION BY split_part(key, chr(31), 1))"
        )
    database.execute(
        f"""DELETE FROM stored WHERE part = 'head';
        INSERT INTO stored
        SELECT 'unmatched', key, NULL, sum(weight) AS n FROM unmatched GROUP BY key HAVING n <> 0;

        CREATE TABLE keys AS
        SELECT key, records, rights, has_old, erased, erased OR thinned AS unsure,
            coalesce(pending, 0) AS pending, coalesce(pending_right, false) AS pending_right,
            coalesce(unmatched, false) AS unmatched
        FROM (
            SELECT key, count(*) AS records, count(*) FILTER ("right") AS rights,
                bool_or(old) AS has_old, bool_or(erased) AS erased,
                {size} > {join.crowded} OR bool_or(twin) AS thinned
            FROM records GROUP BY key
        ) LEFT JOIN (
            SELECT key, sum(value) FILTER (part = 'pending') AS pending,
                bool_or(part = 'pending' AND starts_with(record, 'right')) AS pending_right,
                bool_or(part = 'unmatched') AS unmatched
            FROM (SELECT DISTINCT * FROM stored) GROUP BY key) USING (key)"""
    )


def _keyed(join: Join, table: Any) -> Any:
    key = pc.binary_join_element_wise(*(table[name] for name in join.key), _SEPARATOR)
    micros = pc.round(pc.multiply(table["time"], 1e6)).cast(pa.int64())
    return table.append_column("key", key).append_column("micros", micros)


def _as_records(
    checkpoint: Checkpoint, join: Join, table: Any, right: bool | None, horizon: float
) -> Any:
    """With `record`, the text that `stored` gives of it. It is `old` if it may have expired."""
    table, nulls = _keyed(join, table), pa.nulls(len(table), pa.string())
    kept = {n: table[n].cast(pa.string()) if n in table.column_names else nulls for n in join.kept}
    parts = "right" if right else "left", table["micros"].cast(pa.string()), *kept.values()
    users = table[join.key[0]]
    erased = checkpoint.erased(pc.unique(users).to_pylist()) if "user" in join.key else ()
    return pa.table(
        {
            "key": table["key"],
            "micros": table["micros"],
            "right": pa.repeat(pa.scalar(right, pa.bool_()), len(table)),
            "record": pc.binary_join_element_wise(*parts, _SEPARATOR, null_handling="replace"),
            "old": pc.less(table["time"], horizon),
            "erased": pc.is_in(users, pa.array(erased, pa.string())),
        }
        | kept
    )


#: By name, each built-in join with its recount.
RECOUNTS = {
    CLICK_JOIN.name: (CLICK_JOIN, recount_clicks),
    ORDER_JOIN.name: (ORDER_JOIN, recount_orders),
    PURCHASE_JOIN.name: (PURCHASE_JOIN, recount_purchases),
}
