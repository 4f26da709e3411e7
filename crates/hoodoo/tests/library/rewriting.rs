//! The files that a clustering writes.

use std::fs::{self, File};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BinaryArray, Int64Array, RecordBatch, StringArray};
use hoodoo::cluster::{Report, Request, cluster};
use hoodoo::schema::FILE_NAME;
use hoodoo::view::FileSlice;
use hoodoo::{Options, Result};
use hoodoo_format::bloom::{self, BloomFilter};
use hoodoo_testkit::{TestTable, columns, file_id, json};
use parquet::basic::{CompressionCodec, Type};
use parquet::file::metadata::{ParquetMetaData, ParquetMetaDataReader};
use parquet::file::properties::WriterProperties;

const SORT: &str = "clustering.plan.strategy.sort.columns";
const TARGET: &str = "clustering.plan.strategy.target.file.max.bytes";

fn rewrite(table: &TestTable, settings: &[(&str, &str)]) -> Result<Report> {
    let options =
        settings.iter().try_fold(Options::default(), |options, (key, value)| options.with(key, value))?;
    cluster(&table.open(), &options, &Request { verify: true, ..Request::default() })
}

fn path_of(table: &TestTable, slice: &FileSlice) -> std::path::PathBuf {
    table.file(&slice.path(&slice.base.as_ref().unwrap().name))
}

fn only_footer(table: &TestTable) -> ParquetMetaData {
    let [slice] = &table.slices()[..] else { panic!("there is not just one file") };
    ParquetMetaDataReader::new().parse_and_finish(&File::open(path_of(table, slice)).unwrap()).unwrap()
}

fn value<'a>(footer: &'a ParquetMetaData, key: &str) -> Option<&'a str> {
    footer.file_metadata().key_value_metadata()?.iter().find(|pair| pair.key == key)?.value.as_deref()
}

/// A table of `files` files, each with `rows` rows of a word from a few and `noise` random bytes.
fn noisy(files: i64, rows: i64, noise: usize) -> TestTable {
    let mut table = TestTable::cow(9, &columns("id long, word string, noise bytes"));
    let (mut commit, mut random) = (table.commit(), fastrand::Rng::with_seed(3));
    for file in 0..files {
        let words = StringArray::from_iter_values(
            (0..rows).map(|_| format!("the word with the number {}", random.u8(..40))),
        );
        let noise = BinaryArray::from_iter_values((0..rows).map(|_| {
            let mut bytes = vec![0; noise];
            random.fill(&mut bytes);
            bytes
        }));
        let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(file * rows..(file + 1) * rows));
        let columns = [("id", ids, true), ("word", Arc::new(words), true), ("noise", Arc::new(noise), true)];
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        commit = commit.base_with("", &file_id(file as usize), batch, WriterProperties::default(), None);
    }
    commit.complete();
    table
}

#[test]
fn t1_rows_keep_their_commit_order_meta_columns_and_column_order() {
    let mut table = TestTable::cow(9, &columns("id long, city string, fare double")).partitioned_by("city");
    table.commit().base("oslo", &file_id(2), json!([[5, "oslo", 1.5]])).complete();
    table.commit().base("oslo", &file_id(1), json!([[9, "oslo", null], [1, "oslo", 2.5]])).complete();
    let before = table.rows_with_meta();
    rewrite(&table, &[]).unwrap();

    assert_eq!(table.try_rows().unwrap(), ["5|oslo|1.5", "9|oslo|null", "1|oslo|2.5"]);
    assert_eq!(table.rows_with_meta(), before);
    let footer = only_footer(&table);
    let names =
        Vec::from_iter(footer.file_metadata().schema_descr().columns().iter().map(|column| column.name()));
    assert_eq!(names[5..], ["id", "city", "fare"]);
    let slice = &table.slices()[0];
    let file_names =
        table.reader().unwrap().read(slice, &[FILE_NAME], 1 << 20).unwrap().next().unwrap().unwrap();
    assert!(
        file_names
            .column(0)
            .as_string::<i32>()
            .iter()
            .all(|name| name == Some(&slice.base.as_ref().unwrap().name))
    );
}

#[test]
fn the_tables_codec_is_kept_unless_another_is_asked_for() {
    for (settings, codec) in
        [(&[][..], CompressionCodec::GZIP), (&[("parquet.compression", "zstd")], CompressionCodec::ZSTD)]
    {
        let mut table = TestTable::cow(8, &columns("id long"));
        let commit = table.commit().base("", &file_id(1), json!([[1]])).base("", &file_id(2), json!([[2]]));
        commit.base_with("", &file_id(3), json!([[3]]), WriterProperties::default(), None).complete();
        rewrite(&table, settings).unwrap();
        assert!(
            only_footer(&table).row_group(0).columns().iter().all(|chunk| chunk.compression_codec() == codec)
        );
    }
}

#[test]
fn v7_the_footer_finds_every_key_and_rejects_others() {
    for settings in [&[][..], &[(SORT, "word")]] {
        let table = noisy(3, 4000, 1);
        rewrite(&table, settings).unwrap();
        let footer = only_footer(&table);
        assert_eq!(
            ["hoodie_min_record_key", "hoodie_max_record_key"].map(|key| value(&footer, key)),
            [Some("0"), Some("9999")]
        );
        let [type_code, text] =
            [bloom::TYPE_FOOTER_KEY, bloom::FOOTER_KEY].map(|key| value(&footer, key).unwrap());
        let filter = BloomFilter::parse(type_code, text.as_bytes()).unwrap();
        assert!((0..24_000).all(|id: i32| filter.contains(id.to_string().as_bytes()) == (id < 12_000)));
    }
}

#[test]
fn a_key_range_that_java_would_order_otherwise_is_left_out() {
    let mut table = TestTable::cow(9, &columns("id string"));
    table
        .commit()
        .base("", &file_id(1), json!([["\u{ff5e}"]]))
        .base("", &file_id(2), json!([["😀"]]))
        .complete();
    rewrite(&table, &[]).unwrap();
    assert_eq!(value(&only_footer(&table), "hoodie_max_record_key"), None);
}

#[test]
fn t4_decimals_stored_as_integers_become_fixed_bytes() {
    let mut table = TestTable::cow(6, &columns("id long, price decimal(9;2)"));
    let mut commit = table.commit();
    for (file, stored) in ["int32", "int64", "fixed_len_byte_array(4)"].into_iter().enumerate() {
        let layout = format!("optional int64 id; optional {stored} price (DECIMAL(9,2));");
        let rows = json!([[file, "-1.25"], [file + 3, "9999999.99"]]);
        commit = commit.base_with("", &file_id(file), rows, WriterProperties::default(), Some(&layout));
    }
    commit.complete();
    rewrite(&table, &[]).unwrap();
    assert_eq!(
        table.rows(),
        ["0|-1.25", "1|-1.25", "2|-1.25", "3|9999999.99", "4|9999999.99", "5|9999999.99"]
    );
    let price = only_footer(&table).file_metadata().schema_descr().column(6);
    assert_eq!((price.physical_type(), price.type_length()), (Type::FIXED_LEN_BYTE_ARRAY, 4));
}

#[test]
fn a_decimal_that_avro_declares_on_bytes_stays_so_and_sorts_by_value() {
    let price = json!({"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2});
    let schema = json!({"type": "record", "name": "r", "fields": [{"name": "id", "type": "long"}, {"name": "price", "type": price}]});
    let mut table = TestTable::cow(9, &schema.to_string());
    table
        .commit()
        .base("", &file_id(1), json!([[1, "1.28"], [2, "-700.00"], [3, "1.27"], [4, "-0.01"]]))
        .complete();
    rewrite(&table, &[(SORT, "price")]).unwrap();
    assert_eq!(table.try_rows().unwrap(), ["2|-700.00", "4|-0.01", "3|1.27", "1|1.28"]);
    rewrite(&table, &[(SORT, "price:desc")]).unwrap();
    assert_eq!(table.try_rows().unwrap(), ["1|1.28", "3|1.27", "4|-0.01", "2|-700.00"]);
    assert_eq!(
        only_footer(&table).file_metadata().schema_descr().column(6).physical_type(),
        Type::BYTE_ARRAY
    );
}

#[test]
fn v6_a_damaged_page_fails_the_rewrite_and_names_its_file() {
    for settings in [&[][..], &[(SORT, "id:desc")]] {
        // Clustered once, so that the file has checksums and pages worth copying.
        let mut table = noisy(2, 1000, 100);
        rewrite(&table, &[]).unwrap();
        let (path, footer) = (path_of(&table, &table.slices()[0]), only_footer(&table));
        let mut bytes = fs::read(&path).unwrap();
        bytes[footer.row_group(0).column(7).data_page_offset() as usize + 500] ^= 1;
        fs::write(&path, bytes).unwrap();
        table.commit().base("", &file_id(9), json!([{"id": -1}])).complete();

        let slices = table.slices();
        let options = settings
            .iter()
            .fold(Options::default(), |options, (key, value)| options.with(key, value).unwrap());
        let options = options.with("parquet.compression", "uncompressed").unwrap();
        let error = cluster(&table.open(), &options, &Request::default()).unwrap_err().to_string();
        assert!(error.contains(path.to_str().unwrap()) && error.contains("checksum"), "{error}");
        assert_eq!(table.slices(), slices);
    }
}

#[test]
fn l2_all_outputs_but_the_last_are_near_the_target() {
    // Wide rows that merge to their own size, and tiny files that shrink to a fraction of theirs.
    for (rows, noise, target) in [(100, 4000, 32 << 20), (30, 8, 100 << 10)] {
        for order in [None, Some((SORT, "word"))] {
            let (table, target_text) = (noisy(200, rows, noise), u64::to_string(&target));
            let settings = Vec::from_iter(order.into_iter().chain([(TARGET, &target_text[..])]));
            assert_eq!(rewrite(&table, &settings).unwrap().rows, 200 * rows as u64);
            let mut sizes = Vec::from_iter(table.slices().iter().map(FileSlice::bytes));
            sizes.sort_unstable();
            assert!(
                sizes.len() >= 3 && sizes[1..].iter().all(|size| size.abs_diff(target) <= target * 15 / 100),
                "{sizes:?}"
            );
            assert!(rewrite(&table, &settings).unwrap().clusterings.is_empty(), "a second run wrote again");
        }
    }
}

#[test]
fn a_group_whose_rows_were_all_deleted_becomes_one_empty_file() {
    for settings in [&[][..], &[(SORT, "id")]] {
        let mut table = TestTable::mor(9, &columns("id long"));
        table.commit().base("", &file_id(1), json!([[1]])).complete();
        table.commit().deletes("", &file_id(1), &[("1", hoodoo_format::wrapped::Wrapped::Int(0))]).complete();
        rewrite(&table, settings).unwrap();
        assert_eq!(only_footer(&table).file_metadata().num_rows(), 0);
        assert!(table.rows().is_empty());
    }
}
