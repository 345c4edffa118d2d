"""Generated logs, kept in the user's cache until the generator changes."""

import hashlib
import shutil
from contextlib import ExitStack
from itertools import cycle
from pathlib import Path

from recsys.demo import generate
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
