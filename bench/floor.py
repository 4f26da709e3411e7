"""The time that no engine could save: the codec's calls, and writing the output durably."""

import os
import subprocess
import time
from collections.abc import Iterable
from pathlib import Path

from bench.job import Job, data_files
from harness import CORES
from harness.binary import release_program


def floor_seconds(job: Job) -> float:
    outputs = job.outputs()
    is_logged = job.case.work in ("compact", "merge")
    incoming = data_files(job.incoming) if job.incoming and not is_logged else []
    lines = [f"read {file}" for file in (*job.inputs, *incoming)]
    lines += [f"written {file}" for file in outputs]
    codec = subprocess.check_output(
        release_program("codec_floor"), input="\n".join(lines), text=True
    )
    return float(codec) / CORES + (_write_seconds(outputs, job.spill) if outputs else 0)


def sync_seconds(paths: Iterable[Path]) -> float:
    start = time.perf_counter()
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        os.fsync(descriptor)
        os.close(descriptor)
    return time.perf_counter() - start


def _write_seconds(outputs: list[Path], folder: Path) -> float:
    """Writes as many files of the same bytes from memory, and then syncs them all at once."""
    contents = [file.read_bytes() for file in outputs]
    os.sync()
    start = time.perf_counter()
    for number, content in enumerate(contents):
        (folder / f"floor-{number}").write_bytes(content)
    os.sync()
    return time.perf_counter() - start
