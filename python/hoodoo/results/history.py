"""Instants, and what the calls that list, archive or undo them report."""

from dataclasses import dataclass

__all__ = [
    "ArchiveReport",
    "Hold",
    "Instant",
    "InstantSummary",
    "LeftAlone",
    "RestoreReport",
    "RollbackReport",
    "Savepoint",
    "Undone",
    "Written",
]


@dataclass(frozen=True)
class Instant:
    """One entry of the timeline. `state` is `"requested"`, `"inflight"` or `"completed"`."""

    time: str
    action: str
    state: str
    completion: str | None


@dataclass(frozen=True)
class Written:
    """Totals over a commit's new files. `rows` includes those that were copied."""

    files: int
    rows: int
    bytes: int


@dataclass(frozen=True)
class InstantSummary(Instant):
    """An instant, and what it did or plans to do."""

    operation: str | None
    written: Written | None
    replaced_file_groups: int | None


@dataclass(frozen=True)
class Hold:
    """Why more instants stay active than the limits ask for."""

    reason: str
    instant: str | None


@dataclass(frozen=True)
class ArchiveReport:
    """The result of `Table.archive`. `active_writes` are the commits that stay."""

    archived: list[Instant]
    active_writes: int
    max_writes: int
    held_by: Hold | None
    dry_run: bool


@dataclass(frozen=True)
class Undone:
    """An instant that was undone.

    Attributes:
        deleted: The paths of its files, of `bytes` in all.
        cancelled_in: Logs that it shared with others, in which its blocks were cancelled.
        plan_kept: Whether its plan stays, to be run again.
    """

    instant: Instant
    deleted: list[str]
    bytes: int
    cancelled_in: list[str]
    plan_kept: bool


@dataclass(frozen=True)
class LeftAlone:
    """A pending instant that was not rolled back."""

    instant: Instant
    reason: str


@dataclass(frozen=True)
class RollbackReport:
    """The result of `Table.rollback`."""

    undone: list[Undone]
    left_alone: list[LeftAlone]
    dry_run: bool


@dataclass(frozen=True)
class Savepoint:
    """A saved commit, and how many files it keeps. `created` is `None` if it is unfinished."""

    instant: str
    user: str
    comment: str
    created: str | None
    files: int


@dataclass(frozen=True)
class RestoreReport:
    """The result of `Table.restore`. `instant` is the restore's own time."""

    savepoint: str | None
    instant: str | None
    undone: list[Undone]
    dry_run: bool
