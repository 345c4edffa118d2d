import pytest

from bench.support.peers import CORES, SPARK, Peer, environment
from tests.support.processes import HOST


@pytest.fixture(scope="module")
def mllib(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mllib")
    python = environment("spark", f"pyspark=={SPARK}", "redis[hiredis]", "pyarrow", "pandas")
    variables = {"SPARK_LOCAL_IP": HOST, "OPENBLAS_NUM_THREADS": "1"}  # As MLlib's guide advises.
    with Peer(python, "spark_als.py", folder, **variables) as peer:
        config = {
            "spark.master": f"local[{CORES}]",
            "spark.driver.memory": "8g",
            "spark.driver.extraJavaOptions": "-Xms8g -XX:+UseParallelGC",
            "spark.driver.host": HOST,
            "spark.local.dir": str(folder),
            "spark.ui.enabled": "false",
            "spark.sql.shuffle.partitions": CORES,
        }
        peer.ask(config=config)
        yield peer
