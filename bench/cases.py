"""What is timed, and by which engines."""

from dataclasses import dataclass
from typing import Literal

SORT_COLUMNS = ("l_shipdate", "l_partkey")
KEY_COLUMNS = ("l_orderkey", "l_linenumber")
CODEC_LEVELS = {"zstd": 3, "gzip": 6}

HOODOO = "hoodoo"
HUDI = "hudi"
HUDI_BINARY_COPY = "hudi-binary-copy"
DELTA = "delta-rs"
HUDI_RS = "hudi-rs"
SORTING_PEERS = ("duckdb", "polars", "datafusion")
PEERS = (*SORTING_PEERS, DELTA)
ENGINES = (HOODOO, *PEERS, HUDI, HUDI_BINARY_COPY, HUDI_RS)


@dataclass(frozen=True)
class Case:
    name: str
    engines: tuple[str, ...]
    codecs: tuple[str, ...] = ("zstd",)
    work: Literal["cluster", "append", "upsert", "compact", "commits", "read", "merge"] = "cluster"
    layout: Literal["linear", "zorder"] | None = None
    memory_mib: int | None = None
    times_the_table: int = 1
    # Skipping can only be compared between outputs of equally many files.
    output_files: int | None = None


UNSORTED = Case("unsorted", (HOODOO, *PEERS, HUDI, HUDI_BINARY_COPY), tuple(CODEC_LEVELS))
SORTED = Case("sorted", (HOODOO, *SORTING_PEERS, HUDI), tuple(CODEC_LEVELS), layout="linear")
CAPPED = Case("capped", (HOODOO, *SORTING_PEERS), layout="linear", memory_mib=256)
TENFOLD = Case("tenfold", (HOODOO,), layout="linear", memory_mib=256, times_the_table=10)
ZORDER = Case("zorder", (HOODOO, DELTA), layout="zorder", output_files=32)
APPEND = Case("append", (HOODOO, DELTA, HUDI), work="append")
UPSERT = Case("upsert", (HOODOO, DELTA, HUDI), work="upsert")
COMPACT = Case("compact", (HOODOO, HUDI), work="compact")
# Three times the table's rows take over ten times this cap as Arrow arrays.
CAPPED_APPEND = Case("capped-append", (HOODOO,), work="append", memory_mib=256, times_the_table=3)
CAPPED_UPSERT = Case("capped-upsert", (HOODOO,), work="upsert", memory_mib=256, times_the_table=3)
COMMITS = Case("commits", (HOODOO,), work="commits")
READ_COW = Case("read-cow", (HOODOO, HUDI_RS), work="read")
READ_MOR = Case("read-mor", (HOODOO, HUDI_RS), work="merge")
CASES = {
    case.name: case
    for case in (
        *(UNSORTED, SORTED, CAPPED, TENFOLD, ZORDER),
        *(APPEND, UPSERT, COMPACT, CAPPED_APPEND, CAPPED_UPSERT, COMMITS),
        *(READ_COW, READ_MOR),
    )
}
