"""The engines that Python calls. Each run is a fresh process, which prints the seconds of the work.

A function here imports its engine and does the set-up, then returns the part to be timed.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bench.cases import DELTA, DUCKDB, HOODOO_PYTHON, HUDI_RS
from bench.job import Job, data_files
from bench.shapes import CODEC_LEVELS, PARTITION
from harness import CORES

if TYPE_CHECKING:
    from deltalake import WriterProperties

Work = Callable[[], object]

OUTPUT = "output.parquet"
INSTANT = "20260101000000000"
UNIQUE_META_COLUMNS = ("_hoodie_commit_seqno", "_hoodie_record_key")
# hudi-rs gives a list or a stream, and the faster one stands for it.
HUDI_RS_STREAM = f"{HUDI_RS}-stream"


def _select(job: Job) -> str:
    order = f" ORDER BY {', '.join(job.shape.sort_by)}" if job.case.layout else ""
    return f"SELECT * REPLACE ('{OUTPUT}' AS _hoodie_file_name) FROM inputs{order}"


def _output(job: Job) -> str:
    return f"{job.uri}/output/" if job.shape.partitions else f"{job.uri}/{OUTPUT}"


def hoodoo_work(job: Job, options: dict[str, str]) -> Work:
    import hoodoo

    match job.case.work:
        case "compact":
            return lambda: hoodoo.Table(job.uri).compact()
        case "read" | "merge":
            return lambda: sum(map(len, hoodoo.Table(job.uri).read(meta_columns=True)))
        case "append" | "upsert":
            operation = "insert" if job.case.work == "append" else "upsert"
            return partial(
                hoodoo.write, job.uri, job.incoming, operation=operation, options=options
            )
        case "cluster":
            order: dict[str, Any] = {"sort_by": job.shape.sort_by, "layout": job.case.layout}
            order = order if job.case.layout else {}
            return lambda: hoodoo.Table(job.uri).cluster(options=options, **order)


def duckdb_work(job: Job) -> Work:
    import duckdb

    connection = duckdb.connect(config={"threads": CORES, "temp_directory": str(job.spill)})
    connection.execute("SET enable_progress_bar = false; SET preserve_insertion_order = false")
    if job.case.memory_mib:
        connection.execute(f"SET memory_limit = '{job.case.memory_mib}MiB'")
    options = f"FORMAT parquet, COMPRESSION {job.shape.codec}"
    if job.shape.codec == "zstd":  # DuckDB takes a level for no other.
        options += f", COMPRESSION_LEVEL {CODEC_LEVELS['zstd']}"
    select = _select(job)
    if job.shape.partitions:
        options += f", PARTITION_BY ({PARTITION})"
        options += f", ORDER_BY ({', '.join(job.shape.sort_by)})" if job.case.layout else ""
        select = select.partition(" ORDER BY")[0]

    def rewrite() -> None:
        connection.read_parquet(job.input_uris(), hive_partitioning=False).create_view("inputs")
        connection.execute(f"COPY ({select}) TO '{_output(job)}' ({options})")

    return rewrite


def polars_work(job: Job) -> Work:
    os.environ.update(POLARS_MAX_THREADS=str(CORES), POLARS_OOC_SPILL_DIR=str(job.spill))
    if job.case.memory_mib:
        os.environ["POLARS_OOC_MEMORY_BUDGET_MB"] = str(job.case.memory_mib)
    import polars

    def rewrite() -> None:
        rows = polars.scan_parquet(job.input_uris())
        rows = rows.with_columns(_hoodie_file_name=polars.lit(OUTPUT))
        output = _output(job)
        (rows.sort(job.shape.sort_by) if job.case.layout else rows).sink_parquet(
            polars.PartitionBy(output, key=PARTITION) if job.shape.partitions else output,
            compression=job.shape.codec,  # type: ignore[call-overload]
            compression_level=CODEC_LEVELS[job.shape.codec],
            mkdir=True,
        )

    return rewrite


def datafusion_work(job: Job) -> Work:
    import datafusion
    from datafusion.object_store import AmazonS3

    runtime = datafusion.RuntimeEnvBuilder().with_temp_file_path(job.spill)
    partitions = CORES
    if job.case.memory_mib:
        runtime = runtime.with_fair_spill_pool(job.case.memory_mib << 20)
        partitions = 1  # Two exhaust the pool.
    config = datafusion.SessionConfig().with_target_partitions(partitions)
    config = config.set("datafusion.execution.listing_table_ignore_subdirectory", "false")
    context = datafusion.SessionContext(config, runtime)
    if job.shape.on_minio:
        bucket = job.uri.split("/")[2]
        context.register_object_store("s3://", AmazonS3(bucket, allow_http=True), None)
    level = CODEC_LEVELS[job.shape.codec]
    options = [f"'format.compression' '{job.shape.codec}{f'({level})' if level else ''}'"]
    for column in (*UNIQUE_META_COLUMNS, *job.shape.high_cardinality):
        options.append(f"'format.dictionary_enabled::{column}' 'false'")
    layout = f"PARTITIONED BY ({PARTITION})" if job.shape.partitions else ""

    def rewrite() -> None:
        context.register_parquet("inputs", f"{job.uri}/")
        context.sql(
            f"""COPY ({_select(job)}) TO '{_output(job)}' STORED AS PARQUET {layout}
            OPTIONS ({", ".join(options)})"""
        ).collect()

    return rewrite


def delta_work(job: Job) -> Work:
    import deltalake

    codec = job.shape.codec
    writer = deltalake.WriterProperties(
        compression=codec.upper(), compression_level=CODEC_LEVELS[codec]
    )
    if job.incoming:
        return _delta_write(job, job.incoming, writer)
    target = job.target_file_bytes or job.half_the_input_bytes()

    def rewrite() -> object:
        optimize = deltalake.DeltaTable(job.uri).optimize
        if job.case.layout:
            return optimize.z_order(job.shape.sort_by, target_size=target, writer_properties=writer)
        return optimize.compact(target_size=target, writer_properties=writer)

    return rewrite


def _delta_write(job: Job, incoming: Path, writer: "WriterProperties") -> Work:
    """Reading the rows is timed, as it is for the others. The meta columns are a gift."""
    import deltalake
    import duckdb
    import pyarrow as pa
    import pyarrow.parquet as pq

    files, keys = data_files(incoming), job.shape.keys
    partition_by = [PARTITION] if job.shape.partitions else []
    key = " || ',' || ".join(f"'{f'{name}:' if keys[1:] else ''}' || {name}" for name in keys)
    meta = pa.table(
        duckdb.read_parquet([str(file) for file in files]).project(
            f"""'{INSTANT}' AS _hoodie_commit_time,
            '{INSTANT}_0_' || row_number() OVER () AS _hoodie_commit_seqno,
            {key} AS _hoodie_record_key,
            {PARTITION if partition_by else "''"} AS _hoodie_partition_path,
            '{OUTPUT}' AS _hoodie_file_name"""
        )
    )

    def write() -> None:
        user = pq.read_table(files)
        rows = pa.table(meta.columns + user.columns, meta.column_names + user.column_names)
        if job.case.work == "append":
            deltalake.write_deltalake(
                job.uri, rows, partition_by=partition_by, writer_properties=writer
            )
            return
        same_key = " AND ".join(f"new.{name} = old.{name}" for name in (*partition_by, *keys))
        merge = deltalake.DeltaTable(job.uri).merge(
            rows, same_key, source_alias="new", target_alias="old", writer_properties=writer
        )
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    return write


def hudi_rs_batches(job: Job, as_stream: bool) -> Callable[[], Any]:
    import hudi

    def read() -> Any:
        table = hudi.HudiTableBuilder.from_base_uri(job.uri).build()
        return table.read_stream() if as_stream else table.read()

    return read


def hudi_rs_work(job: Job, as_stream: bool = False) -> Work:
    read = hudi_rs_batches(job, as_stream)
    return lambda: sum(batch.num_rows for batch in read())


if __name__ == "__main__":
    engine, pickled = sys.argv[1:]
    given, hoodoo_options = pickle.loads(Path(pickled).read_bytes())
    engines: dict[str, Callable[[Job], Work]] = {
        HOODOO_PYTHON: partial(hoodoo_work, options=hoodoo_options),
        DUCKDB: duckdb_work,
        "polars": polars_work,
        "datafusion": datafusion_work,
        DELTA: delta_work,
        HUDI_RS: hudi_rs_work,
        HUDI_RS_STREAM: partial(hudi_rs_work, as_stream=True),
    }
    work = engines[engine](given)
    start = time.perf_counter()
    work()
    print(time.perf_counter() - start)
