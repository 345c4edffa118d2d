"""Runs in Spark's environment: the hot job, from files or Kafka into Redis, in one warm JVM.

The whole input is one micro-batch and there is no state store, which is Spark's fastest case.
"""

import json
import sys
import tempfile

import redis
from pyspark.sql import SparkSession
from pyspark.sql.functions import col, from_json

SCHEMA = "channelId INT, param STRUCT<action: STRING, articleId: STRING>"


def read_files(spark, files):
    return spark.readStream.schema(SCHEMA).json(files)


def read_topic(spark, broker, topic):
    options = {
        "subscribe": topic,
        "startingOffsets": "earliest",
        "kafka.bootstrap.servers": broker,
        "kafka.max.poll.records": 10_000,
        "kafka.receive.buffer.bytes": -1,
        "kafka.enable.metrics.push": "false",
    }
    messages = spark.readStream.format("kafka").options(**options).load()
    parsed = messages.select(from_json(col("value").cast("string"), SCHEMA).alias("trace"))
    return parsed.select("trace.*")


def hot(spark, redis_url, **source):
    client = redis.Redis.from_url(redis_url)

    def write(batch, _):
        actions = batch.where(~col("param.action").isin("exposure", "read"))
        counts = actions.groupBy("channelId", "param.articleId").count().toArrow()
        pipeline = client.pipeline(transaction=False)
        for channel, item, count in zip(*counts.to_pydict().values(), strict=True):
            pipeline.zincrby(f"ch:{channel}:hot", count, item)
        pipeline.execute()

    traces = (read_files if "files" in source else read_topic)(spark, **source)
    stream = traces.writeStream.foreachBatch(write).trigger(availableNow=True)
    stream.start(checkpointLocation=tempfile.mkdtemp(dir=".")).awaitTermination()


session = SparkSession.builder.config(map=json.loads(input())["config"]).getOrCreate()
print("reply null", flush=True)
for request in sys.stdin:
    hot(session, **json.loads(request))
    print("reply null", flush=True)
