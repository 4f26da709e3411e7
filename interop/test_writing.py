"""Spark takes the tables that hoodoo writes for its own."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from harness.binary import option_flags
from harness.spark import run_compaction
from interop import hoodoo, recipes, sample, timeline
from interop.java import COMPACT_NOW, METADATA_ON
from interop.skipping import assert_skipping_finds_rows_in_one_file

pytestmark = pytest.mark.sampled(9)

SPARK_DUAL_WRITES = {
    "hoodie.clustering.updates.strategy": (
        "org.apache.hudi.client.clustering.update.strategy."
        "SparkConsistentBucketDuplicateUpdateStrategy"
    )
}

both_types = pytest.mark.parametrize("kind", [{}, recipes.MERGE_ON_READ], ids=["cow", "mor"])


@both_types
def test_java_reads_and_upserts_every_type(java, unwritten, version, kind):
    table = unwritten(recipes.PARTITIONED | recipes.COLUMN_STATS | kind)
    rows = sample.rows(range(9000), recipes.columns_of(version))

    table.write_by_hoodoo("insert", rows[:6000])
    table.write_by_hoodoo("bulk_insert", rows[6000:])
    assert timeline.table_property(table.path, "hoodie.table.version") == str(version)
    if not kind:
        assert_skipping_finds_rows_in_one_file(table)
    table.upsert_by_hoodoo(every=7)
    table.write_by_hoodoo("delete", table.some_rows(every=50))

    table.assert_everyone_reads()
    with java.without("spark.sql.parquet.enableVectorizedReader"):
        table.assert_java_reads()
    table.upsert(every=11, options=COMPACT_NOW if kind else {})
    table.assert_everyone_reads()


@pytest.mark.parametrize("recipe", [recipes.bloom_in_metadata, recipes.secondary_index])
@pytest.mark.parametrize("version", [9])
def test_java_indexes_find_the_keys_that_hoodoo_wrote(written, recipe):
    table = written(recipe)
    changes = [sample.updated(table.some_rows(every=3)), sample.rows(range(1000, 1100))]
    table.write_by_hoodoo("upsert", pa.concat_tables(changes))
    table.upsert(every=1)
    table.assert_everyone_reads()


@both_types
@pytest.mark.parametrize("version", [6, 9])
def test_java_follows_added_and_promoted_columns(unwritten, kind):
    table = unwritten(recipes.PARTITIONED | kind)
    table.write_by_hoodoo("upsert", sample.rows(range(300), ("c_long", "c_int")))
    evolved = sample.updated(sample.rows(range(250, 350), ("c_long", "c_int", "c_text")))
    widened = pc.multiply(evolved["c_int"].cast(pa.int64()), 2**33)

    table.write_by_hoodoo("upsert", sample.with_column(evolved, "c_int", widened))

    table.assert_everyone_reads()
    table.upsert(every=3)
    table.assert_everyone_reads()


def test_java_follows_dropped_partitions_and_a_whole_overwrite(written):
    table = written(recipes.record_index)
    table.write_by_hoodoo("delete_partition", table.expected.filter(pc.field("part") == "west")[:1])
    table.assert_everyone_reads()
    table.write_by_hoodoo("insert_overwrite_table", sample.rows(range(500, 700)))
    table.write("upsert", sample.updated(sample.rows(range(0, 700, 5))))
    table.assert_everyone_reads()


def test_compaction_plans_cross_both_ways(java, written):
    table = written(recipes.merge_on_read)
    read_optimized = METADATA_ON | {"hoodie.datasource.query.type": "read_optimized"}

    run_compaction(java.spark, table.path, "schedule", {})
    (sparks,) = timeline.pending(table.path)
    hoodoo.run("compact", table.path, "--mode", "execute")
    table.assert_java_reads(read_optimized)

    table.upsert_by_hoodoo(every=5)
    hoodoo.run("compact", table.path, "--mode", "schedule")
    (ours,) = timeline.pending(table.path)
    table.upsert_by_hoodoo(every=9, options={"compaction.async.enabled": "false"})
    run_compaction(java.spark, table.path, "run", {})

    assert list(timeline.completed(table.path, "commit"))[-2:] == [sparks, ours]
    table.assert_everyone_reads()


def test_java_finds_every_key_after_buckets_split_under_writes(unwritten):
    table = unwritten(recipes.PARTITIONED | recipes.MERGE_ON_READ | recipes.CONSISTENT_HASHING)
    table.write("upsert", sample.rows(range(600)))
    split = {
        "hoodie.bucket.index.max.num.buckets": str(2 * recipes.BUCKETS),
        "hoodie.parquet.max.file.size": "1000",
    }

    hoodoo.run("cluster", table.path, "--mode", "schedule", *option_flags(split))
    table.upsert_by_hoodoo(every=5)
    table.upsert(every=7, options=SPARK_DUAL_WRITES)
    table.assert_java_reads()
    clustering = hoodoo.cluster(table.path, None, "--mode", "execute")

    assert len(clustering.replaced_file_ids) == recipes.BUCKETS * len(sample.PARTITIONS)
    assert len(clustering.written) == 2 * len(clustering.replaced_file_ids)
    table.assert_everyone_reads()
    table.upsert(every=1)
    table.assert_everyone_reads()


def test_java_reads_deleted_keys_that_return_with_a_lower_ordering_value(unwritten):
    table = unwritten(recipes.PARTITIONED | recipes.MERGE_ON_READ)
    table.write_by_hoodoo("insert", sample.rows(range(90)))
    table.upsert_by_hoodoo(every=2)
    gone = table.some_rows(every=5)
    table.write_by_hoodoo("delete", gone)
    table.write_by_hoodoo("upsert", sample.updated(gone[::2], later_by=-5))

    table.assert_everyone_reads()
    table.upsert(every=3, options=COMPACT_NOW)
    table.assert_everyone_reads()
