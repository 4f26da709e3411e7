"""Snapshot reads of every row and column, by hoodoo and by hudi-rs."""

import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from bench.cases import HOODOO
from bench.checks import check_rows
from bench.engines import run_process
from bench.job import Workload
from bench.results import Run
from harness import CORES
from harness.binary import hoodoo_binary

# hudi-rs gives a list or a stream, and the faster one stands for it.
HUDI_RS_CALLS = ("read", "read_stream")


def time_reads(engine: str, workload: Workload, runs: int) -> list[Run]:
    """Checks the engine's rows once, then times reads that drop them."""
    table = workload.table
    assert table
    if engine == HOODOO:
        command = [str(hoodoo_binary()), "read", str(table), "--meta-columns", "--format", "arrow"]
        command += ["--threads", str(CORES)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            check_rows(pa.ipc.open_stream(process.stdout).read_all(), workload)
        timings = [run_process([*command, "--output", "/dev/null"])[1] for _ in range(runs)]
        return [Run(it.seconds, peak_rss_bytes=it.peak_rss_bytes) for it in timings]
    check_rows(pa.Table.from_batches(_by_hudi_rs(table, "read")), workload)
    commands = [[sys.executable, "-m", "bench.reads", str(table), call] for call in HUDI_RS_CALLS]
    results = [run_process(command) for command in commands * runs]
    return [Run(float(printed[-1]), peak_rss_bytes=it.peak_rss_bytes) for printed, it in results]


def _by_hudi_rs(table: Path, call: str) -> Iterable[pa.RecordBatch]:
    import hudi

    opened = hudi.HudiTableBuilder.from_base_uri(str(table)).build()
    return opened.read() if call == "read" else opened.read_stream()


if __name__ == "__main__":
    import hudi  # noqa: F401  The import is not timed.

    start = time.perf_counter()
    rows = sum(batch.num_rows for batch in _by_hudi_rs(Path(sys.argv[1]), sys.argv[2]))
    print(rows, time.perf_counter() - start)
