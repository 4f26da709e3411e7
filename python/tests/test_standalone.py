"""A real Spark cluster and a real object store, with failures, judged by Java Hudi."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pyarrow as pa
import pytest
from tables import TIMEOUT_SECONDS, assert_holds, small_files, trips

import hoodoo.spark
from harness.servers import minio
from harness.spark import RELEASE_OF_TABLE_VERSION, hudi_on_spark
from harness.standalone import LIGHT_JVM, children, standalone_spark

ROWS = 60_000
SMALL_TARGET = {"clustering.plan.strategy.target.file.max.bytes": "128KiB"}


def trips_by_day():
    rows = trips(range(ROWS))
    return rows.append_column("day", pa.array(id % 24 for id in range(ROWS)))


def python_workers(worker_pid):
    """A worker starts an executor, which starts PySpark's daemon, which forks for each task."""
    daemons = [daemon for executor in children(worker_pid) for daemon in children(executor)]
    return [worker for daemon in daemons for worker in children(daemon)]


def kill_one_and_freeze_the_other(worker_pids):
    """Strikes once both executors run tasks. Only speculation can finish the frozen task."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not all(busy := [python_workers(pid) for pid in worker_pids]):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    os.kill(busy[1][0], signal.SIGSTOP)
    os.kill(children(worker_pids[0])[0], signal.SIGKILL)
    return busy[1][0]


@pytest.mark.long
def test_clustering_survives_a_killed_executor_and_speculation(tmp_path):
    settings = {
        "spark.speculation": "true",
        "spark.speculation.quantile": "0.5",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": str(tmp_path),
    }
    rows = trips_by_day()
    with minio() as s3:
        # The driver's keys are arguments, and the executors' are in their environment alone.
        access = {"storage_options": s3.options}
        for part in rows.to_batches(ROWS // 4):
            definition = {"key": "id", "partition_by": "day", "operation": "insert"}
            hoodoo.write(s3.url("days"), part, **definition, **access)
        days = hoodoo.Table(s3.url("days"), **access)
        single = small_files(s3.url("single"), 4, ROWS // 4, partition_by=None, **access)

        with standalone_spark(settings, s3.environment) as cluster, ThreadPoolExecutor() as pool:
            frozen = pool.submit(kill_one_and_freeze_the_other, cluster.worker_pids)
            try:
                report = hoodoo.spark.cluster(cluster.spark, days, sort_by="fare")
            finally:
                with suppress(ProcessLookupError):
                    os.kill(frozen.result(), signal.SIGCONT)
            hoodoo.spark.cluster(cluster.spark, single, sort_by="fare", options=SMALL_TARGET)
        assert (report.before.files, report.after.files, report.rows) == (96, 24, ROWS)

        (log,) = tmp_path.glob("app-*")
        events = [json.loads(line) for line in log.read_text().splitlines()]
        ended = [event for event in events if event["Event"] == "SparkListenerTaskEnd"]
        succeeded = [end for end in ended if end["Task End Reason"]["Reason"] == "Success"]
        assert any(event["Event"] == "SparkListenerExecutorRemoved" for event in events)
        assert any(end["Task Info"]["Speculative"] for end in succeeded)
        assert len({end["Task Info"]["Index"] for end in succeeded if end["Stage ID"] == 1}) == 2

        assert_holds(days, rows)
        assert sum(report.clusterings[0].instant in path for path in base_files(s3, "days")) == 24
        with hudi_on_spark(RELEASE_OF_TABLE_VERSION[9], "1g", *LIGHT_JVM.split(), s3=s3) as spark:
            for table, expected, listed in (
                (days, rows, "true"),
                (single, trips(range(ROWS)), "false"),
            ):
                read = spark.read.format("hudi").option("hoodie.metadata.enable", listed)
                frame = read.load(table.uri).select(expected.column_names).coalesce(1)
                assert sorted(map(tuple, frame.collect())) == [
                    tuple(row.values()) for row in expected.to_pylist()
                ]


def base_files(s3, name):
    return [path for path in s3.files(name) if path.endswith(".parquet")]
