"""What several machines know together of Kafka's partitions. Each has a copy in `kafka.db`.

Epochs name partitions, so all machines and sites must agree on them: they are in the control log,
where the first to claim one wins. The rest differs between sites, and is in each one's Redis.
"""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, ClassVar

import msgspec

from recsys.errors import UnavailableError
from recsys.logs.control import ControlLog, Record
from recsys.logs.known_topics import KnownTopics, LastRead
from recsys.settings import Settings
from recsys.store import site_state


class Epoch(Record, frozen=True, tag="epoch"):
    """The partition `after` lost its records from the offset `start`."""

    after: str
    start: int


class SharedTopics(KnownTopics):
    #: The data folders that this process has filled from Redis.
    _filled: ClassVar[set[object]] = set()

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings.home)
        self._settings, self._control, self._epochs = settings, ControlLog(settings), 0
        self.catch_up()
        if settings.home not in self._filled:
            with suppress(UnavailableError):
                self._fill()
                self._filled.add(settings.home)

    def _fill(self) -> None:
        for field, value in site_state.read_all(self._settings, site_state.TOPICS).items():
            match field.split(" ", 2):
                case "read", epoch:
                    super().read_up_to(epoch, msgspec.json.decode(value, type=LastRead))
                case "origin", partition, reader:
                    super().set_origins(reader, {partition: int(value)})

    def catch_up(self) -> None:
        with self._mutex:
            for each in self._control.records(Epoch, self._epochs):
                super().begin_epoch(each.after, each.start)
                self._epochs += 1

    def begin_epoch(self, after: str, start: int) -> None:
        self._control.append(Epoch(after, start))
        self.catch_up()

    def read_up_to(self, epoch: str, record: LastRead) -> bool:
        self.catch_up()
        if (current := super().read_up_to(epoch, record)) and self.last_of(epoch) == record:
            self._share({f"read {epoch}": record})
        return current

    def set_origins(self, reader: str, origins: Mapping[str, int]) -> None:
        super().set_origins(reader, origins)
        self._share({f"origin {name} {reader}": offset for name, offset in origins.items()})

    def _share(self, fields: dict[str, Any]) -> None:
        with suppress(UnavailableError):  # Nothing is counted while Redis is down.
            encoded = {field: msgspec.json.encode(value) for field, value in fields.items()}
            site_state.write_all(self._settings, site_state.TOPICS, encoded)
