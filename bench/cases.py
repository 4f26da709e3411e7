"""What is timed, on which shapes, by which engines, and what hoodoo should reach."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from bench import shapes
from bench.shapes import Shape

HOODOO = "hoodoo"
HOODOO_PYTHON = "python"
DUCKDB = "duckdb"
DELTA = "delta-rs"
HUDI_RS = "hudi-rs"
HUDI = "hudi"
OURS = (HOODOO, HOODOO_PYTHON)
SORTERS = (DUCKDB, "polars", "datafusion")
PEERS = (*SORTERS, DELTA, HUDI_RS)
ENGINES = (*OURS, *PEERS, HUDI)


@dataclass(frozen=True)
class Case:
    name: str
    peers: tuple[str, ...] = ()
    work: Literal["cluster", "append", "upsert", "compact", "read", "merge"] = "cluster"
    layout: Literal["linear", "zorder"] | None = None
    memory_mib: int | None = None
    # The rows to write, as a multiple of the table's. Without it an upsert takes the updates.
    times_the_table: int | None = None
    # Skipping can only be compared between outputs of equally many files.
    output_files: int | None = None

    @property
    def only_reads(self) -> bool:
        return self.work in ("read", "merge")


UNSORTED = Case("unsorted", (*SORTERS, DELTA))
SORTED = Case("sorted", SORTERS, layout="linear")
CAPPED = Case("capped", SORTERS, layout="linear", memory_mib=256)
CAPPED_ALONE = Case("capped", layout="linear", memory_mib=256)
ZORDER = Case("zorder", (DELTA,), layout="zorder", output_files=32)
APPEND = Case("append", (DELTA,), "append", times_the_table=1)
UPSERT = Case("upsert", (DELTA,), "upsert")
COMPACT = Case("compact", work="compact")
# Three times the table's rows take over ten times this cap as Arrow arrays.
CAPPED_APPEND = Case("capped-append", work="append", memory_mib=256, times_the_table=3)
CAPPED_UPSERT = Case("capped-upsert", work="upsert", memory_mib=256, times_the_table=3)
READ_COW = Case("read-cow", (HUDI_RS,), "read")
READ_MOR = Case("read-mor", (HUDI_RS,), "merge")


@dataclass(frozen=True)
class Contest:
    """A case on a shape, with how many times faster hoodoo should be."""

    shape: Shape
    case: Case
    peer_goal: float = 1
    # Hudi runs only where there is one.
    hudi_goal: float | None = None

    @property
    def name(self) -> str:
        return f"{self.shape.name}/{self.case.name}"

    @property
    def engines(self) -> tuple[str, ...]:
        # DuckDB would have to download an extension to reach an object store.
        peers = (it for it in self.case.peers if not (it == DUCKDB and self.shape.on_minio))
        # The cap is on a process, and Python's own memory would count against it.
        ours = (HOODOO,) if self.case.memory_mib else OURS
        return (*ours, *peers, *([HUDI] if self.hudi_goal else []))


def _contests() -> Iterator[Contest]:
    table = shapes.LINEITEM
    for shape in (table, shapes.GZIP):
        yield from (Contest(shape, UNSORTED, 6, 10), Contest(shape, SORTED, 2.5, 15))
    yield from (Contest(table, CAPPED, 3), Contest(table, ZORDER, 2))
    yield from (Contest(table, APPEND, 2, 6), Contest(table, UPSERT, 2, 20))
    yield from (Contest(table, COMPACT, hudi_goal=10), Contest(table, READ_COW))
    yield Contest(table, READ_MOR, 3)
    yield from (Contest(table, CAPPED_APPEND), Contest(table, CAPPED_UPSERT))
    for shape in (
        *(shapes.SNAPPY, shapes.MINIO, shapes.WIDE, shapes.NESTED, shapes.LONG_STRINGS),
        *(shapes.UUID_KEYS, shapes.TINY_FILES, shapes.PARTITIONS, shapes.SMALL),
    ):
        # Files of a few rows have no page that is worth copying.
        can_splice = shape.rows // shape.files >= 1000
        yield from (Contest(shape, UNSORTED, 3 if can_splice else 1), Contest(shape, SORTED, 2))
        yield from (Contest(shape, APPEND, 2), Contest(shape, UPSERT, 2), Contest(shape, READ_COW))
    yield from (Contest(shapes.HEAVY_LOGS, COMPACT), Contest(shapes.HEAVY_LOGS, READ_MOR, 3))
    yield from (Contest(shapes.LARGE, UNSORTED, 3), Contest(shapes.LARGE, SORTED, 2))
    yield Contest(shapes.LARGE, CAPPED_ALONE)


CONTESTS = tuple(_contests())
