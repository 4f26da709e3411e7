"""Values that a rewrite can damage without any error."""

import pyarrow.parquet as pq
import pytest

from interop import hoodoo, recipes, timeline
from interop.java import SKIPPING_OFF, SKIPPING_ON, scan

pytestmark = pytest.mark.sampled(9)

# Spark gets `= NaN` and `>= 0` wrong on Java's own files: see docs/testing.md.
AWKWARD_FILTERS = [
    "c_double > 100",
    "c_double < 0",
    "c_double > -0.5",
    "c_double <= 0",
    "c_double = 1.5 and c_text = 'a'",
    "c_float > 100",
    "c_float < 0",
    "c_double is null",
    "c_text is not null",
    f"c_text = '{recipes.LONG_PREFIX}z'",
    f"c_text > '{recipes.LONG_PREFIX}m'",
]


def chunks(files):
    footers = (pq.read_metadata(file) for file in files)
    groups = (footer.row_group(i) for footer in footers for i in range(footer.num_row_groups))
    return [group.column(i) for group in groups for i in range(group.num_columns)]


def list_shapes(files):
    paths = {chunk.path_in_schema for chunk in chunks(files)}
    return {path for path in paths if path.startswith("c_list.")}


def test_t3_lists_of_two_and_three_levels_merge_and_can_be_upserted(written):
    table = written(recipes.every_type)
    shapes = list_shapes(timeline.data_files(table.path))
    assert "c_list.array" in shapes
    assert shapes & {"c_list.list.element", "c_list.bag.array"}
    lists = table.expected["c_list"].to_pylist()
    assert None in lists
    assert [] in lists

    (merged,) = hoodoo.cluster(table.path).written

    assert list_shapes([merged]) == {"c_list.list.element"}
    table.upsert(every=1000)
    table.assert_java_reads()


@pytest.mark.parametrize("sort_by", [None, "c_decimal_5"], ids=["unsorted", "sorted"])
@pytest.mark.parametrize("version", [6])
@pytest.mark.sampled(6)
def test_t4_decimals_stored_as_integers_survive_an_upsert(written, sort_by):
    table = written(recipes.integer_decimals)
    decimals = chunks(timeline.data_files(table.path))
    stored_as = {chunk.physical_type for chunk in decimals if "decimal" in chunk.path_in_schema}
    assert stored_as == {"INT32", "INT64", "FIXED_LEN_BYTE_ARRAY"}

    hoodoo.cluster(table.path, sort_by)

    table.upsert(every=table.expected.num_rows)
    table.assert_everyone_reads()


def test_t8_data_skipping_loses_no_awkward_value(java, written):
    table = written(recipes.awkward_statistics)
    # As a projection, a condition is evaluated on every row, with no statistics involved.
    verdicts = java.frame(table.expected).selectExpr("id", *AWKWARD_FILTERS).collect()
    expected = {
        condition: sorted(row.id for row in verdicts if row[position])
        for position, condition in enumerate(AWKWARD_FILTERS, start=1)
    }
    assert all(expected.values())

    clustering = hoodoo.cluster(table.path)

    assert len(clustering.written) == len(table.expected["part"].unique())
    table.assert_java_reads()

    for options in (SKIPPING_OFF, SKIPPING_ON):
        frames = {condition: table.load(options).where(condition) for condition in expected}
        assert {condition: scan(frame).ids for condition, frame in frames.items()} == expected


@pytest.mark.parametrize("sort_by", [None, "c_long"], ids=["unsorted", "sorted"])
@pytest.mark.parametrize("version", [6, 9])
def test_t10_abandoned_dictionaries_read_right_in_the_vectorised_reader(java, written, sort_by):
    table = written(recipes.abandoned_dictionaries)
    inputs = chunks(timeline.data_files(table.path))
    values = [chunk for chunk in inputs if chunk.path_in_schema in ("c_long", "c_text")]
    assert all("PLAIN_DICTIONARY" in chunk.encodings for chunk in values)
    assert {"PLAIN" in chunk.encodings for chunk in values} == {True, False}

    (merged,) = hoodoo.cluster(table.path, sort_by).written

    java.spark.conf.set("spark.sql.parquet.enableVectorizedReader", "true")
    bare = java.spark.read.parquet(str(merged))
    assert scan(bare.where("id = 0")).vectorised
    java.assert_reads(bare, table.expected)
    table.assert_java_reads()
