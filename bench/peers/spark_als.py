"""Runs in Spark's environment: MLlib's ALS on data that is already in memory, in one warm JVM."""

import json
import shutil
import sys
import time
from pathlib import Path

from pyspark.ml.evaluation import RegressionEvaluator
from pyspark.ml.recommendation import ALS, ALSModel
from pyspark.sql import SparkSession

BLOCKS = 2  # One a core is faster here than the default of 10.


def fit(spark, train, test, rank, iterations, regularization, seeds):
    ratings = spark.read.parquet(train).repartition(BLOCKS).cache()
    ratings.count()
    seconds, errors = [], []
    for seed in seeds:
        als = ALS(rank=rank, maxIter=iterations, regParam=regularization, seed=seed)
        start = time.perf_counter()
        model = als.setNumBlocks(BLOCKS).setColdStartStrategy("drop").fit(ratings)
        seconds.append(time.perf_counter() - start)
        predicted = model.transform(spark.read.parquet(test))
        errors.append(RegressionEvaluator(labelCol="rating").evaluate(predicted))
    spark.catalog.clearCache()
    return {"seconds": seconds, "rmse": errors}


def recommend(spark, users, items, n):
    """A model can only be given its factors by loading it, so save one and swap its files."""
    rank = len(spark.read.parquet(items).first().features)
    one = spark.sql("SELECT 0 AS user, 0 AS item, 1.0 AS rating")
    ALS(rank=rank, maxIter=1).fit(one).write().overwrite().save("model")
    for name, path in ("userFactors", users), ("itemFactors", items):
        shutil.rmtree(Path("model", name))
        spark.read.parquet(path).repartition(BLOCKS).write.parquet(f"model/{name}")
    model = ALSModel.load("model")
    model.userFactors.cache().count()
    model.itemFactors.cache().count()
    model.recommendForUserSubset(spark.range(2000).toDF("user"), n).toArrow()  # Warms the JIT.
    start = time.perf_counter()
    lists = model.recommendForAllUsers(n).toArrow()
    seconds = time.perf_counter() - start
    first = lists.sort_by("user")["recommendations"][:100].to_pylist()
    return {"seconds": seconds, "first": [[each["item"] for each in row] for row in first]}


session = SparkSession.builder.config(map=json.loads(input())["config"]).getOrCreate()
print("reply null", flush=True)
for request in map(json.loads, sys.stdin):
    job = {"fit": fit, "recommend": recommend}[request.pop("job")]
    print("reply", json.dumps(job(session, **request)), flush=True)
