"""Java finds every key again after clustering. An index that misses one doubles its row."""

from collections import Counter

import pytest

from interop import hoodoo, recipes, sample, timeline
from interop.java import CLEAN_ALL_BUT_NEWEST, SKIPPING_ON, scan

pytestmark = pytest.mark.sampled(9)


def metadata_partitions(table):
    return timeline.table_property(table.path, "hoodie.table.metadata.partitions").split(",")


def assert_found_in_one_file(table, condition, row_id):
    """The table has no column statistics, so only a key index can narrow the search."""
    assert "column_stats" not in metadata_partitions(table)
    found = scan(table.load(SKIPPING_ON | recipes.RECORD_INDEX).where(condition))
    assert (found.ids, found.files_read) == ([row_id], 1)


@pytest.mark.parametrize("sort_by", [None, "c_long"], ids=["unsorted", "sorted"])
def test_v7_bloom_index_finds_every_key(written, sort_by):
    table = written(recipes.bloom_in_footers)
    hoodoo.cluster(table.path, sort_by)
    table.upsert(every=1)
    table.assert_java_reads()


def test_bloom_filters_in_the_metadata_table_find_every_key(written):
    table = written(recipes.bloom_in_metadata)
    hoodoo.cluster(table.path)
    assert "bloom_filters" in metadata_partitions(table)
    table.upsert(every=1)
    table.assert_everyone_reads()


def test_record_index_points_at_the_new_files(written):
    table = written(recipes.record_index)
    hoodoo.cluster(table.path, "c_long")
    assert "record_index" in metadata_partitions(table)
    assert_found_in_one_file(table, "id = 431", 431)
    table.upsert(every=1)
    table.assert_everyone_reads()


@pytest.mark.parametrize("version", [9])
def test_record_index_per_partition_points_at_the_new_files(written):
    table = written(recipes.record_index_per_partition)
    hoodoo.cluster(table.path, "c_long")
    assert "record_index" in metadata_partitions(table)
    table.upsert(every=1)
    table.assert_everyone_reads()


@pytest.mark.parametrize("version", [8, 9])
def test_secondary_index_leads_to_the_new_files(written):
    table = written(recipes.secondary_index)
    row = table.expected.drop_null().to_pylist()[100]
    hoodoo.cluster(table.path)
    assert "secondary_index_by_text" in metadata_partitions(table)
    assert_found_in_one_file(table, f"c_text = '{row['c_text']}'", row["id"])
    table.upsert(every=1)
    assert_found_in_one_file(table, f"c_text = '{row['c_text']}'", row["id"])
    table.assert_everyone_reads()


@pytest.mark.parametrize("recipe", [recipes.buckets, recipes.buckets_with_logs])
def test_v8_bucket_writers_find_every_key(written, recipe):
    table = written(recipe)

    hoodoo.run("cluster", table.path)
    clustering = hoodoo.cluster(table.path, "c_long")

    buckets = Counter(int(file.name[:8]) for file in clustering.written)
    assert buckets == dict.fromkeys(range(recipes.BUCKETS), len(sample.PARTITIONS))
    table.assert_java_reads()
    table.upsert(every=1, options=CLEAN_ALL_BUT_NEWEST)
    assert timeline.completed(table.path, "clean")
    table.assert_everyone_reads()
