"""Turns a timed job into a checked measurement."""

import os
import statistics
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import deltalake
import pyarrow as pa
import pyarrow.parquet as pq

from bench.cases import DELTA, HOODOO
from bench.checks import check_output, check_read, files_skipped
from bench.engines import Timing
from bench.floor import floor_seconds, sync_seconds
from bench.job import Job, Workload, data_files
from bench.results import Run
from bench.shapes import PARTITION
from harness.cache import CACHE
from harness.servers import BUCKET, minio

CALIBRATION_RUNS = 16
# An engine that has been timed for this long is not run again.
PATIENCE_SECONDS = 10


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """On the disk that holds the cached tables, so that their files can be linked."""
    (CACHE / "bench").mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(dir=CACHE / "bench", prefix=".run-")


def measure(engine: str, run: Callable[[Job], Timing], workload: Workload, runs: int) -> list[Run]:
    """Measures up to `runs` jobs, each on a fresh copy of the workload's table.

    Engines estimate file sizes differently. Where a case fixes the number of output files, the
    target size is corrected until the engine writes that many, and other runs are dropped.
    """
    target = wanted = None
    if workload.table and workload.case.output_files:
        inputs = data_files(workload.table)
        wanted = min(workload.case.output_files, len(inputs) // 2)  # Fewer at a small scale.
        target = sum(file.stat().st_size for file in inputs) // wanted
    measured: list[Run] = []
    misses: dict[int, list[int]] = {}
    for _ in range(runs + CALIBRATION_RUNS):
        with scratch_folder() as folder:
            job = Job.prepare(workload, Path(folder), target)
            if engine == DELTA and job.inputs:
                _convert_to_delta(job)
            with _in_place(job) as placed:
                os.sync()
                timing = run(placed)
                if job.case.only_reads and not measured:
                    check_read(engine, placed, workload)
            sizes = [file.stat().st_size for file in job.outputs()]
            if target and wanted and len(sizes) != wanted:
                misses[target] = sizes
                target = _next_target(misses, wanted)
                continue
            synced = 0 if job.shape.on_minio else sync_seconds([*job.outputs(), job.table])
            timed = Run(timing.seconds, synced, timing.peak_rss_bytes, sum(sizes), len(sizes))
            measured.append(_inspect(engine, job, workload, timed, is_first=not measured))
        if len(measured) == runs or sum(it.seconds for it in measured) > PATIENCE_SECONDS:
            return measured
    raise RuntimeError(f"no target size makes {engine} write {wanted} files")


def _convert_to_delta(job: Job) -> None:
    if not job.shape.partitions:
        deltalake.convert_to_deltalake(job.table)
        return
    for file in job.inputs:  # Delta keeps a partition's value in its path alone.
        rows = pq.ParquetFile(file).read().drop_columns(PARTITION)
        file.unlink()
        pq.write_table(rows, file, compression=job.shape.codec)
    partition_by = deltalake.Schema.from_arrow(pa.schema([(PARTITION, pa.string())]))
    deltalake.convert_to_deltalake(job.table, partition_by=partition_by, partition_strategy="hive")


@contextmanager
def _in_place(job: Job) -> Iterator[Job]:
    """Puts the table where its shape wants it, and brings the result back."""
    if not job.shape.on_minio:
        yield job
        return
    with minio() as s3:
        s3.upload(job.table, job.table.name)
        os.environ.update(s3.environment, AWS_ALLOW_HTTP="true")
        yield replace(job, uri=f"s3://{BUCKET}/{job.table.name}")
        for path in s3.files(job.table.name):
            if not (copy := job.table / path).exists():
                copy.parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(s3.get(f"{job.table.name}/{path}"))


def _next_target(misses: dict[int, list[int]], wanted: int) -> int:
    """Scales the last target by how far it missed, or bisects where that would overshoot."""
    target, sizes = next(reversed(misses.items()))
    scaled = round(target * sum(sizes) / statistics.median(sizes) / (wanted - 0.5))
    too_small = [tried for tried, files in misses.items() if len(files) > wanted]
    too_large = [tried for tried, files in misses.items() if len(files) < wanted]
    if too_small and too_large and not max(too_small) < scaled < min(too_large):
        return (max(too_small) + min(too_large)) // 2
    return scaled


def _inspect(engine: str, job: Job, workload: Workload, run: Run, is_first: bool) -> Run:
    if not job.case.only_reads:
        check_output(engine, job, workload)
    skipped = files_skipped(job.outputs(), job.shape.sort_by) if job.case.output_files else {}
    has_floor = is_first and engine == HOODOO and not job.case.memory_mib
    floor = floor_seconds(job) if has_floor else None
    return replace(run, floor_seconds=floor, files_skipped=skipped)
