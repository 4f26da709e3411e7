"""A table, with a method for each verb of the command line."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from hoodoo import _native, results, running, writing
from hoodoo._arguments import (
    Columns,
    Ingesting,
    Layout,
    Maintaining,
    Settings,
    StrPath,
    Time,
    Writing,
    checked_flags,
    flags,
    optional_text,
    text,
)
from hoodoo._call import Call, command, report_despite_failure, result
from hoodoo._loading import load
from hoodoo.errors import UsageError
from hoodoo.rows import Rows, selection
from hoodoo.stream import Stream
from hoodoo.tasks import Plan

if TYPE_CHECKING:
    from typing import Unpack

T = TypeVar("T")


class Table:
    """An Apache Hudi table. Each call sees the table as it is then.

    It holds nothing open, so threads and forked workers can share it, and it pickles.

    Args:
        uri: A path, or an `s3://`, `gs://` or `abfss://` URL.
        **settings: `storage_options`, `options`, `props`, `memory` and `threads` for every call.
            A call's own are laid over them.

    Raises:
        HoodooError: There is no table at `uri`.
        UnsupportedError: Hoodoo cannot read it.
    """

    def __init__(self, uri: StrPath, **settings: Unpack[Settings]) -> None:
        location = text(uri)
        is_path = location and "://" not in location and not location.startswith("file:")
        # So that it stays the same table when the working folder changes.
        self._uri = str(Path(location).absolute()) if is_path else location
        self._settings = settings
        self.properties()

    def __repr__(self) -> str:
        return f"Table({self.uri!r})"

    @property
    def uri(self) -> str:
        """Where the table is."""
        return self._uri

    def properties(self) -> dict[str, str]:
        """The entries of the table's `hoodie.properties`."""
        return dict(_native.properties(self.uri, self._flags({})))

    def read(
        self,
        columns: Columns | None = None,
        where: str | None = None,
        *,
        as_of: Time | None = None,
        from_: Time | None = None,
        to: Time | None = None,
        read_optimized: bool = False,
        meta_columns: bool = False,
        limit: int | None = None,
        **settings: Unpack[Settings],
    ) -> Rows:
        """Starts reading. Only the columns and files that the arguments call for are read.

        Args:
            columns: These columns, in this order. By default all of the user's.
            where: A SQL condition, as in `"city = 'Lima' and fare > 10"`.
            as_of: The table as it was at this instant, date or time.
            from_: Only the rows that commits from this time on have written.
            to: Where that range ends.
            read_optimized: Base files alone, without the changes that logs hold.
            meta_columns: Put Hudi's meta columns first.
            limit: Stop after this many rows.
            **settings: As for the table.
        """
        given, selected = self._flags(settings), selection(columns, where, meta_columns, limit)
        times = [optional_text(time) for time in (as_of, from_, to)]
        return Rows(lambda: _native.Scan(self.uri, given, selected, times, read_optimized))

    def stream(
        self,
        columns: Columns | None = None,
        where: str | None = None,
        *,
        checkpoint: StrPath | None = None,
        consumer: str | None = None,
        position: str | None = None,
        from_: Time | None = None,
        to: Time | None = None,
        until_idle: bool = False,
        changes: bool = False,
        meta_columns: bool = False,
        limit: int | None = None,
        **settings: Unpack[Settings],
    ) -> Stream:
        """Follows the table's commits. The position advances as batches are acknowledged.

        Args:
            columns: As for `read`.
            where: As for `read`.
            checkpoint: Keep the position in this file.
            consumer: Keep it with the table under this name. Cleaning then spares what is unread.
            position: Go on from a `Stream.position` that the caller has kept.
            from_: Where to start if there is no position: a time, `"earliest"` or `"latest"`. By
                default with the current rows.
            to: End with the last commit that completed by this time.
            until_idle: End once the table has nothing new.
            changes: Deliver deleted rows too, and add the column `_change`.
            meta_columns: As for `read`.
            limit: As for `read`.
            **settings: As for the table.
        """
        course = {
            "checkpoint": checkpoint,
            "consumer": consumer,
            "position": position,
            "from": optional_text(from_),
            "to": optional_text(to),
            "until_idle": until_idle,
            "changes": changes,
        }
        selected = selection(columns, where, meta_columns, limit)
        return Stream(_native.Stream(self.uri, self._flags(settings), selected, course))

    def consumers(self, **settings: Unpack[Settings]) -> list[results.Consumer]:
        """Lists the named consumers of the table's stream."""
        return self._run(list[results.Consumer], "consumers", [], settings, writes=False)

    def remove_consumer(self, name: str, **settings: Unpack[Settings]) -> None:
        """Forgets a consumer's position, so that cleaning no longer waits for it."""
        result(self._start("consumers", [f"--remove={name}"], settings))

    def write(
        self, data: writing.Data | None = None, **arguments: Unpack[Writing]
    ) -> results.WriteReport:
        """`hoodoo.write`, into this table and with its settings."""
        return writing.write(self.uri, data, **self._merged(arguments))

    def ingest(
        self,
        source: StrPath,
        *,
        stop: threading.Event | None = None,
        **arguments: Unpack[Ingesting],
    ) -> results.IngestReport:
        """`hoodoo.ingest`, into this table and with its settings."""
        return running.ingest(self.uri, source, stop=stop, **self._merged(arguments))

    def maintain(
        self, *, stop: threading.Event | None = None, **arguments: Unpack[Maintaining]
    ) -> results.MaintainReport:
        """`hoodoo.maintain`, of this table and with its settings."""
        return running.maintain(self.uri, stop=stop, **self._merged(arguments))

    def cluster(
        self,
        *,
        dry_run: bool = False,
        mode: str | None = None,
        instant: str | None = None,
        **arguments: Unpack[Layout],
    ) -> results.ClusterReport:
        """Merges small files, and sorts their rows if asked.

        Args:
            dry_run: Report the plan and why each file is left out of it, and write nothing.
            mode: `"schedule"`, `"execute"`, `"cancel"` or, by default, `"schedule-and-execute"`.
            instant: Execute or cancel only the pending plan at this time.
            **arguments: `sort_by`, as in `["city", "fare:desc"]`; `layout`, which is `"linear"`,
                `"zorder"` or `"hilbert"`; `unsorted`, `budget`, `verify`, and the settings.
        """
        given = flags(dry_run=dry_run, mode=mode, instant=instant)
        return load(results.ClusterReport, result(self._start("cluster", given, arguments, Layout)))

    def compact(
        self,
        *,
        if_due: bool = False,
        dry_run: bool = False,
        mode: str | None = None,
        instant: str | None = None,
        **settings: Unpack[Settings],
    ) -> results.CompactReport:
        """Merges the logs of a merge-on-read table into new base files.

        Args:
            if_due: Make a plan only if `compaction.trigger.strategy` says that one is due.
            dry_run: Report what would be compacted, and write nothing.
            mode: `"schedule"`, `"execute"`, `"cancel"` or, by default, `"schedule-and-execute"`.
            instant: Execute or cancel only the pending plan at this time.
            **settings: As for the table.
        """
        given = flags(if_due=if_due, dry_run=dry_run, mode=mode, instant=instant)
        return self._run(results.CompactReport, "compact", given, settings)

    def plan_cluster(
        self, *, instant: str | None = None, slots: int = 1, **arguments: Unpack[Layout]
    ) -> Plan[results.ClusterReport]:
        """Starts the oldest pending clustering, or else a new one, for others to execute.

        Args:
            instant: Take the pending plan at this time.
            slots: How many tasks will run at once. Large sorted groups are cut into key ranges
                to fill them, unless `verify` is set.
            **arguments: As for `cluster`.
        """
        if slots < 1:
            raise UsageError(f"slots cannot be {slots}")
        given = flags(instant=instant, one_plan=True)
        call = self._start("cluster", given, arguments, Layout, slots=slots)
        return Plan(call, results.ClusterReport)

    def plan_compact(
        self, *, if_due: bool = False, instant: str | None = None, **settings: Unpack[Settings]
    ) -> Plan[results.CompactReport]:
        """Starts the oldest pending compaction, or else a new one, for others to execute."""
        given = flags(if_due=if_due, instant=instant, one_plan=True)
        return Plan(self._start("compact", given, settings, slots=1), results.CompactReport)

    def clean(
        self,
        *,
        retain_commits: int | None = None,
        retain_hours: int | None = None,
        retain_versions: int | None = None,
        dry_run: bool = False,
        **settings: Unpack[Settings],
    ) -> results.CleanReport:
        """Deletes the files that newer ones have superseded, beyond one retention.

        Args:
            retain_commits: Keep the table readable as it was before each of its last N commits.
                With no retention given, 30 are kept.
            retain_hours: Keep it readable as it was during the last N hours.
            retain_versions: Keep the last N slices of each file group.
            dry_run: Report what would be deleted, and write nothing.
            **settings: As for the table.
        """
        given = flags(
            retain_commits=retain_commits,
            retain_hours=retain_hours,
            retain_versions=retain_versions,
            dry_run=dry_run,
        )
        return self._run(results.CleanReport, "clean", given, settings)

    def archive(
        self,
        *,
        min_commits: int | None = None,
        max_commits: int | None = None,
        dry_run: bool = False,
        **settings: Unpack[Settings],
    ) -> results.ArchiveReport:
        """Moves old instants from the active timeline to the archive.

        Args:
            min_commits: Leave this many commits active. By default 40.
            max_commits: Do nothing unless more than this many are active. By default 50.
            dry_run: Report what would be archived, and write nothing.
            **settings: As for the table.
        """
        given = flags(min_commits=min_commits, max_commits=max_commits, dry_run=dry_run)
        return self._run(results.ArchiveReport, "archive", given, settings)

    def rollback(
        self,
        instant: str | None = None,
        *,
        latest: bool = False,
        dry_run: bool = False,
        **settings: Unpack[Settings],
    ) -> results.RollbackReport:
        """Undoes the pending writes whose jobs have ended, or one write that is named.

        Args:
            instant: Undo this pending write although nothing proves it dead, or this write if it
                is the newest completed one.
            latest: Undo the newest completed write.
            dry_run: Report what would be removed, and write nothing.
            **settings: As for the table.
        """
        given = flags(instant=instant, latest=latest, dry_run=dry_run)
        return self._run(results.RollbackReport, "rollback", given, settings)

    def savepoint(
        self,
        instant: str | None = None,
        *,
        comment: str | None = None,
        **settings: Unpack[Settings],
    ) -> results.Savepoint:
        """Keeps a commit, by default the newest, from being cleaned or archived."""
        given = flags(instant=instant, comment=comment)
        return self._run(results.Savepoint, "savepoint", given, settings)

    def savepoints(self, **settings: Unpack[Settings]) -> list[results.Savepoint]:
        """Lists the savepoints."""
        return self._run(list[results.Savepoint], "savepoint", ["--list"], settings, writes=False)

    def delete_savepoint(
        self, instant: str, *, dry_run: bool = False, **settings: Unpack[Settings]
    ) -> results.Savepoint:
        """Deletes the savepoint at `instant`, so that its files can be cleaned again."""
        given = [f"--delete={instant}", *flags(dry_run=dry_run)]
        return self._run(results.Savepoint, "savepoint", given, settings)

    def restore(
        self, instant: str | None = None, *, dry_run: bool = False, **settings: Unpack[Settings]
    ) -> results.RestoreReport:
        """Undoes every write after the savepoint at `instant`, by default the newest."""
        given = flags(instant=instant, dry_run=dry_run)
        return self._run(results.RestoreReport, "restore", given, settings)

    def timeline(self, **settings: Unpack[Settings]) -> list[results.InstantSummary]:
        """Lists the active instants, oldest first."""
        return self._run(list[results.InstantSummary], "timeline", [], settings, writes=False)

    def inspect(
        self,
        columns: Columns | None = None,
        where: str | Sequence[str] | None = None,
        *,
        queries: StrPath | None = None,
        html: StrPath | None = None,
        **settings: Unpack[Settings],
    ) -> results.InspectReport:
        """Describes the table's files, layout and pending work, and what to run next.

        Args:
            columns: Measure how much files overlap in these. By default in those of the table's
                layout and of the conditions.
            where: Predict what these SQL conditions scan, now and in other layouts.
            queries: The same for a file of conditions, one on each line, or of SELECT statements.
            html: Also write a page that draws each file's key range.
            **settings: As for the table.
        """
        given = flags(columns=columns, where=where, queries=queries, html=html)
        return self._run(results.InspectReport, "inspect", given, settings, writes=False)

    def verify(self, **settings: Unpack[Settings]) -> results.VerifyReport:
        """Reads every current file, and changes nothing.

        Problems are not raised. They are the report's `findings`, and make its `ok` false.
        """
        call = self._start("verify", [], settings, writes=False)
        return load(results.VerifyReport, report_despite_failure(call))

    def _run(
        self, report: type[T], verb: str, given: list[str], settings: Settings, writes: bool = True
    ) -> T:
        return load(report, result(self._start(verb, given, settings, writes=writes)))

    def _start(
        self,
        verb: str,
        given: list[str],
        arguments: Mapping[str, object],
        kind: type = Settings,
        *,
        slots: int | None = None,
        writes: bool = True,
    ) -> Call:
        given = given + checked_flags(kind, self._merged(arguments))
        return command(verb, given, [self.uri], slots=slots, writes=writes)

    def _flags(self, settings: Settings) -> list[str]:
        return checked_flags(Settings, self._merged(settings))

    def _merged(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """A call's arguments over the table's settings. Options are merged key by key."""
        merged: dict[str, Any] = dict(self._settings)
        for name, value in arguments.items():
            if isinstance(value, Mapping) and isinstance(merged.get(name), Mapping):
                merged[name] = {**merged[name], **value}
            elif value is not None or name not in merged:
                merged[name] = value
        return merged
