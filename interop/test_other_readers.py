"""Engines other than Spark open hoodoo's files."""

import duckdb
import polars
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from interop import flink, hoodoo, recipes
from interop.compare import assert_same_rows

pytestmark = [
    pytest.mark.parametrize("version", [9]),
    pytest.mark.parametrize("sort_by", [None, "c_long"], ids=["spliced", "sorted"]),
]
RECIPES = [recipes.every_type, recipes.abandoned_dictionaries]


@pytest.mark.parametrize("recipe", RECIPES)
def test_flink_reads_the_same_values(written, recipe, sort_by):
    table = written(recipe)
    files = hoodoo.cluster(table.path, sort_by).written
    assert_same_rows(flink.read(files, table.expected.schema), table.expected)


@pytest.mark.parametrize("recipe", RECIPES)
def test_pyarrow_duckdb_and_polars_read_the_same_values(written, recipe, sort_by):
    table = written(recipe)
    (file,) = hoodoo.cluster(table.path, sort_by).written
    for rows in (
        pq.ParquetFile(file, page_checksum_verification=True).read(),
        pa.table(duckdb.read_parquet(str(file))),
        polars.read_parquet(file).to_arrow(),
    ):
        assert_same_rows(rows.select(table.expected.column_names), table.expected)


def test_a_checksum_exposes_damage_in_every_column(written, sort_by):
    (file,) = hoodoo.cluster(written(recipes.every_type).path, sort_by).written
    intact = file.read_bytes()
    group = pq.read_metadata(file).row_group(0)
    for chunk in map(group.column, range(group.num_columns)):
        start = chunk.dictionary_page_offset or chunk.data_page_offset
        damaged = bytearray(intact)
        damaged[start + chunk.total_compressed_size - 1] ^= 1
        reader = pq.ParquetFile(pa.BufferReader(damaged), page_checksum_verification=True)
        with pytest.raises(OSError, match="CRC"):
            reader.read([chunk.path_in_schema.partition(".")[0]])
