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
#: A client that has met one of these goes on failing after the cause has gone.
_LASTING = (
    KafkaError._FATAL,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
)


class KafkaProducer(Producer[Event]):
    def __init__(self, url: str, settings: Settings) -> None:
        self._log = KafkaLog("events", url, settings, "api")
        self._producer = self._connect()
        # A flush waits for every thread's messages, and runs every thread's callbacks.
        self._lock = threading.Lock()

    def _connect(self) -> confluent_kafka.Producer:
        return confluent_kafka.Producer(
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

    def append(self, records: Sequence[Event]) -> Receipt:
        if refusal := self._refusal():
            raise refusal
        receipt, errors = self._send(records)
        # The client had failed while it was idle, as when it started without the Write ACL.
        if errors and errors[0].code() == KafkaError._FATAL and not receipt:
            receipt, errors = self._send(records)
        if errors:
            raise UnavailableError(f"Kafka did not take the events: {errors[0].str()}")
        return receipt

    def _send(self, records: Sequence[Event]) -> tuple[Receipt, list[KafkaError]]:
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
            try:
                self._producer.flush()  # Every message is delivered or has timed out by then.
            except KafkaException as failure:
                errors.append(failure.args[0])
            if any(error.fatal() or error.code() in _LASTING for error in errors):
                self._producer.purge()
                self._producer = self._connect()
        return receipt, errors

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
