"""A view over a log in three steps: SQL for each row, a summary, and SQL for each result."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import duckdb
from sqlglot import exp

from recsys.analytics.sql.constructs import AGGREGATES, function_name, refuse
from recsys.analytics.sql.flattening import Flat
from recsys.analytics.sql.tables import LOGS
from recsys.analytics.summaries import DAY, HOUR, Distinct, Measure, Summary
from recsys.settings import Settings
from recsys.store.summaries import VIEW

#: The longest that each unit of time lasts, in seconds.
_UNITS = {"second": 1, "minute": 60, "hour": HOUR, "day": DAY, "week": 7 * DAY}
_UNITS |= {"month": 31 * DAY, "quarter": 92 * DAY, "year": 366 * DAY}
_SKETCHES: dict[str, Distinct] = {
    "approx_count_distinct": "hyperloglog",
    "bloom_count_distinct": "bloom",
}
#: An input of the summary that is the user's id as text: a group, or a value to count once.
_USER_INPUT = re.compile(
    r'CAST\(TRY\((CASE WHEN .* THEN "user" END|"user")\) AS VARCHAR\)( /\*.*)?'
)
_NUMBERS = ("INT", "DECIMAL", "DOUBLE", "FLOAT", "BOOLEAN")


@dataclass(frozen=True)
class Aggregate:
    function: str
    #: The names of the measures that it is worked out from.
    measures: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
    log: str
    flat: Flat
    summary: Summary
    #: From the flat table `rows` to the summary's input.
    projection: str
    aggregates: list[Aggregate]
    #: From `results`, which has `period`, the summary's groups and a0, a1, ... as text.
    selection: str
    #: The whole view as one query over `rows`.
    direct: str
    #: Whether it has a row even when there are no records.
    total: bool
    #: Whether it works anything out from users' ids, as `upper(user)` or a join on them does.
    derives_from_users: bool

    @property
    def exact(self) -> bool:
        return all(each.kind not in _SKETCHES.values() for each in self.summary.measures.values())


def plan(
    name: str,
    log: str,
    flat: Flat,
    grouped_by_all: bool,
    type_of: Callable[[str], str],
    settings: Settings,
) -> Plan:
    """`type_of` gives the DuckDB type of an expression over `rows`."""
    calls = list(dict.fromkeys(call for each in flat.selected for call in _calls(each)))
    listing = not calls and flat.groups is None
    groups = flat.groups or []
    if listing or grouped_by_all:
        groups = [each for each in flat.selected if not _calls(each)]
    groups = list(dict.fromkeys(each.unnest() for each in groups))
    lengths = {each: length for each in groups if (length := _period_length(each))}
    period = min(lengths, key=lengths.__getitem__, default=None)

    guard, corrected = LOGS[log].guard, LOGS[log].corrected
    inputs = {'"$time"': "time", f'"${guard}"': guard}
    finals: dict[exp.Expr, str] = {}
    by: list[str] = []
    for each in groups:
        text = each.sql("duckdb")
        if each is period:
            inputs[f"epoch_ms(CAST({text} AS TIMESTAMP)) // 1000"] = "period"
            finals[each] = f"CAST(epoch_ms(period * 1000) AS {type_of(text)})"
        else:
            by.append(f"g{len(by)}")
            inputs[f"CAST({tried(text)} AS VARCHAR) /* {by[-1]} */"] = by[-1]
            finals[each] = f"CAST({by[-1]} AS {type_of(text)})"

    measures = {Measure("count"): "rows"}

    def measure(kind: str, value: str | None) -> str:
        column = value and inputs.setdefault(value, f"v{len(inputs)}")
        return measures.setdefault(Measure(kind, column), f"m{len(measures)}")  # type: ignore[arg-type]

    context = [*groups, *filter(None, [flat.where])]
    keys = " ".join(key for join in flat.joins for key in join.keys.values())
    keyed = any(name in keys for name in corrected)
    aggregates: list[Aggregate] = []
    for call in calls:
        used = {c.name for each in [call, *context] for c in each.find_all(exp.Column)}
        finals[call] = f"CAST(a{len(aggregates)} AS {type_of(_runnable(call.sql('duckdb')))})"
        aggregates.append(_aggregate(call, measure, type_of, keyed or bool(used & corrected)))

    def final(node: exp.Expr) -> exp.Expr:
        return exp.var(finals[node]) if node in finals else node

    where = f" WHERE {tried(flat.where.sql('duckdb'))}" if flat.where else ""
    projection = f"SELECT {', '.join(f'{v} AS {n}' for v, n in inputs.items())} FROM rows{where}"
    selected = ", ".join(each.transform(final).sql("duckdb") for each in flat.selected)
    direct = f"SELECT {', '.join(each.sql('duckdb') for each in flat.selected)} FROM rows{where}"
    if groups and not listing:
        direct += f" GROUP BY {', '.join(_grouping(each, flat) for each in groups)}"
    summary = Summary(
        f"{VIEW}{name}-{_fingerprint(log + projection, flat, measures, settings)}",
        tuple(by),
        {label: each for each, label in measures.items()},
        lengths[period] if period else None,
        corrected=bool(corrected),
        user_columns=tuple(name for sql, name in inputs.items() if _USER_INPUT.fullmatch(sql)),
    )
    plain = [_argument(call) for call in calls] + groups
    users = (
        c for each in [*calls, *context] for c in each.find_all(exp.Column) if c.name == "user"
    )
    derives = any(all(column is not each for each in plain) for column in users)
    derives |= any(join.by_user for join in flat.joins)
    selection = f"SELECT {selected} FROM results" + ", range(results.rows)" * listing
    return Plan(log, flat, summary, projection, aggregates, selection, direct, not groups, derives)


def tried(value: str) -> str:
    """Make an expression null for a row on which it fails, so that one row cannot stop the job."""
    return f"TRY({value})"


def _runnable(text: str) -> str:
    return text.replace("BLOOM_COUNT_DISTINCT(", "APPROX_COUNT_DISTINCT(")


def _grouping(group: exp.Expr, flat: Flat) -> str:
    return str(flat.selected.index(group) + 1) if group in flat.selected else group.sql("duckdb")


def _calls(node: exp.Expr) -> list[exp.Expr]:
    found = [each for each in node.walk() if (function_name(each) or "") in AGGREGATES]
    return [
        each.parent if isinstance(each.parent, exp.Filter) and each.arg_key == "this" else each
        for each in found
    ]


def _argument(call: exp.Expr) -> Any:
    inner = call.this if isinstance(call, exp.Filter) else call
    argument = inner.expressions[0] if isinstance(inner, exp.Anonymous) else inner.this
    return argument.expressions[0] if isinstance(argument, exp.Distinct) else argument


def _aggregate(
    call: exp.Expr,
    measure: Callable[[str, str | None], str],
    type_of: Callable[[str], str],
    corrected: bool,
) -> Aggregate:
    inner = call.this if isinstance(call, exp.Filter) else call
    function = function_name(inner) or ""
    argument = _argument(call)
    distinct = argument is not None and isinstance(argument.parent, exp.Distinct)
    value = "1" if argument is None or argument.is_star else argument.sql("duckdb")
    if isinstance(call, exp.Filter):
        value = f"CASE WHEN {call.expression.this.sql('duckdb')} THEN {value} END"
    elif value == "1" and function == "count" and not distinct:
        return Aggregate("count", (measure("count", None),))
    kind, value = type_of(value), tried(value)
    text, present = f"CAST({value} AS VARCHAR)", f"CASE WHEN {value} IS NOT NULL THEN true END"
    if function in ("min", "max"):
        # The second part makes the sort key a BLOB for every type.
        order = f"'{'ASC' if function == 'min' else 'DESC'} NULLS LAST', '', 'ASC NULLS LAST'"
        ordered = f"create_sort_key({value}, {order}) || '\\xFF'::BLOB || encode({text})"
        return Aggregate(function, (measure("least", ordered),))
    if function in ("sum", "avg"):
        if not any(word in kind for word in _NUMBERS) or kind == "INTERVAL":
            refuse(f"{function}() of {kind}")
        value = f"CAST({value} AS INTEGER)" if kind == "BOOLEAN" else value
        return Aggregate(function, (measure("sum", value), measure("count", present)))
    if function == "count" and not distinct:
        return Aggregate("count", (measure("count", present),))
    return Aggregate(
        "count", (measure("exact" if corrected else _SKETCHES.get(function, "exact"), text),)
    )


def _period_length(group: exp.Expr) -> int | None:
    """The period in seconds, if the expression truncates `time`: a date does, a weekday not."""
    time = exp.column("time", quoted=True)
    if isinstance(group, exp.Cast | exp.Date):
        dated = isinstance(group, exp.Date) or group.to.is_type("date")
        inner = 1 if group.this == time else _period_length(group.this)
        return max(inner, DAY) if dated and inner else None
    if isinstance(group, exp.TimestampTrunc | exp.DateTrunc) and group.this == time:
        return _UNITS.get(group.text("unit").lower().removesuffix("s"))
    if isinstance(group, exp.DateBin) and group.expression == time:
        unit, count = group.this.text("unit").lower().removesuffix("s"), group.this.name
        return _UNITS[unit] * int(count) if unit in _UNITS and count.isdigit() else None
    return None


def _fingerprint(
    projection: str, flat: Flat, measures: dict[Measure, str], settings: Settings
) -> str:
    """Hash all that a view's state depends on. A view whose hash changes is filled anew."""
    kinds = {each.kind for each in measures}
    given = settings.analytics
    facts = [
        projection,
        [(each.kind, each.column) for each in measures],
        settings.timezone,
        [(j.dimension, j.keys, [(f.name, str(f.type)) for f in j.wanted]) for j in flat.joins],
        (given.bloom_capacity, given.bloom_error) if "bloom" in kinds else None,
        duckdb.__version__.partition(".")[0] if "least" in kinds else None,  # For its sort keys.
    ]
    return hashlib.blake2b(repr(facts).encode(), digest_size=5).hexdigest()
