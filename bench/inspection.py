"""How long `hoodoo inspect` takes on many files, and how close its predictions come."""

import argparse
import json
import shutil
import statistics
from pathlib import Path
from typing import Any

from bench.cases import SORTED
from bench.data import workload
from bench.engines import call_hoodoo, run_process
from bench.measure import scratch_folder
from bench.shapes import LINEITEM
from harness import CORES
from harness.binary import hoodoo_binary, option_flags
from harness.cache import cached

PARTITIONS, FILES_EACH, COMMITS = 1000, 100, 20
RUNS = 5
QUERIES = (
    "l_shipdate between '1995-03-01' and '1995-03-31'",
    "l_shipdate >= '1997-01-01' and l_partkey < 20000",
    "l_partkey between 50000 and 60000",
)


def _many_files(folder: Path) -> None:
    """No file has room for a second row."""
    flags = ["--format", "csv", "--key", "id", "--partition-by", "part", "--operation", "insert"]
    flags += option_flags({"hoodie.parquet.max.file.size": "1"})
    per_commit = PARTITIONS * FILES_EACH // COMMITS
    for first in range(0, PARTITIONS * FILES_EACH, per_commit):
        lines = (f"{key},p{key % PARTITIONS}\n" for key in range(first, first + per_commit))
        call_hoodoo(
            "write", folder / "table", "-", *flags, rows=f"id,part\n{''.join(lines)}".encode()
        )


def time_inspection() -> None:
    table = cached("bench/many-files", _many_files) / "table"
    report = json.loads(call_hoodoo("inspect", table).stdout)
    files, (depth,) = report["files"]["total"]["file_groups"], report["depths"]
    if (files, depth["files_without_bounds"]) != (PARTITIONS * FILES_EACH, 0):
        raise RuntimeError(f"{files} files were found, with the depth {depth}")
    command = [str(hoodoo_binary()), "inspect", str(table), "--threads", str(CORES)]
    seconds = statistics.median(run_process(command)[1].seconds for _ in range(RUNS))
    print(f"inspect takes {seconds:.2f} s on {files:,} files\n")


def check_predictions() -> None:
    source = workload(LINEITEM, SORTED).table
    assert source
    flags = [word for query in QUERIES for word in ("--where", query)]
    forecast = json.loads(call_hoodoo("inspect", source, *flags).stdout)["forecast"]
    print("| Layout | Predicted, MB | Scanned, MB | Error |\n| --- | --- | --- | --- |")
    _compare("as it is", [query["bytes_scanned"] for query in forecast["queries"]], source)
    for layout in forecast["layouts"]:
        order: dict[str, Any] = layout["order"]
        columns = ",".join(column["name"] for column in order["columns"])
        with scratch_folder() as folder:
            table = Path(shutil.copytree(source, f"{folder}/table"))
            call_hoodoo("cluster", table, "--sort-by", columns, "--layout", order["layout"])
            _compare(f"{columns} ({order['layout']})", layout["by_query"], table)


def _compare(name: str, predicted: list[int], table: Path) -> None:
    flags = ("--stats", "--format", "arrow", "--output", "/dev/null")
    reports = (call_hoodoo("read", table, "--where", query, *flags).stderr for query in QUERIES)
    scanned = [json.loads(report)["bytes_scanned"] for report in reports]
    sizes = (", ".join(f"{size / 1e6:.1f}" for size in side) for side in (predicted, scanned))
    errors = (f"{guess / found - 1:+.1%}" for guess, found in zip(predicted, scanned, strict=True))
    print(f"| {name} | {' | '.join(sizes)} | {', '.join(errors)} |", flush=True)


if __name__ == "__main__":
    parts = {"time": time_inspection, "predictions": check_predictions}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=list(parts))
    only = parser.parse_args().only
    for part in [parts[only]] if only else parts.values():
        part()
