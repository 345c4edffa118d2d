"""Live figures: the rows of a view, and today's visitors and sales."""

import time
from datetime import datetime, timedelta
from decimal import Decimal
from typing import TYPE_CHECKING, Any

import pyarrow as pa
from msgspec import Struct

from recsys.analytics import summaries
from recsys.analytics.placements import PLACEMENTS, PURCHASES, with_click_rate
from recsys.analytics.summaries import Summary, built_in
from recsys.errors import InputError
from recsys.settings import Settings
from recsys.store import Store

if TYPE_CHECKING:
    from recsys.analytics.sql.views import View

_EPOCH = datetime(1970, 1, 1)
_loaded: dict[tuple[Any, ...], dict[str, "View"]] = {}


class UnknownViewError(InputError):
    """No view has that name."""


class Result(Struct, frozen=True):
    rows: list[dict[str, Any]]
    warnings: list[str]


class Sales(Struct, frozen=True):
    """Paid orders, and purchase events less their refunds."""

    total: Decimal
    payments: int
    #: The ten sellers who took the most.
    sellers: list[tuple[str | None, Decimal]]


def view_rows(settings: Settings, store: Store, name: str) -> Result:
    """A view of the VIEWS file, or else one of the built-in summaries."""
    views = loaded_views(settings)
    if name.lower() in views:
        from recsys.analytics.sql.reading import read

        table, warnings = read(views, name.lower(), settings, store)
        return Result([_tidied(row) for row in table.to_pylist()], warnings)
    suffix = built_in.way_suffix(settings)
    kept = [*built_in.visitors(settings), built_in.SALES, PURCHASES, PLACEMENTS]
    own = {each.name.removesuffix(suffix): each for each in kept}
    if name.lower() not in own:
        unset = "" if settings.views else " VIEWS is not set;"
        raise UnknownViewError(
            f"there is no view {name!r:.80};{unset} try {', '.join([*views, *own])}"
        )
    summary = own[name.lower()]
    results = summaries.read(summary, settings, store)
    rows = sorted(
        results.rows(summary), key=lambda r: [r["period"], *(r[c] or "" for c in summary.by)]
    )
    for row in rows:
        row["period"] = _EPOCH + timedelta(seconds=row["period"])
    rows = list(map(with_click_rate, rows)) if summary is PLACEMENTS else rows
    return Result(list(map(_tidied, rows)), results.warnings)


def loaded_views(settings: Settings) -> dict[str, "View"]:
    """The views of the VIEWS file, planned again only when it or a dimension's columns change."""
    if settings.views is None:
        return {}
    from recsys.analytics.sql import views

    schemas = sorted((p, p.stat().st_mtime_ns) for p in settings.home.glob("dimensions/*.schema"))
    known = (
        views.text_of(settings),
        settings.timezone,
        settings.analytics,
        *settings.dimensions,
        *schemas,
    )
    if (found := _loaded.get(known)) is None:
        _loaded.clear()
        found = _loaded[known] = views.load(settings)
    return found


def _tidied(row: dict[str, Any]) -> dict[str, Any]:
    return {name: _plain(value) for name, value in row.items()}


def _plain(value: Any) -> Any:
    if isinstance(value, pa.MonthDayNano):  # DuckDB too takes a month for 30 days.
        return timedelta(30 * value.months + value.days, microseconds=value.nanoseconds // 1000)
    return _short(value) if isinstance(value, Decimal) else value


def _short(number: Decimal) -> Decimal:
    """Without trailing zeros or an exponent."""
    text = f"{number:f}"
    return Decimal(text.rstrip("0").rstrip(".") if "." in text else text)


def _today(summary: Summary, settings: Settings, store: Store) -> list[dict[str, Any]]:
    day = datetime.fromtimestamp(time.time(), settings.zone).date() - _EPOCH.date()
    return summaries.read(summary, settings, store, int(day.total_seconds())).rows(summary)


def visitors_today(settings: Settings, store: Store) -> int:
    return sum(row["visitors"] for row in _today(built_in.visitors(settings)[0], settings, store))


def sales_today(settings: Settings, store: Store) -> Sales:
    rows = sorted(_today(built_in.SALES, settings, store), key=lambda row: -row["amount"])
    bought = _today(PURCHASES, settings, store)
    amounts = [row["amount"] for row in rows] + [row["revenue"] for row in bought]
    return Sales(
        _short(sum(amounts, Decimal())),
        sum(row["payments"] for row in rows) + sum(row["purchases"] for row in bought),
        [(row["seller_id"], _short(row["amount"])) for row in rows[:10]],
    )
