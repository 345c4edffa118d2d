"""Posting events to a Kafka topic."""

import threading
from collections.abc import Sequence

import confluent_kafka
import msgspec
from confluent_kafka import KafkaError, KafkaException, Message

from recsys.errors import RecsysError, UnavailableError
from recsys.events.records import Event
from recsys.logs.kafka import KafkaLog, partition_number
from recsys.logs.producers import Producer, Receipt
from recsys.settings import Settings

_DELIVERY_MS = 5000


class KafkaProducer(Producer[Event]):
    def __init__(self, url: str, settings: Settings) -> None:
        self._log = KafkaLog("events", url, settings, "api")
        self._producer = confluent_kafka.Producer(
            {
                "linger.ms": 0,
                "socket.nagle.disable": True,
                "message.timeout.ms": _DELIVERY_MS,
                **self._log.config,
                "acks": "all",
                "enable.idempotence": True,
                # One append is in flight at a time, and its caller bounds its size.
                "queue.buffering.max.messages": 0,
            }
        )
        # A flush waits for every thread's messages, and runs every thread's callbacks.
        self._lock = threading.Lock()

    def append(self, records: Sequence[Event]) -> Receipt:
        receipt: Receipt = {}
        errors: list[KafkaError] = []

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                errors.append(error)
            else:
                receipt[message.partition() or 0] = (message.offset() or 0) + 1

        with self._lock:
            try:
                for event in records:
                    # The key keeps a user's events in order.
                    value = msgspec.json.encode(event)
                    self._producer.produce(self._log.topic, value, event.user, callback=delivered)
            except KafkaException as failure:
                errors.append(failure.args[0])
            # Every message is delivered or has timed out by then.
            self._producer.flush()
        if errors:
            raise UnavailableError(f"Kafka did not take the events: {errors[0].str()}")
        return receipt

    def ends(self, receipt: Receipt) -> dict[str, int] | None:
        names = {partition_number(name): name for name in self._log.current}
        if receipt.keys() <= names.keys():
            return {names[number]: end for number, end in receipt.items()}
        return None

    def problem(self) -> RecsysError | None:
        return self._log.problem

    def close(self) -> None:
        self._log.close()
