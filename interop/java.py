"""Real Hudi as a judge: it writes tables, and reads them back as Arrow."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import DataFrame, SparkSession

from interop.compare import assert_same_rows

Options = dict[str, str]

METADATA_ON = {"hoodie.metadata.enable": "true"}
METADATA_OFF = {"hoodie.metadata.enable": "false"}
SKIPPING_ON = METADATA_ON | {"hoodie.enable.data.skipping": "true"}
SKIPPING_OFF = METADATA_ON | {"hoodie.enable.data.skipping": "false"}
COMPACT_NOW = {"hoodie.compact.inline": "true", "hoodie.compact.inline.max.delta.commits": "1"}
CLUSTER_NOW = {"hoodie.clustering.inline": "true", "hoodie.clustering.inline.max.commits": "1"}
EAGER_SERVICES = {
    "hoodie.metadata.compact.max.delta.commits": "2",
    "hoodie.cleaner.commits.retained": "1",
    "hoodie.keep.min.commits": "2",
    "hoodie.keep.max.commits": "3",
    "hoodie.commits.archival.batch": "1",
}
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
    def without(self, feature: str) -> Iterator[None]:
        """Switches off a Spark setting for a while."""
        self.spark.conf.set(feature, "false")
        try:
            yield
        finally:
            self.spark.conf.unset(feature)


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
