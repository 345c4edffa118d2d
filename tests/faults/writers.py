"""The producers of a site's logs."""

from contextlib import AbstractContextManager

from tests.support.kafka import KafkaBroker

PARTITIONS = 3


class FileWriter(AbstractContextManager):
    """Appends to a few files for each input, and leaves lines half written until `flush`."""

    def __init__(self, folder, inputs, random):
        self._random = random
        self._rotations = 0
        self._paths = {
            name: [folder / f"{name}-{number}.log" for number in range(PARTITIONS)]
            for name in inputs
        }
        self._unwritten = {path: b"" for paths in self._paths.values() for path in paths}
        self.settings = {name: folder / f"{name}-*" for name in inputs}
        folder.mkdir()
        self.flush()

    def send(self, name, lines):
        path = self._random.choice(self._paths[name])
        data = self._unwritten[path] + b"".join(line + b"\n" for line in lines)
        cut = max(len(data) - self._random.randrange(2) * self._random.randrange(50), 0)
        self._write(path, data[:cut], data[cut:])

    def flush(self):
        for path, rest in self._unwritten.items():
            self._write(path, rest, b"")

    def _write(self, path, now, later):
        with path.open("ab") as file:
            file.write(now)
        self._unwritten[path] = later

    def rotate(self):
        """Rename a file, as logrotate does. The next write makes a new one."""
        self.flush()
        self._rotations += 1
        path = self._random.choice(list(self._unwritten))
        return path.rename(f"{path}.{self._rotations}")

    def __exit__(self, *_):
        pass


class KafkaWriter(AbstractContextManager):
    """Produces to a topic for each input, on a broker of its own, through any outage."""

    def __init__(self, folder, inputs, random):
        self._random = random
        self.broker = KafkaBroker(folder)
        self._partitions = dict.fromkeys(inputs, PARTITIONS)
        for name in inputs:
            self.broker.create_topic(name, partitions=PARTITIONS)
        self.settings = {name: self.broker.url(name) for name in inputs}
        self._failures = []
        self._producer = self.broker.producer(
            {
                "queue.buffering.max.messages": 0,
                "reconnect.backoff.max.ms": 200,
                "delivery.report.only.error": True,
                "on_delivery": lambda error, _: self._failures.append(error),
            }
        )

    def send(self, name, lines):
        partition = self._random.randrange(self._partitions[name])
        for line in lines:
            self._producer.produce(name, line, partition=partition)

    def flush(self):
        assert self._producer.flush(120) == 0 and not self._failures, self._failures[:1]

    def add_partition(self):
        name = self._random.choice(list(self._partitions))
        self.broker.grow_topic(name, self._partitions[name] + 1)
        self._producer.list_topics(name, timeout=30)
        self._partitions[name] += 1

    def __exit__(self, *_):
        self._producer.purge()
        self.broker.kill()
