"""`hoodoo read` agrees with Java where no model says what is right."""

import pyarrow as pa
import pytest

from interop import hoodoo, recipes, sample


@pytest.mark.parametrize("version", [9])
@pytest.mark.long
def test_logs_change_the_same_copies_of_a_repeated_key(java, unwritten):
    table = unwritten(recipes.MERGE_ON_READ)
    rows = sample.rows(range(10))
    table.write("bulk_insert", pa.concat_tables([rows, sample.updated(rows)]))
    session = java.spark.newSession()
    session.sql(f"create table repeated using hudi location '{table.path}'")
    session.sql("update repeated set c_text = 'updated' where id = 1")
    session.sql("delete from repeated where id = 2")
    session.sql("drop table repeated")
    table.write("upsert", sample.updated(rows[3:4], later_by=5))

    java.assert_reads(table.load(), hoodoo.read(table.path))


@pytest.mark.parametrize("version", [9])
@pytest.mark.long
def test_spark_opens_exported_parquet(java, written, tmp_path):
    table, exported = written(recipes.every_type), tmp_path / "exported.parquet"
    hoodoo.run("read", table.path, "--output", exported)
    java.assert_reads(java.spark.read.parquet(str(exported)), table.expected)
