//! The audit finds each way in which a table can be broken, and nothing in a sound one.

use std::fs;
use std::time::{Duration, SystemTime};

use hoodoo::Options;
use hoodoo::cluster::{Mode, Request, cluster};
use hoodoo::metadata::FOLDER;
use hoodoo::verify::{Kind, Report, verify};
use hoodoo_format::bloom::{self, BloomFilter};
use hoodoo_format::instant::{Action, Instant, format_time};
use hoodoo_format::metadata::{
    BLOOM_FILTERS, COLUMN_STATS, FILES, PARTITION_STATS, RECORD_INDEX, Record, keys,
};
use hoodoo_format::records::CommitMetadata;
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{TestTable, columns, file_id, json};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;

const COLUMNS: &str = "id long, n int";

fn sound(version: u32) -> TestTable {
    let mut table = TestTable::mor(version, &columns(COLUMNS)).partitioned_by("n");
    let commit = table.commit().base("a", &file_id(1), json!([[1, 10], [2, null]]));
    commit.base("a", &file_id(2), json!([[3, 30]])).base("b", &file_id(3), json!([[4, 40]])).complete();
    table.commit().log("a", &file_id(2), json!([[3, 99]])).complete();
    table
}

fn indexed() -> TestTable {
    sound(9).with_metadata(&[COLUMN_STATS, PARTITION_STATS, RECORD_INDEX])
}

fn audit(table: &TestTable) -> Report {
    verify(&table.open(), &Options::default()).unwrap()
}

/// Every finding is of `kind`, and one of them says `text`.
#[track_caller]
fn assert_finds(table: &TestTable, kind: Kind, text: &str) -> Report {
    let report = audit(table);
    let says = report
        .findings
        .iter()
        .any(|finding| format!("{}: {}", finding.subject, finding.problem).contains(text));
    assert!(says && report.findings.iter().all(|finding| finding.kind == kind), "{:#?}", report.findings);
    report
}

fn base_name(table: &TestTable, slice: usize) -> String {
    table.slices().remove(slice).base.unwrap().name
}

fn base_path(table: &TestTable, slice: usize) -> String {
    table.slices()[slice].path(&base_name(table, slice))
}

fn log_path(table: &TestTable) -> String {
    let slice = &table.slices()[1];
    slice.path(&slice.logs[0].name)
}

fn edit_file(table: &TestTable, path: &str, edit: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(table.file(path)).unwrap();
    edit(&mut bytes);
    table.write(path, &bytes);
}

fn timeline_path(table: &TestTable, instant: &Instant) -> String {
    table.open().timeline().unwrap().path(instant)
}

fn edit_commit(table: &TestTable, time: &str, edit: impl FnOnce(&mut CommitMetadata)) {
    let timeline = table.open().timeline().unwrap();
    let entry = timeline.find(time).unwrap();
    let mut commit = timeline.read(entry).unwrap();
    edit(&mut commit);
    table.write(&timeline.path(entry), &commit.encode(timeline.layout()).unwrap());
}

fn forget_instant(table: &TestTable, time: &str) {
    for state in [Instant::requested, Instant::inflight] {
        fs::remove_file(table.file(&timeline_path(table, &state(time, Action::DeltaCommit)))).unwrap();
    }
}

#[test]
fn a_sound_table_has_no_findings() {
    for version in [6, 8, 9] {
        let report = audit(&sound(version).with_metadata(&[COLUMN_STATS, RECORD_INDEX]));
        assert_eq!(report.findings, []);
        assert_eq!((report.checked.rows, report.checked.files, report.checked.partitions), (4, 4, 2));
        assert_eq!(report.checked.indexes, [COLUMN_STATS, FILES, RECORD_INDEX]);
    }
}

#[test]
fn a_missing_current_file_is_found() {
    for version in [6, 9] {
        for path in [|table: &TestTable| base_path(table, 0), log_path] {
            let table = sound(version);
            let path = path(&table);
            fs::remove_file(table.file(&path)).unwrap();
            assert_eq!(assert_finds(&table, Kind::MissingFile, &path).errors(), 1);
        }
    }
}

#[test]
fn a_missing_partition_is_found() {
    let table = sound(9);
    fs::remove_dir_all(table.file("b")).unwrap();
    assert_finds(&table, Kind::MissingFile, &file_id(3));
}

#[test]
fn cleaned_files_are_not_missed() {
    let mut table = sound(9);
    let old = [base_path(&table, 1), log_path(&table)];
    table.commit().base("a", &file_id(2), json!([[3, 99]])).complete();
    old.iter().for_each(|path| fs::remove_file(table.file(path)).unwrap());
    assert_eq!(audit(&table).findings, []);
}

#[test]
fn a_partition_without_its_marker_is_found() {
    let table = sound(9);
    fs::remove_file(table.file("b/.hoodie_partition_metadata")).unwrap();
    assert_finds(&table, Kind::UnmarkedPartition, "partition b");
}

#[test]
fn a_file_of_the_wrong_length_is_found() {
    for path in [|table: &TestTable| base_path(table, 0), log_path] {
        let table = sound(9);
        edit_file(&table, &path(&table), |bytes| bytes.truncate(bytes.len() - 9));
        assert_finds(&table, Kind::DamagedFile, "its commit says");
    }
}

#[test]
fn a_changed_value_fails_its_pages_checksum() {
    let mut table = TestTable::cow(9, &columns("id long, name string"));
    table
        .commit()
        .base("", &file_id(1), json!([[1, "a"], [2, "needle"]]))
        .base("", &file_id(2), json!([[3, "z"]]))
        .complete();
    let uncompressed = Options::default().with("hoodie.parquet.compression.codec", "uncompressed").unwrap();
    cluster(&table.open(), &uncompressed, &Request::default()).unwrap();
    let path = base_path(&table, 0);
    edit_file(&table, &path, |bytes| {
        let at = bytes.windows(6).position(|bytes| bytes == b"needle").unwrap();
        bytes[at] = b'N';
    });
    assert_finds(&table, Kind::DamagedFile, "checksum");
}

#[test]
fn a_damaged_log_block_is_found() {
    for version in [6, 9] {
        let table = sound(version);
        edit_file(&table, &log_path(&table), |bytes| *bytes.last_mut().unwrap() ^= 1);
        assert_finds(&table, Kind::DamagedFile, &log_path(&table));
    }
}

#[test]
fn a_damaged_commit_is_found() {
    let table = sound(9);
    let path = timeline_path(&table, &table.open().timeline().unwrap().entries()[0]);
    edit_file(&table, &path, |bytes| bytes.truncate(50));
    assert_finds(&table, Kind::DamagedTimeline, &path);
}

#[test]
fn a_retried_tasks_file_is_unclaimed_and_doubles_its_keys() {
    let table = sound(9);
    let path = base_path(&table, 0);
    fs::copy(table.file(&path), table.file(&path.replace(&file_id(1), &file_id(9)))).unwrap();
    let findings = audit(&table).findings;
    assert_eq!(
        findings.iter().map(|finding| finding.kind).collect::<Vec<_>>(),
        [Kind::UnclaimedFile, Kind::DoubledKeys]
    );
    assert!(
        findings[0].subject.contains(&file_id(9)) && findings[1].problem.contains(": 2, "),
        "{findings:?}"
    );
}

#[test]
fn a_key_that_an_upsert_wrote_to_a_second_file_group_is_doubled() {
    let mut table = sound(9);
    table.commit().log("a", &file_id(1), json!([[3, 0]])).complete();
    assert_eq!(assert_finds(&table, Kind::DoubledKeys, "\"3\"").errors(), 1);
}

#[test]
fn keys_that_plain_inserts_repeated_are_only_a_warning() {
    let mut table = sound(9);
    let time = table.commit().base("a", &file_id(9), json!([[1, 0], [1, 0]])).complete();
    edit_commit(&table, &time, |commit| commit.operation_type = Some("BULK_INSERT".into()));
    assert_eq!(assert_finds(&table, Kind::RepeatedKeys, "\"1\"").errors(), 0);
}

#[test]
fn a_key_may_be_in_two_partitions_unless_the_index_is_global() {
    let mut table = sound(9);
    table.commit().base("b", &file_id(9), json!([[1, 0]])).complete();
    assert_eq!(audit(&table).findings, []);
    assert_finds(&table.with_metadata(&[RECORD_INDEX]), Kind::DoubledKeys, "\"1\"");
}

#[test]
fn what_a_forgotten_instant_wrote_is_a_leftover() {
    for version in [6, 9] {
        let mut table = sound(version);
        let commit = table.commit().base("a", &file_id(9), json!([[9, 0]]));
        let time = commit.log("a", &file_id(1), json!([[1, 0]])).leave_inflight();
        forget_instant(&table, &time);
        assert_eq!(assert_finds(&table, Kind::Leftover, &time).errors(), 2);
    }
}

#[test]
fn a_pending_write_is_stuck_once_it_is_silent_or_old() {
    let mut table = sound(9);
    let old = table.commit().base("a", &file_id(9), json!([[9, 0]])).leave_inflight();
    assert_finds(&table, Kind::StuckInstant, &old);

    let table = sound(9);
    let recent = Instant::requested(format_time(table.open().clock().now().naive_utc()), Action::DeltaCommit);
    let path = timeline_path(&table, &recent);
    table.write(&path, &[]);
    assert_eq!(assert_finds(&table, Kind::RunningInstant, &recent.time).errors(), 0);
    let age = |path: &str| {
        let file = fs::File::options().write(true).open(table.file(path)).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(2 * 3600)).unwrap();
    };
    age(&path);
    assert_finds(&table, Kind::StuckInstant, "has written nothing");

    let heartbeat = format!(".hoodie/.heartbeat/{}", recent.time);
    table.write(&heartbeat, &[]);
    assert_eq!(audit(&table).findings, []);
    age(&heartbeat);
    assert_finds(&table, Kind::StuckInstant, &recent.time);
}

#[test]
fn a_plan_that_waits_for_its_runner_is_not_stuck() {
    for version in [6, 9] {
        let table = sound(version);
        cluster(&table.open(), &Options::default(), &Request { mode: Mode::Schedule, ..Request::default() })
            .unwrap();
        assert_eq!(table.open().timeline().unwrap().pending().count(), 1);
        assert_eq!(audit(&table).findings, []);
    }
}

fn with_filter_of(key: &str) -> TestTable {
    let mut filter = BloomFilter::with_shape(1000, 5);
    filter.insert(key.as_bytes());
    let footer = vec![KeyValue::new(bloom::FOOTER_KEY.into(), filter.to_base64())];
    let properties = WriterProperties::builder().set_key_value_metadata(Some(footer)).build();
    let mut table = TestTable::cow(9, &columns(COLUMNS));
    table.commit().base_with("a", &file_id(1), json!([[1, 0]]), properties, None).complete();
    table
}

#[test]
fn a_bloom_filter_that_lacks_a_key_is_found() {
    assert_finds(&with_filter_of("2"), Kind::WrongBloomFilter, "\"1\"");
}

#[test]
fn a_missing_copy_of_a_bloom_filter_is_found() {
    let table = with_filter_of("1").with_metadata(&[BLOOM_FILTERS]);
    assert_eq!(audit(&table).findings, []);
    table.edit_metadata(BLOOM_FILTERS, |records| records.clear());
    assert_finds(&table, Kind::MetadataBloomFilters, "no copy");
}

#[test]
fn a_commit_that_skipped_the_metadata_table_is_found() {
    for (partition, text) in [("a", file_id(9)), ("new", "partition new".to_owned())] {
        let mut table = sound(9).with_metadata(&[]);
        table.commit().base(partition, &file_id(9), json!([[9, 0]])).complete();
        assert_finds(&table, Kind::MetadataFiles, &text);
    }
}

#[test]
fn a_listed_file_that_is_absent_or_of_another_length_is_found() {
    for (id, text) in [(file_id(9), "not on storage"), (file_id(1), "listed with 7 bytes")] {
        let table = indexed();
        let name = base_name(&table, 0).replace(&file_id(1), &id);
        table.edit_metadata(FILES, |records| {
            let Some(Record::Files(listing)) = records.get_mut("a") else { panic!() };
            listing.insert(name, Some(7));
        });
        assert_finds(&table, Kind::MetadataFiles, text);
    }
}

#[test]
fn statistics_that_miss_a_column_are_found() {
    let table = indexed();
    let key = keys::column_stats("n", "a", &base_name(&table, 0));
    table.edit_metadata(COLUMN_STATS, |records| drop(records.remove(&key)));
    assert_finds(&table, Kind::MetadataStats, "no statistics for n");
}

#[test]
fn statistics_that_exclude_a_value_or_a_null_are_found() {
    for (max, nulls) in [(9, 1), (10, 0)] {
        let table = indexed();
        let key = keys::column_stats("n", "a", &base_name(&table, 0));
        table.edit_metadata(COLUMN_STATS, |records| {
            let Some(Record::ColumnStats(stats)) = records.get_mut(&key) else { panic!() };
            (stats.bounds, stats.nulls) = (Some((Wrapped::Int(0), Wrapped::Int(max))), nulls);
        });
        assert_finds(&table, Kind::MetadataStats, "statistics of n exclude rows");
    }
}

#[test]
fn the_bounds_that_java_gives_a_column_with_nan_are_a_warning() {
    let mut table = TestTable::cow(9, &columns("id long, x double"));
    table.commit().base("", &file_id(1), json!([[1, "NaN"], [2, 5.0]])).complete();
    let table = table.with_metadata(&[COLUMN_STATS]);
    let key = keys::column_stats("x", "", &base_name(&table, 0));
    table.edit_metadata(COLUMN_STATS, |records| {
        let Some(Record::ColumnStats(stats)) = records.get_mut(&key) else { panic!() };
        stats.bounds = Some((Wrapped::Double(0.0), Wrapped::Double(0.0)));
    });
    assert_eq!(assert_finds(&table, Kind::NanStats, "statistics of x").errors(), 0);
}

#[test]
fn partition_statistics_that_exclude_a_logged_value_are_found() {
    let table = indexed();
    table.edit_metadata(PARTITION_STATS, |records| {
        let Some(Record::PartitionStats(stats)) = records.get_mut(&keys::partition_stats("n", "a")) else {
            panic!()
        };
        stats.bounds = Some((Wrapped::Int(10), Wrapped::Int(30)));
    });
    assert_finds(&table, Kind::MetadataStats, "partition a");
}

#[test]
fn a_record_index_that_does_not_lead_to_the_rows_is_found() {
    for (key, file, text) in [
        ("1", None, "lacks: 1, such as \"1\""),
        ("1", Some(2), "in another file group: 1"),
        ("77", Some(9), "which is not current: 1"),
    ] {
        let table = indexed();
        table.edit_metadata(RECORD_INDEX, |records| {
            let Record::Location(mut location) = records["1"].clone() else { panic!() };
            records.remove(key);
            records.extend(file.map(|file| {
                location.file_id = file_id(file);
                (key.to_owned(), Record::Location(location))
            }));
        });
        assert_finds(&table, Kind::MetadataRecordIndex, text);
    }
}

#[test]
fn a_damaged_or_missing_metadata_table_is_found() {
    let table = indexed();
    edit_file(&table, &format!("{FOLDER}/files/files-0000-0_0-0-0_00000000000000010.hfile"), |bytes| {
        bytes[40] ^= 1
    });
    assert_finds(&table, Kind::MetadataDamaged, "checksum");
    fs::remove_dir_all(table.file(FOLDER)).unwrap();
    assert_finds(&table, Kind::MetadataDamaged, "cannot open");
}

#[test]
fn a_table_of_a_version_that_is_only_read_is_audited() {
    let table = sound(6).with("hoodie.table.version", "5");
    let report = audit(&table);
    assert_eq!((report.findings, report.checked.rows), (Vec::new(), 4));
    let table = sound(6).with_metadata(&[COLUMN_STATS]).with("hoodie.table.version", "5");
    assert_finds(&table, Kind::NotChecked, "from table version 6 on");
}
