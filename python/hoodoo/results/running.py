"""What streams, ingestion and maintenance report."""

from dataclasses import dataclass

from hoodoo.results.services import Failure

__all__ = [
    "Consumer",
    "IngestReport",
    "MaintainReport",
    "MaintainedTable",
    "ServiceTotals",
    "Trouble",
]


@dataclass(frozen=True)
class Consumer:
    """A named consumer of a stream, and how far behind it is.

    Attributes:
        seen_at: When it last saved its position, in RFC 3339.
        expires_at: When cleaning and archival stop waiting for it, unless it runs again.
        is_in_snapshot: Whether it has yet to finish the snapshot that it started with.
        oldest_unread: The first of the `commits_behind`, which completed `seconds_behind` ago.
    """

    name: str
    seen_at: str
    expires_at: str
    is_expired: bool
    is_in_snapshot: bool
    commits_behind: int
    oldest_unread: str | None
    seconds_behind: int


@dataclass(frozen=True)
class IngestReport:
    """The totals of an ingestion. `skipped` are messages without a row, such as tombstones."""

    commits: int
    last_instant: str | None
    created: bool
    rows: int
    inserted: int
    updated: int
    deleted: int
    skipped: int
    rejected: int
    rejects_file: str | None
    failed_services: int
    seconds: float


@dataclass(frozen=True)
class ServiceTotals:
    """What one service has done to one table. `runs` are the jobs that changed it."""

    runs: int
    conflicts: int
    failures: int
    bytes_read: int
    bytes_written: int
    bytes_freed: int
    seconds: float


@dataclass(frozen=True)
class Trouble:
    """A failure that no success has followed. Without a `service`, the table did not open."""

    service: str | None
    error: Failure
    attempts: int


@dataclass(frozen=True)
class MaintainedTable:
    """One table's part of a maintenance run.

    Attributes:
        deferred_bytes: What the last round would have rewritten but for the budget.
        last_success: When a round last left it without trouble, in seconds since 1970.
    """

    table: str
    services: dict[str, ServiceTotals]
    troubles: list[Trouble]
    deferred_bytes: int
    pending_instants: int
    last_success: int | None


@dataclass(frozen=True)
class MaintainReport:
    """The totals of a maintenance run."""

    rounds: int
    tables: list[MaintainedTable]

    @property
    def ok(self) -> bool:
        """Whether no table has trouble."""
        return not any(table.troubles for table in self.tables)
