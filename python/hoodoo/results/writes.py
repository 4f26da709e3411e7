"""What writes report."""

from dataclasses import dataclass

__all__ = ["Pipeline", "Service", "ServiceReport", "Services", "TaskCounts", "WriteReport"]


@dataclass(frozen=True)
class TaskCounts:
    """How many tasks each stage of a write has."""

    write: int
    bucket_assign: int
    compaction: int
    clustering: int
    index_write: int


@dataclass(frozen=True)
class Service:
    """Whether a write schedules a service, and when it executes it.

    `execute` is `"never"`, `"synchronous"` or `"asynchronous"`.
    """

    schedule: bool
    execute: str


@dataclass(frozen=True)
class Services:
    """The services that follow a write."""

    compaction: Service
    clustering: Service
    clean: str


@dataclass(frozen=True)
class Pipeline:
    """How a write is carried out. `reasons` has a sentence for each decision."""

    operation: str
    route: str
    index: str | None
    global_index: bool
    tasks: TaskCounts
    services: Services
    client_id: str | None
    reasons: list[str]


@dataclass(frozen=True)
class ServiceReport:
    """A service that ran after a commit. Its failure does not undo the commit."""

    service: str
    failed: bool
    summary: str


@dataclass(frozen=True)
class WriteReport:
    """The result of a write.

    Attributes:
        instant: The commit's time, or `None` if there was nothing to write.
        created: Whether this write created the table.
        rows: The input rows that were accepted.
        inserted: Rows under keys that the table lacked, or written without a look-up.
        updated: Rows that replaced a stored row, or went to a log to do so.
        deleted: Rows deleted, those that moved to another partition included.
        rejected: Bad records that `write.ignore.failed` set aside in `rejects_file`.
        files: Base files and logs written, of `bytes` in all.
        replaced_file_groups: Those that an overwrite or a partition delete hid.
        retries: How often it was written again after losing to another writer.
        notes: What was made of the input, such as added columns.
    """

    instant: str | None
    created: bool
    rows: int
    inserted: int
    updated: int
    deleted: int
    rejected: int
    rejects_file: str | None
    files: int
    bytes: int
    replaced_file_groups: int
    retries: int
    notes: list[str]
    services: list[ServiceReport]
    pipeline: Pipeline
    seconds: float
