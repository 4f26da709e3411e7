"""One run on a private copy of a benchmark table."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from bench.cases import Case
from bench.shapes import Shape


@dataclass(frozen=True)
class Workload:
    """The cached inputs of a case, which nothing may change."""

    shape: Shape
    case: Case
    table: Path | None
    # Parquet files of the rows to write, or of the newest ones in the logs.
    incoming: Path | None


@dataclass(frozen=True)
class Job:
    shape: Shape
    case: Case
    # The copy on disk. It is uploaded before a run on an object store, and downloaded after.
    table: Path
    # Where the engine finds it.
    uri: str
    spill: Path
    # The base files that the table starts with.
    inputs: list[Path]
    incoming: Path | None
    target_file_bytes: int | None

    @staticmethod
    def prepare(load: Workload, folder: Path, target: int | None) -> "Job":
        table, spill = folder / "table", folder / "spill"
        if load.table:
            shutil.copytree(load.table, table, copy_function=_link_or_copy)
        spill.mkdir()
        inputs = data_files(table)
        return Job(load.shape, load.case, table, str(table), spill, inputs, load.incoming, target)

    def input_uris(self) -> list[str]:
        return [f"{self.uri}/{file.relative_to(self.table)}" for file in self.inputs]

    def outputs(self) -> list[Path]:
        return sorted(set(data_files(self.table)) - set(self.inputs))

    def half_the_input_bytes(self) -> int:
        """A size that packs the inputs into two bins, one for each core."""
        sizes = [file.stat().st_size for file in self.inputs]
        return sum(sizes) // 2 + max(sizes)


def data_files(table: Path) -> list[Path]:
    files = []
    for folder, inside, names in os.walk(table):
        inside[:] = [name for name in inside if not name.startswith((".", "_"))]
        files += [Path(folder, name) for name in names if name.endswith(".parquet")]
    return sorted(files)


def _link_or_copy(source: str, destination: str) -> None:
    never_changes = source.endswith(".parquet") and ".hoodie" not in source
    (os.link if never_changes else shutil.copy2)(source, destination)
