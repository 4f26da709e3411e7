"""What is timed, and by which engines."""

from dataclasses import dataclass
from typing import Literal

SORT_COLUMNS = ("l_shipdate", "l_partkey")
CODEC_LEVELS = {"zstd": 3, "gzip": 6}

HOODOO = "hoodoo"
HUDI = "hudi"
HUDI_BINARY_COPY = "hudi-binary-copy"
DELTA = "delta-rs"
SORTING_PEERS = ("duckdb", "polars", "datafusion")
PEERS = (*SORTING_PEERS, DELTA)
ENGINES = (HOODOO, *PEERS, HUDI, HUDI_BINARY_COPY)


@dataclass(frozen=True)
class Case:
    name: str
    engines: tuple[str, ...]
    codecs: tuple[str, ...] = ("zstd",)
    layout: Literal["linear", "zorder"] | None = None
    memory_mib: int | None = None
    times_the_table: int = 1
    # Skipping can only be compared between outputs of equally many files.
    output_files: int | None = None


UNSORTED = Case("unsorted", ENGINES, tuple(CODEC_LEVELS))
SORTED = Case("sorted", (HOODOO, *SORTING_PEERS, HUDI), tuple(CODEC_LEVELS), "linear")
CAPPED = Case("capped", (HOODOO, *SORTING_PEERS), layout="linear", memory_mib=256)
TENFOLD = Case("tenfold", (HOODOO,), layout="linear", memory_mib=256, times_the_table=10)
ZORDER = Case("zorder", (HOODOO, DELTA), layout="zorder", output_files=32)
CASES = {case.name: case for case in (UNSORTED, SORTED, CAPPED, TENFOLD, ZORDER)}
