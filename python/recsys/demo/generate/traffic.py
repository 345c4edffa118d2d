"""A news site's events.

Events come in order of time, spread over the site's whole life or over `period`. `arms` names the
variants, which share the readers equally, each with a factor on its click rate.
"""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

from recsys.demo.generate.headlines import TOPICS
from recsys.demo.generate.news import FIRST_ITEM, News
from recsys.demo.generate.visits import ACTIONS, visits
from recsys.events.records import Event

EQUAL_ARMS = MappingProxyType({"C1": 1.0, "C2": 1.0})


def events(
    news: News,
    count: int,
    *,
    ids: bool = False,
    exposures: bool = True,
    arms: Mapping[str, float] = EQUAL_ARMS,
    period: tuple[float, float] | None = None,
) -> Iterator[Event]:
    """`count` events. Exposures, one for each item shown, make up about three quarters."""
    items = [str(FIRST_ITEM + row) for row in range(len(news.topics))]
    channels = [TOPICS[topic].channel for topic in news.topics]
    variants = list(arms)
    period = period or (news.start, news.end)
    for rows in visits(news, count, period, arms, "each" if exposures else "none"):
        names = ("reader", "article", "time", "action", "id", "request", "arm")
        columns = zip(*(rows[name].tolist() for name in names), strict=True)
        yield from [
            Event(
                user=str(reader),
                item=items[article],
                time=time,
                action=ACTIONS[action],
                channel=channels[article],
                id=f"{event_id:016x}" if ids else None,
                request_id=f"{request:016x}",
                variant=variants[arm],
            )
            for reader, article, time, action, event_id, request, arm in columns
        ]
