"""Times a clustering on a standalone Spark cluster against one process.

Install the package into the harness's Python first: `harness/python -m pip install .`
"""

import argparse
import os
import shutil
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import duckdb

import hoodoo
import hoodoo.spark
from bench.data import all_rows
from bench.measure import scratch_folder
from bench.shapes import LINEITEM
from harness import CORES
from harness.standalone import standalone_spark

KEY = "l_orderkey,l_linenumber"
SORT_BY = "l_partkey"
SMALL_FILES = {"hoodie.parquet.max.file.size": "2MiB", "hoodie.metadata.enable": "false"}


def seconds(work: Callable[[], object]) -> float:
    os.sync()
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def linked_copy(source: Path, target: Path) -> Path:
    shutil.rmtree(target, ignore_errors=True)
    return shutil.copytree(source, target, copy_function=os.link)


def time_spark(folder: Path, partitions: int, runs: int) -> None:
    """Every partition holds links to the same files, so a large table is quickly made."""
    base, table = folder / "base", folder / "table"
    rows = hoodoo.Table(_first_partition(base))
    for number in range(1, partitions):
        linked_copy(base / "0", base / str(number))
    print(f"{partitions} partitions of {sum(map(len, rows.read('part', 'part = 0')))} rows")

    def timed(cluster: Callable[..., hoodoo.results.ClusterReport]) -> float:
        linked_copy(base, table)
        return seconds(lambda: print(cluster(sort_by=SORT_BY).after))

    linked_copy(base, table)
    local = statistics.median(timed(hoodoo.Table(table).cluster) for _ in range(runs))
    with standalone_spark({}, {}) as cluster:
        # Start-up includes the executors' Python processes.
        cluster.spark.sparkContext.range(CORES, numSlices=CORES).count()
        on_spark = partial(hoodoo.spark.cluster, cluster.spark, table)
        spread = statistics.median(timed(on_spark) for _ in range(runs))
    print(f"one process {local:.1f} s, Spark {spread:.1f} s, ratio {spread / local:.2f}")


def _first_partition(table: Path) -> Path:
    rows = duckdb.sql(f"select *, 0 as part from '{all_rows(LINEITEM.scaled(0.25))}/*.parquet'")
    hoodoo.write(table, rows, key=KEY, partition_by="part", operation="insert", options=SMALL_FILES)
    return table


def main() -> None:
    parser = argparse.ArgumentParser(prog="harness/python -m bench.scale_out", description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="runs of each side (3)")
    parser.add_argument("--partitions", type=int, default=80, help="of the Spark job (80)")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    with scratch_folder() as folder:
        time_spark(Path(folder), arguments.partitions, arguments.runs)


if __name__ == "__main__":
    main()
