"""Java carries on after hoodoo has cleaned, archived, rolled back and restored."""

import pytest

from interop import hoodoo, recipes, sample, timeline
from interop.java import EAGER_SERVICES

pytestmark = pytest.mark.sampled(9)

both_types = pytest.mark.parametrize(
    "recipe", [recipes.record_index, recipes.merge_on_read], ids=["cow", "mor"]
)


def instants_java_knows(java, table):
    """The completed commits of the active and the archived timeline, as Java loads them."""
    hudi = java.spark._jvm.org.apache.hudi
    hadoop = java.spark._jsc.hadoopConfiguration()
    builder = hudi.common.table.HoodieTableMetaClient.builder().setBasePath(str(table))
    client = builder.setConf(hudi.hadoop.fs.HadoopFSUtils.getStorageConf(hadoop)).build()
    archive = client.getArchivedTimeline()
    archive.loadCompletedInstantDetailsInMemory()
    timelines = client.getActiveTimeline(), archive
    instants = [each for part in timelines for each in part.filterCompletedInstants().getInstants()]
    return {each.getTimestamp() if java.version == 6 else each.requestedTime() for each in instants}


@pytest.mark.parametrize("kind", ["cow", "mor"])
@pytest.mark.long
def test_java_takes_over_after_many_commits_by_hoodoo_alone(java, unwritten, kind):
    assert_java_takes_over(java, unwritten, kind, commits=120)


@pytest.mark.long
@pytest.mark.parametrize("version", [9])
def test_java_takes_over_after_2000_commits(java, unwritten):
    assert_java_takes_over(java, unwritten, "cow", commits=2000)


def assert_java_takes_over(java, unwritten, kind, commits):
    table = unwritten(recipes.PARTITIONED | (recipes.MERGE_ON_READ if kind == "mor" else {}))
    table.write_by_hoodoo("upsert", sample.rows(range(300)))
    made = set()

    for commit in range(commits - 1):
        changes = sample.updated(table.expected.sort_by("id")[commit % 290 :][:10])
        table.write_by_hoodoo("upsert", changes)
        made |= timeline.completed(table.path).keys()

    for each in (table.path, timeline.metadata_table(table.path)):
        assert len(timeline.completed(each)) < 150
    assert len(timeline.data_files(table.path)) < 200
    assert len(made) >= commits
    assert made <= instants_java_knows(java, table.path)
    table.assert_everyone_reads()
    table.upsert(every=3, options=EAGER_SERVICES)
    assert made <= instants_java_knows(java, table.path)
    table.upsert_by_hoodoo(every=5)
    table.assert_everyone_reads()


def newest_commit(table):
    return max(
        timeline.completed(table.path, "commit") | timeline.completed(table.path, "deltacommit")
    )


@both_types
@pytest.mark.long
def test_java_carries_on_after_a_rollback_and_a_restore(written, recipe):
    table = written(recipe)
    saved, saved_rows = newest_commit(table), table.expected
    hoodoo.run("savepoint", table.path, "--instant", saved)
    table.write_by_hoodoo("upsert", sample.rows(range(1000, 1100)))
    table.write_by_hoodoo("delete", table.some_rows(every=9))
    kept_rows = table.expected
    table.upsert(every=5)

    hoodoo.run("rollback", table.path, "--instant", newest_commit(table))
    table.expected = kept_rows
    table.assert_everyone_reads()

    hoodoo.run("restore", table.path, "--instant", saved)
    table.expected = saved_rows
    table.assert_everyone_reads()

    table.write("upsert", sample.updated(sample.rows(range(400, 1100)), later_by=5))
    table.assert_everyone_reads()


@both_types
@pytest.mark.long
def test_java_restores_to_hoodoos_savepoint_after_hoodoo_cleaned(java, written, recipe):
    table = written(recipe)
    table.upsert_by_hoodoo(every=3)
    saved, saved_rows = newest_commit(table), table.expected
    hoodoo.run("savepoint", table.path, "--instant", saved)
    for every in (4, 5, 7):
        table.upsert_by_hoodoo(every)
    hoodoo.run("clean", table.path, "--retain-commits", "1")

    java.spark.sql(
        f"call rollback_to_savepoint(path => '{table.path}', instant_time => '{saved}')"
    ).collect()

    table.expected = saved_rows
    table.upsert_by_hoodoo(every=2)
    table.assert_everyone_reads()
