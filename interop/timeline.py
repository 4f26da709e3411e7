"""A table's timeline and files, read without hoodoo or Hudi."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import fastavro

_COMPLETED = re.compile(r"(\d+)(?:_\d+)?\.(?!inflight)([a-z]+)")


@dataclass(frozen=True)
class Clustering:
    instant: str
    written: list[Path]
    replaced_file_ids: set[str]


def folder(table: Path) -> Path:
    of_version_8 = table / ".hoodie" / "timeline"
    return of_version_8 if of_version_8.is_dir() else table / ".hoodie"


def metadata_table(table: Path) -> Path:
    return table / ".hoodie" / "metadata"


def table_property(table: Path, key: str) -> str:
    lines = (table / ".hoodie" / "hoodie.properties").read_text("latin-1").splitlines()
    return next((line.partition("=")[2] for line in lines if line.startswith(f"{key}=")), "")


def completed(table: Path, action: str | None = None) -> dict[str, Path]:
    """The completed files of the active timeline by instant, oldest first."""
    return {
        name[1]: file
        for file in sorted(folder(table).iterdir())
        if (name := _COMPLETED.fullmatch(file.name)) and action in (None, name[2])
    }


def pending(table: Path) -> dict[str, Path]:
    """The requested files of instants that have not completed."""
    done = completed(table)
    requested = {file.name.partition(".")[0]: file for file in folder(table).glob("*.requested")}
    return {instant: file for instant, file in requested.items() if instant not in done}


def record(file: Path) -> Any:
    if not file.read_bytes().startswith(b"Obj\x01"):
        return json.loads(file.read_bytes())
    with file.open("rb") as container:
        return next(fastavro.reader(container))


def clusterings(table: Path) -> list[Clustering]:
    """The completed clusterings, oldest first."""
    commits = {instant: record(file) for instant, file in completed(table, "replacecommit").items()}
    return [
        Clustering(
            instant,
            [table / stat["path"] for stat in _all(commit["partitionToWriteStats"])],
            set(_all(commit["partitionToReplaceFileIds"])),
        )
        for instant, commit in commits.items()
        if commit["operationType"] == "CLUSTER"
    ]


def _all(by_partition: dict[str, list[Any]]) -> list[Any]:
    return [entry for entries in by_partition.values() for entry in entries]


def data_files(table: Path) -> list[Path]:
    """Every base file and log on disk, live or not, and anything that Java would take for one."""
    return sorted(
        file
        for file in table.rglob("*")
        if ".hoodie" not in file.relative_to(table).parts
        and (".parquet" in file.name or ".log." in file.name)
        and file.suffix not in (".crc", ".cdc")
    )


def file_id(name: str) -> str:
    return name.lstrip(".").partition("_")[0]


def contents(table: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes() for file in table.rglob("*") if file.is_file()}
