"""hoodoo makes the record keys and partition folders that Java makes."""

import pyarrow as pa
import pytest

from interop import hoodoo, sample
from interop.compare import assert_same_rows

pytestmark = pytest.mark.sampled(9)

KEY = "hoodie.datasource.write.recordkey.field"
PARTITION = "hoodie.datasource.write.partitionpath.field"
GENERATOR = "hoodie.datasource.write.keygenerator.class"
HIVE_STYLE = {"hoodie.datasource.write.hive_style_partitioning": "true"}
URL_ENCODED = {"hoodie.datasource.write.partitionpath.urlencode": "true"}
BY_DAY = {
    "hoodie.keygen.timebased.timestamp.type": "UNIX_TIMESTAMP",
    "hoodie.keygen.timebased.output.dateformat": "yyyy/MM/dd",
    "hoodie.keygen.timebased.timezone": "GMT+8:00",
}
ODD_VALUES = ["50%", "a#b", "x/y", "two words", "café", None]
KEY_COLUMNS = ["id", "_hoodie_record_key", "_hoodie_partition_path"]

GENERATORS = {
    "typed_key": {KEY: "id,c_word,c_bool,c_double,c_price,c_date", PARTITION: "part"},
    "unpartitioned": {KEY: "id,c_word"},
    "typed_partitions": {KEY: "id,part", PARTITION: "day,flag"} | HIVE_STYLE,
    "timestamp": {
        PARTITION: "seconds",
        GENERATOR: "org.apache.hudi.keygen.TimestampBasedKeyGenerator",
    }
    | BY_DAY,
    "custom": {
        PARTITION: "part:SIMPLE,seconds:TIMESTAMP",
        GENERATOR: "org.apache.hudi.keygen.CustomKeyGenerator",
    }
    | BY_DAY
    | HIVE_STYLE,
}


def rows():
    ids = range(100)
    table = sample.rows(ids, ("c_long", "c_word", "c_bool", "c_double", "c_price", "c_date"))
    more = {
        "odd": pa.array(ODD_VALUES[key % len(ODD_VALUES)] for key in ids),
        "day": pa.array([19_000 + key % 2 for key in ids], pa.date32()),
        "flag": pa.array(key % 3 == 0 for key in ids),
        "seconds": pa.array(1_700_000_000 + 2_000 * key for key in ids),
    }
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | more)


def keys(table):
    return hoodoo.read(table.path, "--meta-columns").select(KEY_COLUMNS)


def folders(table):
    markers = table.path.rglob(".hoodie_partition_metadata")
    paths = {marker.parent.relative_to(table.path) for marker in markers}
    return {path for path in paths if ".hoodie" not in path.parts}


def assert_each_engine_updates_the_others_rows(unwritten, options):
    """Returns the two tables: the one that Java created, and hoodoo's."""
    javas, ours = unwritten(options, "javas"), unwritten(options, "ours")
    javas.write("upsert", rows())
    ours.write_by_hoodoo("upsert", rows())
    javas_keys, our_keys = keys(javas), keys(ours)

    # Version 6 does not record every setting of a generator.
    javas.upsert_by_hoodoo(every=1, options=options)
    ours.upsert(every=1)

    for table, before in ((javas, javas_keys), (ours, our_keys)):
        assert_same_rows(keys(table), before)
        table.assert_hoodoo_reads()
        table.java.assert_reads(table.load(), table.expected.select(["id", "ts", "c_long"]))
    assert folders(ours) == folders(javas)
    return javas, ours


@pytest.mark.parametrize("generator", GENERATORS)
@pytest.mark.parametrize("version", [9])
@pytest.mark.long
def test_keys_and_partition_paths_are_javas(unwritten, generator):
    javas, ours = assert_each_engine_updates_the_others_rows(unwritten, GENERATORS[generator])
    assert_same_rows(keys(ours), keys(javas))


@pytest.mark.long
def test_t7_one_key_field_under_the_complex_generator_doubles_no_row(unwritten, version):
    javas, _ = assert_each_engine_updates_the_others_rows(unwritten, {PARTITION: "part,flag"})
    assert ("id:42" if version == 9 else "42") in keys(javas)["_hoodie_record_key"].to_pylist()


@pytest.mark.parametrize("encoding", [{}, URL_ENCODED | HIVE_STYLE], ids=["plain", "encoded"])
@pytest.mark.parametrize("version", [6, 9])
def test_t9_odd_partition_values_get_javas_folders(unwritten, encoding):
    javas, ours = assert_each_engine_updates_the_others_rows(
        unwritten, {PARTITION: "odd"} | encoding
    )
    assert len(folders(ours)) == len(ODD_VALUES)
    assert_same_rows(keys(ours), keys(javas))
