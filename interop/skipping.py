"""Checks that column statistics make Spark skip files, and only the right ones."""

import functools
import operator

import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as sql
from pyspark.sql.types import StructField

from interop.java import SKIPPING_ON, scan
from interop.tracked import TrackedTable


def assert_skipping_finds_rows_in_one_file(table: TrackedTable) -> None:
    """Each filter asks for the extreme of a unique column, which one file's bounds alone admit."""
    rows = table.expected
    (first,) = rows.filter(pc.field("id") == 0).to_pylist()
    (top,) = rows.filter(pc.field("c_long") == pc.max(rows["c_long"])).to_pylist()
    frame = table.load(SKIPPING_ON)
    # Hudi 1.2 cannot filter a binary column through statistics, whoever wrote them.
    unusable = {"c_binary"} if table.java.version == 9 else set()
    flat = {field.name for field in rows.schema if not field.type.num_fields} - unusable
    equals = [sql.col(name) == _literal(first[name], frame.schema[name]) for name in sorted(flat)]
    filters = [
        (sql.expr("id <= 0"), first),
        (sql.expr(f"c_long >= {top['c_long']} and id = {top['id']}"), top),
        (functools.reduce(operator.and_, equals), first),
    ]
    for condition, row in filters:
        found = scan(table.load(SKIPPING_ON).where(condition))
        assert (found.ids, found.files_read) == ([row["id"]], 1), condition


def _literal(value: object, field: StructField) -> Column:
    return sql.lit(value if isinstance(value, bytes) else str(value)).cast(field.dataType)
