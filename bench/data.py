"""Each shape's rows, as plain Parquet and as Hudi tables of many small files."""

import itertools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import duckdb
from pyspark.sql import DataFrame

from bench.cases import Case
from bench.job import Workload, data_files
from bench.shapes import PARTITION, ROWS_PER_SCALE_FACTOR, Shape
from harness import CORES
from harness.binary import hoodoo_binary, option_flags
from harness.cache import cached
from harness.spark import hudi_on_spark

HUDI_RELEASE = "1.2.0"
CODEC = "hoodie.parquet.compression.codec"
COMMITS = 5
# The size of file that gives about the wanted number of them is found by trials.
TRIALS, TRIAL_FILES = 8, 20


def workload(shape: Shape, case: Case) -> Workload:
    """Builds what a case needs, unless the cache has it."""
    is_logged = case.work in ("compact", "merge")
    table = None if case.work == "append" else _table(shape, is_logged)
    incoming = None
    if case.times_the_table:
        incoming = all_rows(replace(shape, rows=shape.rows * case.times_the_table))
    elif is_logged or case.work == "upsert":
        incoming = _updates(shape)
    return Workload(shape, case, table, incoming)


def creation_options(shape: Shape) -> dict[str, str]:
    options = {"hoodie.datasource.write.recordkey.field": ",".join(shape.keys), CODEC: shape.codec}
    if shape.partitions:
        options["hoodie.datasource.write.partitionpath.field"] = PARTITION
        options["hoodie.datasource.write.hive_style_partitioning"] = "true"
    return options


def hudi_write(rows: DataFrame, table: Path, operation: str, options: dict[str, str]) -> None:
    own = {"hoodie.table.name": "bench", "hoodie.datasource.write.operation": operation}
    rows.write.format("hudi").options(**own, **options).mode("append").save(str(table))


def all_rows(shape: Shape) -> Path:
    """In a Parquet file for each core."""
    return _cached(shape, "rows", lambda folder: _generate(shape, folder, CORES))


def _cached(shape: Shape, what: str, build: Callable[[Path], object]) -> Path:
    def announce(folder: Path) -> None:
        print(f"building {folder.name}", file=sys.stderr)
        build(folder)

    return cached(f"bench/{shape.name if shape.columns else 'tpch'}-{shape.rows}-{what}", announce)


def _table(shape: Shape, is_logged: bool) -> Path:
    """A copy-on-write table, or a merge-on-read one whose logs hold the updates."""
    options = creation_options(shape)
    if is_logged:
        # Or the writer would compact the table that is to be compacted, and rewrite small files.
        options |= {
            "hoodie.datasource.write.table.type": "MERGE_ON_READ",
            "hoodie.table.services.enabled": "false",
            "hoodie.parquet.small.file.limit": "0",
        }

    def build(table: Path) -> None:
        upserts = [_updates(shape, earlier) for earlier in range(shape.logged_upserts * is_logged)]
        with tempfile.TemporaryDirectory() as scratch:
            write = _write_by_hudi if shape.by_hudi else _write_by_hoodoo
            write(shape, table, Path(scratch), upserts[::-1], options)

    return _cached(shape, shape.codec + "-logs" * is_logged, build)


def _write_by_hudi(
    shape: Shape, table: Path, scratch: Path, upserts: list[Path], options: dict[str, str]
) -> None:
    parts = [str(part) for part in _generate(shape, scratch, shape.files)]
    per_commit = -(-shape.files // COMMITS)
    with hudi_on_spark(HUDI_RELEASE, "6g") as spark:
        # A high cost of opening gives each part its own task, and so its own base file.
        spark.conf.set("spark.sql.files.openCostInBytes", str(1 << 30))
        for first in range(0, len(parts), per_commit):
            rows = spark.read.parquet(*parts[first : first + per_commit])
            hudi_write(rows, table, "bulk_insert", options)
        for rows_to_upsert in upserts:
            hudi_write(spark.read.parquet(str(rows_to_upsert)), table, "upsert", options)


def _write_by_hoodoo(
    shape: Shape, table: Path, scratch: Path, upserts: list[Path], options: dict[str, str]
) -> None:
    def write(into: Path, rows: Path, operation: str, more: dict[str, str]) -> None:
        command = ["write", str(into), str(rows), "--operation", operation]
        command += option_flags(options | more)
        subprocess.run([hoodoo_binary(), *command], check=True, stdout=subprocess.DEVNULL)

    if shape.partitions:
        parts, sizing = _generate(shape, scratch, shape.files // shape.partitions), {}
    else:
        parts = _generate(shape, scratch, COMMITS)
        files, sample = min(TRIAL_FILES, shape.files // COMMITS + 1), scratch / "sample.parquet"
        rows_each = shape.rows // shape.files
        duckdb.read_parquet(str(parts[0])).limit(files * rows_each).write_parquet(str(sample))
        size = sample.stat().st_size // files
        for trial in range(TRIALS):
            sizing = {"hoodie.parquet.max.file.size": str(size)}
            write(scratch / f"trial-{trial}", sample, "insert", sizing)
            size = round(size * (len(data_files(scratch / f"trial-{trial}")) / files) ** 0.5)
    for part in parts:
        write(table, part, "bulk_insert", sizing)
    for rows in upserts:
        write(table, rows, "upsert", {})


def _updates(shape: Shape, earlier: int = 0) -> Path:
    """Some of the rows, chosen by a hash of the key, and changed anew in each upsert."""

    def build(folder: Path) -> None:
        rows = duckdb.read_parquet([str(file) for file in data_files(all_rows(shape))])
        rows = rows.filter(f"hash({', '.join(shape.keys)}) % 10 < {shape.updated_tenths}")
        for _ in range(shape.logged_upserts - earlier):
            rows = rows.project(f"* REPLACE ({shape.update})")
        rows.write_parquet(str(folder / "updates.parquet"))

    return _cached(shape, f"updates-{earlier}", build)


def _generate(shape: Shape, folder: Path, parts: int) -> list[Path]:
    files = [folder / f"rows.{part}.parquet" for part in range(parts)]
    if shape.columns is None:
        generator = Path(sys.executable).parent / "tpchgen-cli"
        size = [f"--scale-factor={shape.rows / ROWS_PER_SCALE_FACTOR}", f"--parts={parts}"]
        command = ["parquet", "--tables=lineitem", "--field-ids=false", "--quiet", *size]
        subprocess.run([str(generator), *command, f"--output-dir={folder}"], check=True)
        for part, file in enumerate(files, start=1):
            (folder / "lineitem" / f"lineitem.{part}.parquet").rename(file)
        return files
    partition = f", 'p' || i % {shape.partitions} AS {PARTITION}" if shape.partitions else ""
    bounds = itertools.pairwise(shape.rows * part // parts for part in range(parts + 1))
    for file, (first, end) in zip(files, bounds, strict=True):
        rows = f"SELECT {shape.columns}{partition} FROM range({first}, {end}) t(i)"
        duckdb.execute(f"COPY ({rows}) TO '{file}'")
    return files
