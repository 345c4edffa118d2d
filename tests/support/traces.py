"""A generated news site's logs, as lines without their line ends."""

import msgspec
import numpy as np

from recsys.demo.generate.headlines import CHANNELS, TOPICS
from recsys.demo.generate.news import FIRST_ITEM
from recsys.demo.generate.traffic import EQUAL_ARMS, events
from recsys.demo.generate.visits import ACTIONS, EXPOSURE, visits

#: The click-trace form numbers its channels, and shows lists on channel 0.
CHANNEL_NUMBERS = {channel: number for number, channel in enumerate(CHANNELS, start=13)}


def trace_lines(news, count, *, arms=EQUAL_ARMS, period=None):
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


def article_lines(news):
    """The catalogue as `channel,item` lines, to go with `trace_lines`."""
    for row, topic in enumerate(news.topics):
        yield f"{CHANNEL_NUMBERS[TOPICS[topic].channel]},{FIRST_ITEM + row}".encode()


def event_lines(news, count, *, ids=False, exposures=True):
    """`count` lines in our own form."""
    return map(msgspec.json.encode, events(news, count, ids=ids, exposures=exposures))
