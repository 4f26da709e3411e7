"""`hoodoo.spark` on a local Spark that has none of Hudi's jars."""

import datetime
import decimal
import json
import os
import subprocess
import sys
from unittest import mock

import pytest
from pyspark.sql import SparkSession
from tables import TIMEOUT_SECONDS, assert_holds, files_of, rows_of, small_files, trips

import hoodoo
import hoodoo.spark
from harness.spark import end_jvm


@pytest.fixture(scope="module")
def spark(spark_environment):
    with mock.patch.dict(os.environ, spark_environment):
        builder = SparkSession.Builder().config("spark.sql.session.timeZone", "Asia/Tokyo")
        with builder.getOrCreate() as session:
            yield session
        end_jvm()


def test_compact_and_cluster(spark, uri):
    table = small_files(uri, table_type="mor")
    table.write(trips(range(90), version=1))
    assert hoodoo.spark.compact(spark, table).compactions[0].rows == 90
    report = hoodoo.spark.cluster(spark, uri, sort_by="fare")
    assert (report.before.files, report.after.files) == (9, 3)
    assert hoodoo.spark.cluster(spark, uri, sort_by="fare").clusterings == []
    assert_holds(table, trips(range(90), version=1))


def test_bulk_insert(spark, uri):
    frame = spark.range(4, numPartitions=2).selectExpr(
        "id",
        "timestamp'2024-01-01 09:00:00' as at",
        "cast(id / 4 as decimal(9, 2)) as price",
        "array(named_struct('n', id)) as items",
        "map('k', id) as counts",
    )
    report = hoodoo.spark.bulk_insert(frame, uri, key="id")
    assert (report.rows, report.files) == (4, 2)
    assert hoodoo.spark.bulk_insert(frame.where("false"), uri).rows == 0
    assert rows_of(hoodoo.Table(uri))[3] == {
        "id": 3,
        "at": datetime.datetime(2024, 1, 1, tzinfo=datetime.UTC),
        "price": decimal.Decimal("0.75"),
        "items": [{"n": 3}],
        "counts": [("k", 3)],
    }


def test_a_failed_task_names_its_cause_and_rolls_back(spark, uri):
    table = small_files(uri)
    before = files_of(table)
    damaged = min(before)
    content = damaged.read_bytes()
    damaged.write_bytes(content[:4] + bytes(200) + content[204:])
    with pytest.raises(hoodoo.HoodooError, match=f"a task failed on Spark: .*{damaged.name}"):
        hoodoo.spark.cluster(spark, table)
    damaged.write_bytes(content)
    assert files_of(table) == before
    assert_holds(table, trips(range(90)))


def test_the_command_runs_on_spark(spark_environment, uri):
    table = small_files(uri)
    line = [sys.executable, "-m", "hoodoo", "cluster", uri, "--engine=spark", "--master=local[2]"]
    printed = subprocess.check_output(
        [*line, "--json"], env=spark_environment, timeout=TIMEOUT_SECONDS
    )
    assert json.loads(printed)["after"]["files"] == 3
    assert_holds(table, trips(range(90)))
