"""Exact comparison of rows."""

from itertools import pairwise
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq


def assert_same_rows(found: pa.Table, expected: pa.Table) -> None:
    """The same columns, types and rows, with rows in any order.

    Values are compared as text, under which NaN equals NaN and the two zeros differ.
    """
    database = duckdb.connect(config={"autoinstall_known_extensions": False})
    sides = [database.from_arrow(rows) for rows in (found, expected)]
    found_columns, expected_columns = (
        list(zip(side.columns, map(str, side.types), strict=True)) for side in sides
    )
    assert found_columns == expected_columns
    as_text = ", ".join(_as_text(field) for field in expected.schema)
    found_text, expected_text = (side.project(as_text) for side in sides)
    unexpected = found_text.except_(expected_text).order("1").limit(3).fetchall()
    missing = expected_text.except_(found_text).order("1").limit(3).fetchall()
    assert (found.num_rows, unexpected, missing) == (expected.num_rows, [], []), (
        f"\nunexpected: {unexpected}\nmissing:    {missing}"
    )


def _as_text(field: pa.Field) -> str:
    column = f'"{field.name}"'
    # Java keeps a map's entries in no particular order.
    value = f"list_sort(map_entries({column}))" if pa.types.is_map(field.type) else column
    return f"{value}::VARCHAR AS {column}"


def assert_sorted(file: Path, column: str, descending: bool = False) -> None:
    """The file's rows are in order of `column`, nulls first."""
    values = pq.ParquetFile(file).read([column])[column]
    present = values[values.null_count :].to_pylist()
    assert None not in present, f"{file.name} has nulls after values"
    in_order = all(a >= b if descending else a <= b for a, b in pairwise(present))
    assert in_order, f"{file.name} is not in order of {column}"
