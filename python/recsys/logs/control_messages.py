"""The control log's lines as messages of the control topic.

A line is one message, or several if it is long, with keys `LINE PART PARTS`. Its number is the
offset of its last part. A line that lacks a part, because its writer died, is left out.

A line is replaced by new messages under its keys, so that compaction deletes the old ones. They
have its number in a header, so a reader that comes after the compaction puts them in its place.
"""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from recsys.errors import UnavailableError
from recsys.logs import control_topic
from recsys.logs.control_storage import ControlStorage
from recsys.logs.control_topic import MESSAGE_BYTES, RECORDS, ControlTopic
from recsys.logs.kafka_sender import Keyed
from recsys.settings import Settings
from recsys.store import locks

_REPLACES = "replaces"
_ABANDONED_SECONDS = 600


class TopicStorage(ControlStorage):
    def __init__(self, settings: Settings) -> None:
        self._settings, self._topic = settings, ControlTopic(settings)
        self.id = self._topic.id
        self._consumer = self._topic.consumer(RECORDS, 0)
        self._mutex = threading.Lock()
        #: Of each line that is not whole: when we first met it, and its values so far by key.
        self._parts: dict[str, tuple[float, dict[str, bytes]]] = {}
        #: By number: each line's key and count of parts, and the lines that `read` has yet to give.
        self._keys: dict[int, tuple[str, int]] = {}
        self._unread: dict[int, bytes] = {}
        self.sync()

    def read(self) -> Iterator[tuple[int, bytes]]:
        with self._mutex:
            self._take(self._consumer.arrived())
            lines, self._unread = self._unread, {}
        return iter(sorted(lines.items()))

    def sync(self) -> None:
        self._read_to(self._topic.end(RECORDS))

    def append(self, lines: Iterable[bytes]) -> None:
        self._send(each for line in lines for each in _split(control_topic.unique_key(), line))

    def adopt(self, log: str, lines: Iterable[bytes]) -> None:
        """Append another log's lines, less those that an earlier call has appended."""
        self.sync()
        known = {key for key, _ in self._keys.values()}
        keyed = ((f"{control_topic.FORMAT_VERSION}-{log}-{n}", v) for n, v in enumerate(lines))
        self._send(each for key, line in keyed if key not in known for each in _split(key, line))

    def replace(self, lines: Mapping[int, bytes]) -> None:
        self.sync()
        self._delete_abandoned()
        for number, line in lines.items():
            key, parts = self._keys[number]
            rest = ((f"{key} {part} {parts}", None) for part in range(1, parts))
            headers = {_REPLACES: str(number)}
            self._topic.sender.send([*rest, (f"{key} 0 {parts}", line)], RECORDS, headers)

    def _delete_abandoned(self) -> None:
        """The parts that a killed writer has left may hold ids too."""
        with self._mutex:
            cutoff = time.monotonic() - _ABANDONED_SECONDS
            old = [key for key, (met, _) in self._parts.items() if met < cutoff]
            names = [name for key in old for name in self._parts.pop(key)[1]]
        self._send((name, None) for name in names)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """While Redis is down, and against another site, only the order of the log decides."""
        with ExitStack() as stack:
            with suppress(UnavailableError):
                stack.enter_context(locks.exclusive(self._settings, "control"))
            self.sync()
            yield

    def _send(self, messages: Iterable[Keyed]) -> None:
        if sent := self._topic.sender.send(messages, RECORDS):
            self._read_to(sent[-1].offset() + 1)

    def _read_to(self, end: int) -> None:
        for _ in self._consumer.waiting(end):
            with self._mutex:  # Not held while waiting, since requests read too.
                self._take(self._consumer.arrived())

    def _take(self, messages: Iterable[Any]) -> None:
        for message in messages:
            control_topic.check_format(message.key())
            key, _, parts = (name := message.key().decode()).split()
            if (value := message.value()) is None:
                continue
            if replaces := dict(message.headers() or ()).get(_REPLACES):
                self._add(int(replaces), key, int(parts), value)
                continue
            _, found = self._parts.setdefault(key, (time.monotonic(), {}))
            found[name] = value
            if len(found) == int(parts):
                del self._parts[key]
                line = b"".join(found[f"{key} {part} {parts}"] for part in range(len(found)))
                self._add(message.offset(), key, int(parts), line)

    def _add(self, number: int, key: str, parts: int, line: bytes) -> None:
        if number not in self._keys:
            self._keys[number], self._unread[number] = (key, parts), line


def _split(key: str, line: bytes) -> Iterator[Keyed]:
    starts = range(0, len(line), MESSAGE_BYTES)
    for part, start in enumerate(starts):
        yield f"{key} {part} {len(starts)}", line[start : start + MESSAGE_BYTES]
