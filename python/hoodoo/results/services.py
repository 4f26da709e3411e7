"""What clustering, compaction, cleaning and verification report."""

from dataclasses import dataclass

__all__ = [
    "Checked",
    "CleanReport",
    "ClusterReport",
    "Clustering",
    "CompactReport",
    "Compaction",
    "Failure",
    "Finding",
    "Group",
    "LeftOut",
    "Order",
    "Retention",
    "SortColumn",
    "Totals",
    "VerifyReport",
]


@dataclass(frozen=True)
class Totals:
    """A number of base files and logs, and their size."""

    files: int
    bytes: int


@dataclass(frozen=True)
class Failure:
    """An error that did not end the call."""

    kind: str
    message: str


@dataclass(frozen=True)
class Retention:
    """What a clean keeps. A file stays if any rule that is set keeps it."""

    commits: int | None
    hours: int | None
    versions: int | None


@dataclass(frozen=True)
class CleanReport:
    """The result of a clean. `deleted` are paths inside the table, of `bytes` in all."""

    retention: Retention
    earliest_retained: str | None
    instants: list[str]
    deleted: list[str]
    bytes: int
    deleted_partitions: list[str]
    partitions_listed: int


@dataclass(frozen=True)
class SortColumn:
    """One column of an order."""

    name: str
    descending: bool


@dataclass(frozen=True)
class Order:
    """An order of rows. `layout` is `"linear"`, `"zorder"` or `"hilbert"`."""

    layout: str
    columns: list[SortColumn]


@dataclass(frozen=True)
class Group:
    """Files that are rewritten together, and how many they are expected to make."""

    partition: str
    files: list[str]
    bytes: int
    output_files: int


@dataclass(frozen=True)
class Clustering:
    """One clustering plan, and what became of it.

    Attributes:
        instant: Its time, or `None` for the new plan of a dry run.
        status: `"planned"`, `"scheduled"`, `"committed"`, `"cancelled"` or `"stale"`.
        before: Its input.
        after: Its output, once committed.
        spilled_bytes: What did not fit in memory and went through the disk.
        dropped: Groups that were not committed, because a writer changed them meanwhile.
    """

    instant: str | None
    status: str
    order: Order | None
    before: Totals
    after: Totals | None
    rows: int
    error_records: int
    spilled_bytes: int
    groups: list[Group]
    dropped: list[Group]


@dataclass(frozen=True)
class LeftOut:
    """A file slice that is in no group, and why. `instant` is the pending plan that has it."""

    path: str
    bytes: int
    reason: str
    instant: str | None


@dataclass(frozen=True)
class ClusterReport:
    """The result of clustering.

    Attributes:
        before: The files that the commits replaced.
        after: The files that they wrote, which hold `rows` rows.
        clusterings: Every plan that the call dealt with, in order.
        left_alone: Why the whole table was passed over, if it was.
        clean: The clean that followed, if the options asked for one.
        clean_error: Why that clean failed. The commits stand.
    """

    before: Totals
    after: Totals
    rows: int
    clusterings: list[Clustering]
    left_out: list[LeftOut]
    left_alone: str | None
    clean: CleanReport | None
    clean_error: Failure | None
    dry_run: bool
    seconds: float


@dataclass(frozen=True)
class Compaction:
    """One compaction plan. `status` is as for a `Clustering`."""

    instant: str | None
    status: str
    file_groups: int
    logs: int
    bytes_before: int
    bytes_after: int
    rows: int


@dataclass(frozen=True)
class CompactReport:
    """The result of compaction. `not_scheduled` says why no new plan was made."""

    compactions: list[Compaction]
    not_scheduled: str | None


@dataclass(frozen=True)
class Finding:
    """Something wrong with a table. `severity` is `"error"` or `"warning"`."""

    severity: str
    kind: str
    subject: str
    problem: str
    remedy: str


@dataclass(frozen=True)
class Checked:
    """What a verification read. `keys` says whether record keys were compared."""

    partitions: int
    files: int
    bytes: int
    rows: int
    keys: bool
    indexes: list[str]


@dataclass(frozen=True)
class VerifyReport:
    """The result of `Table.verify`. If the table changed meanwhile, repeat it before acting."""

    findings: list[Finding]
    checked: Checked
    changed_meanwhile: bool

    @property
    def ok(self) -> bool:
        """Whether no finding is an error."""
        return all(finding.severity != "error" for finding in self.findings)
