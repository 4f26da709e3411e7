"""The methods of a table: their results, settings and errors."""

import dataclasses
import logging
import pickle
import shutil

import pytest
from tables import assert_holds, files_of, printed_json, rows_of, small_files, trips

import hoodoo
from hoodoo.results import Order, SortColumn


def test_cluster(uri):
    table = small_files(uri)
    planned = table.cluster(dry_run=True)
    assert (planned.dry_run, planned.clusterings[0].status) == (True, "planned")
    report = table.cluster(sort_by=["fare:desc", "id"], layout="zorder", verify=True)
    assert (report.before.files, report.after.files, report.rows) == (9, 3, 90)
    columns = [SortColumn("fare", True), SortColumn("id", False)]
    assert report.clusterings[0].order == Order("zorder", columns)
    assert table.timeline()[-1].written.files == 3
    assert len(table.clean(retain_versions=1).deleted) == 9
    assert_holds(table, trips(range(90)))


def test_compact(uri):
    table = small_files(uri, table_type="mor", table_version=6)
    table.write(trips(range(90), version=1))
    (scheduled,) = table.compact(mode="schedule").compactions
    (done,) = table.compact(mode="execute", instant=scheduled.instant).compactions
    assert (done.status, done.file_groups, done.rows) == ("committed", 9, 90)
    assert rows_of(table, read_optimized=True) == trips(range(90), version=1).to_pylist()


def test_savepoint_restore_and_rollback(uri):
    table = small_files(uri, commits=2)
    saved = table.savepoint(comment="--before the import")
    assert [savepoint.comment for savepoint in table.savepoints()] == ["--before the import"]
    deleted = table.write(trips([0]), operation="delete")
    assert table.restore().undone[0].instant.time == deleted.instant
    table.delete_savepoint(saved.instant)
    assert table.rollback(latest=True).undone[0].instant.time == saved.instant
    assert_holds(table, trips(range(30)))


def test_archive(uri):
    table = small_files(uri, commits=5, rows=1, options={"hoodie.metadata.enable": False})
    report = table.archive(min_commits=2, max_commits=3, options={"clean.retain_commits": 1})
    assert (len(report.archived), report.active_writes) == (3, 2)


def test_verify_reports_problems_and_does_not_raise(uri):
    table = small_files(uri)
    assert table.verify().ok
    files_of(table).pop().unlink()
    report = table.verify()
    assert not report.ok
    assert "missing_file" in {finding.kind for finding in report.findings}


def test_results_have_the_fields_that_the_command_prints(uri):
    def assert_alike(result, printed):
        if dataclasses.is_dataclass(result):
            for field in dataclasses.fields(result):
                if field.name != "seconds":
                    assert_alike(getattr(result, field.name), printed[field.name.rstrip("_")])
        elif isinstance(result, list):
            for pair in zip(result, printed, strict=True):
                assert_alike(*pair)
        else:
            assert result == printed

    table = small_files(uri)
    assert_alike(table.timeline(), printed_json("timeline", uri))
    assert_alike(table.verify(), printed_json("verify", uri))
    assert_alike(table.cluster(dry_run=True), printed_json("cluster", uri, "--dry-run"))
    assert_alike(table.clean(dry_run=True), printed_json("clean", uri, "--dry-run"))
    inspected = printed_json("inspect", uri, "--where=fare < 9", "--where=id in (1, 2)")
    assert_alike(table.inspect(where=["fare < 9", "id in (1, 2)"]), inspected)
    assert_alike(hoodoo.explain(uri), printed_json("write", uri, "--explain"))


def test_a_calls_settings_lie_over_the_tables(uri):
    small_files(uri)
    options = {"write.tasks": 5, "compaction.tasks": 6}
    table = pickle.loads(pickle.dumps(hoodoo.Table(uri, options=options, memory="256MiB")))
    tasks = table.write(trips([0]), options={"write.tasks": 3}).pipeline.tasks
    assert (tasks.write, tasks.compaction) == (3, 6)


def test_a_relative_table_stays_the_same_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = small_files("-trips")
    monkeypatch.chdir("/")
    assert table.properties()["hoodie.table.recordkey.fields"] == "id"


def test_errors_say_what_to_do_next(uri, tmp_path):
    with pytest.raises(hoodoo.HoodooError, match="not a Hudi table"):
        hoodoo.Table(tmp_path)
    table = small_files(uri)
    with pytest.raises(hoodoo.UsageError, match="did you mean fare"):
        table.cluster(sort_by="faer")
    with pytest.raises(ValueError, match="possible values: linear, zorder, hilbert"):
        table.cluster(sort_by="fare", layout="spiral")
    with pytest.raises(hoodoo.UsageError, match=r"write\.tasks"):
        table.clean(options={"write.taks": 1})
    with pytest.raises(hoodoo.UsageError, match="faer"):
        table.read(where="faer > 1")
    with pytest.raises(TypeError, match="sortby"):
        table.cluster(sortby="fare")
    with table.plan_cluster() as plan, pytest.raises(hoodoo.ConflictError, match=plan.instant):
        table.cluster(mode="execute")

    newer = shutil.copytree(uri, tmp_path / "newer") / ".hoodie" / "hoodie.properties"
    newer.write_text(newer.read_text().replace("table.version=9", "table.version=99"))
    with pytest.raises(hoodoo.UnsupportedError, match="version 99"):
        hoodoo.Table(tmp_path / "newer")


def test_notices_go_to_logging_and_nothing_is_printed(uri, caplog, capfd):
    table = small_files(uri)
    with table.plan_cluster() as plan, caplog.at_level(logging.INFO, "hoodoo"):
        table.cluster()
        notice = caplog.records[0]
    assert (notice.name, notice.levelname) == ("hoodoo", "INFO")
    assert notice.getMessage().startswith(f"the plan {plan.instant} is being executed by")
    assert capfd.readouterr() == ("", "")
