"""The summaries that need no views: visitors and sales."""

from recsys.analytics.summaries import DAY, HOUR, Measure, Summary
from recsys.settings import Settings

SALES = Summary(
    "sales_by_seller_day",
    by=("seller_id",),
    measures={"amount": Measure("sum", "amount"), "payments": Measure("count")},
    period=DAY,
    keep=400 * DAY,
)


def way_suffix(settings: Settings) -> str:
    """Another way to count, or another size of filter, cannot go on from the same state."""
    given = settings.analytics
    bloom = f"-bloom-{given.bloom_capacity}-{given.bloom_error}"
    return {"exact": "", "hyperloglog": "-hyperloglog", "bloom": bloom}[given.visitors]


def visitors(settings: Settings) -> list[Summary]:
    """The whole site's by day comes first."""
    measures, suffix = (
        {"visitors": Measure(settings.analytics.visitors, "user")},
        way_suffix(settings),
    )
    return [
        Summary(f"visitors_by_{name}{suffix}", by, measures, period, late, keep * DAY)
        for name, by, period, late, keep in (
            ("day", (), DAY, DAY, 400),
            ("channel_day", ("channel",), DAY, DAY, 400),
            ("channel_hour", ("channel",), HOUR, 6 * HOUR, 14),
            ("item_day", ("item",), DAY, DAY, 14),
            ("item_hour", ("item",), HOUR, 6 * HOUR, 3),
        )
    ]
