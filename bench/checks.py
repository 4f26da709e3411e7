"""Judges an engine's output files, so that a fast wrong answer is never recorded."""

import functools
import random
import statistics
from itertools import pairwise
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.cases import KEY_COLUMNS, SORT_COLUMNS
from bench.job import Job, Workload, data_files

RANGE_QUERIES = 1000
RANGE_SHARE = 0.01


class WrongOutputError(Exception):
    pass


def check_output(job: Job, workload: Workload) -> None:
    outputs = job.outputs()
    if not outputs:
        raise WrongOutputError("no file was written")
    found = _digest(_read(outputs), workload)
    if found != (expected := _expected_digest(workload)):
        raise WrongOutputError(f"rows and digest are {found}, not {expected}")
    codecs = {pq.read_metadata(file).row_group(0).column(0).compression for file in outputs}
    if codecs != {job.codec.upper()}:
        raise WrongOutputError(f"the codecs are {codecs}, not {job.codec}")
    if job.case.layout == "linear":
        ranges = sorted(_sorted_range(file) for file in outputs)
        if any(earlier[1] > later[0] for earlier, later in pairwise(ranges)):
            raise WrongOutputError("the sorted files overlap")


def check_rows(rows: pa.Table, workload: Workload) -> None:
    found = _digest(duckdb.from_arrow(rows), workload)
    if found != (expected := _expected_digest(workload)):
        raise WrongOutputError(f"rows and digest are {found}, not {expected}")


def files_skipped(files: list[Path]) -> dict[str, float]:
    """The mean number of files whose bounds rule out a seeded range query, by column."""
    skipped = {}
    for column in SORT_COLUMNS:
        extremes = [pc.min_max(_as_numbers(file, column)).as_py() for file in files]
        bounds = [(extreme["min"], extreme["max"]) for extreme in extremes]
        least, greatest = min(low for low, _ in bounds), max(high for _, high in bounds)
        width = (greatest - least) * RANGE_SHARE
        chance = random.Random(column)
        starts = [chance.uniform(least, greatest - width) for _ in range(RANGE_QUERIES)]
        skipped[column] = statistics.fmean(
            sum(high < start or low > start + width for low, high in bounds) for start in starts
        )
    return skipped


@functools.cache
def _expected_digest(workload: Workload) -> tuple[int, ...]:
    """Every case rewrites every file, so the output is the table with the incoming rows in it."""
    stored, incoming = (
        _read(data_files(folder)) if folder else None
        for folder in (workload.table, workload.incoming)
    )
    if stored is not None and incoming is not None:
        kept = stored.join(incoming.set_alias("incoming"), ", ".join(KEY_COLUMNS), "anti").select(
            *incoming.columns
        )
        return _digest(kept.union(incoming), workload)
    (only,) = (rows for rows in (stored, incoming) if rows is not None)
    return _digest(only, workload)


def _read(files: list[Path]) -> duckdb.DuckDBPyRelation:
    return duckdb.read_parquet([str(file) for file in files])


def _digest(rows: duckdb.DuckDBPyRelation, workload: Workload) -> tuple[int, ...]:
    """The row count and the sum of whole-row hashes, which no order of rows changes."""
    changes = "_hoodie_" if workload.incoming else "_hoodie_file_name"
    kept = sorted(name for name in rows.columns if not name.startswith(changes))
    return tuple(rows.aggregate(f"count(*), sum(hash({', '.join(kept)}))").fetchall()[0])


def _as_numbers(file: Path, column: str) -> "pc.ChunkedArray":
    # Both sort columns fit 31 bits, and dates cast to no wider integer.
    return pq.read_table(file, columns=[column])[column].cast("int32").cast("int64")


def _sorted_range(file: Path) -> tuple[int, int]:
    major, minor = (_as_numbers(file, column) for column in SORT_COLUMNS)
    keys = pc.add(pc.shift_left(major, 32), minor)
    if pc.any(pc.less(keys[1:], keys[:-1])).as_py():
        raise WrongOutputError(f"{file.name} is out of order")
    return keys[0].as_py(), keys[-1].as_py()
