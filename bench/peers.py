"""The native engines. Each run is a fresh process, which prints the seconds of the rewrite alone.

A function here imports its engine and does the set-up, then returns the part to be timed.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from bench.cases import CODEC_LEVELS, DELTA, KEY_COLUMNS, SORT_COLUMNS
from bench.job import Job, data_files
from harness import CORES

if TYPE_CHECKING:
    from deltalake import WriterProperties

Rewrite = Callable[[], object]

OUTPUT = "output.parquet"
INSTANT = "20260101000000000"
# Trying a dictionary on these only costs time.
HIGH_CARDINALITY = (
    "_hoodie_commit_seqno",
    "_hoodie_record_key",
    "l_orderkey",
    "l_partkey",
    "l_extendedprice",
    "l_comment",
)


def _select(job: Job) -> str:
    order = f" ORDER BY {', '.join(SORT_COLUMNS)}" if job.case.layout else ""
    return f"SELECT * REPLACE ('{OUTPUT}' AS _hoodie_file_name) FROM inputs{order}"


def duckdb_rewrite(job: Job) -> Rewrite:
    import duckdb

    connection = duckdb.connect(config={"threads": CORES, "temp_directory": str(job.spill)})
    connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
    if job.case.memory_mib:
        connection.execute(f"SET memory_limit = '{job.case.memory_mib}MiB'")
    # DuckDB takes a level for zstd only.
    level = f", COMPRESSION_LEVEL {CODEC_LEVELS['zstd']}" if job.codec == "zstd" else ""

    def rewrite() -> None:
        connection.read_parquet([str(file) for file in job.inputs]).create_view("inputs")
        connection.execute(
            f"COPY ({_select(job)}) TO '{job.table / OUTPUT}' (COMPRESSION {job.codec}{level})"
        )

    return rewrite


def polars_rewrite(job: Job) -> Rewrite:
    os.environ.update(POLARS_MAX_THREADS=str(CORES), POLARS_OOC_SPILL_DIR=str(job.spill))
    if job.case.memory_mib:
        os.environ["POLARS_OOC_MEMORY_BUDGET_MB"] = str(job.case.memory_mib)
    import polars

    def rewrite() -> None:
        rows = polars.scan_parquet(job.inputs).with_columns(_hoodie_file_name=polars.lit(OUTPUT))
        (rows.sort(SORT_COLUMNS) if job.case.layout else rows).sink_parquet(
            job.table / OUTPUT,
            compression=job.codec,  # type: ignore[call-overload]
            compression_level=CODEC_LEVELS[job.codec],
        )

    return rewrite


def datafusion_rewrite(job: Job) -> Rewrite:
    import datafusion

    runtime = datafusion.RuntimeEnvBuilder().with_temp_file_path(job.spill)
    partitions = CORES
    if job.case.memory_mib:
        runtime = runtime.with_fair_spill_pool(job.case.memory_mib << 20)
        partitions = 1  # Two exhaust the pool.
    config = datafusion.SessionConfig().with_target_partitions(partitions)
    context = datafusion.SessionContext(config, runtime)
    options = [f"'format.compression' '{job.codec}({CODEC_LEVELS[job.codec]})'"]
    options += [f"'format.dictionary_enabled::{column}' 'false'" for column in HIGH_CARDINALITY]

    def rewrite() -> None:
        context.register_parquet("inputs", f"{job.table}/*.parquet")
        context.sql(
            f"COPY ({_select(job)}) TO '{job.table / OUTPUT}' OPTIONS ({', '.join(options)})"
        ).collect()

    return rewrite


def delta_rewrite(job: Job) -> Rewrite:
    import deltalake

    if job.inputs:
        deltalake.convert_to_deltalake(job.table)
    writer = deltalake.WriterProperties(
        compression=job.codec.upper(), compression_level=CODEC_LEVELS[job.codec]
    )
    if job.incoming:
        return _delta_write(job, job.incoming, writer)
    target = job.target_file_bytes or job.half_the_input_bytes()

    def rewrite() -> object:
        optimize = deltalake.DeltaTable(job.table).optimize
        if job.case.layout:
            return optimize.z_order(SORT_COLUMNS, target_size=target, writer_properties=writer)
        return optimize.compact(target_size=target, writer_properties=writer)

    return rewrite


def _delta_write(job: Job, incoming: Path, writer: "WriterProperties") -> Rewrite:
    """Reading the rows is timed, as it is for the others. The meta columns are a gift."""
    import deltalake
    import duckdb
    import pyarrow as pa
    import pyarrow.parquet as pq

    files = data_files(incoming)
    key = " || ',' || ".join(f"'{name}:' || {name}" for name in KEY_COLUMNS)
    meta = pa.table(
        duckdb.read_parquet([str(file) for file in files]).project(
            f"""'{INSTANT}' AS _hoodie_commit_time,
            '{INSTANT}_0_' || row_number() OVER () AS _hoodie_commit_seqno,
            {key} AS _hoodie_record_key,
            '' AS _hoodie_partition_path,
            '{OUTPUT}' AS _hoodie_file_name"""
        )
    )

    def write() -> None:
        user = pq.read_table(files)
        rows = pa.table(meta.columns + user.columns, meta.column_names + user.column_names)
        if job.case.work == "append":
            deltalake.write_deltalake(job.table, rows, writer_properties=writer)
            return
        same_key = " AND ".join(f"new.{name} = old.{name}" for name in KEY_COLUMNS)
        merge = deltalake.DeltaTable(job.table).merge(
            rows, same_key, source_alias="new", target_alias="old", writer_properties=writer
        )
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    return write


REWRITES = {
    "duckdb": duckdb_rewrite,
    "polars": polars_rewrite,
    "datafusion": datafusion_rewrite,
    DELTA: delta_rewrite,
}

if __name__ == "__main__":
    engine, pickled_job = sys.argv[1:]
    rewrite = REWRITES[engine](pickle.loads(Path(pickled_job).read_bytes()))
    start = time.perf_counter()
    rewrite()
    print(time.perf_counter() - start)
