"""Small tables, and ways to look at them."""

import json
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

import hoodoo

VENV = Path(os.environ["HOODOO_VENV"])
TIMEOUT_SECONDS = 120
CITIES = ("Lima", "Oslo", "Pune")


def trips(ids: range | list[int], version: int = 0) -> pa.Table:
    return pa.table(
        {
            "id": pa.array(ids, pa.int64()),
            "city": pa.array([CITIES[id % 3] for id in ids], pa.string()),
            "fare": pa.array([id * 7919 % 10007 + version for id in ids], pa.float64()),
            "note": pa.array([f"{id * 2654435761 % 2**32:x}" for id in ids], pa.string()),
        }
    )


def small_files(uri: Path | str, commits: int = 3, rows: int = 30, **definition) -> hoodoo.Table:
    """A table of `trips(range(commits * rows))`, with a file for each commit and partition."""
    definition = {"key": "id", "partition_by": "city", "operation": "insert"} | definition
    for commit in range(commits):
        hoodoo.write(uri, trips(range(commit * rows, (commit + 1) * rows)), **definition)
    return hoodoo.Table(uri, storage_options=definition.get("storage_options"))


def rows_of(table: hoodoo.Table, **query) -> list[dict]:
    return table.read(**query).to_pyarrow().sort_by("id").to_pylist()


def assert_holds(table: hoodoo.Table, expected: pa.Table) -> None:
    assert rows_of(table) == expected.sort_by("id").to_pylist()
    assert [finding for finding in table.verify().findings if finding.severity == "error"] == []
    assert {instant.state for instant in table.timeline()} == {"completed"}


def files_of(table: hoodoo.Table) -> set[Path]:
    """Every base file under the table's folder, staged ones too, but for the metadata table's."""
    return {path for path in Path(table.uri).rglob("*.parquet") if "metadata" not in path.parts}


def column_by_file(table: hoodoo.Table, instant: str, column: str) -> list[list]:
    """One column of each file that `instant` wrote, by their first values."""
    paths = [path for path in files_of(table) if instant in path.name]
    return sorted(pq.ParquetFile(path).read([column])[column].to_pylist() for path in paths)


def command(*arguments: object, **how) -> subprocess.CompletedProcess[str]:
    """The installed command, in the environment that has no other package."""
    line = [VENV / "bin" / "hoodoo", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT_SECONDS, **how)


def printed_json(*arguments: object) -> object:
    done = command(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
