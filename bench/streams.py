"""Times a stream's catching up, beside Spark's incremental read, and how soon it sees a commit.

Run it with `harness/python -m bench.streams`. It prints Markdown.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from bench.checks import WrongOutputError
from bench.data import CODEC, HUDI_RELEASE, all_rows
from bench.measure import scratch_folder
from bench.shapes import LINEITEM
from harness import CORES
from harness.binary import hoodoo_binary, option_flags
from harness.cache import cached
from harness.spark import hudi_on_spark

APPENDS = 20
# As many as a table takes between two compactions by default.
UPSERTS = 5
ROWS_PER_UPDATE = 50
ORDERING = "l_receiptdate"
NO_SERVICES = {"hoodie.table.services.enabled": "false"}
LIVE_KEYS = 100_000
LIVE_COMMITS = 100
KEYS_PER_COMMIT = 100
PATIENCE_SECONDS = 60


@dataclass(frozen=True)
class Backlog:
    """A table whose commits after the first have not been read. No key is in two of them."""

    name: str
    table: Path

    def completions(self) -> list[str]:
        return [file.stem.split("_")[1] for file in _commits(self.table)]


def _commits(table: Path) -> list[Path]:
    return sorted(table.glob(".hoodie/timeline/*_*.*commit"))


def _without_views(rows: pa.Table) -> pa.Table:
    """pyarrow cannot take rows from a column of string views."""
    fields = (
        it.with_type(pa.string()) if it.type == pa.string_view() else it for it in rows.schema
    )
    return rows.cast(pa.schema(fields))


def _appends(rows: pa.Table) -> Iterator[tuple[str, pa.Table]]:
    size = -(-rows.num_rows // (APPENDS + 1))
    return (("insert", rows.slice(start, size)) for start in range(0, rows.num_rows, size))


def _upserts(rows: pa.Table, is_newer: bool) -> Iterator[tuple[str, pa.Table]]:
    yield "insert", rows
    for first in range(UPSERTS):
        some = rows.take(list(range(first, rows.num_rows, ROWS_PER_UPDATE)))
        if is_newer:
            dates = pa.repeat(date(2000 + first, 1, 1), some.num_rows)
            some = some.set_column(some.column_names.index(ORDERING), ORDERING, dates)
        place = some.column_names.index("l_comment")
        yield "upsert", some.set_column(place, "l_comment", pc.utf8_reverse(some["l_comment"]))


def backlog(name: str, scale: float) -> Backlog:
    upserts = partial(_upserts, is_newer=name == "upserts")
    table_type = "cow" if name == "appends" else "mor"

    def build(folder: Path) -> None:
        source, staged = all_rows(LINEITEM.scaled(scale)), folder / "commit.parquet"
        write = [str(hoodoo_binary()), "write", str(folder / "table"), str(staged)]
        write += ["--key", ",".join(LINEITEM.keys), "--ordering-field", ORDERING]
        write += ["--table-type", table_type, *option_flags(NO_SERVICES | {CODEC: "zstd"})]
        every = _without_views(pq.read_table(source))
        for operation, rows in _appends(every) if name == "appends" else upserts(every):
            pq.write_table(rows, staged)
            subprocess.run([*write, "--operation", operation], capture_output=True, check=True)
        staged.unlink()

    return Backlog(name, cached(f"bench/backlog-{name}-sf{scale:g}", build) / "table")


def _catch_up(work: Backlog) -> list[str]:
    flags = ["--from", work.completions()[1], "--until-idle", "--threads", str(CORES)]
    return [str(hoodoo_binary()), "stream", str(work.table), *flags, "--format", "arrow"]


def _incremental(spark: SparkSession, work: Backlog) -> DataFrame:
    reader = spark.read.format("hudi").option("hoodie.datasource.query.type", "incremental")
    start = str(int(work.completions()[0]) + 1)
    rows = reader.option("hoodie.datasource.read.begin.instanttime", start).load(str(work.table))
    return rows.drop(*(name for name in rows.columns if name.startswith("_hoodie_")))


def _median_seconds(run: Callable[[], object], runs: int) -> float:
    """The first run warms the page cache or the JVM, and is not counted."""
    seconds = []
    for _ in range(runs + 1):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds[1:])


def _checksum(work: Backlog) -> tuple[int, int]:
    rows = keys = 0
    with subprocess.Popen(_catch_up(work), stdout=subprocess.PIPE) as stream:
        for batch in pa.ipc.open_stream(stream.stdout):
            rows, keys = rows + batch.num_rows, keys + pc.sum(batch["l_orderkey"]).as_py()
    return rows, keys


def _read_all(spark: SparkSession, work: Backlog) -> None:
    _incremental(spark, work).write.format("noop").mode("overwrite").save()


def time_catching_up(scale: float, runs: int) -> Iterator[str]:
    backlogs = [backlog(name, scale) for name in ("appends", "upserts", "corrections")]
    discarding = partial(subprocess.run, stdout=subprocess.DEVNULL, check=True)
    ours = [_median_seconds(partial(discarding, _catch_up(work)), runs) for work in backlogs]
    yield "| Backlog | Rows | hoodoo | Spark | Ratio |\n|---|---|---|---|---|"
    with hudi_on_spark(HUDI_RELEASE, "4g") as spark:
        for work, seconds in zip(backlogs, ours, strict=True):
            rows, keys = _checksum(work)
            theirs = _incremental(spark, work).selectExpr("count(*)", "sum(l_orderkey)")
            if tuple(theirs.collect()[0]) != (rows, keys):
                raise WrongOutputError(f"Spark and hoodoo read other rows of {work.name}")
            java = _median_seconds(partial(_read_all, spark, work), runs)
            times = f"{seconds:.2f} s | {java:.2f} s | {java / seconds:.1f}x"
            yield f"| {work.name} | {rows:,} | {times} |"


def _delays(table: Path, table_type: str) -> list[float]:
    """From the creation of each commit's completed file to the arrival of its last row."""
    chance = random.Random(0)
    write = [str(hoodoo_binary()), "write", str(table), "-", "--format", "jsonl", "--key", "id"]
    write += ["--ordering-field", "number", "--partition-by", "part", "--table-type", table_type]

    def commit(number: int, keys: list[int]) -> None:
        rows = ({"id": key, "part": f"p{key % 4}", "number": number} for key in keys)
        lines = "\n".join(map(json.dumps, rows)).encode()
        subprocess.run(write, input=lines, capture_output=True, check=True)

    commit(0, list(range(LIVE_KEYS)))
    follow = [str(hoodoo_binary()), "stream", str(table), "--consumer", "bench", "--json"]
    arrivals: list[tuple[str, float]] = []
    arrived = threading.Semaphore(0)
    delays = []
    with subprocess.Popen([*follow, "--meta-columns"], stdout=subprocess.PIPE) as stream:

        def listen() -> None:
            for count, line in enumerate(stream.stdout or (), start=1 - LIVE_KEYS):
                if count >= 0 and count % KEYS_PER_COMMIT == 0:
                    arrivals.append((json.loads(line)["_hoodie_commit_time"], time.time()))
                    arrived.release()

        threading.Thread(target=listen, daemon=True).start()
        try:
            for number in range(LIVE_COMMITS + 1):
                if number:
                    commit(number, chance.sample(range(LIVE_KEYS), KEYS_PER_COMMIT))
                if not arrived.acquire(timeout=PATIENCE_SECONDS):
                    raise WrongOutputError(f"commit {number} did not reach the stream")
                instant, moment = arrivals[number]
                completed = next(table.glob(f".hoodie/timeline/{instant}_*"))
                delays.append(moment - completed.stat().st_mtime)
        finally:
            stream.terminate()
    return sorted(delays[1:])


def time_following() -> Iterator[str]:
    yield "| Table | Median | 95th percentile | Slowest |\n|---|---|---|---|"
    for table_type in ("cow", "mor"):
        with scratch_folder() as folder:
            delays = _delays(Path(folder) / "table", table_type)
        figures = (statistics.median(delays), delays[len(delays) * 95 // 100 - 1], delays[-1])
        yield f"| {table_type} | " + " | ".join(f"{it * 1000:.0f} ms" for it in figures) + " |"


def main() -> None:
    cases = ("catch-up", "latency")
    parser = argparse.ArgumentParser(prog="bench.streams", description=__doc__)
    parser.add_argument("--case", nargs="+", choices=cases, default=cases)
    parser.add_argument("--scale", type=float, default=1, help="TPC-H scale factor (1)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each engine (3)")
    arguments = parser.parse_args()
    hoodoo_binary()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:CORES])
    if "latency" in arguments.case:
        print(*time_following(), sep="\n", end="\n\n", flush=True)
    if "catch-up" in arguments.case:
        print(*time_catching_up(arguments.scale, arguments.runs), sep="\n")


if __name__ == "__main__":
    main()
