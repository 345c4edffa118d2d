"""What every client of a Kafka topic shares: its settings, its errors, and names."""

import logging
import re
from typing import Any

from confluent_kafka import KafkaError, KafkaException, admin

from recsys.errors import MissingLogError, SettingsError, UnavailableError
from recsys.logs import partitions
from recsys.settings import Settings

#: How often a topic's partitions and offsets are looked up.
WATCH_SECONDS = 0.25
TIMEOUT_SECONDS = 3

# The client's own lines repeat a log's `problem`, many times a second.
_client_log = logging.getLogger("recsys.kafka")
_client_log.setLevel(logging.CRITICAL)


def client_settings(url: str, settings: Settings) -> tuple[str, dict[str, Any]]:
    """The topic of a `kafka://` URL, and the settings for any client of it."""
    match = re.fullmatch(r"kafka://([^/@]+)/([A-Za-z0-9._-]+)", url)
    if not match:
        raise SettingsError("a Kafka URL is kafka://HOST:PORT/TOPIC; credentials go under [kafka]")
    passed = {name: value for name, value in settings.kafka.items() if name != "group.id"}
    common = {"enable.metrics.push": False, "reconnect.backoff.max.ms": 1000, "logger": _client_log}
    return match[2], {"bootstrap.servers": match[1], **common, **passed}


def consumer_group(settings: Settings, reader: str) -> str:
    return f"{settings.kafka.get('group.id', 'recsys')}-{reader}"


def admin_client(config: dict[str, Any]) -> Any:
    try:
        return admin.AdminClient(config)
    except KafkaException as error:
        raise SettingsError(f"[kafka]: {error.args[0].str()}") from None


def topic_error(
    error: KafkaError, where: str, acls: str, cause: str = ""
) -> MissingLogError | UnavailableError:
    """Our error for a failed request about the topic. `cause` may say more than Kafka's own."""
    if error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
        return MissingLogError(f"{where}: the topic does not exist")
    if error.code() == KafkaError.TOPIC_AUTHORIZATION_FAILED:
        return UnavailableError(f"{where}: our user {acls} for the topic")
    return UnavailableError(f"{where}: Kafka cannot be reached: {cause or error.str()}")


def topic_id(described: Any) -> str:
    """A topic that is made again has a new id, and so new partitions with cursors at 0."""
    return f"{described.topic_id.get_least_significant_bits() & 0xFFFFFFFFFFFF:012x}"


def partition_number(partition: str) -> int:
    return int(partitions.first_epoch(partition).rpartition(".")[2])
