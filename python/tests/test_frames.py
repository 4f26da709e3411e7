"""Rows in from other libraries, and out to them."""

import datetime
import decimal

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from tables import assert_holds, files_of, rows_of, small_files, trips

import hoodoo

TYPED = pa.table(
    {
        "id": [1, 2],
        "name": ["a name longer than twelve bytes", None],
        "kind": pa.array(["x", "y"]).dictionary_encode(),
        "is_paid": [True, None],
        "price": pa.array([decimal.Decimal("12.30"), None], pa.decimal128(9, 2)),
        "day": [datetime.date(1969, 12, 31), None],
        "at": [datetime.datetime(2024, 2, 29, 1, 2, 3, 456789, datetime.UTC), None],
        "tags": [["a", None], []],
        "place": [{"x": 1.5, "y": "b"}, None],
        "blob": [b"\0\xff", None],
    }
)

SOURCES = {
    "table": lambda table: table,
    "reader": lambda table: table.to_reader(max_chunksize=1),
    "slice": lambda table: pa.concat_tables([table, table]).combine_chunks().slice(2),
    "pandas": lambda table: table.to_pandas(),
    "polars": pl.DataFrame,
    "duckdb": lambda table: duckdb.connect().from_arrow(table),
}


@pytest.mark.parametrize("table_type", ["cow", "mor"])
@pytest.mark.parametrize("source", SOURCES)
def test_every_library_creates_and_upserts(uri, source, table_type):
    first = hoodoo.write(uri, SOURCES[source](TYPED), key="id", table_type=table_type)
    again = hoodoo.write(uri, SOURCES[source](TYPED))
    assert (first.created, first.inserted, again.created, again.updated) == (True, 2, False, 2)
    assert rows_of(hoodoo.Table(uri)) == TYPED.to_pylist()


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_columns_without_a_value_fit_any_type(uri, frame):
    hoodoo.write(uri, TYPED, key="id")
    row = dict.fromkeys(TYPED.column_names) | {"id": 1, "tags": []}
    hoodoo.write(uri, frame([row]))
    assert rows_of(hoodoo.Table(uri))[0] == row


def test_the_row_numbers_of_a_filtered_pandas_frame_are_no_column(uri):
    frame = pd.DataFrame({"id": [1, 2, 3, 4], "fare": [9.0, 1.0, 8.0, 7.0]})
    hoodoo.write(uri, frame[frame.fare > 5], key="id")
    assert hoodoo.Table(uri).read().columns == ["id", "fare"]


def test_a_named_pandas_index_is_a_column(uri):
    hoodoo.write(uri, pd.DataFrame({"id": [0, 1], "fare": [9.0, 1.0]}).set_index("id"), key="id")
    assert rows_of(hoodoo.Table(uri)) == [{"id": 0, "fare": 9.0}, {"id": 1, "fare": 1.0}]


def test_every_library_takes_a_read_and_can_take_it_again(uri):
    rows = small_files(uri).read(["id", "city"], "id < 4 and city <> 'Oslo'")
    expected = [(0, "Lima"), (2, "Pune"), (3, "Lima")]
    assert sorted(duckdb.sql("select * from rows").fetchall()) == expected
    assert duckdb.sql("select count(*) from rows a join rows b using (city)").fetchall() == [(5,)]
    assert sorted(pl.DataFrame(rows).rows()) == sorted(rows.to_polars().rows()) == expected
    assert sorted(rows.to_pandas().itertuples(index=False)) == expected
    assert pa.table(rows) == rows.to_pyarrow() == pa.Table.from_batches(map(pa.record_batch, rows))


def test_a_read_without_rows_keeps_its_columns(uri):
    rows = small_files(uri).read("fare, id", "id < 0")
    assert rows.to_pyarrow().schema.names == rows.to_polars().columns == ["fare", "id"]
    assert pa.table(rows).num_rows == 0


def test_a_batch_is_shared_and_not_copied(uri):
    batch = next(iter(small_files(uri).read("id")))
    once, twice = batch.to_pyarrow(), pa.table(batch)
    assert once["id"].buffers()[1].address == twice["id"].chunk(0).buffers()[1].address


def test_a_filter_keeps_files_from_being_read(uri):
    table = small_files(uri)
    for path in files_of(table):
        if path.parent.name != "Lima":
            path.write_bytes(b"damaged")
    assert len(rows_of(table, where="city = 'Lima'")) == 30
    with pytest.raises(hoodoo.HoodooError, match=r"\.parquet"):
        table.read().to_pyarrow()
    with pytest.raises(pa.ArrowException, match=r"\.parquet"):
        pa.table(table.read())


def test_times_and_limits(uri):
    table = small_files(uri)
    first = table.timeline()[0]
    assert len(rows_of(table, as_of=first.completion)) == 30
    assert len(rows_of(table, as_of=datetime.datetime(2200, 1, 1, tzinfo=datetime.UTC))) == 90
    assert len(rows_of(table, from_=table.timeline()[2].completion)) == 30
    assert len(rows_of(table, limit=7)) == 7
    assert rows_of(table, limit=0) == []
    assert table.read("id", meta_columns=True).columns[0] == "_hoodie_commit_time"


def test_files_are_input_too(uri, tmp_path):
    pq.write_table(trips(range(3)), tmp_path / "a.parquet")
    (tmp_path / "b.csv").write_text("id;city;fare;note\n3;Lima;1,5;NA\n")
    hoodoo.write(uri, [tmp_path / "a.parquet"], key=["id"])
    hoodoo.Table(uri).write(tmp_path / "b.csv", null=["NA", "-"], decimal_mark="comma")
    assert rows_of(hoodoo.Table(uri))[3] == {"id": 3, "city": "Lima", "fare": 1.5, "note": None}


def test_a_source_that_fails_leaves_the_table_as_it_was(uri):
    def batches():
        yield from trips(range(100, 200)).to_batches()
        raise OSError("the source is gone")

    table = small_files(uri)
    with pytest.raises(hoodoo.HoodooError, match="the source is gone"):
        table.write(pa.RecordBatchReader.from_batches(trips([]).schema, batches()))
    assert_holds(table, trips(range(90)))


@pytest.mark.parametrize("data", [{"id": [1]}, [{"id": 1}], 7, []])
def test_what_is_no_table_is_refused(uri, data):
    with pytest.raises(TypeError, match="__arrow_c_stream__"):
        hoodoo.write(uri, data)
    with pytest.raises(hoodoo.UsageError, match="not a table"):
        hoodoo.write(uri, pa.chunked_array([[1]]))
    assert not uri.exists()
