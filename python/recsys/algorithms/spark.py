"""ALS on Spark MLlib. Executors read the archive's files; only the vectors come to this process."""

import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import sqrt

import numpy as np
import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.ml.recommendation import ALS
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as f

from recsys.algorithms.fit import assemble, nothing_to_learn
from recsys.algorithms.parameters import Size, parameters
from recsys.errors import RecsysError
from recsys.events.actions import Vocabulary
from recsys.events.records import ERASED
from recsys.logs.control import PARTITION_IN_PATH, ControlLog
from recsys.model.model import Info, Model
from recsys.model.vectors import Vectors
from recsys.settings.training import Training

_READ_ATTEMPTS = 3


def fit(
    files: Callable[[], list[str]], control: ControlLog, training: Training, vocabulary: Vocabulary
) -> Model:
    """Train `als` or `als-explicit` on the events in the Parquet files that `files()` lists."""
    implicit = training.model == "als"
    with _session(training.spark_master) as spark:
        events = _read(spark, files, control, training, vocabulary)
        since, until = events.agg(f.min("time"), f.max("time")).collect()[0]
        events, scales = _weighted(spark, events, vocabulary)
        pairs = (_likes(events) if implicit else _ratings(events, list(scales))).cache()
        count, mean = pairs.agg(f.count("strength"), f.avg("strength")).collect()[0]
        if not count:
            raise nothing_to_learn(training.model)
        users, items = _numbered(pairs, "user"), _numbered(pairs, "item")
        size = Size(users.count(), items.count(), count, mean)
        chosen = parameters(training, size)
        penalty, balance = chosen["regularization"], 1.0
        if implicit:
            # MLlib multiplies the penalty by each row's count. This gives an average user and item
            # the penalty that the fold-in assumes, once their vectors are scaled by `balance`.
            penalty *= sqrt(size.users * size.items) / count
            balance = (size.users / size.items) ** 0.25
        blocks = max(spark.sparkContext.defaultParallelism, count // 5_000_000)
        fitted = ALS(
            rank=int(chosen["rank"]),
            maxIter=int(chosen["iterations"]),
            regParam=penalty,
            implicitPrefs=implicit,
            alpha=chosen.get("alpha", 1.0),
            seed=training.seed,
            numUserBlocks=blocks,
            numItemBlocks=blocks,
            userCol="user_number",
            itemCol="item_number",
            ratingCol="strength",
        ).fit(pairs.join(users, "user").join(items, "item"))
        return assemble(
            Info(training.model, chosen, scales, since, until, {"pairs": count}),
            _collected(fitted.itemFactors, items, "item", balance),
            _collected(fitted.userFactors, users, "user", 1 / balance),
        )


@contextmanager
def _session(master: str) -> Iterator[SparkSession]:
    options = {"spark.ui.showConsoleProgress": "false", "spark.log.level": "ERROR"}
    with tempfile.TemporaryDirectory(prefix="recsys-spark-") as scratch:
        if master.startswith("local"):  # A cluster's own configuration decides all of these.
            os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
            memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
            options |= {
                "spark.driver.host": "127.0.0.1",
                "spark.ui.enabled": "false",
                "spark.driver.memory": f"{memory >> 21}m",
                "spark.driver.maxResultSize": "0",
                "spark.sql.shuffle.partitions": str(os.cpu_count()),
                "spark.checkpoint.dir": scratch,  # Without one, many iterations overflow the stack.
            }
        try:
            builder = SparkSession.Builder().appName("recsys train").master(master)
            with builder.config(map=dict(options)).getOrCreate() as spark:
                yield spark
        except (PySparkException, Py4JError) as error:
            reason = " ".join(str(error).splitlines()[:2])
            if "S3AFileSystem" in str(error):
                reason = "it has no S3 connector; add Hadoop's hadoop-aws to Spark's classpath"
            elif "JAVA_GATEWAY_EXITED" in reason:
                reason += " It needs Java 17 or newer."
            raise RecsysError(f"Spark failed: {reason}") from None


def _read(
    spark: SparkSession,
    files: Callable[[], list[str]],
    control: ControlLog,
    training: Training,
    vocabulary: Vocabulary,
) -> DataFrame:
    """Copied to the executors at once, since the archive merges its small files now and then.

    Repeated events stay: a user and an item count once whatever the number of their events.
    """
    attempts = _READ_ATTEMPTS
    query, tables = control.rewrite_sql("archived", ("user", "item", "time", "action", "value"))
    for name, table in tables.items():
        spark.createDataFrame(table).createOrReplaceTempView(name)
    partition = f.regexp_extract("_metadata.file_path", PARTITION_IN_PATH, 1)
    while paths := files():
        try:
            archived = spark.read.parquet(*paths).withColumn("partition", partition)
            archived.createOrReplaceTempView("archived")
            events = spark.sql(query)
            active = ~events.user.startswith(ERASED) & ~events.action.isin(*vocabulary.passive)
            return events.where(active).localCheckpoint()
        except (PySparkException, Py4JError):
            attempts -= 1
            if not attempts or set(paths) <= set(files()):
                raise
    raise nothing_to_learn(training.model)


def _weighted(
    spark: SparkSession, events: DataFrame, vocabulary: Vocabulary
) -> tuple[DataFrame, dict[str, float]]:
    """Each event's `weight`, from a table of the distinct (action, value) that is made here."""
    # Rounded and capped, so that prices and durations cannot make the table large.
    level = f.round(f.greatest(f.least("value", f.lit(1000.0)), f.lit(-1.0)), 2)
    events = events.withColumn("level", f.when(events.value.isNotNull(), level).otherwise(np.inf))
    seen = events.groupBy("action", "level").count().orderBy("level").toArrow().to_pydict()
    actions, levels, counts = (np.array(column) for column in seen.values())
    scales = {}
    for action in set(seen["action"]):
        valued = (actions == action) & np.isfinite(levels)
        if valued.any() and (
            top := vocabulary.rating_scale(action, levels[valued], counts[valued])
        ):
            scales[action] = top
    weights = [
        vocabulary.weight(action, value if value < np.inf else None, scales)
        for action, value in zip(seen["action"], seen["level"], strict=True)
    ]
    columns = {"action": "string", "level": "float64", "weight": "float64"}
    table = pa.table([seen["action"], seen["level"], weights], schema=pa.schema(columns))
    return events.join(f.broadcast(spark.createDataFrame(table)), ["action", "level"]), scales


def _likes(events: DataFrame) -> DataFrame:
    """As `Interactions.likes`."""
    disliked = f.max(f.when(events.weight < 0, events.time)).over(
        Window.partitionBy("user", "item")
    )
    since = events.withColumn("disliked", disliked).where("disliked IS NULL OR time > disliked")
    return since.where("weight > 0").groupBy("user", "item").agg(f.max("weight").alias("strength"))


def _ratings(events: DataFrame, actions: list[str]) -> DataFrame:
    """As `Interactions.ratings`."""
    rated = events.where(events.action.isin(actions) & events.value.isNotNull())
    return rated.groupBy("user", "item").agg(f.max_by("value", "time").alias("strength"))


def _numbered(pairs: DataFrame, name: str) -> DataFrame:
    """MLlib wants 32-bit integers for ids."""
    number = f.row_number().over(Window.orderBy(name))
    return pairs.select(name).distinct().withColumn(f"{name}_number", number).cache()


def _collected(factors: DataFrame, names: DataFrame, name: str, scale: float) -> Vectors:
    joined = factors.join(names, factors.id == names[f"{name}_number"])
    table = joined.select(name, "features").toArrow().sort_by(name)
    values = table["features"].combine_chunks().flatten().to_numpy()
    return Vectors(table[name].to_pylist(), values.reshape(len(table), -1) * np.float32(scale))
