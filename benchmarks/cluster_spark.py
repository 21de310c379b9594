"""Spark's side of `benchmarks.cluster`, in local mode. Any interpreter with pyspark can run it."""

import json
import os
import sys
import time

from pyspark.ml.clustering import GaussianMixture
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import SparkSession

SETTINGS = {
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.driver.host": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.driver.memory": "6g",
}


def main(folder, share, components, cores):
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    spark = SparkSession.builder.master(f"local[{cores}]").config(map=SETTINGS).getOrCreate()
    frame = spark.read.parquet(folder).sample(float(share), seed=0).repartition(int(cores))
    frame = VectorAssembler(inputCols=frame.columns, outputCol="features").transform(frame).select("features")
    rows = frame.cache().count()

    def seconds(iterations):
        began = time.perf_counter()
        model = GaussianMixture(k=int(components), maxIter=iterations, tol=0.0, seed=0).fit(frame)
        assert model.summary.numIter == iterations
        return time.perf_counter() - began

    seconds(1)  # for Java's compiler
    short, long = seconds(1), seconds(4)
    print(json.dumps({"seconds": (long - short) / 3, "rows": rows, "version": spark.version}))
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
