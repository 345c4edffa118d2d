"""The whole system at work on a day of generated news traffic, in a temporary data folder."""

import logging
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from recsys.demo import generate
from recsys.errors import RecsysError
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.logs.own import OwnLog
from recsys.runtime import child
from recsys.runtime.catch_up import catch_up, dataflow_command
from recsys.serve.recommender import Recommender
from recsys.serve.replies import Page
from recsys.settings import Settings, environment
from recsys.store import connect, jobs, local
from recsys.training.train import train

EVENTS, READERS, ARTICLES = 200_000, 2_000, 600
CHANNEL = "sport"
_LIST_LENGTH = 8

_log = logging.getLogger(__name__)


class Story(Struct, frozen=True):
    id: str
    title: str | None
    topic: str
    score: float


class Tour(Struct, frozen=True):
    """The channel's hot list, and one reader's list before and after three clicks."""

    channel: str
    hot: list[Story]
    reader: str
    favourites: list[str]
    before: list[Story]
    clicked: list[str | None]
    topic: str
    after: list[Story]
    #: From logging the clicks to holding the new list.
    milliseconds: float


@contextmanager
def throwaway_home() -> Iterator[Path]:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with tempfile.TemporaryDirectory(prefix="recsys-demo-") as folder:
        try:
            yield Path(folder)
        finally:
            local.stop(Path(folder))


@contextmanager
def throwaway_site() -> Iterator[Settings]:
    """Run the dataflows and a Redis in a temporary folder, ignoring the user's settings."""
    with throwaway_home() as home, ExitStack() as stack:
        settings = Settings(home=home)
        store = stack.enter_context(connect(settings))
        jobs.check_safe(store)
        dataflows = child.Child(dataflow_command("all"), environment(settings))
        stack.callback(child.stop, [dataflows], grace=0)
        while not jobs.following(store, "hot"):
            if (status := dataflows.poll()) is not None:
                raise RecsysError(f"the dataflows {child.ending(status)}")
            time.sleep(0.01)
        yield settings


def tour(settings: Settings) -> Tour:
    news = generate.News(readers=READERS, articles=ARTICLES)
    items, events = _until_now(news)
    with _step(f"Streaming {len(events):,} generated events on {len(items)} articles"):
        _stream(settings, "articles", items)
        _stream(settings, "events", events)
    with _step("Training a model"):
        train(settings)

    catalogue = {item.id: item for item in items}
    clicks = Counter(event.user for event in events if event.action == "click")
    reader = next(user for user, count in clicks.items() if count == 5)
    with Recommender(settings) as recommender:
        hot = _stories(recommender.hot(CHANNEL, 5), catalogue)
        before = _stories(recommender.recommend(reader, _LIST_LENGTH), catalogue)
        familiar = news.favourites(reader) | {story.topic for story in before}
        topic = min({_topic(item) for item in items} - familiar)
        picks = recommender.recommend(reader, 3, tag=topic).items

        began = time.perf_counter()
        _stream(settings, "events", [_click(reader, catalogue[pick.id]) for pick in picks])
        after = _stories(recommender.recommend(reader, _LIST_LENGTH), catalogue)
        milliseconds = round(1000 * (time.perf_counter() - began), 1)
    favourites, clicked = sorted(news.favourites(reader)), [pick.title for pick in picks]
    return Tour(CHANNEL, hot, reader, favourites, before, clicked, topic, after, milliseconds)


def _until_now(news: generate.News) -> tuple[list[Item], list[Event]]:
    """The same day in every run, moved so that it has just ended."""
    shift = time.time() - news.end
    items = [structs.replace(i, time=i.time + shift, published=i.time + shift) for i in news.items]
    return items, [structs.replace(e, time=e.time + shift) for e in generate.events(news, EVENTS)]


def _stream(settings: Settings, log: str, records: Sequence[Event] | Sequence[Item]) -> None:
    OwnLog(settings.home, log).append(msgspec.json.Encoder().encode_lines(records))
    catch_up(settings)


def _click(user: str, item: Item) -> Event:
    return Event(user, item.id, time.time(), channel=item.listed_in[0])


def _stories(page: Page, catalogue: dict[str, Item]) -> list[Story]:
    return [Story(p.id, p.title, _topic(catalogue[p.id]), p.score) for p in page.items]


def _topic(item: Item) -> str:
    return ", ".join(item.tags or ())


@contextmanager
def _step(doing: str) -> Iterator[None]:
    began = time.perf_counter()
    _log.info("%s", doing)
    yield
    _log.info("  done in %.1f s", time.perf_counter() - began)
