"""The benchmark data: TPC-H lineitem, as plain Parquet and as Hudi tables of many small files."""

import subprocess
import sys
import tempfile
from pathlib import Path

import duckdb
from pyspark.sql import DataFrame

from bench.cases import KEY_COLUMNS, Case
from bench.job import Workload, data_files
from harness.binary import hoodoo_binary, option_flags
from harness.cache import cached
from harness.spark import hudi_on_spark

HUDI_RELEASE = "1.2.0"
CODEC = "hoodie.parquet.compression.codec"
COMMITS = 5
FILES_PER_SCALE = 200
SMALL_FILE_BYTES = 1_360_000


def workload(case: Case, codec: str, scale: float) -> Workload:
    """Builds what a case needs, unless the cache has it."""
    enlarged = scale * case.times_the_table
    table = incoming = None
    if case.work in ("cluster", "read"):
        table = _table(codec, scale) if case.times_the_table == 1 else _large_table(codec, enlarged)
    elif case.work == "append":
        incoming = _rows(enlarged)
    elif case.work == "upsert":
        table = _table(codec, scale)
        incoming = _updates(scale) if case.times_the_table == 1 else _rows(enlarged)
    elif case.work in ("compact", "merge"):
        incoming = _updates(scale)
        table = _table(codec, scale, logged=incoming)
    return Workload(case, codec, table, incoming)


def hudi_write(
    rows: DataFrame, table: Path, operation: str, codec: str, table_type: str = "COPY_ON_WRITE"
) -> None:
    options = {
        "hoodie.table.name": "lineitem",
        "hoodie.datasource.write.recordkey.field": ",".join(KEY_COLUMNS),
        "hoodie.datasource.write.operation": operation,
        "hoodie.datasource.write.table.type": table_type,
        CODEC: codec,
    }
    if table_type == "MERGE_ON_READ":
        # Or Spark would compact the table that is to be compacted, and rewrite its small files.
        options |= {"hoodie.compact.inline": "false", "hoodie.parquet.small.file.limit": "0"}
    rows.write.format("hudi").options(**options).mode("append").save(str(table))


def _table(codec: str, scale: float, logged: Path | None = None) -> Path:
    """A copy-on-write table, or a merge-on-read one whose logs hold the rows of `logged`."""
    table_type = "MERGE_ON_READ" if logged else "COPY_ON_WRITE"

    def build(table: Path) -> None:
        print(f"building {table.name}", file=sys.stderr)
        per_commit = max(1, round(FILES_PER_SCALE * scale / COMMITS))
        with tempfile.TemporaryDirectory() as scratch, hudi_on_spark(HUDI_RELEASE, "4g") as spark:
            parts = [str(part) for part in _generate(Path(scratch), scale, per_commit * COMMITS)]
            # A high cost of opening gives each part its own task, and so its own base file.
            spark.conf.set("spark.sql.files.openCostInBytes", str(1 << 30))
            for first in range(0, len(parts), per_commit):
                rows = spark.read.parquet(*parts[first : first + per_commit])
                hudi_write(rows, table, "bulk_insert", codec, table_type)
            if logged:
                hudi_write(spark.read.parquet(str(logged)), table, "upsert", codec, table_type)

    return cached(f"bench/lineitem-sf{scale:g}-{codec}{'-logs' if logged else ''}", build)


def _large_table(codec: str, scale: float) -> Path:
    """A table of small files like Hudi's. hoodoo writes it, as Hudi would take much longer."""

    def build(table: Path) -> None:
        print(f"building {table.name}", file=sys.stderr)
        options = {CODEC: codec, "hoodie.parquet.max.file.size": str(SMALL_FILE_BYTES)}
        creation = ["--key", ",".join(KEY_COLUMNS), *option_flags(options)]
        with tempfile.TemporaryDirectory() as scratch:
            for part in _generate(Path(scratch), scale, COMMITS):
                write = ["write", str(table), str(part), "--operation", "bulk_insert", *creation]
                subprocess.run([hoodoo_binary(), *write], check=True, stdout=subprocess.DEVNULL)

    return cached(f"bench/lineitem-sf{scale:g}-{codec}-by-hoodoo", build)


def _rows(scale: float) -> Path:
    """All rows, in a Parquet file for each core."""

    def build(folder: Path) -> None:
        for part in _generate(folder, scale, parts=2):
            part.rename(folder / part.name)
        (folder / "lineitem").rmdir()

    return cached(f"bench/rows-sf{scale:g}", build)


def _updates(scale: float) -> Path:
    """A tenth of the rows, chosen by a hash of the key, with three columns changed."""

    def build(folder: Path) -> None:
        rows = duckdb.read_parquet([str(file) for file in data_files(_rows(scale))])
        rows.filter(f"hash({', '.join(KEY_COLUMNS)}) % 10 = 0").project(
            """* REPLACE (
                (l_quantity + 1)::DECIMAL(15, 2) AS l_quantity,
                (l_extendedprice + 1)::DECIMAL(15, 2) AS l_extendedprice,
                reverse(l_comment) AS l_comment
            )"""
        ).write_parquet(str(folder / "updates.parquet"))

    return cached(f"bench/updates-sf{scale:g}", build)


def _generate(folder: Path, scale: float, parts: int) -> list[Path]:
    generator = Path(sys.executable).parent / "tpchgen-cli"
    arguments = [f"--scale-factor={scale}", f"--parts={parts}", f"--output-dir={folder}"]
    command = ["parquet", "--tables=lineitem", "--field-ids=false", "--quiet", *arguments]
    subprocess.run([str(generator), *command], check=True)
    return [folder / "lineitem" / f"lineitem.{part + 1}.parquet" for part in range(parts)]
