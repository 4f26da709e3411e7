"""Spark writes, hoodoo clusters, and Spark carries on."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from harness.binary import option_flags
from interop import hoodoo, recipes, timeline
from interop.compare import assert_same_rows, assert_sorted
from interop.java import CLEAN_ALL_BUT_NEWEST, COMPACT_NOW, METADATA_ON, scan
from interop.skipping import assert_skipping_finds_rows_in_one_file

pytestmark = pytest.mark.sampled(9)

KEPT_META_COLUMNS = [
    "_hoodie_commit_time",
    "_hoodie_commit_seqno",
    "_hoodie_record_key",
    "_hoodie_partition_path",
]


@pytest.mark.parametrize("sort_by", [None, "c_long"], ids=["unsorted", "sorted"])
@pytest.mark.parametrize("recipe", [recipes.every_type, recipes.every_type_partitioned])
@pytest.mark.sampled(6, 9)
def test_java_reads_upserts_and_cleans_a_clustered_table(java, written, recipe, sort_by):
    table = written(recipe)
    inputs = timeline.data_files(table.path)
    lineage = pa.concat_tables(pq.ParquetFile(file).read(KEPT_META_COLUMNS) for file in inputs)

    clustering = hoodoo.cluster(table.path, sort_by, *two_files_per_partition(inputs))

    assert clustering.replaced_file_ids == {timeline.file_id(file.name) for file in inputs}
    assert 1 < len(clustering.written) < len(inputs)
    for file in clustering.written:
        names = pq.ParquetFile(file).read(["_hoodie_file_name"])[0]
        assert names.unique().to_pylist() == [file.name]
        if sort_by:
            assert_sorted(file, sort_by)
    java.assert_reads(table.load(), lineage)
    table.assert_everyone_reads()
    with java.without("spark.sql.parquet.enableVectorizedReader"):
        # Hudi may choose the reader for itself, so Spark also reads the bare files.
        bare = java.spark.read.parquet(*map(str, clustering.written))
        assert not scan(bare).vectorised
        java.assert_reads(bare, table.expected)
        table.assert_java_reads(METADATA_ON)
    assert_skipping_finds_rows_in_one_file(table)

    table.upsert(every=97, options=CLEAN_ALL_BUT_NEWEST)

    assert not any(file.exists() for file in inputs)
    table.assert_everyone_reads()


def two_files_per_partition(inputs):
    footers = [pq.read_metadata(file) for file in inputs]
    data_bytes = sum(file.stat().st_size for file in inputs)
    data_bytes -= sum(footer.serialized_size for footer in footers)
    target = int(0.62 * data_bytes / len({file.parent for file in inputs}))
    return option_flags({"hoodie.clustering.plan.strategy.target.file.max.bytes": str(target)})


@pytest.mark.parametrize("version", [6, 9])
@pytest.mark.sampled(6)
def test_t1_partition_column_stays_in_the_middle(written):
    table = written(recipes.small)
    columns = table.expected.column_names
    assert 0 < columns.index("part") < len(columns) - 1

    for file in hoodoo.cluster(table.path).written:
        assert pq.read_schema(file).names == [*KEPT_META_COLUMNS, "_hoodie_file_name", *columns]

    table.upsert(every=5)
    table.assert_everyone_reads()


@pytest.mark.parametrize("sort_by", [None, "c_long"], ids=["unsorted", "sorted"])
def test_java_logs_to_and_compacts_a_clustered_merge_on_read_table(written, sort_by):
    table = written(recipes.merge_on_read)
    assert any(".log." in file.name for file in timeline.data_files(table.path))
    assert_same_rows(hoodoo.read(table.path), table.expected)

    clustering = hoodoo.cluster(table.path, sort_by)

    table.assert_java_reads(METADATA_ON | {"hoodie.datasource.query.type": "read_optimized"})
    table.upsert(every=11)
    table.assert_everyone_reads()
    table.upsert(every=13, options=COMPACT_NOW)
    assert max(timeline.completed(table.path, "commit")) > clustering.instant
    table.assert_everyone_reads()
