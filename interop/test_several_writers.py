"""Writers and clusterings that overlap, with Java as one of them or as their judge."""

from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest

from harness.binary import option_flags
from harness.spark import run_clustering
from interop import hoodoo, recipes, sample, timeline

NON_BLOCKING = {
    "hoodie.write.concurrency.mode": "NON_BLOCKING_CONCURRENCY_CONTROL",
    "hoodie.write.lock.provider": (
        "org.apache.hudi.client.transaction.lock.FileSystemBasedLockProvider"
    ),
    "hoodie.cleaner.policy.failed.writes": "LAZY",
}


def small_files(unwritten):
    table = unwritten(recipes.PARTITIONED)
    for first in range(0, 60, 20):
        table.write_by_hoodoo("insert", sample.rows(range(first, first + 20)))
    return table


@pytest.mark.sampled(9)
def test_c1_java_executes_a_plan_that_an_update_was_let_through(unwritten):
    table = small_files(unwritten)
    hoodoo.run("cluster", table.path, "--mode", "schedule")
    (plan,) = timeline.pending(table.path)

    table.write_by_hoodoo("upsert", sample.updated(table.expected.slice(0, 1)))
    run_clustering(table.java.spark, table.path, {}, op="execute")

    assert [clustering.instant for clustering in timeline.clusterings(table.path)] == [plan]
    table.assert_everyone_reads()


def upsert_at_once(table, writers, options):
    """Every writer has the same new keys, and its own ordering value."""
    batches = [sample.updated(sample.rows(range(10, 80)), later_by=n + 1) for n in range(writers)]
    files = [table.path.with_name(f"{number}.parquet") for number in range(writers)]
    for rows, file in zip(batches, files, strict=True):
        pq.write_table(rows, file)
        table.expect("upsert", rows)
    flags = option_flags(options | {"hoodie.write.num.retries.on.conflict.failures": "100"})
    with ThreadPoolExecutor(writers) as pool:
        list(pool.map(lambda file: hoodoo.run("write", table.path, file, *flags), files))


@pytest.mark.parametrize("version", [9])
def test_c4_processes_that_upsert_the_same_new_keys_all_succeed(unwritten):
    table = small_files(unwritten)
    upsert_at_once(table, 4, {})
    table.assert_everyone_reads()


@pytest.mark.parametrize("version", [pytest.param(8, marks=pytest.mark.long), 9])
def test_java_carries_on_after_non_blocking_writers(unwritten):
    table = unwritten(
        recipes.PARTITIONED | recipes.MERGE_ON_READ | recipes.BUCKET_INDEX | NON_BLOCKING
    )
    table.write_by_hoodoo("upsert", sample.rows(range(2)))
    upsert_at_once(table, 3, NON_BLOCKING | {"hoodie.table.services.enabled": "false"})
    assert not timeline.completed(table.path, "rollback")
    table.assert_java_reads()
    table.upsert(every=5)
    hoodoo.run("compact", table.path)
    table.assert_everyone_reads()
