"""The zipped tables that other Hudi writers made, each with the rows that Java reads from it."""

import os
import zipfile
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from harness.cache import REPOSITORY

FOLDER = Path(os.environ.get("HOODOO_TABLES") or REPOSITORY.parent / "shared" / "tables")
NAMES = sorted(archive.stem for archive in FOLDER.glob("*.zip"))


def unzip(name: str, folder: Path) -> Path:
    with zipfile.ZipFile(FOLDER / f"{name}.zip") as archive:
        archive.extractall(folder / name)
    (table,) = (marker.parent for marker in (folder / name).glob("*/.hoodie"))
    return table


def expected_rows(name: str) -> pa.Table:
    return pq.read_table(FOLDER / f"{name}.expected.parquet")
