"""Runs one job on one engine, and times it."""

import pickle
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from pyspark.sql import SparkSession

from bench.cases import HUDI_BINARY_COPY, KEY_COLUMNS, SORT_COLUMNS
from bench.data import CODEC, hudi_write
from bench.job import Job
from harness import CORES
from harness.binary import hoodoo_binary, option_flags
from harness.cache import REPOSITORY
from harness.spark import run_clustering, run_compaction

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
    command = [str(hoodoo_binary()), *_hoodoo_arguments(job), "--threads", str(CORES)]
    if job.case.memory_mib:
        command += ["--memory", f"{job.case.memory_mib}MiB"]
    commits = _commits(job)
    _, timing = run_process(command)
    _require_one_more_commit(job, commits)
    return timing


def call_hoodoo(*arguments: str | Path, rows: bytes = b"") -> subprocess.CompletedProcess[bytes]:
    """Runs a command untimed, for its JSON."""
    command = [hoodoo_binary(), *arguments, "--threads", str(CORES), "--json"]
    return subprocess.run(command, input=rows, capture_output=True, check=True)


def _hoodoo_arguments(job: Job) -> list[str]:
    table = str(job.table)
    if job.case.work == "compact":
        return ["compact", table]
    if job.case.work == "upsert":
        return ["write", table, str(job.incoming), "--operation", "upsert"]
    if job.case.work == "append":
        creation = ["--key", ",".join(KEY_COLUMNS), *option_flags({CODEC: job.codec})]
        return ["write", table, str(job.incoming), "--operation", "insert", *creation]
    arguments = ["cluster", table]
    if job.case.layout:
        arguments += ["--sort-by", ",".join(SORT_COLUMNS), "--layout", job.case.layout]
    if job.case.times_the_table > 1:
        arguments += option_flags({GROUP_BYTES: "1024GiB"})  # One sort of the whole table.
    if job.target_file_bytes:
        arguments += option_flags({TARGET_BYTES: str(job.target_file_bytes)})
    return arguments


def run_peer(engine: str, job: Job) -> Timing:
    pickled = job.table.parent / "job.pickle"
    pickled.write_bytes(pickle.dumps(job))
    printed, process = run_process([sys.executable, "-m", "bench.peers", engine, str(pickled)])
    return Timing(float(printed[-1]), process.peak_rss_bytes)


def run_hudi(spark: SparkSession, engine: str, job: Job) -> Timing:
    commits = _commits(job)
    start = time.perf_counter()
    if job.case.work == "cluster":
        _hudi_cluster(spark, engine, job)
    elif job.case.work == "compact":
        run_compaction(spark, job.table, "run", {CODEC: job.codec})
    else:
        operation = "upsert" if job.case.work == "upsert" else "bulk_insert"
        hudi_write(spark.read.parquet(str(job.incoming)), job.table, operation, job.codec)
    seconds = time.perf_counter() - start
    _require_one_more_commit(job, commits)
    return Timing(seconds)


def _hudi_cluster(spark: SparkSession, engine: str, job: Job) -> None:
    # Hudi runs a task per unsorted group, and a task per output file of a sorted group.
    one_task_per_core = TARGET_BYTES if job.case.layout else GROUP_BYTES
    options = {CODEC: job.codec, one_task_per_core: str(job.half_the_input_bytes())}
    if engine == HUDI_BINARY_COPY:
        options["hoodie.clustering.execution.strategy.class"] = BINARY_COPY
    order = {"order": ",".join(SORT_COLUMNS)} if job.case.layout else {}
    run_clustering(spark, job.table, options, **order)


def run_process(command: list[str]) -> tuple[list[str], Timing]:
    stopwatch = [sys.executable, "-S", str(Path(__file__).with_name("stopwatch.py"))]
    done = subprocess.run([*stopwatch, *command], cwd=REPOSITORY, capture_output=True, text=True)
    if done.returncode != 0:
        raise EngineFailedError(f"exit {done.returncode}: {done.stderr.strip()}")
    *printed, seconds, peak_rss_bytes = done.stdout.split()
    return printed, Timing(float(seconds), int(peak_rss_bytes))


def _commits(job: Job) -> int:
    return len(list(job.table.glob(".hoodie/timeline/*_*.*commit")))


def _require_one_more_commit(job: Job, before: int) -> None:
    if (made := _commits(job) - before) != 1:
        raise EngineFailedError(f"{made} commits were made, not one")
