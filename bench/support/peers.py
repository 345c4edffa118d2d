"""Flink and Spark, each in an environment of its own and in a process that stays warm."""

import hashlib
import json
import os
import subprocess
import sys
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import psutil

from tests.support.maven import CACHE, jars, require
from tests.support.processes import HOST, exclusive

SCRIPTS = Path(__file__).parent.parent / "peers"
CORES = 2
FLINK, FLINK_KAFKA = "2.3.0", "5.1.0-2.3"
SPARK = "4.3.0"


def environment(name, *requirements):
    """The Python of a virtual environment in the user's cache."""
    digest = hashlib.sha256(repr((requirements, sys.version)).encode()).hexdigest()[:8]
    folder = CACHE / "peers" / f"{name}-{digest}"
    python = folder / "bin" / "python"
    with exclusive(folder.with_suffix(".lock")):
        if not (folder / "complete").exists():
            subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
            install = [python, "-m", "pip", "install", "--quiet", "--no-compile", *requirements]
            subprocess.run(install, check=True)
            (folder / "complete").touch()
    return python


class Peer(AbstractContextManager):
    """A script of bench/peers that answers each line of JSON with another."""

    def __init__(self, python, script, folder, **variables):
        require("java")
        folder.mkdir(parents=True, exist_ok=True)
        self._log = folder / "peer.log"
        with self._log.open("w") as log:
            self._process = subprocess.Popen(
                [python, SCRIPTS / script],
                cwd=folder,
                env=os.environ | variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        self.pid = self._process.pid

    def ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        for line in self._process.stdout:  # The JVM prints here too.
            if line.startswith("reply "):
                return json.loads(line.removeprefix("reply "))
        raise ChildProcessError(self._log.read_text()[-6000:])

    def __exit__(self, *_):
        for child in psutil.Process(self.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                child.kill()
        self._process.kill()
        self._process.communicate()


class Flink(Peer):
    """Flink SQL in streaming mode with mini-batches. `config` adds to or overrides its options."""

    def __init__(self, folder, config=None):
        connector = jars(
            f"org.apache.flink:flink-sql-connector-kafka:{FLINK_KAFKA}", transitive=False
        )
        python = environment("flink", f"apache-flink=={FLINK}")
        java = "-Xms4g -Xmx4g -XX:+UseParallelGC"
        super().__init__(python, "flink_sql.py", folder, JVM_ARGS=java, FLINK_LOG_DIR=str(folder))
        self.config = {
            "parallelism.default": CORES,
            "pipeline.object-reuse": "true",
            "pipeline.jars": ";".join(jar.as_uri() for jar in connector.iterdir()),
            "table.exec.mini-batch.enabled": "true",
            "table.exec.mini-batch.allow-latency": "5 s",
            "table.exec.mini-batch.size": 2_000_000,
            "table.optimizer.agg-phase-strategy": "TWO_PHASE",
            "table.local-time-zone": "UTC",
            "restart-strategy.type": "none",
            "io.tmp.dirs": folder,
            "jobmanager.bind-host": HOST,
            "taskmanager.bind-host": HOST,
            "taskmanager.host": HOST,
            "rest.bind-address": HOST,
        } | (config or {})

    def run(self, *statements, config=None):
        """Run the statements in a fresh session, each to its end. If the last is a SELECT,
        return its final rows (slowly: select a few totals to check); if an EXPLAIN, the plan."""
        options = {name: str(value) for name, value in (self.config | (config or {})).items()}
        return self.ask(statements=statements, config=options)

    def checkpoints(self, interval="10 s"):
        """The `config` that turns on exactly-once checkpoints to local files."""
        return {
            "execution.checkpointing.interval": interval,
            "execution.checkpointing.dir": (self._log.parent / "checkpoints").as_uri(),
        }


def flink_files(folder):
    """The WITH clause of a table over a folder of JSON lines."""
    return f"WITH ('connector' = 'filesystem', 'path' = '{folder.as_uri()}', 'format' = 'json')"


def flink_topic(kafka, topic):
    """The WITH clause of a table over what a topic of JSON holds now."""
    return f"""WITH ('connector' = 'kafka', 'topic' = '{topic}', 'format' = 'json',
        'scan.startup.mode' = 'earliest-offset', 'scan.bounded.mode' = 'latest-offset',
        'properties.bootstrap.servers' = '{kafka.address}', 'properties.group.id' = 'flink',
        'properties.max.poll.records' = '10000', 'properties.receive.buffer.bytes' = '-1',
        'properties.enable.metrics.push' = 'false')"""


class Spark(Peer):
    """The hot job in Spark Structured Streaming."""

    def __init__(self, folder):
        connector = jars(f"org.apache.spark:spark-sql-kafka-0-10_2.13:{SPARK}")
        needed = ("spark-", "kafka-clients", "commons-pool2")
        paths = [str(jar) for jar in connector.iterdir() if jar.name.startswith(needed)]
        python = environment("spark", f"pyspark=={SPARK}", "redis[hiredis]", "pyarrow", "pandas")
        super().__init__(
            python, "spark_hot.py", folder, SPARK_LOCAL_IP=HOST, PYSPARK_PYTHON=str(python)
        )
        self.ask(
            config={
                "spark.master": f"local[{CORES}]",
                "spark.driver.memory": "4g",
                "spark.driver.extraJavaOptions": "-Xms4g -XX:+UseParallelGC",
                "spark.driver.extraClassPath": os.pathsep.join(paths),
                "spark.driver.bindAddress": HOST,
                "spark.driver.host": HOST,
                "spark.local.dir": str(folder),
                "spark.ui.enabled": "false",
                "spark.sql.shuffle.partitions": CORES,
            }
        )

    def hot_from_files(self, folder, redis_url):
        self.ask(files=str(folder), redis_url=redis_url)

    def hot_from_topic(self, kafka, topic, redis_url):
        self.ask(broker=kafka.address, topic=topic, redis_url=redis_url)
