"""Posting events and item edits to Kafka."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import msgspec

from recsys.errors import RecsysError, UnavailableError
from recsys.events.items import Item
from recsys.events.records import Event
from recsys.logs import control_topic
from recsys.logs.kafka import KafkaLog
from recsys.logs.kafka_client import partition_number
from recsys.logs.kafka_sender import KafkaSender
from recsys.logs.producers import Producer, Receipt, RecordT
from recsys.settings import Settings


class _KafkaProducer(Producer[RecordT]):
    def __init__(self, log: KafkaLog) -> None:
        self._log = log
        self._sender = KafkaSender(log.topic, log.config)

    def append(self, records: Sequence[RecordT]) -> Receipt:
        if refusal := self._refusal():
            raise refusal
        return {each.partition(): each.offset() + 1 for each in self._send(records)}

    @abstractmethod
    def _send(self, records: Sequence[RecordT]) -> list[Any]: ...

    def ends(self, receipt: Receipt) -> dict[str, int] | None:
        names = {partition_number(name): name for name in self._log.current}
        if receipt.keys() <= names.keys():
            return {names[number]: end for number, end in receipt.items()}
        return None

    def problem(self) -> RecsysError | None:
        return self._log.problem or self._refusal()

    def _refusal(self) -> UnavailableError | None:
        if "WRITE" in self._log.denied:
            return UnavailableError(f"our Kafka user has no Write ACL for {self._log.topic}")
        return None

    def close(self) -> None:
        self._log.close()


class KafkaEventsProducer(_KafkaProducer[Event]):
    def __init__(self, url: str, settings: Settings) -> None:
        super().__init__(KafkaLog("events", url, settings, "api"))

    def _send(self, records: Sequence[Event]) -> list[Any]:
        # The key keeps a user's events in order.
        return self._sender.send((event.user, msgspec.json.encode(event)) for event in records)


class KafkaEditsProducer(_KafkaProducer[Item]):
    def __init__(self, settings: Settings) -> None:
        super().__init__(control_topic.EditsLog(settings, "api"))

    def _send(self, records: Sequence[Item]) -> list[Any]:
        lines = map(msgspec.json.encode, records)
        return self._sender.send(control_topic.with_unique_keys(lines), control_topic.EDITS)
