//! Parquet, Arrow and Avro, whose types are not all Hudi's.

use std::sync::Arc;

use apache_avro::types::Record;
use arrow::array::*;
use arrow::datatypes::{Field, Int8Type, Int32Type};
use arrow::ipc::CompressionType;
use arrow::ipc::writer::{FileWriter, IpcWriteOptions, StreamWriter};

use super::{assert_fails, batch, case, parquet};

fn foreign() -> RecordBatch {
    let mut map = MapBuilder::new(None, Int32Builder::new(), UInt8Builder::new());
    map.keys().append_value(1);
    map.values().append_value(2);
    map.append(true).unwrap();
    let nanos = TimestampNanosecondArray::from(vec![1_000]).with_timezone("+02:00");
    batch([
        ("tiny", Arc::new(Int8Array::from(vec![-1]))),
        ("u32", Arc::new(UInt32Array::from(vec![u32::MAX]))),
        ("u64", Arc::new(UInt64Array::from(vec![u64::MAX]))),
        ("nanos", Arc::new(nanos)),
        ("local", Arc::new(TimestampMillisecondArray::from(vec![1]))),
        ("time", Arc::new(Time64MicrosecondArray::from(vec![1]))),
        ("dictionary", Arc::new(DictionaryArray::<Int8Type>::from_iter(["a"]))),
        ("view", Arc::new(StringViewArray::from(vec!["b"]))),
        ("large", Arc::new(LargeBinaryArray::from_vec(vec![b"c"]))),
        ("list", Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]))),
        ("map", Arc::new(map.finish())),
        ("nothing", Arc::new(NullArray::new(1))),
    ])
}

#[test]
fn foreign_types_become_hudis_without_loss_in_every_container() {
    let types = "tiny Int32, u32 Int64, u64 Decimal128(20, 0), nanos Instant, local Local, time Utf8, dictionary Utf8, \
        view Utf8, large Binary, list [Int32], map Map{key Utf8, value Int32}, nothing Utf8";
    let row = "-1|4294967295|18446744073709551615|1970-01-01T00:00:00.000001Z|1970-01-01T00:00:00.001|\
        00:00:00.000001|a|b|63|[1, ~]|{1: 2}|~";
    let rows = foreign();
    let compressed = |codec| IpcWriteOptions::default().try_with_compression(Some(codec)).unwrap();
    let mut file =
        FileWriter::try_new_with_options(Vec::new(), &rows.schema(), compressed(CompressionType::LZ4_FRAME))
            .unwrap();
    file.write(&rows).unwrap();
    let mut stream =
        StreamWriter::try_new_with_options(Vec::new(), &rows.schema(), compressed(CompressionType::ZSTD))
            .unwrap();
    stream.write(&rows).unwrap();
    for bytes in [parquet(&rows, 1), file.into_inner().unwrap(), stream.into_inner().unwrap()] {
        case().file("data", bytes).load().is(types, &[row]);
    }
    case().read_batch(rows).unwrap().is(types, &[row]);
}

fn avro(codec: apache_avro::Codec) -> Vec<u8> {
    let fields = r#"[{"name":"id","type":"long"},{"name":"kind","type":{"type":"enum","name":"k","symbols":["A","B"]}}]"#;
    let schema =
        apache_avro::Schema::parse_str(&format!(r#"{{"type":"record","name":"r","fields":{fields}}}"#))
            .unwrap();
    let mut writer = apache_avro::Writer::with_codec(&schema, Vec::new(), codec).unwrap();
    let mut record = Record::new(&schema).unwrap();
    record.put("id", 7i64);
    record.put("kind", apache_avro::types::Value::Enum(1, "B".into()));
    writer.append_value(record).unwrap();
    writer.into_inner().unwrap()
}

#[test]
fn avro_containers_load_unless_they_are_cut_short() {
    for codec in [apache_avro::Codec::Null, apache_avro::Codec::Deflate(Default::default())] {
        let bytes = avro(codec);
        case().file("data", &bytes).load().is("id Int64, kind Utf8", &["7|B"]);
        case().file("data", &bytes[..bytes.len() - 17]).fails_with("data: a block is damaged or cut short");
    }
}

#[test]
fn a_typed_value_that_does_not_fit_is_a_bad_record() {
    let decimals = Decimal128Array::from(vec![100, 101]).with_precision_and_scale(5, 2).unwrap();
    let cases: [(ArrayRef, _, _); 7] = [
        (
            Arc::new(TimestampNanosecondArray::from(vec![1000, 1001])),
            "timestamp",
            "does not fit a timestamp in microseconds",
        ),
        (
            Arc::new(UInt64Array::from(vec![1, u64::MAX])),
            "long",
            "\"18446744073709551615\" does not fit the type long",
        ),
        (Arc::new(Int64Array::from(vec![1, (1 << 53) + 1])), "double", "does not fit the type double"),
        (Arc::new(decimals), "decimal(5,1)", "\"1.01\" does not fit"),
        (Arc::new(Float64Array::from(vec![1.5, f64::NAN])), "decimal(5,1)", "\"NaN\" is not a valid"),
        (
            Arc::new(BinaryArray::from_vec(vec![b"a", b"\xFF"])),
            "string",
            "\"ff\" does not fit the type string",
        ),
        (Arc::new(TimestampSecondArray::from(vec![0, 1])), "date", "is more precise than the type date"),
    ];
    for (values, data_type, reason) in cases {
        let case = case().table(&format!("v {data_type}"));
        assert_fails(case.read_batch(batch([("v", Arc::clone(&values))])), "the input, row 2, column v: ");
        assert_fails(case.read_batch(batch([("v", values)])), reason);
    }
}

#[test]
fn what_lies_under_a_null_struct_is_not_judged() {
    let texts: ArrayRef = Arc::new(StringArray::from(vec!["1", "junk"]));
    let fields = vec![Field::new("n", texts.data_type().clone(), false)];
    let structs = StructArray::new(fields.into(), vec![texts], Some(vec![true, false].into()));
    let loaded =
        case().table("v struct<n int not null>").read_batch(batch([("v", Arc::new(structs))])).unwrap();
    assert_eq!(loaded.rows(), ["{n: 1}", "~"]);
}

#[test]
fn row_groups_and_files_keep_their_order_and_share_one_type() {
    let first = batch([("n", Arc::new(Int32Array::from_iter_values(0..50_000)))]);
    let second = batch([("N", Arc::new(Int64Array::from_iter_values(50_000..60_000)))]);
    let loaded =
        case().file("a.parquet", parquet(&first, 700)).file("b.parquet", parquet(&second, 60_000)).load();
    assert_eq!(loaded.types(), "n Int64");
    assert_eq!(loaded.rows(), (0..60_000).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_long_string_that_a_dictionary_repeats_comes_in_small_batches() {
    let long: ArrayRef = Arc::new(StringArray::from(vec!["x".repeat(50_000)]));
    let rows = batch([("v", Arc::new(DictionaryArray::new(Int32Array::from(vec![0; 200]), long)))]);
    for loaded in [case().file("in.parquet", parquet(&rows, 200)).load(), case().read_batch(rows).unwrap()] {
        assert_eq!(loaded.batches.iter().map(RecordBatch::num_rows).sum::<usize>(), 200);
        assert!(loaded.batches.iter().all(|batch| batch.num_rows() < 10));
    }
}

#[test]
fn avro_blocks_are_decompressed_and_must_hold_what_they_count() {
    let schema = br#"{"type":"record","name":"r","fields":[{"name":"id","type":"long"}]}"#;
    // Lengths and counts are doubled, as Avro's zigzag encoding has them.
    let sized = |bytes: &[u8]| match bytes.len() as u8 * 2 {
        short @ ..0x80 => [&[short], bytes].concat(),
        long => [&[long, 1], bytes].concat(),
    };
    let container = |codec: &str, count: u8, block: &[u8]| {
        let header = [&b"avro.schema"[..], schema, b"avro.codec", codec.as_bytes()].map(sized).concat();
        let block = [&[count * 2], &sized(block)[..], &[7; 16]].concat();
        case().file("data", [&b"Obj\x01\x04"[..], &header, &[0], &[7; 16], &block, &block].concat())
    };
    let records = [2, 4];
    let mut snappy = snap::raw::Encoder::new().compress_vec(&records).unwrap();
    snappy.extend(crc32fast::hash(&records).to_be_bytes());
    container("snappy", 2, &snappy).load().is("id Int64", &["1", "2", "1", "2"]);
    container("zstandard", 2, &zstd::encode_all(&records[..], 1).unwrap())
        .load()
        .is("id Int64", &["1", "2", "1", "2"]);
    container("null", 1, &records).fails_with("a block is damaged");
    container("null", 3, &records).fails_with("a block is damaged");
}
