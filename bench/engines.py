"""Runs one job on one engine, and times it."""

import os
import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from bench.cases import HOODOO_PYTHON
from bench.data import CODEC, creation_options, hudi_write
from bench.job import Job
from bench.shapes import LINEITEM
from harness import CORES
from harness.binary import hoodoo_binary, hoodoo_package, option_flags
from harness.cache import REPOSITORY
from harness.spark import run_clustering, run_compaction

GROUP_BYTES = "hoodie.clustering.plan.strategy.max.bytes.per.group"
TARGET_BYTES = "hoodie.clustering.plan.strategy.target.file.max.bytes"
MOST_GROUPS = "hoodie.clustering.plan.strategy.max.num.groups"
BINARY_COPY = (
    "org.apache.hudi.client.clustering.run.strategy.SparkBinaryCopyClusteringExecutionStrategy"
)


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_rss_bytes: int | None = None


class EngineFailedError(Exception):
    pass


def hoodoo_command(job: Job) -> list[str]:
    match job.case.work:
        case "compact":
            arguments = ["compact", job.uri]
        case "read" | "merge":
            arguments = ["read", job.uri, "--meta-columns", "--format", "arrow"]
        case "append" | "upsert":
            operation = "insert" if job.case.work == "append" else "upsert"
            arguments = ["write", job.uri, str(job.incoming), "--operation", operation]
        case "cluster":
            order = ["--sort-by", ",".join(job.shape.sort_by), "--layout", str(job.case.layout)]
            arguments = ["cluster", job.uri, *(order if job.case.layout else [])]
    if job.case.memory_mib:
        arguments += ["--memory", f"{job.case.memory_mib}MiB"]
    return [str(hoodoo_binary()), *arguments, *option_flags(_hoodoo_options(job))]


def _hoodoo_options(job: Job) -> dict[str, str]:
    """They say what the job is, and tune nothing."""
    if job.case.work == "append":
        return creation_options(job.shape)
    options = {}
    if job.case.work == "cluster" and job.shape.rows > LINEITEM.rows:
        options[GROUP_BYTES] = "1024GiB"  # One sort of the whole table.
    if job.case.work == "cluster" and job.shape.partitions:
        options[MOST_GROUPS] = str(job.shape.partitions)
    if job.target_file_bytes:
        options[TARGET_BYTES] = str(job.target_file_bytes)
    return options


def run_hoodoo(job: Job) -> Timing:
    discard = ["--output", "/dev/null"] if job.case.only_reads else []
    return run_process([*hoodoo_command(job), *discard])[1]


def call_hoodoo(*arguments: str | Path, rows: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Runs a command untimed, for its JSON."""
    command = [hoodoo_binary(), *arguments, "--threads", str(CORES), "--json"]
    return subprocess.run(command, input=rows, capture_output=True, check=True)


def run_in_python(engine: str, job: Job) -> Timing:
    pickled = job.table.parent / "job.pickle"
    pickled.write_bytes(pickle.dumps((job, _hoodoo_options(job))))
    path = {"PYTHONPATH": str(hoodoo_package())} if engine == HOODOO_PYTHON else {}
    printed, process = run_process(
        [sys.executable, "-m", "bench.peers", engine, str(pickled)], path
    )
    return Timing(float(printed[-1]), process.peak_rss_bytes)


def run_hudi(spark: SparkSession, job: Job) -> Timing:
    start = time.perf_counter()
    if job.case.work == "cluster":
        _hudi_cluster(spark, job)
    elif job.case.work == "compact":
        run_compaction(spark, job.table, "run", {CODEC: job.shape.codec})
    else:
        operation = "upsert" if job.case.work == "upsert" else "bulk_insert"
        rows = spark.read.parquet(str(job.incoming))
        hudi_write(rows, job.table, operation, creation_options(job.shape))
    return Timing(time.perf_counter() - start)


def _hudi_cluster(spark: SparkSession, job: Job) -> None:
    # Hudi runs a task per unsorted group, and a task per output file of a sorted group.
    one_task_per_core = TARGET_BYTES if job.case.layout else GROUP_BYTES
    options = {CODEC: job.shape.codec, one_task_per_core: str(job.half_the_input_bytes())}
    if job.case.layout:
        run_clustering(spark, job.table, options, order=",".join(job.shape.sort_by))
    else:
        options["hoodie.clustering.execution.strategy.class"] = BINARY_COPY
        run_clustering(spark, job.table, options)


def run_process(
    command: list[str], variables: dict[str, str] | None = None
) -> tuple[list[str], Timing]:
    stopwatch = [sys.executable, "-S", str(Path(__file__).with_name("stopwatch.py"))]
    environment = os.environ | (variables or {})
    done = subprocess.run(
        [*stopwatch, *command], cwd=REPOSITORY, env=environment, capture_output=True, text=True
    )
    if done.returncode != 0:
        raise EngineFailedError(f"exit {done.returncode}: {done.stderr.strip()}")
    *printed, seconds, peak_rss_bytes = done.stdout.split()
    return printed, Timing(float(seconds), int(peak_rss_bytes))
