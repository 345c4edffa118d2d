"""A real Apache Kafka broker: one KRaft node, with a plain and a SASL over TLS listener."""

import fcntl
import json
import logging
import os
import signal
import socket
import subprocess
import uuid
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)

from tests.support.maven import jars, require
from tests.support.processes import HOST, Child, exclusive, free_port, wait_until

LIBRARIES = ("org.apache.kafka:kafka_2.13:4.3.2", "org.slf4j:slf4j-simple:1.7.36")
QUICK_START = ("-Xmx384m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1")
USER, PASSWORD = "reader", "test-only-password"
#: This user may do only what ACLs allow.
LIMITED_USER = "limited"

CONFIG = """
process.roles=broker,controller
node.id=1
controller.quorum.voters=1@{host}:{controller_port}
controller.listener.names=CONTROLLER
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL
listeners=PLAINTEXT://{host}:{port},CONTROLLER://{host}:{controller_port}{secure_listener}
log.dirs={folder}/data
auto.create.topics.enable=false
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
log.cleaner.backoff.ms=200
log.index.size.max.bytes=1048576
log.retention.ms=-1
broker.heartbeat.interval.ms=250
broker.session.timeout.ms=3000
"""
SECURE_CONFIG = f"""
ssl.keystore.type=PEM
ssl.keystore.location=keystore.pem
sasl.enabled.mechanisms=PLAIN
listener.name.sasl_ssl.plain.sasl.jaas.config=\
org.apache.kafka.common.security.plain.PlainLoginModule required user_{USER}="{PASSWORD}" \
user_{LIMITED_USER}="{PASSWORD}";
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:{USER}
"""

# Clients report every refused connection while a broker starts.
client_log = logging.getLogger("tests.kafka")
client_log.setLevel(logging.CRITICAL)


class Kafka:
    """What a test does with a running broker."""

    def __init__(self, folder, port, secure_port=None):
        self.folder, self.port = Path(folder), port
        self.address = f"{HOST}:{port}"
        self.secure_port = secure_port
        self.secure_address = f"{HOST}:{secure_port}"
        self.secure_settings = {
            "security.protocol": "SASL_SSL",
            "sasl.mechanism": "PLAIN",
            "sasl.username": USER,
            "sasl.password": PASSWORD,
            "ssl.ca.location": str(self.folder / "certificate.pem"),
        }

    def url(self, topic):
        return f"kafka://{self.address}/{topic}"

    def admin(self):
        """Keep the client in a variable: its requests die with it."""
        return AdminClient({"bootstrap.servers": self.address}, logger=client_log)

    def producer(self, settings=None):
        defaults = {"bootstrap.servers": self.address, "enable.idempotence": True}
        return Producer(defaults | (settings or {}), logger=client_log)

    def create_topic(self, name=None, *, partitions=1, config=None):
        """Create a topic, with a name of its own by default, and return the name."""
        name = name or f"topic-{uuid.uuid4().hex[:12]}"
        admin = self.admin()
        admin.create_topics([NewTopic(name, partitions, 1, config=config or {})])[name].result()
        wait_until(lambda: self.partitions(name) == partitions, f"topic {name}")
        return name

    def configure_topic(self, name, config):
        admin, setting = self.admin(), AlterConfigOpType.SET
        entries = [ConfigEntry(*each, incremental_operation=setting) for each in config.items()]
        resource = ConfigResource("topic", name, incremental_configs=entries)
        admin.incremental_alter_configs([resource])[resource].result()

    def grow_topic(self, name, partitions):
        admin = self.admin()
        admin.create_partitions([NewPartitions(name, partitions)])[name].result()
        wait_until(lambda: self.partitions(name) == partitions, f"topic {name}")

    def delete_topic(self, name):
        admin = self.admin()
        admin.delete_topics([name])[name].result()
        wait_until(lambda: self.partitions(name) == 0, f"topic {name} to go")

    def partitions(self, topic):
        """How many of the topic's partitions have a leader."""
        described = self.admin().list_topics(topic, timeout=30).topics[topic]
        return sum(partition.leader >= 0 for partition in described.partitions.values())

    def send(self, topic, messages, *, partition=None):
        """Append to one partition, or to each in turn, and wait. A dict is sent as JSON."""
        failures = []
        producer = self.producer(
            {"delivery.report.only.error": True, "on_delivery": lambda e, _: failures.append(e)}
        )
        count = len(producer.list_topics(topic, timeout=30).topics[topic].partitions)
        for number, message in enumerate(messages):
            value = json.dumps(message) if isinstance(message, dict) else message
            producer.produce(
                topic, value, partition=number % count if partition is None else partition
            )
            if number % 50_000 == 49_999:
                producer.flush()
        assert producer.flush(60) == 0 and not failures, failures[:1]


class KafkaBroker(Kafka, AbstractContextManager):
    """A broker that this process started, and so can kill and restart."""

    def __init__(self, folder, *, secure=False, java_options=QUICK_START):
        classes = jars(*LIBRARIES) / "*"
        super().__init__(folder, free_port(), free_port() if secure else None)
        self.folder.mkdir(parents=True, exist_ok=True)
        quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
        self._java = ["java", *java_options, quiet, "-cp", classes]
        config = CONFIG.format(
            host=HOST,
            port=self.port,
            controller_port=free_port(),
            secure_listener=f",SASL_SSL://{self.secure_address}" if secure else "",
            folder=self.folder,
        )
        if secure:
            config += SECURE_CONFIG
            _write_certificate(self.folder)
        (self.folder / "kafka.properties").write_text(config)
        cluster_id = "A" + uuid.uuid4().hex[:20] + "A"
        storage = ["kafka.tools.StorageTool", "format", "-c", "kafka.properties", "-t", cluster_id]
        subprocess.run([*self._java, *storage], cwd=self.folder, check=True, capture_output=True)
        self.start()

    def start(self):
        command = [*self._java, "kafka.Kafka", "kafka.properties"]
        self.process = Child(command, self.folder / "kafka.log", cwd=self.folder)
        self.process.wait_until(
            self._answers, "Kafka", timeout=180, ignoring=(ConnectionError, KafkaException)
        )

    def _answers(self):
        socket.create_connection((HOST, self.port)).close()
        return self.admin().list_topics(timeout=2).brokers

    def kill(self):
        self.process.stop()

    def restart(self):
        self.kill()
        self.start()

    def __exit__(self, *_):
        self.kill()


@contextmanager
def shared_broker(folder):
    """One broker for all processes that name `folder`: the first starts it, the last stops it."""
    require("openssl")
    record, turn = folder / "broker.json", folder / "turn"
    folder.mkdir(exist_ok=True)
    with (folder / "users").open("w") as users:
        with exclusive(turn):
            if not record.exists():
                broker = KafkaBroker(folder / uuid.uuid4().hex[:8], secure=True)
                facts = [broker.process.pid, str(broker.folder), broker.port, broker.secure_port]
                record.write_text(json.dumps(facts))
            pid, *place = json.loads(record.read_text())
            fcntl.flock(users, fcntl.LOCK_SH)
        try:
            yield Kafka(*place)
        finally:
            with exclusive(turn):
                if _is_last(users):
                    os.kill(pid, signal.SIGKILL)
                    record.unlink()


def _is_last(users):
    fcntl.flock(users, fcntl.LOCK_UN)
    try:
        fcntl.flock(users, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _write_certificate(folder):
    command = (
        "openssl req -x509 -newkey rsa:2048 -nodes -days 2 -keyout key.pem -out certificate.pem "
        f"-subj /CN={HOST} -addext subjectAltName=IP:{HOST}"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    parts = [(folder / name).read_text() for name in ("key.pem", "certificate.pem")]
    (folder / "keystore.pem").write_text("".join(parts))
