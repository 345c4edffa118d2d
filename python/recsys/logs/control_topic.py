"""The topic of the setting `control`, which holds what one machine keeps in its data folder.

Each partition is a log of its own: RECORDS is the control log, EDITS has the items' edits, and
LEDGER the import ledger. Any further partition stays empty.

The topic is compacted, and every message has a key of its own. So Kafka deletes nothing, except a
message that we replace in order to remove an erased id.
"""

import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

from confluent_kafka import KafkaError, KafkaException, TopicCollection, TopicPartition
from confluent_kafka import admin as kafka_admin

from recsys.errors import LogError, SettingsError
from recsys.events.chunks import Chunk
from recsys.logs import partitions
from recsys.logs.kafka import KafkaLog
from recsys.logs.kafka_client import (
    admin_client,
    client_settings,
    consumer_group,
    partition_number,
    topic_error,
    topic_id,
)
from recsys.logs.kafka_consumer import PartitionConsumer
from recsys.logs.kafka_sender import KafkaSender, Keyed
from recsys.logs.log import Extent, Reader
from recsys.settings import Settings

RECORDS, EDITS, LEDGER = _PARTITIONS = range(3)
FORMAT_VERSION = 1
#: A longer record is split, since a broker takes messages of 1 MB by default.
MESSAGE_BYTES = 512 << 10
_DAY_MS = 86_400_000
#: An erasure's ids stay for a day, for other sites to read, and are gone within a week.
_CONFIG = {
    "cleanup.policy": "compact",
    "min.compaction.lag.ms": str(_DAY_MS),
    "max.compaction.lag.ms": str(3 * _DAY_MS),
}
_MOST_LAG_MS = 14 * _DAY_MS
_TIMEOUT_SECONDS = 5
#: A partition that has just been added has no leader for a moment.
_NO_LEADER = (KafkaError.NOT_LEADER_FOR_PARTITION, KafkaError.LEADER_NOT_AVAILABLE)
_admin: Any = kafka_admin


def unique_key() -> str:
    return f"{FORMAT_VERSION}-{secrets.token_hex(8)}"


def with_unique_keys(values: Iterable[bytes], key: str | None = None) -> list[Keyed]:
    """Each key is `key`, or a new one, then a space and the value's number."""
    key = key or unique_key()
    return [(f"{key} {number}", value) for number, value in enumerate(values)]


def check_format(key: bytes | None) -> None:
    if (version := (key or b"").partition(b"-")[0]) == b"%d" % FORMAT_VERSION:
        return
    if version.isdigit():
        raise LogError(f"the control topic has format {int(version)}; upgrade recsys to read it")
    raise LogError("the control topic holds others' messages; give recsys a topic of its own")


class ControlTopic:
    """Opening it checks that it will keep its records, and configures it while it is empty."""

    def __init__(self, settings: Settings) -> None:
        assert settings.control
        self._where = f"CONTROL={settings.control}"
        self.name, self._config = client_settings(settings.control, settings)
        self._group, self._admin = consumer_group(settings, "control"), admin_client(self._config)
        with self._translate_errors():
            found = self._described()
            #: Differs once the topic has been deleted and made again.
            self.id = topic_id(found)
            self._check(len(found.partitions))

    @cached_property
    def sender(self) -> KafkaSender:
        return KafkaSender(self.name, {"compression.type": "zstd", **self._config})

    def end(self, partition: int) -> int:
        with self._translate_errors():
            if topic_id(self._described()) != self.id:
                raise LogError(f"{self._where}: the topic was deleted and made again")
            return self._offsets([partition], _admin.OffsetSpec.latest())[0]

    def is_empty(self) -> bool:
        return not any(map(self.end, _PARTITIONS))

    def consumer(self, partition: int, offset: int) -> PartitionConsumer:
        return PartitionConsumer(
            self._config | {"group.id": self._group}, self.name, partition, offset
        )

    def _described(self) -> Any:
        names = TopicCollection([self.name])
        asked = self._admin.describe_topics(names, request_timeout=_TIMEOUT_SECONDS)
        return asked[self.name].result()

    def _offsets(self, numbers: Iterable[int], spec: Any) -> list[int]:
        parts = [TopicPartition(self.name, number) for number in numbers]
        specs = dict.fromkeys(parts, spec)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while True:
            try:
                asked = self._admin.list_offsets(specs, request_timeout=_TIMEOUT_SECONDS)
                return [asked[part].result().offset for part in parts]
            except KafkaException as failure:
                if failure.args[0].code() not in _NO_LEADER or time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def _check(self, count: int) -> None:
        if any(self._offsets(range(count), _admin.OffsetSpec.earliest())):
            raise LogError(
                f"{self._where}: Kafka has deleted its first records, which may be takedowns and"
                " erasures; restore a backup with a new control topic"
            )
        if self._is_safe():
            return
        if not any(self._offsets(range(count), _admin.OffsetSpec.latest())):
            with suppress(KafkaException):  # We may lack the ACLs.
                self._configure(count)
        deadline = time.monotonic() + 1  # Brokers learn of a change a moment later.
        while not self._is_safe():
            if time.monotonic() > deadline:
                wanted = ", ".join(f"{name}={value}" for name, value in _CONFIG.items())
                raise SettingsError(
                    f"{self._where}: the topic could lose a takedown or keep an erased id;"
                    f" give it {len(_PARTITIONS)} partitions and {wanted}"
                )
            time.sleep(0.05)

    def _is_safe(self) -> bool:
        resource = _admin.ConfigResource("topic", self.name)
        asked = self._admin.describe_configs([resource], request_timeout=_TIMEOUT_SECONDS)
        found = asked[resource].result()
        lag = found.get("max.compaction.lag.ms")  # Some brokers have no such setting.
        return bool(
            found["cleanup.policy"].value == "compact"
            and (not lag or int(lag.value) <= _MOST_LAG_MS)
            and len(self._described().partitions) >= len(_PARTITIONS)
        )

    def _configure(self, count: int) -> None:
        setting = _admin.AlterConfigOpType.SET
        entries = [_admin.ConfigEntry(*e, incremental_operation=setting) for e in _CONFIG.items()]
        resource = _admin.ConfigResource("topic", self.name, incremental_configs=entries)
        self._admin.incremental_alter_configs([resource])[resource].result()
        if count < len(_PARTITIONS):
            more = _admin.NewPartitions(self.name, len(_PARTITIONS))
            self._admin.create_partitions([more])[self.name].result()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except KafkaException as failure:
            acls = "needs the ACLs Read, Write and DescribeConfigs"
            raise topic_error(failure.args[0], self._where, acls) from None


class EditsLog(KafkaLog):
    """The items' edits, as a log of the input `articles`."""

    def __init__(self, settings: Settings, group: str) -> None:
        assert settings.control
        super().__init__("articles", settings.control, settings, group, setting="control")

    def scan(self) -> dict[str, Extent]:
        return {name: each for name, each in super().scan().items() if _has_edits(name)}

    def _label(self) -> str:
        return partitions.EDITS

    def uncommitted_ends(self) -> dict[str, int]:
        return {}

    def may_start_late(self, partition: str) -> bool:
        return False

    def open(self, partition: str, offset: int) -> Reader:
        return _CanonicalReader(super().open(partition, offset))


def _has_edits(partition: str) -> bool:
    return partition_number(partition) == EDITS


class _CanonicalReader(Reader):
    """We wrote these edits, so they keep their times."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def read(self, stop: int) -> Chunk | None:
        if chunk := self._reader.read(stop):
            chunk.canonical = True
        return chunk

    def acknowledge(self, offset: int) -> None:
        self._reader.acknowledge(offset)

    def close(self) -> None:
        self._reader.close()
