"""Real Hudi as a judge: it writes tables, and reads them back as Arrow."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from interop import hoodoo, sample
from interop.compare import assert_same_rows

Options = dict[str, str]

METADATA_ON = {"hoodie.metadata.enable": "true"}
METADATA_OFF = {"hoodie.metadata.enable": "false"}
SKIPPING_ON = METADATA_ON | {"hoodie.enable.data.skipping": "true"}
SKIPPING_OFF = METADATA_ON | {"hoodie.enable.data.skipping": "false"}
CLEAN_ALL_BUT_NEWEST = {
    "hoodie.cleaner.policy": "KEEP_LATEST_FILE_VERSIONS",
    "hoodie.cleaner.fileversions.retained": "1",
}


@dataclass(frozen=True)
class Java:
    spark: SparkSession
    version: int
    scratch: Path

    def load(self, table: Path, options: Options = METADATA_ON) -> DataFrame:
        return self.spark.read.format("hudi").options(**options).load(str(table))

    def frame(self, rows: pa.Table, tasks: int = 1) -> DataFrame:
        """`rows` in Spark, cut into `tasks` runs of neighbouring rows."""
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        per_task = -(-rows.num_rows // tasks)
        for task in range(tasks):
            part = rows.slice(task * per_task, per_task)
            # With statistics, Spark would skip rows that hold NaN.
            pq.write_table(part, folder / f"{task}.parquet", write_statistics=False)
        return self.spark.read.parquet(str(folder))

    def collect(self, frame: DataFrame) -> pa.Table:
        folder = Path(tempfile.mkdtemp(dir=self.scratch)) / "rows"
        frame.coalesce(1).write.parquet(str(folder), compression="none")
        return pq.read_table(folder)

    def assert_reads(self, frame: DataFrame, expected: pa.Table) -> None:
        # By name, because Hudi 0.15 moves a partition column to the end.
        assert_same_rows(self.collect(frame.select(expected.column_names)), expected)

    @contextmanager
    def row_reader(self) -> Iterator[None]:
        """Switches Spark from its vectorised Parquet reader to its other one."""
        self.spark.conf.set("spark.sql.parquet.enableVectorizedReader", "false")
        try:
            yield
        finally:
            self.spark.conf.unset("spark.sql.parquet.enableVectorizedReader")


@dataclass(frozen=True)
class Scan:
    ids: list[int]
    files_read: int
    vectorised: bool


def scan(frame: DataFrame) -> Scan:
    """Runs a query, and asks Spark how it went about it."""
    query = frame.select("id")
    ids = sorted(row.id for row in query.collect())
    source = query._jdf.queryExecution().executedPlan().collectLeaves().head()
    return Scan(ids, source.metrics().apply("numFiles").value(), source.supportsColumnar())


@dataclass
class JavaTable:
    """A table that Java writes to, with the rows that it should hold by now."""

    java: Java
    path: Path
    options: Options = field(default_factory=dict)
    expected: pa.Table = None

    def write(
        self, operation: str, rows: pa.Table, options: Options | None = None, tasks: int = 1
    ) -> None:
        settings = self.options | (options or {}) | {"hoodie.datasource.write.operation": operation}
        writer = self.java.frame(rows, tasks).write.format("hudi").options(**settings)
        writer.mode("append").save(str(self.path))
        before = rows[:0] if self.expected is None else self.expected
        kept = before.filter(pc.invert(pc.is_in(before["id"], rows["id"])))
        self.expected = kept if operation == "delete" else pa.concat_tables([kept, rows])

    def upsert(self, every: int, options: Options | None = None) -> None:
        """Updates one row in `every`."""
        chosen = self.expected.sort_by("id").take(list(range(0, self.expected.num_rows, every)))
        self.write("upsert", sample.updated(chosen), options)

    def load(self, options: Options = METADATA_ON) -> DataFrame:
        return self.java.load(self.path, options)

    def assert_java_reads(self, options: Options = METADATA_ON) -> None:
        self.java.assert_reads(self.load(options), self.expected)

    def assert_everyone_reads(self) -> None:
        """Java through its metadata table and by listing, and hoodoo, whose audit is clean too."""
        self.assert_java_reads(METADATA_ON)
        self.assert_java_reads(METADATA_OFF)
        assert_same_rows(hoodoo.read(self.path), self.expected)
        hoodoo.verify(self.path)
