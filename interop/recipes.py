"""The tables that Java writes for the tests. Each is written once, cached, and copied."""

import json
import math
import shutil
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness.cache import cached, fingerprint
from harness.spark import RELEASE_OF_TABLE_VERSION, run_clustering
from interop import sample
from interop.java import Java, Options
from interop.tracked import TrackedTable

Recipe = Callable[[TrackedTable], None]

BASE = {
    "hoodie.table.name": "sample",
    "hoodie.datasource.write.recordkey.field": "id",
    "hoodie.datasource.write.precombine.field": "ts",
}
PARTITIONED = {"hoodie.datasource.write.partitionpath.field": "part"}
MERGE_ON_READ = {"hoodie.datasource.write.table.type": "MERGE_ON_READ"}
# Off by default in version 6.
COLUMN_STATS = {"hoodie.metadata.index.column.stats.enable": "true"}
RECORD_INDEX = {"hoodie.metadata.record.index.enable": "true", "hoodie.index.type": "RECORD_INDEX"}
NEW_FILES = {"hoodie.parquet.small.file.limit": "0"}
# Hudi limits a dictionary to the page size too.
SMALL_PAGES = {"hoodie.parquet.page.size": "1024"}
# Hudi 0.15's column statistics fail on wide decimals, and 1.0 has no zoneless timestamps.
FIRST_VERSION = {"c_decimal_38": 8, "c_local_timestamp": 9}
BUCKETS = 4
BUCKET_INDEX = {"hoodie.index.type": "BUCKET", "hoodie.bucket.index.num.buckets": str(BUCKETS)}
CONSISTENT_HASHING = BUCKET_INDEX | {"hoodie.index.bucket.engine": "CONSISTENT_HASHING"}
LONG_PREFIX = "p" * 80


def copy_of(recipe: Recipe, java: Java, destination: Path) -> TrackedTable:
    def build(folder: Path) -> None:
        table = TrackedTable(java, folder / "table", dict(BASE))
        recipe(table)
        pq.write_table(table.expected, folder / "expected.parquet")
        (folder / "options.json").write_text(json.dumps(table.options))

    edition = fingerprint(Path(__file__), Path(sample.__file__))
    release = RELEASE_OF_TABLE_VERSION[java.version]
    folder = cached(f"interop/{edition}/{recipe.__name__}-{release}", build)
    shutil.copytree(folder / "table", destination)
    options = json.loads((folder / "options.json").read_text())
    return TrackedTable(java, destination, options, pq.read_table(folder / "expected.parquet"))


def _both_writers(table: TrackedTable, rows: pa.Table, options: Options) -> None:
    """Five files in each partition: four from Spark's row writer, one from its Avro writer."""
    third = rows.num_rows // 3
    table.write("bulk_insert", rows[: 2 * third], options, tasks=4)
    table.write("insert", rows[2 * third :], options | NEW_FILES)


def _small(table: TrackedTable, options: Options) -> None:
    table.options |= PARTITIONED | options
    _both_writers(table, sample.rows(range(600)), {})


def small(table: TrackedTable) -> None:
    _small(table, {})


def columns_of(version: int) -> tuple[str, ...]:
    return tuple(name for name in sample.COLUMNS if version >= FIRST_VERSION.get(name, 6))


def every_type(table: TrackedTable) -> None:
    table.options |= COLUMN_STATS
    _both_writers(table, sample.rows(range(12_000), columns_of(table.java.version)), SMALL_PAGES)


def every_type_partitioned(table: TrackedTable) -> None:
    table.options |= PARTITIONED
    every_type(table)


def merge_on_read(table: TrackedTable) -> None:
    _small(table, MERGE_ON_READ)
    table.upsert(every=7)
    table.write("delete", table.expected.sort_by("id")[100:150])


def bloom_in_footers(table: TrackedTable) -> None:
    _small(table, {"hoodie.index.type": "BLOOM"})


def bloom_in_metadata(table: TrackedTable) -> None:
    options = {
        "hoodie.index.type": "BLOOM",
        "hoodie.metadata.index.bloom.filter.enable": "true",
        "hoodie.bloom.index.use.metadata": "true",
    }
    _small(table, COLUMN_STATS | options)


def record_index(table: TrackedTable) -> None:
    _small(table, RECORD_INDEX | {"hoodie.metadata.index.column.stats.enable": "false"})


def record_index_per_partition(table: TrackedTable) -> None:
    """Hudi 1.2.0 fails on such a table with streamed metadata writes, or with statistics."""
    options = {
        "hoodie.metadata.record.level.index.enable": "true",
        "hoodie.index.type": "RECORD_LEVEL_INDEX",
        "hoodie.metadata.streaming.write.enabled": "false",
        "hoodie.metadata.index.column.stats.enable": "false",
    }
    _small(table, options)


def secondary_index(table: TrackedTable) -> None:
    record_index(table)
    session = table.java.spark.newSession()  # Keeps the settings below from other tests.
    session.conf.set("hoodie.metadata.index.column.stats.enable", "false")
    session.conf.set(
        "hoodie.write.lock.provider",
        "org.apache.hudi.client.transaction.lock.InProcessLockProvider",
    )
    sql = session.sql
    sql(f"create table indexed using hudi location '{table.path}'")
    sql("create index by_text on indexed (c_text)")
    sql("drop table indexed")


def buckets(table: TrackedTable) -> None:
    table.options |= PARTITIONED | BUCKET_INDEX
    table.write("upsert", sample.rows(range(600)))


def buckets_with_logs(table: TrackedTable) -> None:
    table.options |= MERGE_ON_READ
    buckets(table)
    table.upsert(every=7)


def integer_decimals(table: TrackedTable) -> None:
    """Hudi 0.15's clustering stores small decimals as integers; its writers use fixed bytes."""
    columns = ("c_long", "c_decimal_5", "c_decimal_15")
    table.write("bulk_insert", sample.rows(range(400), columns), tasks=2)
    run_clustering(table.java.spark, table.path, {})
    table.write("insert", sample.rows(range(400, 600), columns), NEW_FILES)


def abandoned_dictionaries(table: TrackedTable) -> None:
    """Four files whose columns repeat a few values, until half-way through the first three."""
    per_file = 20_000
    ids = range(4 * per_file)
    numbers = [
        key * 7919 if key % per_file > per_file // 2 and key < 3 * per_file else key % 13
        for key in ids
    ]
    rows = sample.keys(ids).append_column("c_long", pa.array(numbers, pa.int64()))
    rows = rows.append_column("c_text", rows["c_long"].cast(pa.string()))
    table.write("bulk_insert", rows, {"hoodie.parquet.page.size": "8192"}, tasks=4)


def awkward_statistics(table: TrackedTable) -> None:
    """A partition for each kind of value that bounds get wrong."""
    table.options |= PARTITIONED | COLUMN_STATS
    kinds: dict[str, list[tuple[float | None, str | None]]] = {
        "some_nan": [(1.5, "a"), (math.nan, "b"), (-2.5, None)],
        "only_nan": [(math.nan, "c")],
        "negative_zero": [(-0.0, "d"), (-1.0, "d")],
        "positive_zero": [(0.0, "e"), (1.0, "e")],
        "infinite": [(math.inf, "f"), (-math.inf, "g")],
        "only_null": [(None, None)],
        "long_text": [(7.0, f"{LONG_PREFIX}a"), (8.0, f"{LONG_PREFIX}z")],
    }
    cells = [(part, *values) for part, rows in kinds.items() for values in rows] * 2
    parts, numbers, texts = zip(*cells, strict=True)
    rows = sample.with_column(sample.keys(range(len(cells))), "part", pa.array(parts))
    rows = rows.append_column("c_double", pa.array(numbers, pa.float64()))
    rows = rows.append_column("c_float", pa.array(numbers, pa.float32()))
    table.write("bulk_insert", rows.append_column("c_text", pa.array(texts)), tasks=2)
