"""Loads a table and sorts it on Spark: `spark-submit examples/spark_job.py TABLE`."""

import sys

from pyspark.sql import SparkSession

import hoodoo.spark

uri = sys.argv[1]

with SparkSession.Builder().appName("readings").getOrCreate() as spark:
    readings = spark.range(100_000, numPartitions=4).selectExpr(
        "id", "concat('site-', id % 3) as site", "id * 7919 % 1000 as level"
    )
    written = hoodoo.spark.bulk_insert(readings, uri, key="id", partition_by="site")
    print(f"{written.rows} rows in {written.files} files")

    clustered = hoodoo.spark.cluster(spark, uri, sort_by="level")
    print(f"{clustered.before.files} files became {clustered.after.files}")
