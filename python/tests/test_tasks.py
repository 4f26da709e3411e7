"""Plan, execute and commit, as separate steps."""

import itertools
import multiprocessing
import pickle

import pytest
from tables import (
    TIMEOUT_SECONDS,
    assert_holds,
    column_by_file,
    files_of,
    rows_of,
    small_files,
    trips,
)

import hoodoo

SMALL_TARGET = {"clustering.plan.strategy.target.file.max.bytes": "96KiB"}


def execute_all(plan):
    return [hoodoo.execute(task) for task in plan.tasks]


def test_other_processes_execute_the_tasks(uri):
    table = small_files(uri)
    with table.plan_cluster(sort_by="fare", verify=True) as plan:
        with multiprocessing.get_context("fork").Pool(2) as pool:
            events = pool.map_async(hoodoo.execute, plan.tasks).get(TIMEOUT_SECONDS)
        assert rows_of(table) == trips(range(90)).to_pylist()
        report = plan.commit(events)
    assert (len(plan.tasks), report.after.files, report.rows) == (3, 3, 90)
    assert all(fares == sorted(fares) for fares in column_by_file(table, plan.instant, "fare"))
    assert_holds(table, trips(range(90)))


def test_repeated_and_late_attempts_change_nothing(uri):
    table = small_files(uri)
    before = files_of(table)
    with table.plan_cluster() as plan:
        execute_all(plan)  # Their events are lost.
        events = execute_all(plan)
        plan.commit(events + execute_all(plan) + events)
    committed = files_of(table)
    assert len(committed - before) == 3
    with pytest.raises(hoodoo.ConflictError, match="too late"):
        hoodoo.execute(plan.tasks[0])
    with pytest.raises(hoodoo.UsageError, match="already"):
        plan.commit(events)
    assert files_of(table) == committed
    assert_holds(table, trips(range(90)))


def test_a_missing_event_rolls_back(uri):
    table = small_files(uri)
    before = files_of(table)
    with table.plan_cluster() as plan, pytest.raises(hoodoo.HoodooError, match="task 2"):
        plan.commit(execute_all(plan)[:2])
    assert files_of(table) == before
    assert_holds(table, trips(range(90)))


@pytest.mark.parametrize("version", [6, 9])
def test_an_earlier_run_of_the_same_compaction_does_not_count(uri, version):
    table = small_files(uri, table_type="mor", table_version=version)
    table.write(trips(range(90), version=1))
    with table.plan_compact() as first:
        stale = execute_all(first)
    with table.plan_compact() as second:
        assert second.instant == first.instant
        with pytest.raises(hoodoo.ConflictError, match="too late"):
            hoodoo.execute(first.tasks[0])
        table.write(trips(range(90), version=2))
        (compaction,) = second.commit(stale + execute_all(second)).compactions
    assert (compaction.status, compaction.rows) == ("committed", 90)
    assert rows_of(table, read_optimized=True) == trips(range(90), version=1).to_pylist()
    assert_holds(table, trips(range(90), version=2))


def test_a_plan_with_nothing_to_do_has_no_tasks(uri):
    with small_files(uri, commits=1).plan_cluster() as plan:
        assert (plan.instant, plan.tasks, plan.commit([]).clusterings) == (None, [], [])


@pytest.mark.parametrize(
    ("sort_by", "layout"), [("fare", None), ("note:desc,id", None), ("fare,note", "hilbert")]
)
def test_one_sorted_group_spreads_by_key_range(uri, sort_by, layout):
    table = small_files(uri, commits=4, rows=5000, partition_by=None)
    with table.plan_cluster(sort_by=sort_by, layout=layout, slots=3, options=SMALL_TARGET) as plan:
        report = plan.commit(execute_all(plan))
    assert (len(report.clusterings[0].groups), len(plan.tasks)) == (1, 3)
    if not layout:
        files = column_by_file(table, plan.instant, sort_by.split(":")[0])
        values = list(itertools.chain(*(files if sort_by == "fare" else reversed(files))))
        assert values == sorted(values, reverse=sort_by != "fare")
    assert_holds(table, trips(range(20_000)))


def test_equal_keys_stay_in_one_range(uri):
    table = small_files(uri, commits=4, rows=5000, partition_by=None)
    with table.plan_cluster(sort_by="city", slots=100, options=SMALL_TARGET) as plan:
        assert len(plan.tasks) == 3
        assert plan.commit(execute_all(plan)).rows == 20_000


@pytest.mark.parametrize("key", ["id", None])
def test_a_bulk_insert_takes_each_part_once(uri, key):
    parts = [trips(range(30)), trips([]), trips(range(30, 60))]
    with hoodoo.plan_bulk_insert(uri, parts[0], key=key, partition_by="city") as plan:
        (task,) = plan.tasks
        report = plan.commit(hoodoo.execute(task, parts[n], part=n) for n in (2, 0, 1, 0))
    assert (report.created, report.rows, report.files) == (True, 60, 6)
    table = hoodoo.Table(uri)
    assert_holds(table, trips(range(60)))
    assert len({row["_hoodie_record_key"] for row in rows_of(table, meta_columns=True)}) == 60


def test_a_bulk_insert_refuses_a_gap_and_another_schema(uri):
    table = small_files(uri)
    with hoodoo.plan_bulk_insert(uri, trips([])) as plan:
        (task,) = plan.tasks
        wider = trips([100]).append_column("surcharge", [[1]])
        with pytest.raises(hoodoo.ConflictError, match="schema"):
            hoodoo.execute(task, wider, part=0)
        with pytest.raises(hoodoo.HoodooError, match="part 0"):
            plan.commit([hoodoo.execute(task, trips([100]), part=1)])
    assert_holds(table, trips(range(90)))


def test_a_bulk_insert_into_buckets_is_refused(uri):
    with pytest.raises(hoodoo.UnsupportedError, match="bucket"):
        hoodoo.plan_bulk_insert(uri, trips([]), key="id", options={"index.type": "BUCKET"})
    assert not (uri / ".hoodie").exists()


def test_tasks_hold_no_credentials_and_only_this_release_reads_them(uri):
    secrets = {"aws_access_key_id": "hush-1", "aws_secret_access_key": "hush-2"}
    options = {"fs.s3a.secret.key": "hush-3"}
    with small_files(uri).plan_cluster(storage_options=secrets, options=options) as plan:
        assert b"hush" not in pickle.dumps(plan.tasks)
        task = plan.tasks[0]
        newer = task.payload.replace(hoodoo.__version__.encode(), b"99.0.0", 1)
        with pytest.raises(hoodoo.UsageError, match=r"Hoodoo 99\.0\.0"):
            hoodoo.execute(hoodoo.Task(task.instant, 0, newer))
