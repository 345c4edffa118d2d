"""Generated logs, kept in the user's cache until the generator changes."""

import hashlib
import shutil
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

import numpy as np

from recsys.demo import generate
from recsys.demo.generate.news import START
from tests.support import traces
from tests.support.maven import CACHE
from tests.support.processes import exclusive


def busy_site():
    return generate.News(readers=500_000, articles=20_000)


def log_files(name, make_lines, partitions=4):
    """A folder of files `0.log`, `1.log`, ... that take the lines of `make_lines()` in turn.

    `name` must change whenever `make_lines` does.
    """
    sources = [*sorted(Path(generate.__file__).parent.glob("*.py")), Path(traces.__file__)]
    version = hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()[:8]
    home = CACHE / "logs" / f"{name}-{partitions}"
    with exclusive(home.with_name(f"{home.name}.lock")):
        if not (home / version).exists():
            shutil.rmtree(home, ignore_errors=True)
            (home / "partial").mkdir(parents=True)
            with ExitStack() as stack:
                paths = [home / "partial" / f"{number}.log" for number in range(partitions)]
                files = [stack.enter_context(path.open("wb")) for path in paths]
                for file, line in zip(cycle(files), make_lines()):
                    file.write(line + b"\n")
            (home / "partial").rename(home / version)
    return home / version


def trace_files(count):
    return log_files(f"traces-{count}", lambda: traces.trace_lines(busy_site(), count))


def long_tail_files(count):
    """Click traces on 60,000 articles in 23 channels, whose popularity follows Zipf's law at 1.1.

    In `busy_site` articles fade with age. Here all stay in play, so counts combine far less.
    """
    actions = {"click": 0.5, "exposure": 0.25, "read": 0.2, "collect": 0.03, "share": 0.02}

    def lines():
        rng, step = np.random.default_rng(0), 100_000
        weights, ids = np.arange(1, 60_001) ** -1.1, 100_000 + rng.permutation(60_000)
        shown = [str(each) for each in rng.choice(ids, (step, 8)).tolist()]
        for first in range(0, count, step):
            size = min(step, count - first)
            seconds = (START + np.arange(first, first + size) / 100).astype("datetime64[s]")
            columns = (
                np.char.replace(np.datetime_as_string(seconds), "T", " "),
                rng.choice(list(actions), size, p=list(actions.values())),
                rng.integers(1_000_000, size=size),
                rng.choice(ids, size, p=weights / weights.sum()),
            )
            rows = zip(*(column.tolist() for column in columns), shown, strict=False)
            for stamp, action, user, item, items in rows:
                channel, item = (0, items) if action == "exposure" else (1 + item % 23, item)
                read_time = 5 + user % 175 if action == "read" else ""
                yield (
                    f'{{"actionTime":"{stamp}","readTime":"{read_time}","channelId":{channel},'
                    f'"param":{{"action":"{action}","userId":"{user}","articleId":"{item}",'
                    f'"algorithmCombine":"C{user % 2}"}}}}'
                ).encode()

    return log_files(f"zipf-{count}", lines)


def into_memory(folder):
    """Read the logs once, so that no contender pays for a page cache that has been evicted."""
    for path in folder.rglob("*.log"):
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass


def lines_of(path):
    with path.open("rb") as file:
        yield from (line[:-1] for line in file)


def topic_of(kafka, folder):
    """A new topic with a partition for each of the folder's files."""
    paths = sorted(folder.glob("*.log"))
    topic = kafka.create_topic(partitions=len(paths))
    for partition, path in enumerate(paths):
        kafka.send(topic, lines_of(path), partition=partition)
    return topic
