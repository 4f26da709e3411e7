"""Runs one job on one engine, and times it."""

import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from bench.cases import HUDI_BINARY_COPY, SORT_COLUMNS
from bench.job import Job
from harness import CORES
from harness.binary import hoodoo_binary, option_flags
from harness.cache import REPOSITORY
from harness.spark import run_clustering

GROUP_BYTES = "hoodie.clustering.plan.strategy.max.bytes.per.group"
TARGET_BYTES = "hoodie.clustering.plan.strategy.target.file.max.bytes"
BINARY_COPY = (
    "org.apache.hudi.client.clustering.run.strategy.SparkBinaryCopyClusteringExecutionStrategy"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_rss_bytes: int | None = None


class EngineFailedError(Exception):
    pass


def run_hoodoo(job: Job) -> Timing:
    command = [str(hoodoo_binary()), "cluster", str(job.table), "--threads", str(CORES)]
    if job.case.layout:
        command += ["--sort-by", ",".join(SORT_COLUMNS), "--layout", job.case.layout]
    if job.case.memory_mib:
        command += ["--memory", f"{job.case.memory_mib}MiB"]
    if job.case.times_the_table > 1:
        command += option_flags({GROUP_BYTES: "1024GiB"})  # One sort of the whole table.
    if job.target_file_bytes:
        command += option_flags({TARGET_BYTES: str(job.target_file_bytes)})
    _, timing = _run_process(command)
    _require_commit(job)
    return timing


def run_peer(engine: str, job: Job) -> Timing:
    pickled = job.table.parent / "job.pickle"
    pickled.write_bytes(pickle.dumps(job))
    printed, process = _run_process([sys.executable, "-m", "bench.peers", engine, str(pickled)])
    return Timing(float(printed[-1]), process.peak_rss_bytes)


def run_hudi(spark: SparkSession, engine: str, job: Job) -> Timing:
    # Hudi runs a task per unsorted group, and a task per output file of a sorted group.
    one_task_per_core = TARGET_BYTES if job.case.layout else GROUP_BYTES
    options = {
        "hoodie.parquet.compression.codec": job.codec,
        one_task_per_core: str(job.half_the_input_bytes()),
    }
    if engine == HUDI_BINARY_COPY:
        options["hoodie.clustering.execution.strategy.class"] = BINARY_COPY
    order = {"order": ",".join(SORT_COLUMNS)} if job.case.layout else {}
    start = time.perf_counter()
    run_clustering(spark, job.table, options, **order)
    seconds = time.perf_counter() - start
    _require_commit(job)
    return Timing(seconds)


def _run_process(command: list[str]) -> tuple[list[str], Timing]:
    stopwatch = [sys.executable, "-S", str(Path(__file__).with_name("stopwatch.py"))]
    done = subprocess.run([*stopwatch, *command], cwd=REPOSITORY, capture_output=True, text=True)
    if done.returncode != 0:
        raise EngineFailedError(f"exit {done.returncode}: {done.stderr.strip()}")
    *printed, seconds, peak_rss_bytes = done.stdout.split()
    return printed, Timing(float(seconds), int(peak_rss_bytes))


def _require_commit(job: Job) -> None:
    if not any((job.table / ".hoodie" / "timeline").glob("*.replacecommit")):
        raise EngineFailedError("the clustering did not commit")
