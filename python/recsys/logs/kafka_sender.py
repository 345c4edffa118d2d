"""Writing messages to a Kafka topic, and waiting until they are durable."""

import threading
from collections.abc import Iterable, Mapping
from typing import Any

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, Message

from recsys.errors import UnavailableError

#: A key, and a value or None for a tombstone.
Keyed = tuple[str, bytes | None]
#: For many messages at once, whose caller can wait.
BULK = {"linger.ms": 5, "message.timeout.ms": 30_000}
_ANY_PARTITION = -1
#: A client that has met one of these goes on failing after the cause has gone.
_LASTING = (
    KafkaError._FATAL,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
)


class KafkaSender:
    """Safe to share between threads."""

    def __init__(self, topic: str, config: Mapping[str, Any]) -> None:
        self._topic = topic
        self._config = {
            "linger.ms": 0,
            "socket.nagle.disable": True,
            "message.timeout.ms": 5000,
            **config,
            "acks": "all",
            "enable.idempotence": True,
            # One call is in flight at a time, and its caller bounds its size.
            "queue.buffering.max.messages": 0,
        }
        self._producer = confluent_kafka.Producer(self._config)
        # A flush waits for every thread's messages, and runs every thread's callbacks.
        self._lock = threading.Lock()

    def send(
        self, messages: Iterable[Keyed], partition: int = _ANY_PARTITION, headers: Any = None
    ) -> list[Any]:
        """The messages as delivered. After an UnavailableError, some of them may have been."""
        messages = list(messages)
        sent, errors = self._try(messages, partition, headers)
        # The client had failed while it was idle, as when it started without the Write ACL.
        if errors and errors[0].code() == KafkaError._FATAL and not sent:
            sent, errors = self._try(messages, partition, headers)
        if errors:
            cause = errors[0].str()
            raise UnavailableError(f"Kafka did not take the records for {self._topic}: {cause}")
        return sent

    def _try(
        self, messages: list[Keyed], partition: int, headers: Any
    ) -> tuple[list[Message], list[KafkaError]]:
        sent: list[Message] = []
        errors: list[KafkaError] = []

        def delivered(error: KafkaError | None, message: Message) -> None:
            if error:
                errors.append(error)
            else:
                sent.append(message)

        with self._lock:
            produce = self._producer.produce
            try:
                for key, value in messages:
                    produce(self._topic, value, key, partition, delivered, headers=headers)
            except KafkaException as failure:
                errors.append(failure.args[0])
            try:
                self._producer.flush()  # Every message is delivered or has timed out by then.
            except KafkaException as failure:
                errors.append(failure.args[0])
            if any(error.fatal() or error.code() in _LASTING for error in errors):
                self._producer.purge()
                self._producer = confluent_kafka.Producer(self._config)
        return sent, errors
