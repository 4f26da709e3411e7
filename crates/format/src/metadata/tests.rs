use std::num::NonZeroUsize;

use super::*;
use crate::hash;
use crate::wrapped::Wrapped;

const FILE_ID: &str = "6d0f5b25-276e-4c1b-8ed0-c74a7d393fc9-0";

fn stats(bounds: Option<(Wrapped, Wrapped)>) -> Stats {
    Stats {
        owner: "file".into(),
        column: "a.b".into(),
        bounds,
        values: 10,
        nulls: 1,
        compressed_bytes: 20,
        uncompressed_bytes: 30,
        deleted: false,
        tight: false,
        value_type: None,
    }
}

fn longs(min: i64, max: i64) -> Stats {
    stats(Some((Wrapped::Long(min), Wrapped::Long(max))))
}

fn listing(entries: &[(&str, Option<u64>)]) -> Listing {
    entries.iter().map(|(name, size)| ((*name).to_owned(), *size)).collect()
}

#[test]
fn keys_equal_javas() {
    let file = format!("{FILE_ID}_2-235-588_20260307162454799.parquet");
    assert_eq!(
        keys::column_stats("currency", "region=us", &file),
        "/m6lxu4Dh5w=431THTTwO5Q=TmesX7jZ1i3m9S/IhkXiRQ=="
    );
    assert_eq!(keys::partition_stats("currency", ""), "/m6lxu4Dh5w=FXThHwelITM=");
    assert_eq!(keys::bloom_filter("", &file), "FXThHwelITM=TmesX7jZ1i3m9S/IhkXiRQ==");
}

#[test]
fn keys_go_to_the_file_groups_that_java_picks() {
    for (key, hash, groups, group) in [
        ("/m6lxu4Dh5w=431THTTwO5Q=TmesX7jZ1i3m9S/IhkXiRQ==", 232853766, 2, 0),
        ("TXN-001", -166313938, 10, 8),
        ("TXN-008", -166313931, 10, 1),
        ("rider-J$c8abbe79-8d89-47ea-b4ce-4d224bae5bfa", 852481520, 10, 0),
        ("Japan Airlines$", -485221643, 10, 3),
        ("polygenelubricants", i32::MIN, 10, 8),
        ("\u{1f600}", 0xd83d * 31 + 0xde00, 10, 9),
    ] {
        assert_eq!(hash::java_string(key), hash, "{key}");
        assert_eq!(keys::file_group(key, NonZeroUsize::new(groups).unwrap()), group, "{key}");
    }
}

#[test]
fn a_partitioned_record_index_escapes_the_separators_of_file_names() {
    assert_eq!(keys::record_index_prefix("day=2026-01/a_é"), "record-index-day%3D2026%2D01%2Fa%5Fé-");
}

#[test]
fn a_secondary_key_escapes_its_separator() {
    for (value, expected, prefix) in [(Some(r"a$\"), r"a\$\\$k\$", r"a\$\\$"), (None, "\0$k\\$", "\0$")] {
        let mut key = String::new();
        keys::secondary(&mut key, value, "k$", true);
        assert_eq!((key.as_str(), keys::secondary_prefix(&key)), (expected, prefix));
    }
}

#[test]
fn a_list_of_partitions_has_javas_bytes() {
    let record = Record::Partitions(listing(&[("city=san_francisco", Some(0))]));
    let java = [&[0, 0, 0, 0, 0, 0, 2, 2, 2, 0x24][..], b"city=san_francisco", &[0; 7]].concat();
    assert_eq!(record.encode(Shape::of_table_version(9)), java);
}

#[test]
fn a_file_id_is_packed_only_if_nothing_is_lost() {
    assert_eq!(codec::pack_file_id(FILE_ID), Some([7858600089918262299, -8155799802425557047, 0]));
    assert_eq!(codec::pack_file_id(&FILE_ID[..36]).unwrap()[2], -1);
    for other in [&FILE_ID.to_uppercase(), &format!("{FILE_ID}0"), "bucket-7"] {
        assert_eq!(codec::pack_file_id(other), None, "{other}");
    }
}

#[test]
fn records_round_trip_and_fit_the_schema_of_each_version() {
    for version in [6, 8, 9] {
        let shape = Shape::of_table_version(version);
        assert_eq!(Shape::parse(&shape.schema_json()).unwrap(), shape);
        let schema = apache_avro::Schema::parse_str(&shape.schema_json()).unwrap();
        let reader = apache_avro::reader::datum::GenericDatumReader::builder(&schema).build().unwrap();
        let location = |id: &str| Location { partition: "p".into(), file_id: id.into(), epoch_millis: 5 };
        let value_type = (version == 9).then(|| ValueType::decimal(5, 2));
        for record in [
            Record::Files(listing(&[("a", Some(7)), ("b", None)])),
            Record::ColumnStats(stats(None)),
            Record::PartitionStats(Stats { tight: version > 6, value_type, ..longs(1, 2) }),
            Record::BloomFilter(Bloom {
                type_code: "SIMPLE".into(),
                instant: "1".into(),
                text: vec![1],
                deleted: false,
            }),
            Record::Location(location(FILE_ID)),
            Record::Location(location("other")),
        ] {
            let encoded = record.encode(shape);
            assert_eq!(Record::decode(&encoded, shape).unwrap(), record);
            let mut rest = encoded.as_slice();
            reader.read_value(&mut rest).unwrap();
            assert!(rest.is_empty());
        }
    }
}

#[test]
fn a_schema_with_an_unknown_field_is_refused() {
    let schema = Shape::of_table_version(9).schema_json().replace("nullCount", "nanCount");
    assert!(matches!(Shape::parse(&schema), Err(Error::Unsupported(_))));
}

#[test]
fn listings_merge_by_name() {
    let older = Record::Files(listing(&[("grown", Some(9)), ("cleaned", Some(1)), ("kept", Some(1))]));
    let newer = Record::Files(listing(&[("grown", Some(5)), ("cleaned", None), ("unknown", None)]));
    let merged = listing(&[("grown", Some(9)), ("kept", Some(1)), ("unknown", None)]);
    assert_eq!(older.clone().merge(newer).unwrap(), Record::Files(merged));
    assert!(older.merge(Record::ColumnStats(stats(None))).is_err());
}

#[test]
fn statistics_add_up_unless_the_newer_are_tight() {
    let sum = Stats { values: 20, nulls: 2, compressed_bytes: 40, uncompressed_bytes: 60, ..longs(1, 9) };
    assert_eq!(longs(1, 5).merge(longs(3, 9)).unwrap(), sum);
    let tight = Stats { tight: true, ..longs(3, 4) };
    assert_eq!(longs(1, 5).merge(tight.clone()).unwrap(), tight);
}

#[test]
fn covering_follows_sparks_order() {
    let doubles = |min, max| stats(Some((Wrapped::Double(min), Wrapped::Double(max))));
    assert_eq!(doubles(0.0, f64::NAN).covers(&doubles(-0.0, f64::INFINITY)), Some(true));
    assert_eq!(doubles(0.0, f64::INFINITY).covers(&doubles(1.0, f64::NAN)), Some(false));

    let decimals = |min: &[u8], max: &[u8]| Stats {
        value_type: Some(ValueType::decimal(5, 2)),
        ..stats(Some((Wrapped::Bytes(min.into()), Wrapped::Bytes(max.into()))))
    };
    assert_eq!(decimals(&[0xfe, 0], &[1, 0]).covers(&decimals(&[0xff], &[0x7f])), Some(true));
    assert_eq!(decimals(&[0], &[0x7f]).covers(&decimals(&[0xff], &[1])), Some(false));

    assert_eq!(Stats { nulls: 0, ..longs(1, 9) }.covers(&longs(2, 3)), Some(false));
    assert_eq!(stats(None).covers(&longs(2, 3)), Some(false));
    assert_eq!(doubles(0.0, 9.0).covers(&longs(2, 3)), None);
}
