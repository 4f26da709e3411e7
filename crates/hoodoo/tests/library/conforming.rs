//! Files of any age and writer, read in the table's schema.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, Date32Array, Decimal128Array, Int8Array, Int16Array, Int64Array, RecordBatch,
    StringArray, TimestampMicrosecondArray, TimestampMillisecondArray,
};
use arrow::datatypes::{DataType, Field, Schema, TimestampMicrosecondType};
use hoodoo::cluster::{Request, cluster};
use hoodoo::schema::{MAX_DEPTH, TableSchema};
use hoodoo::{ErrorKind, Options};
use hoodoo_testkit::{Rows, TestTable, avro_of, columns, file_id, json};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::{ArrowWriter, parquet_to_arrow_schema};
use parquet::data_type::{ByteArrayType, Int32Type, Int96, Int96Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use parquet::schema::parser::parse_message_type;
use serde_json::Value;

/// `values` as the column `value`, beside ids from 1.
fn with_ids(values: impl arrow::array::Array + 'static) -> RecordBatch {
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(1..=values.len() as i64));
    RecordBatch::try_from_iter_with_nullable([("id", ids, true), ("value", Arc::new(values), true)]).unwrap()
}

/// A table of one file, whose column `value` is declared as `kind`.
fn holding(kind: &str, rows: impl Rows, properties: WriterProperties) -> TestTable {
    let mut table = TestTable::cow(9, &columns(&format!("id long, value {kind}")));
    table.commit().base_with("", "f", rows, properties, None).complete();
    table
}

/// A file that the Arrow writer cannot make.
fn raw_file(fields: &str, write: impl FnOnce(&mut SerializedRowGroupWriter<'_, Vec<u8>>)) -> Vec<u8> {
    let schema = Arc::new(parse_message_type(&format!("message flink_schema {{ {fields} }}")).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    write(&mut group);
    group.close().unwrap();
    file.into_inner().unwrap()
}

fn write_leaf<T: parquet::data_type::DataType>(
    group: &mut SerializedRowGroupWriter<'_, Vec<u8>>,
    values: &[T::T],
    (definitions, repetitions): (&[i16], Option<&[i16]>),
) {
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, Some(definitions), repetitions).unwrap();
    column.close().unwrap();
}

/// Where the first slice's base file holds each of the user's columns unchanged, counted among its own.
fn origins(table: &TestTable) -> Vec<Option<usize>> {
    let slice = &table.slices()[0];
    let base = slice.base.as_ref().unwrap();
    let file = std::fs::File::open(table.file(&slice.path(&base.name))).unwrap();
    let opened = ParquetRecordBatchReaderBuilder::try_new(file).unwrap();
    let footer = opened.metadata().file_metadata();
    let stored = parquet_to_arrow_schema(footer.schema_descr(), None).unwrap();
    let origins = table.reader().unwrap().column_origins(base, &stored, footer);
    origins[5..].iter().map(|origin| origin.map(|at| at.saturating_sub(5))).collect()
}

/// Clusters `table` as it is and then sorted, and checks that its files change and its rows do not.
#[track_caller]
fn assert_kept_by_clustering(table: &TestTable, sort_by: &str) {
    let (rows, slices) = (table.rows_with_meta(), table.slices());
    let mut options = Options::default();
    for _ in 0..2 {
        cluster(&table.open(), &options, &Request::default()).unwrap();
        assert_eq!(table.rows_with_meta(), rows);
        options.set("clustering.plan.strategy.sort.columns", sort_by).unwrap();
    }
    assert!(table.slices().iter().all(|slice| !slices.contains(slice)));
}

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields = fields.iter().map(|(name, kind)| json!({"name": name, "type": ["null", kind]}));
    json!({"type": "record", "name": name, "fields": fields.collect::<Value>()})
}

#[test]
fn t2_added_reordered_and_promoted_columns_keep_their_values() {
    let mut table = TestTable::mor(9, &columns("id long, count int, ratio float, code int, name string"));
    table.commit().base("", "f1", json!([[1, 7, 0.1, 42, "a"], [2, null, null, null, null]])).complete();
    table.commit().log("", "f1", json!([[3, -7, 1e10, -1, "c"]])).complete();
    table.evolve(&columns("id long, name string, added string, count long, ratio double, code string"));
    table.commit().base("", "f2", json!([[4, "d", "new", 1i64 << 40, 0.5, "x"]])).complete();
    let expected = [
        "1|a|null|7|0.1|42",
        "2|null|null|null|null|null",
        "3|c|null|-7|10000000000.0|-1",
        "4|d|new|1099511627776|0.5|x",
    ];
    assert_eq!(table.rows(), expected);
    assert_eq!(origins(&table), [Some(0), Some(4), None, None, None, None]);
    assert_kept_by_clustering(&table, "id");
}

#[test]
fn values_change_type_as_in_java() {
    let cases = [
        ("double", json!(1e7), "string", "1.0E7"),
        ("float", json!(0.1), "string", "0.1"),
        ("decimal(20;10)", json!("0.00000001"), "string", "1.00E-8"),
        ("decimal(5;2)", json!("-1.25"), "decimal(30;4)", "-1.2500"),
        ("float", json!(1.005), "decimal(5;2)", "1.01"),
        ("long", json!(12), "decimal(5;2)", "12.00"),
        ("string", json!("-0.125"), "decimal(5;2)", "-0.13"),
        ("string", json!("2024-02-29"), "date", "2024-02-29"),
        ("date", json!("2024-02-29"), "string", "2024-02-29"),
        ("string", json!("é"), "bytes", "c3a9"),
        ("list<int>", json!([1, null]), "list<string>", "[1, null]"),
        ("map<float>", json!({"a": 0.1}), "map<double>", "{a: 0.1}"),
        ("long", json!(1500), "local-timestamp-millis", "1970-01-01T00:00:01.500"),
    ];
    for (old, value, new, expected) in cases {
        let mut table = holding(old, json!([[1, value]]), WriterProperties::default());
        table.evolve(&columns(&format!("id long, value {new}")));
        table.commit().complete();
        assert_eq!(table.rows(), [format!("1|{expected}")], "{old} to {new}");
    }
}

#[test]
fn a_value_that_does_not_fit_is_an_error_and_never_null() {
    let thousandths = || Decimal128Array::from(vec![123_456]).with_precision_and_scale(9, 3).unwrap();
    let cases = [
        ("int", with_ids(Int64Array::from(vec![1 << 40]))),
        ("date", with_ids(StringArray::from(vec!["soon"]))),
        ("decimal(5;2)", with_ids(StringArray::from(vec!["much"]))),
        ("decimal(9;2)", with_ids(thousandths())),
        ("decimal(4;3)", with_ids(thousandths())),
        ("timestamp-micros", with_ids(TimestampMillisecondArray::from(vec![i64::MAX]))),
        ("list<long>", with_ids(Int64Array::from(vec![1]))),
    ];
    for (kind, rows) in cases {
        let error = holding(kind, rows, WriterProperties::default()).try_rows().unwrap_err().to_string();
        assert!(error.contains(".parquet") && error.contains("column value"), "{kind}: {error}");
    }
}

#[test]
fn a_missing_column_takes_its_default() {
    let mut table = holding("int", json!([[1, 5]]), WriterProperties::default());
    let point = json!({"type": "record", "name": "point", "fields": [{"name": "x", "type": "float"}]});
    let cents = json!({"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2});
    let fields = json!([
        {"name": "id", "type": "long"},
        {"name": "count", "type": "int", "default": 7},
        {"name": "day", "type": {"type": "int", "logicalType": "date"}, "default": 1},
        {"name": "kind", "type": {"type": "enum", "name": "kind", "symbols": ["A"]}, "default": "A"},
        {"name": "price", "type": cents, "default": "\u{ff}\u{83}"},
        {"name": "points", "type": {"type": "array", "items": point}, "default": [{"x": 1.5}]},
        {"name": "named", "type": {"type": "map", "values": "point"}, "default": {}},
    ]);
    table.evolve(&json!({"type": "record", "name": "row", "fields": fields}).to_string());
    table.commit().complete();
    assert_eq!(table.rows(), ["1|7|1970-01-02|A|-1.25|[{x: 1.5}]|{}"]);
    assert_kept_by_clustering(&table, "id");
}

#[test]
fn a_column_is_found_under_another_case_or_an_alias() {
    let mut table = TestTable::cow(9, &columns("id long, Name string, old string, tag string"));
    table.commit().base("", "f", json!([[1, "a", "b", "c"]])).complete();
    let mut schema: Value =
        columns("id long, name string, new string, tag string, TAG string").parse().unwrap();
    schema["fields"][2]["aliases"] = json!(["old"]);
    table.evolve(&schema.to_string());
    table.commit().complete();
    assert_eq!(table.rows(), ["1|a|b|c|null"]);
    assert_kept_by_clustering(&table, "id");
}

#[test]
fn t3_every_list_shape_gives_the_same_values() {
    let mut table = TestTable::cow(9, &columns("id long, value list<int>"));
    let shapes = [
        (false, "repeated int32 array;"),
        (true, "repeated group bag { optional int32 array; }"),
        (true, "repeated group list { optional int32 element; }"),
    ];
    for (number, (nullable, shape)) in shapes.into_iter().enumerate() {
        let list = Field::new_list("value", Field::new("element", DataType::Int32, nullable), true);
        let rows = json!([[1, [1, 2]], [2, []], [3, null]]);
        let rows = rows.into_batch(&[Field::new("id", DataType::Int64, true).into(), list.into()]);
        let layout = format!("optional int64 id; optional group value (LIST) {{ {shape} }}");
        table
            .commit()
            .base_with("", &file_id(number), rows, WriterProperties::default(), Some(&layout))
            .complete();
    }
    assert_eq!(table.try_rows().unwrap(), ["1|[1, 2]", "2|[]", "3|null"].repeat(3));
    assert_kept_by_clustering(&table, "id");
}

#[test]
fn every_decimal_encoding_gives_the_same_values() {
    let mut table = TestTable::cow(9, &columns("id long, value decimal(9;2)"));
    for (number, physical) in ["int32", "int64", "fixed_len_byte_array(4)"].into_iter().enumerate() {
        let layout = format!("optional int64 id; optional {physical} value (DECIMAL(9,2));");
        let rows = json!([[1, "-1.25"]]);
        table
            .commit()
            .base_with("", &file_id(number), rows, WriterProperties::default(), Some(&layout))
            .complete();
    }
    let bytes = raw_file("optional binary value (DECIMAL(9,2));", |group| {
        write_leaf::<ByteArrayType>(group, &[vec![0x83].into()], (&[1], None));
    });
    table.commit().base_bytes("", &file_id(9), &bytes, 1).complete();
    assert_eq!(table.rows(), ["1|-1.25", "1|-1.25", "1|-1.25", "null|-1.25"]);
    assert_kept_by_clustering(&table, "id");
}

#[test]
fn t5_int96_neither_overflows_nor_shifts() {
    let int96 =
        |julian_day: u32, nanos: u64| Int96::from(vec![nanos as u32, (nanos >> 32) as u32, julian_day]);
    let values = [int96(2_268_924, 1_000_000), int96(5_373_484, 86_399_999_000_000)];
    let bytes =
        raw_file("optional int96 value;", |group| write_leaf::<Int96Type>(group, &values, (&[1, 1], None)));
    for (kind, zone) in [("timestamp-micros", "Z"), ("timestamp-millis", "Z"), ("local-timestamp-micros", "")]
    {
        let mut table = TestTable::cow(9, &columns(&format!("value {kind}")));
        table.commit().base_bytes("", "f", &bytes, 2).complete();
        assert_eq!(
            table.rows(),
            ["1500-01-01T00:00:00.001", "9999-12-31T23:59:59.999"].map(|at| format!("{at}{zone}"))
        );
        assert_kept_by_clustering(&table, "value");
    }
}

#[test]
fn t6_milliseconds_labelled_as_microseconds_are_read_as_milliseconds() {
    let stored = || with_ids(TimestampMicrosecondArray::from(vec![1_700_000_000_123]).with_timezone("UTC"));
    let mut table = TestTable::mor(9, &columns("id long, value timestamp-millis"));
    table.commit().base("", "f1", stored()).log("", "f2", stored()).complete();
    assert_eq!(table.rows(), ["1|2023-11-14T22:13:20.123Z"; 2]);
    assert_eq!(origins(&table), [Some(0), None]);

    let true_millis = with_ids(TimestampMillisecondArray::from(vec![1_700_000_000_123]));
    assert_eq!(
        holding("timestamp-micros", true_millis, WriterProperties::default()).rows(),
        table.rows()[..1]
    );
    assert_kept_by_clustering(&table, "id");
}

#[test]
fn small_integers_and_optional_map_keys_are_read() {
    let small = [with_ids(Int8Array::from(vec![-128])), with_ids(Int16Array::from(vec![-128]))];
    for rows in small {
        assert_eq!(holding("int", rows, WriterProperties::default()).rows(), ["1|-128"]);
    }
    let layout = "optional group value (MAP) { repeated group key_value { optional binary key (STRING); optional int32 value; } }";
    let bytes = raw_file(layout, |group| {
        write_leaf::<ByteArrayType>(group, &["a".into(), "b".into()], (&[3, 3, 1, 0], Some(&[0, 1, 0, 0])));
        write_leaf::<Int32Type>(group, &[1], (&[3, 2, 1, 0], Some(&[0, 1, 0, 0])));
    });
    let mut table = TestTable::cow(9, &columns("value map<int>"));
    table.commit().base_bytes("", "f", &bytes, 3).complete();
    assert_eq!(table.try_rows().unwrap(), ["{a: 1, b: null}", "{}", "null"]);
    assert_kept_by_clustering(&table, "_hoodie_record_key");
}

#[test]
fn an_arrow_schema_in_the_footer_has_no_say() {
    let seconds = arrow::array::TimestampSecondArray::from(vec![5]);
    let rows = with_ids(seconds);
    let mut writer = ArrowWriter::try_new(Vec::new(), rows.schema(), None).unwrap();
    writer.write(&rows).unwrap();
    let mut table = TestTable::cow(9, &columns("id long, value local-timestamp-millis"));
    table.commit().base_bytes("", "f", &writer.into_inner().unwrap(), 1).complete();
    // To Parquet, and so to Java, the column is a plain number.
    assert_eq!(table.rows(), ["1|1970-01-01T00:00:00.005"]);
}

#[test]
fn sparks_legacy_calendar_is_rebased_or_refused() {
    let legacy = |zone: &str| {
        let pairs = [("version", "3.5.1"), ("legacyDateTime", ""), ("timeZone", zone)];
        let pairs =
            pairs.map(|(key, value)| KeyValue::new(format!("org.apache.spark.{key}"), value.to_owned()));
        WriterProperties::builder().set_key_value_metadata(Some(pairs.into())).build()
    };
    let days = with_ids(Date32Array::from(vec![-719_164, -171_596, -141_428, -141_427]));
    let table = holding("date", days, legacy("Asia/Tokyo"));
    assert_eq!(table.rows(), ["1|0001-01-01", "2|1500-03-01", "3|1582-10-04", "4|1582-10-15"]);
    assert_eq!(origins(&table), [Some(0), None]);
    assert_kept_by_clustering(&table, "id");

    let at = |micros| with_ids(TimestampMicrosecondArray::from(vec![micros]).with_timezone("UTC"));
    let ancient = -141_428 * 86_400_000_000 + 1;
    assert_eq!(
        holding("timestamp-micros", at(ancient), legacy("UTC")).rows(),
        ["1|1582-10-04T00:00:00.000001Z"]
    );
    let error = holding("timestamp-micros", at(ancient), legacy("Asia/Tokyo")).try_rows().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Unsupported);

    let table = holding("timestamp-micros", at(-5), legacy("Asia/Tokyo"));
    let batch =
        table.reader().unwrap().read(&table.slices()[0], &[6], 1 << 20).unwrap().next().unwrap().unwrap();
    assert_eq!(batch.column(0).as_primitive::<TimestampMicrosecondType>().value(0), -5);
}

#[test]
fn schema_on_read_follows_field_ids_at_every_depth() {
    let avro = |top: &str, [first, second]: [&str; 2], kind: &str| {
        let item = record("item", &[(first, json!(kind)), (second, json!("string"))]);
        let items = json!({"type": "array", "items": item});
        record(
            "row",
            &[("id", json!("long")), (top, json!("string")), ("tag", json!("string")), ("items", items)],
        )
        .to_string()
    };
    let version = |version: u64, top: &str, tag_id: u32, [first, second]: [&str; 2]| {
        let item =
            json!({"type": "record", "fields": [{"id": 10, "name": first}, {"id": 11, "name": second}]});
        let items =
            json!({"id": 8, "name": "items", "type": {"type": "array", "element-id": 9, "element": item}});
        let fields =
            json!([{"id": 5, "name": "id"}, {"id": 6, "name": top}, {"id": tag_id, "name": "tag"}, items]);
        json!({"version_id": version, "type": "record", "fields": fields})
    };
    let mut table = TestTable::mor(9, &avro("name", ["x", "y"], "int"));
    let first = table.commit().base("", "f1", json!([[1, "a", "dropped", [[1, "one"]]]])).complete();
    table.commit().log("", "f1", json!([[2, "b", "dropped", [[2, "two"]]]])).complete();

    // A rename, a column dropped and added again, and two nested fields that swap names.
    table.evolve(&avro("label", ["y", "x"], "long"));
    let altered = table.commit().base("", "f2", json!([[3, "c", "new", [[3, "three"]]]])).complete();
    let versions =
        [version(altered.parse().unwrap(), "label", 12, ["y", "x"]), version(0, "name", 7, ["x", "y"])];
    table.write(
        &format!(".hoodie/.schema/{altered}_1.schemacommit"),
        json!({"schemas": versions}).to_string().as_bytes(),
    );
    let failed = "20990101000000000";
    table.write(&format!(".hoodie/.schema/{failed}_1.schemacommit"), b"never read");

    let expected = ["1|a|null|[{y: 1, x: one}]", "2|b|null|[{y: 2, x: two}]", "3|c|new|[{y: 3, x: three}]"];
    assert_eq!(table.rows(), expected);
    assert_eq!(origins(&table), [Some(0), Some(1), None, None]);
    let reader = table.reader().unwrap();
    assert!(reader.schema().is_current_at(&altered) && !reader.schema().is_current_at(&first));
    assert_kept_by_clustering(&table, "id");
}

#[test]
fn logs_decode_enums_uuids_and_shared_types_in_any_projection() {
    use hoodoo_format::log::{BlockKind, Header, encode_avro_records};

    let fields = json!([
        {"name": "id", "type": {"type": "string", "logicalType": "uuid"}},
        {"name": "first", "type": {"type": "enum", "name": "suit", "symbols": ["A", "B"]}},
        {"name": "second", "type": ["suit", "null"], "default": null},
    ]);
    let schema = json!({"type": "record", "name": "row", "namespace": "n", "fields": fields}).to_string();
    let mut table = TestTable::mor(9, &schema).with("hoodie.populate.meta.fields", "false");
    let commit = table.commit();
    let header = Header::data(commit.time(), &schema);
    commit
        .block("", "f", BlockKind::AvroData, header, &encode_avro_records(&[[2, b'K', 0, 0, 2]]))
        .complete();
    assert_eq!(table.rows(), ["K|A|B"]);
    let mut second = table.reader().unwrap().read(&table.slices()[0], &[7], 1 << 20).unwrap();
    assert_eq!(hoodoo_testkit::row_texts(&second.next().unwrap().unwrap()), ["B"]);
}

#[test]
fn types_nest_up_to_the_limit() {
    let nested = |depth: usize| {
        let wrap = |inner: Field, _| Field::new_struct("inner", vec![inner], true);
        let field = (0..depth).fold(Field::new("inner", DataType::Int32, true), wrap);
        avro_of(&Schema::new(vec![Field::new("id", DataType::Int64, true), field]))
    };
    let mut table = TestTable::mor(9, &nested(MAX_DEPTH));
    let value = (0..MAX_DEPTH).fold(json!(7), |inner, _| json!([inner]));
    table.commit().base("", "f", json!([[1, value]])).log("", "f", json!([[2, value]])).complete();
    assert!(table.rows().iter().map(|row| row.contains("{inner: 7}")).eq([true, true]));
    assert_kept_by_clustering(&table, "id");

    let recursive = record("node", &[("next", json!("node"))]).to_string();
    let union = json!({"type": "record", "name": "r", "fields": [{"name": "a", "type": ["int", "string"]}]});
    for refused in [nested(MAX_DEPTH + 1), nested(50), recursive, union.to_string()] {
        assert_eq!(TableSchema::from_avro(&refused).unwrap_err().kind(), ErrorKind::Unsupported);
    }
}
