//! Seeded schemas, rows and writer settings.

use std::sync::Arc;

use arrow::array::*;
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit, i256};
use fastrand::Rng;
use hoodoo_pages::Codec;
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties, WriterVersion};

pub fn schema(random: &mut Rng) -> SchemaRef {
    Arc::new(Schema::new(Vec::from_iter(
        (0..random.usize(1..5)).map(|index| field(random, &format!("c{index}"), 3)),
    )))
}

fn field(random: &mut Rng, name: &str, depth: u32) -> Field {
    let data_type = match random.u32(..if depth == 0 { 13 } else { 19 }) {
        0 => DataType::Boolean,
        1 => DataType::Int32,
        2 => DataType::Int64,
        3 => DataType::Float32,
        4 => DataType::Float64,
        5 | 6 => DataType::Utf8,
        7 => DataType::Binary,
        8 => DataType::FixedSizeBinary(random.i32(1..20)),
        9 => DataType::Decimal128(random.u8(19..=38), 2),
        10 => DataType::Decimal256(50, 3),
        11 => DataType::Date32,
        12 => DataType::Timestamp(TimeUnit::Microsecond, random.bool().then(|| "UTC".into())),
        13 | 14 => DataType::Struct(
            (0..random.usize(1..4)).map(|index| field(random, &format!("f{index}"), depth - 1)).collect(),
        ),
        15..=17 => DataType::List(Arc::new(field(random, "element", depth - 1))),
        _ => {
            let (key, value) = (Field::new("key", DataType::Utf8, false), field(random, "value", depth - 1));
            return Field::new_map(name, "key_value", key, value, false, random.bool());
        }
    };
    Field::new(name, data_type, random.u8(..4) > 0)
}

pub fn batch(random: &mut Rng, schema: &SchemaRef, rows: usize) -> RecordBatch {
    RecordBatch::try_new(
        schema.clone(),
        schema.fields().iter().map(|field| array(random, field, rows)).collect(),
    )
    .unwrap()
}

fn array(random: &mut Rng, field: &Field, rows: usize) -> ArrayRef {
    let null_share =
        if field.is_nullable() { random.choice([0.0, 0.0, 0.01, 0.4, 1.0]).unwrap() } else { 0.0 };
    let nulls = Some(NullBuffer::from_iter((0..rows).map(|_| random.f64() >= null_share)));
    let distinct = random.choice([1, 3, 200, u64::MAX]).unwrap();
    let seeds: Vec<u64> = (0..rows).map(|_| random.u64(..distinct)).collect();
    let values = seeds.iter().map(|&seed| Rng::with_seed(seed));
    let float = |mut value: Rng| {
        value
            .choice([f64::NAN, 0.0, -0.0, f64::INFINITY])
            .filter(|_| value.u16(..300) == 0)
            .unwrap_or(value.f64() - 0.5)
    };
    let longest = random.choice([3, 30, 150]).unwrap();
    let mut offsets = || OffsetBuffer::<i32>::from_lengths((0..rows).map(|_| random.usize(..4)));
    let array: ArrayRef = match field.data_type() {
        DataType::Boolean => {
            Arc::new(BooleanArray::from(Vec::from_iter(values.map(|mut value| value.bool()))))
        }
        DataType::Int32 | DataType::Date32 => {
            Arc::new(Int32Array::from_iter_values(values.map(|mut value| value.i32(..))))
        }
        DataType::Float32 => {
            Arc::new(Float32Array::from_iter_values(values.map(|value| float(value) as f32)))
        }
        DataType::Float64 => Arc::new(Float64Array::from_iter_values(values.map(float))),
        DataType::Utf8 => Arc::new(StringArray::from_iter_values(values.map(|mut value| {
            String::from_iter(
                (0..value.usize(..longest)).map(|_| value.choice(['a', 'b', '\0', 'é', '😀']).unwrap()),
            )
        }))),
        DataType::Binary => Arc::new(BinaryArray::from_iter_values(
            values.map(|mut value| Vec::from_iter((0..value.usize(..longest)).map(|_| value.u8(250..)))),
        )),
        &DataType::FixedSizeBinary(width) => {
            let bytes = values.flat_map(|mut value| (0..width).map(move |_| value.u8(..)));
            Arc::new(FixedSizeBinaryArray::new(width, Vec::from_iter(bytes).into(), None))
        }
        &DataType::Decimal128(precision, _) => {
            let limit = 10i128.pow(precision.into());
            Arc::new(Decimal128Array::from_iter_values(values.map(|mut value| value.i128(1 - limit..limit))))
        }
        DataType::Decimal256(..) => Arc::new(Decimal256Array::from_iter_values(
            values.map(|mut value| i256::from_parts(value.u128(..), value.i128(-9..9))),
        )),
        DataType::Struct(fields) => Arc::new(StructArray::new(
            fields.clone(),
            fields.iter().map(|field| array(random, field, rows)).collect(),
            None,
        )),
        DataType::List(item) => {
            let offsets = offsets();
            let items = array(random, item, offsets[rows] as usize);
            Arc::new(ListArray::new(item.clone(), offsets, items, None))
        }
        DataType::Map(entry, _) => {
            let offsets = offsets();
            let entries = array(random, entry, offsets[rows] as usize).as_struct().clone();
            Arc::new(MapArray::new(entry.clone(), offsets, entries, None, false))
        }
        _ => Arc::new(Int64Array::from_iter_values(values.map(|mut value| value.i64(..)))),
    };
    make_array(
        array.to_data().into_builder().data_type(field.data_type().clone()).nulls(nulls).build().unwrap(),
    )
}

pub fn codec(random: &mut Rng) -> (Codec, Compression) {
    let codecs = [
        (Codec::Uncompressed, Compression::UNCOMPRESSED),
        (Codec::Snappy, Compression::SNAPPY),
        (Codec::Gzip, Compression::GZIP(Default::default())),
        (Codec::Lz4, Compression::LZ4),
        (Codec::Zstd, Compression::ZSTD(Default::default())),
        (Codec::Lz4Raw, Compression::LZ4_RAW),
    ];
    random.choice(codecs).unwrap()
}

pub fn properties(random: &mut Rng) -> WriterProperties {
    let has_index = random.u8(..4) > 0;
    WriterProperties::builder()
        .set_compression(codec(random).1)
        .set_writer_version(if random.u8(..4) == 0 {
            WriterVersion::PARQUET_2_0
        } else {
            WriterVersion::PARQUET_1_0
        })
        .set_dictionary_enabled(random.u8(..4) > 0)
        .set_dictionary_page_size_limit(random.choice([40, 2000, 1 << 20]).unwrap())
        .set_data_page_row_count_limit(random.choice([7, 100, 20_000]).unwrap())
        .set_write_batch_size(random.choice([5, 1024]).unwrap())
        .set_max_row_group_row_count(random.choice([Some(450), None]).unwrap())
        .set_statistics_enabled(if has_index { EnabledStatistics::Page } else { EnabledStatistics::None })
        .set_offset_index_disabled(!has_index)
        .build()
}
