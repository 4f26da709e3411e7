"""The benchmark table: TPC-H lineitem, written by Hudi as many small files."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from harness.cache import cached
from harness.spark import hudi_on_spark

HUDI_RELEASE = "1.2.0"
COMMITS = 5
FILES_PER_SCALE = 200
TABLE_OPTIONS = {
    "hoodie.table.name": "lineitem",
    "hoodie.datasource.write.recordkey.field": "l_orderkey,l_linenumber",
    "hoodie.datasource.write.operation": "bulk_insert",
}


@dataclass(frozen=True)
class Lineitem:
    codec: str
    scale: float

    def build(self) -> Path:
        """Returns the cached table, which nothing may change."""
        return cached(f"bench/lineitem-sf{self.scale:g}-{self.codec}", self._write)

    def _write(self, table: Path) -> None:
        print(f"building {table.name}", file=sys.stderr)
        per_commit = max(1, round(FILES_PER_SCALE * self.scale / COMMITS))
        options = TABLE_OPTIONS | {"hoodie.parquet.compression.codec": self.codec}
        with tempfile.TemporaryDirectory() as scratch, hudi_on_spark(HUDI_RELEASE, "4g") as spark:
            parts = _generate(Path(scratch), self.scale, per_commit * COMMITS)
            # A high cost of opening gives each part its own task, and so its own base file.
            spark.conf.set("spark.sql.files.openCostInBytes", str(1 << 30))
            for first in range(0, len(parts), per_commit):
                rows = spark.read.parquet(*parts[first : first + per_commit])
                rows.write.format("hudi").options(**options).mode("append").save(str(table))


def _generate(folder: Path, scale: float, parts: int) -> list[str]:
    generator = Path(sys.executable).parent / "tpchgen-cli"
    arguments = [f"--scale-factor={scale}", f"--parts={parts}", f"--output-dir={folder}"]
    command = ["parquet", "--tables=lineitem", "--field-ids=false", "--quiet", *arguments]
    subprocess.run([str(generator), *command], check=True)
    return [str(folder / "lineitem" / f"lineitem.{part + 1}.parquet") for part in range(parts)]
