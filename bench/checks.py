"""Judges an engine's output, so that a fast wrong answer is never recorded."""

import functools
import random
import statistics
import subprocess
from collections import defaultdict
from itertools import pairwise
from pathlib import Path
from typing import Any

import deltalake
import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.cases import DELTA, HUDI, HUDI_RS, OURS
from bench.engines import hoodoo_command
from bench.job import Job, Workload, data_files
from bench.peers import hudi_rs_batches

RANGE_QUERIES = 1000
RANGE_SHARE = 0.01


class WrongOutputError(Exception):
    pass


def check_output(engine: str, job: Job, workload: Workload) -> None:
    outputs = job.outputs()
    if not outputs:
        raise WrongOutputError("no file was written")
    if engine in (*OURS, HUDI):
        made = _commits(job.table) - (_commits(workload.table) if workload.table else 0)
        if made != 1:
            raise WrongOutputError(f"{made} commits were made, not one")
    _check_digest(_read(_live_files(engine, job, outputs)), workload)
    codecs = {pq.read_metadata(file).row_group(0).column(0).compression for file in outputs}
    if codecs != {job.shape.codec.upper()}:
        raise WrongOutputError(f"the codecs are {codecs}, not {job.shape.codec}")
    if job.case.layout == "linear":
        by_partition = defaultdict(list)
        for file in outputs:
            by_partition[file.parent].append(_sorted_range(file, job.shape.sort_by))
        pairs = (pair for ranges in by_partition.values() for pair in pairwise(sorted(ranges)))
        if any(earlier[1] > later[0] for earlier, later in pairs):
            raise WrongOutputError("the sorted files overlap")


def check_read(engine: str, job: Job, workload: Workload) -> None:
    """Reads once more, since a timed read drops its rows."""
    if engine.startswith(HUDI_RS):
        rows = pa.Table.from_batches(hudi_rs_batches(job, as_stream=engine != HUDI_RS)())
    else:
        with subprocess.Popen(hoodoo_command(job), stdout=subprocess.PIPE) as process:
            rows = pa.ipc.open_stream(process.stdout).read_all()
    _check_digest(duckdb.from_arrow(rows), workload)


def files_skipped(files: list[Path], columns: tuple[str, ...]) -> dict[str, float]:
    """The mean number of files whose bounds rule out a seeded range query, by column."""
    skipped = {}
    for column in columns:
        # Dates cast to no wider integer.
        values = (pq.read_table(file, columns=[column])[column].cast("int32") for file in files)
        bounds = [(it["min"], it["max"]) for it in (pc.min_max(each).as_py() for each in values)]
        least, greatest = min(low for low, _ in bounds), max(high for _, high in bounds)
        width = (greatest - least) * RANGE_SHARE
        chance = random.Random(column)
        starts = [chance.uniform(least, greatest - width) for _ in range(RANGE_QUERIES)]
        skipped[column] = statistics.fmean(
            sum(high < start or low > start + width for low, high in bounds) for start in starts
        )
    return skipped


def _commits(table: Path) -> int:
    return len(list(table.glob(".hoodie/timeline/*_*.*commit")))


def _live_files(engine: str, job: Job, outputs: list[Path]) -> list[Path]:
    """A clustering rewrites every file, and an upsert may leave some alone."""
    if job.case.work != "upsert":
        return outputs
    if engine == DELTA:
        return [Path(uri) for uri in deltalake.DeltaTable(job.table).file_uris()]
    by_file_id = {file.name.split("_")[0]: file for file in (*job.inputs, *outputs)}
    return list(by_file_id.values())


def _check_digest(rows: duckdb.DuckDBPyRelation, workload: Workload) -> None:
    if (found := _digest(rows, workload)) != (expected := _expected_digest(workload)):
        raise WrongOutputError(f"rows and digest are {found}, not {expected}")


@functools.cache
def _expected_digest(workload: Workload) -> tuple[int, ...]:
    """Of the table with the incoming rows in it."""
    stored, incoming = (
        _read(data_files(folder)) if folder else None
        for folder in (workload.table, workload.incoming)
    )
    if stored is not None and incoming is not None:
        kept = stored.join(incoming.set_alias("incoming"), ", ".join(workload.shape.keys), "anti")
        return _digest(kept.select(*incoming.columns).union(incoming), workload)
    (only,) = (rows for rows in (stored, incoming) if rows is not None)
    return _digest(only, workload)


def _read(files: list[Path]) -> duckdb.DuckDBPyRelation:
    return duckdb.read_parquet([str(file) for file in files], hive_partitioning=True)


def _digest(rows: duckdb.DuckDBPyRelation, workload: Workload) -> tuple[int, ...]:
    """The row count and the sum of whole-row hashes, which no order of rows changes."""
    changes = "_hoodie_" if workload.incoming else "_hoodie_file_name"
    kept = sorted(name for name in rows.columns if not name.startswith(changes))
    return tuple(rows.aggregate(f"count(*), sum(hash({', '.join(kept)}))").fetchall()[0])


def _sorted_range(file: Path, sort_by: tuple[str, ...]) -> tuple[list[Any], list[Any]]:
    major, minor = pq.ParquetFile(file).read(list(sort_by)).select(sort_by).columns
    falls_in_a_tie = pc.and_(pc.equal(major[1:], major[:-1]), pc.less(minor[1:], minor[:-1]))
    if pc.any(pc.or_(pc.less(major[1:], major[:-1]), falls_in_a_tie)).as_py():
        raise WrongOutputError(f"{file.name} is out of order")
    return [major[0].as_py(), minor[0].as_py()], [major[-1].as_py(), minor[-1].as_py()]
