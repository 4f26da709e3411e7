"""A table that Java and hoodoo write to, beside a model of the rows that it should hold."""

from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame

from harness.binary import option_flags
from interop import hoodoo, sample
from interop.compare import assert_same_rows
from interop.java import METADATA_OFF, METADATA_ON, Java, Options


@dataclass
class TrackedTable:
    java: Java
    path: Path
    # Spark's writer options. hoodoo gets them only to create the table.
    options: Options
    expected: pa.Table = None

    def write(
        self, operation: str, rows: pa.Table, options: Options | None = None, tasks: int = 1
    ) -> None:
        settings = self.options | (options or {}) | {"hoodie.datasource.write.operation": operation}
        writer = self.java.frame(rows, tasks).write.format("hudi").options(**settings)
        writer.mode("append").save(str(self.path))
        self.expected = _after(operation, rows, self.expected)

    def write_by_hoodoo(
        self, operation: str, rows: pa.Table, options: Options | None = None
    ) -> None:
        flags = ["--operation", operation, *option_flags(options or {})]
        if not self.path.exists():
            flags += ["--table-version", str(self.java.version), *option_flags(self.options)]
        staged = self.path.with_suffix(".input.parquet")
        pq.write_table(rows, staged)
        hoodoo.run("write", self.path, staged, *flags)
        self.expected = _after(operation, rows, self.expected)

    def expect(self, operation: str, rows: pa.Table) -> None:
        """Tells the model of a write that was made some other way."""
        self.expected = _after(operation, rows, self.expected)

    def some_rows(self, every: int) -> pa.Table:
        return self.expected.sort_by("id").take(list(range(0, self.expected.num_rows, every)))

    def upsert(self, every: int, options: Options | None = None) -> None:
        """Java updates one row in `every`."""
        self.write("upsert", sample.updated(self.some_rows(every)), options)

    def upsert_by_hoodoo(self, every: int, options: Options | None = None) -> None:
        self.write_by_hoodoo("upsert", sample.updated(self.some_rows(every)), options)

    def load(self, options: Options = METADATA_ON) -> DataFrame:
        return self.java.load(self.path, options)

    def assert_java_reads(self, options: Options = METADATA_ON) -> None:
        self.java.assert_reads(self.load(options), self.expected)

    def assert_hoodoo_reads(self) -> None:
        assert_same_rows(hoodoo.read(self.path), self.expected)
        hoodoo.verify(self.path)

    def assert_everyone_reads(self) -> None:
        """Java through its metadata table and by listing, and hoodoo, whose audit is clean too."""
        self.assert_java_reads(METADATA_ON)
        self.assert_java_reads(METADATA_OFF)
        self.assert_hoodoo_reads()


def _after(operation: str, rows: pa.Table, stored: pa.Table | None) -> pa.Table:
    """The model: ids are unique, and of two versions the one with the later `ts` wins."""
    if stored is None or operation == "insert_overwrite_table":
        return rows
    if operation == "upsert":
        stored_ts = stored["ts"].take(pc.index_in(rows["id"], stored["id"]))
        rows = rows.filter(pc.fill_null(pc.greater_equal(rows["ts"], stored_ts), True))
    replaced_by = "part" if operation in ("insert_overwrite", "delete_partition") else "id"
    kept = stored.filter(pc.invert(pc.is_in(stored[replaced_by], rows[replaced_by])))
    if operation in ("delete", "delete_partition"):
        return kept
    return pa.concat_tables([kept, rows], promote_options="permissive")
