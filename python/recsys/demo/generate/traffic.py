"""A news site's logs, as records or as lines without their line ends.

Events come in order of time, spread over the site's whole life or over `period`. `arms` names the
variants, which share the readers equally, each with a factor on its click rate.
"""

from collections.abc import Iterator, Mapping
from types import MappingProxyType

import msgspec
import numpy as np

from recsys.demo.generate.headlines import CHANNELS, TOPICS
from recsys.demo.generate.news import FIRST_ITEM, News
from recsys.demo.generate.visits import ACTIONS, EXPOSURE, visits
from recsys.events.records import Event

Period = tuple[float, float] | None

EQUAL_ARMS = MappingProxyType({"C1": 1.0, "C2": 1.0})
#: The click-trace form numbers its channels, and shows lists on channel 0.
CHANNEL_NUMBERS = {channel: number for number, channel in enumerate(CHANNELS, start=13)}


def events(
    news: News,
    count: int,
    *,
    ids: bool = False,
    exposures: bool = True,
    arms: Mapping[str, float] = EQUAL_ARMS,
    period: Period = None,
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


def event_lines(
    news: News, count: int, *, ids: bool = False, exposures: bool = True
) -> Iterator[bytes]:
    return map(msgspec.json.encode, events(news, count, ids=ids, exposures=exposures))


def trace_lines(
    news: News, count: int, *, arms: Mapping[str, float] = EQUAL_ARMS, period: Period = None
) -> Iterator[bytes]:
    """`count` lines in the click-trace form, where one exposure holds a whole list."""
    channels = [CHANNEL_NUMBERS[TOPICS[topic].channel] for topic in news.topics]
    variants = list(arms)
    for rows in visits(news, count, period or (news.start, news.end), arms, "lists"):
        seconds, which = np.unique(rows["time"].astype("datetime64[s]"), return_inverse=True)
        stamps = [stamp.replace("T", " ") for stamp in np.datetime_as_string(seconds).tolist()]
        lists = iter(rows["shown"][rows["action"] == EXPOSURE].tolist())
        columns = (rows[name].tolist() for name in ("action", "reader", "article", "arm"))
        for second, action, reader, article, arm in zip(which.tolist(), *columns, strict=True):
            channel, item = channels[article], FIRST_ITEM + article
            if action == EXPOSURE:
                channel, item = 0, [FIRST_ITEM + row for row in next(lists) if row >= 0]
            read_time = 5 + (reader + article) % 175 if ACTIONS[action] == "read" else ""
            yield (
                f'{{"actionTime":"{stamps[second]}","readTime":"{read_time}","channelId":{channel},'
                f'"param":{{"action":"{ACTIONS[action]}","userId":"{reader}","articleId":"{item}",'
                f'"algorithmCombine":"{variants[arm]}"}}}}'
            ).encode()


def article_lines(news: News) -> Iterator[bytes]:
    """The catalogue as `channel,item` lines, to go with `trace_lines`."""
    for row, topic in enumerate(news.topics):
        yield f"{CHANNEL_NUMBERS[TOPICS[topic].channel]},{FIRST_ITEM + row}".encode()
