"""One rewrite of a private copy of the benchmark table."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.cases import Case


@dataclass(frozen=True)
class Workload:
    """The cached inputs of a case, which nothing may change."""

    case: Case
    codec: str
    table: Path | None
    # Parquet files of the rows to write, or of those in the logs to compact.
    incoming: Path | None


@dataclass(frozen=True)
class Job:
    case: Case
    codec: str
    table: Path
    spill: Path
    # The base files that the table starts with.
    inputs: list[Path]
    incoming: Path | None
    target_file_bytes: int | None

    @staticmethod
    def prepare(workload: Workload, folder: Path, target: int | None) -> "Job":
        table, spill = folder / "table", folder / "spill"
        if workload.table:
            shutil.copytree(workload.table, table, copy_function=_link_or_copy)
        spill.mkdir()
        inputs = data_files(table)
        return Job(workload.case, workload.codec, table, spill, inputs, workload.incoming, target)

    def outputs(self) -> list[Path]:
        return sorted(set(data_files(self.table)) - set(self.inputs))

    def half_the_input_bytes(self) -> int:
        """A size that packs the inputs into two bins, one for each core."""
        sizes = [file.stat().st_size for file in self.inputs]
        return sum(sizes) // 2 + max(sizes)


def data_files(table: Path) -> list[Path]:
    return sorted(table.glob("*.parquet"))


def _link_or_copy(source: str, destination: str) -> None:
    never_changes = source.endswith(".parquet") and ".hoodie" not in source
    (os.link if never_changes else shutil.copy2)(source, destination)
