"""What `Table.inspect` reports."""

from dataclasses import dataclass

from hoodoo.results.history import Instant
from hoodoo.results.running import Consumer
from hoodoo.results.services import Order, Totals

__all__ = [
    "Advice",
    "Depth",
    "Files",
    "Forecast",
    "InspectReport",
    "LayoutForecast",
    "PartitionFiles",
    "Pending",
    "QueryForecast",
    "SizeClass",
]


@dataclass(frozen=True)
class PartitionFiles:
    """The current files of one partition, or of the whole table."""

    partition: str
    file_groups: int
    base_bytes: int
    small_files: int
    log_files: int
    log_bytes: int


@dataclass(frozen=True)
class SizeClass:
    """The base files of at least `from_` bytes and less than `below`."""

    from_: int
    below: int | None
    files: int
    bytes: int


@dataclass(frozen=True)
class Files:
    """The current files, by size and by partition."""

    total: PartitionFiles
    small_file_limit: int
    histogram: list[SizeClass]
    partitions: list[PartitionFiles]


@dataclass(frozen=True)
class Depth:
    """How many files lie over one value of a column. 1 is fully sorted."""

    column: str
    mean: float
    max: int
    least: str | None
    greatest: str | None
    files_without_bounds: int


@dataclass(frozen=True)
class Pending(Instant):
    """An unfinished instant, which is `seconds` old.

    `standing` is `"scheduled"`, `"running"`, `"unknown"`, `"stuck"` or `"dead"`.
    """

    seconds: int
    standing: str


@dataclass(frozen=True)
class QueryForecast:
    """What one condition scans now."""

    query: str
    bytes_scanned: int
    file_groups: int


@dataclass(frozen=True)
class LayoutForecast:
    """What the conditions would scan in another order, in all and one by one."""

    order: Order
    bytes_scanned: int
    by_query: list[int]


@dataclass(frozen=True)
class Forecast:
    """What the conditions scan now and in other layouts."""

    queries: list[QueryForecast]
    bytes_scanned: int
    layouts: list[LayoutForecast]
    recommended: Order | None


@dataclass(frozen=True)
class Advice:
    """A command that is worth running, and why."""

    command: str
    reason: str


@dataclass(frozen=True)
class InspectReport:
    """The state of a table. `layout` is the order that clustering keeps it in."""

    name: str
    location: str
    table_type: str
    version: int
    layout: Order | None
    files: Files
    depths: list[Depth]
    pending: list[Pending]
    consumers: list[Consumer]
    cleanable: Totals | None
    forecast: Forecast | None
    next: list[Advice]
