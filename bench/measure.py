"""Turns a timed job into a checked measurement."""

import os
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from bench.cases import HOODOO
from bench.checks import check_output, files_skipped
from bench.engines import Timing
from bench.job import Job, Workload, data_files
from bench.results import Run
from harness.cache import CACHE

CALIBRATION_RUNS = 16


def measure(
    engine: str, rewrite: Callable[[Job], Timing], workload: Workload, runs: int
) -> list[Run]:
    """Measures `runs` rewrites, each of a fresh copy of the workload's table.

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
        with tempfile.TemporaryDirectory(dir=CACHE / "bench", prefix=".run-") as folder:
            job = Job.prepare(workload, Path(folder), target)
            os.sync()
            timing = rewrite(job)
            sizes = [file.stat().st_size for file in job.outputs()]
            if target and wanted and len(sizes) != wanted:
                misses[target] = sizes
                target = _next_target(misses, wanted)
                continue
            measured.append(_inspect(engine, job, workload, timing))
        if len(measured) == runs:
            return measured
    raise RuntimeError(f"no target size makes {engine} write {wanted} files")


def _next_target(misses: dict[int, list[int]], wanted: int) -> int:
    """Scales the last target by how far it missed, or bisects where that would overshoot."""
    target, sizes = next(reversed(misses.items()))
    scaled = round(target * sum(sizes) / statistics.median(sizes) / (wanted - 0.5))
    too_small = [tried for tried, files in misses.items() if len(files) > wanted]
    too_large = [tried for tried, files in misses.items() if len(files) < wanted]
    if too_small and too_large and not max(too_small) < scaled < min(too_large):
        return (max(too_small) + min(too_large)) // 2
    return scaled


def _inspect(engine: str, job: Job, workload: Workload, timing: Timing) -> Run:
    outputs = job.outputs()
    sync_seconds = _sync_seconds([*outputs, job.table])
    check_output(job, workload)
    return Run(
        seconds=timing.seconds,
        sync_seconds=sync_seconds,
        peak_rss_bytes=timing.peak_rss_bytes,
        output_bytes=sum(file.stat().st_size for file in outputs),
        output_files=len(outputs),
        floor_seconds=_floor_seconds(outputs, job.spill) if engine == HOODOO else None,
        files_skipped=files_skipped(outputs) if job.case.output_files else {},
    )


def _sync_seconds(paths: list[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    return time.perf_counter() - start


def _floor_seconds(outputs: list[Path], folder: Path) -> float:
    """The time to write and sync the same bytes from memory."""
    contents = [file.read_bytes() for file in outputs]
    copy = folder / "floor"
    os.sync()
    start = time.perf_counter()
    with copy.open("wb") as sink:
        sink.writelines(contents)
    return time.perf_counter() - start + _sync_seconds([copy, folder])
