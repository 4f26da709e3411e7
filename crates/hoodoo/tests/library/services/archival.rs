//! What leaves the active timeline, and what the archive then holds.

use std::fs;

use apache_avro::Schema;
use apache_avro::reader::datum::GenericDatumReader;
use arrow::array::AsArray;
use hoodoo::ErrorKind;
use hoodoo::archive::Hold;
use hoodoo_format::instant::Instant;
use hoodoo_format::log::{AvroRecords, Entry, HeaderKey, Scanner};
use hoodoo_format::records::{HistoryName, Manifest};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::Value;

use super::*;
use crate::runs::{publish, run_all, small_files};

fn active_writes(table: &TestTable) -> Vec<String> {
    table.open().timeline().unwrap().completed_writes().map(|write| write.time.clone()).collect()
}

fn archive_file(table: &TestTable, name: &str) -> bytes::Bytes {
    fs::read(table.file(&table.open().config().archive_dir()).join(name)).unwrap().into()
}

fn live_history(table: &TestTable) -> Vec<String> {
    let number = archive_file(table, "_version_");
    let manifest = archive_file(table, &format!("manifest_{}", str::from_utf8(&number).unwrap()));
    let mut files = serde_json::from_slice::<Manifest>(&manifest).unwrap().files;
    files.sort();
    assert!(files.iter().all(|file| archive_file(table, &file.file_name).len() as u64 == file.file_len));
    files.into_iter().map(|file| file.file_name).collect()
}

/// The time, action, record and plan of each archived instant.
pub fn history_rows(table: &TestTable) -> Vec<(String, String, Vec<u8>, Vec<u8>)> {
    let open = |name: String| ParquetRecordBatchReaderBuilder::try_new(archive_file(table, &name)).unwrap();
    let mut rows = Vec::new();
    for batch in live_history(table).into_iter().flat_map(|name| open(name).build().unwrap()) {
        let batch = batch.unwrap();
        let text = |name, row| batch[name].as_string::<i32>().value(row).to_owned();
        let bytes = |name, row| batch[name].as_binary::<i32>().value(row).to_vec();
        let row =
            |row| (text("instantTime", row), text("action", row), bytes("metadata", row), bytes("plan", row));
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows
}

fn log_records(file: &bytes::Bytes) -> Vec<Value> {
    let part = |range: std::ops::Range<u64>| file.slice(range.start as usize..range.end as usize);
    let mut values = Vec::new();
    for entry in Scanner::new(file.len() as u64, |range| Ok::<_, hoodoo::Error>(part(range))) {
        let Entry::Block(block) = entry.unwrap() else { panic!("the archive is damaged") };
        let schema = Schema::parse_str(block.header.get(HeaderKey::Schema).unwrap()).unwrap();
        let (reader, content) = (GenericDatumReader::builder(&schema).build().unwrap(), part(block.content));
        let (preamble, mut rest) = content.split_at(AvroRecords::PREAMBLE_LEN);
        let mut records = AvroRecords::new(preamble).unwrap();
        while let Some(mut datum) = records.next(&mut rest).unwrap() {
            values.push(reader.read_value(&mut datum).unwrap().try_into().unwrap());
        }
    }
    values
}

/// A table on whose timeline a delta commit, a rollback, a compaction, a clustering and a clean are old.
fn with_every_action(version: u32) -> TestTable {
    let (mut table, id) = (mor(version), file_id(0));
    table.commit().base("a", &id, json!([[0, "a"]])).base("a", &file_id(1), json!([[1, "a"]])).complete();
    let failed = table.commit().log("a", &id, json!([[0, "lost"]])).leave_inflight();
    roll_back(&table.open(), Target::At(failed)).unwrap();
    table.compact("a", &id, json!([[0, "a"]]));
    clean(&table, ONE_VERSION);
    run_all(&table, &[]);
    idle(&mut table, 5);
    clean(&table, ONE_VERSION);
    table
}

#[test]
fn nothing_is_archived_up_to_the_upper_limit_and_then_down_to_the_lower() {
    for version in VERSIONS {
        let mut table = cow(version);
        let mut times = rewrite(&mut table, 50);
        let before = contents(&table);
        assert!(archive(&table, &[]).is_empty());
        assert_eq!(contents(&table), before);

        times.extend(idle(&mut table, 1));
        let (rows, before) = (table.rows(), contents(&table));
        let preview =
            archive::archive(&table.open(), &options(&[]), &archive::Request { dry_run: true }).unwrap();
        assert_eq!(contents(&table), before);
        assert_eq!(archive(&table, &[]), preview);
        assert_eq!((active_writes(&table), table.rows()), (times[11..].to_vec(), rows));
        assert_eq!(table.open().timeline().unwrap().entries().len(), 40);
    }
}

#[test]
fn version_6_archives_each_state_with_its_record() {
    let table = with_every_action(6);
    archive(&table, SHORT_TIMELINE);
    let records = log_records(&archive_file(&table, ".commits_.archive.1_1-0-1"));
    let record = |action: &str, state: &str| {
        records
            .iter()
            .find(|record| record["actionType"] == action && record["actionState"] == state)
            .unwrap()
    };
    assert_eq!(records.len(), 3 * 5);
    let stats = &record("deltacommit", "COMPLETED")["hoodieCommitMetadata"]["partitionToWriteStats"]["a"];
    assert_eq!(stats[1]["fileId"], file_id(1));
    assert_eq!(
        record("rollback", "COMPLETED")["hoodieRollbackMetadata"]["instantsRollback"][0]["action"],
        "deltacommit"
    );
    assert_eq!(
        record("compaction", "REQUESTED")["hoodieCompactionPlan"]["operations"][0]["fileId"],
        file_id(0)
    );
    assert_eq!(record("clean", "REQUESTED")["hoodieCleanerPlan"]["version"], 2);
    assert_eq!(record("clean", "COMPLETED")["hoodieCleanMetadata"]["totalFilesDeleted"], 3);
    assert_eq!(
        record("replacecommit", "REQUESTED")["hoodieRequestedReplaceMetadata"]["operationType"],
        "CLUSTER"
    );
    let replaced =
        &record("replacecommit", "COMPLETED")["hoodieReplaceCommitMetadata"]["partitionToReplaceFileIds"];
    assert_eq!(replaced["a"], json!([file_id(1), file_id(0)]));
    assert_eq!(table.rows(), ["0|a", "1|a"]);
}

#[test]
fn later_versions_archive_each_record_and_plan_verbatim() {
    let table = with_every_action(9);
    let timeline = table.open().timeline().unwrap();
    let content = |path: String| fs::read(table.file(&path)).unwrap();
    let expected = timeline.entries()[..5].iter().map(|entry| {
        let plan = content(timeline.path(&Instant::requested(&entry.time, entry.requested_as)));
        let plan = if entry.action == Action::Rollback { Vec::new() } else { plan };
        (entry.time.clone(), entry.action.to_string(), content(timeline.path(entry)), plan)
    });
    let expected: Vec<_> = expected.collect();
    archive(&table, SHORT_TIMELINE);
    assert_eq!(history_rows(&table), expected);
}

#[test]
fn ten_files_merge_into_the_next_level_and_every_completion_time_is_still_found() {
    let (mut table, mut completions) = (cow(8), Vec::new());
    idle(&mut table, 2);
    for _ in 0..23 {
        idle(&mut table, 2);
        completions.extend(archive(&table, SHORT_TIMELINE).archived);
    }
    let levels: Vec<_> =
        live_history(&table).iter().map(|name| HistoryName::parse(name).unwrap().level).collect();
    assert_eq!(levels, [1, 1, 0, 0, 0]);
    let stored = fs::read_dir(table.file(".hoodie/timeline/history")).unwrap().count();
    assert_eq!(stored, 5 + 3 + 1, "the live files, three manifests and the version");

    let timeline = table.open().timeline().unwrap();
    assert_eq!(completions.len(), 46);
    for instant in completions {
        assert_eq!(timeline.completion_time(&instant.time).unwrap(), instant.completion);
    }
}

#[test]
fn an_archived_slow_log_stays_in_the_slice_that_it_completed_in() {
    let (mut table, id) = (mor(9), file_id(0));
    table.commit().base("a", &id, json!([[0, "a"]])).complete();
    let slow = table.commit().log("a", &id, json!([[0, "slow"]])).leave_inflight();
    table.compact("a", &id, json!([[0, "a"]]));
    table.complete_late(&slow, "a");
    idle(&mut table, 5);
    assert_eq!(archive(&table, SHORT_TIMELINE).archived.len(), 3);
    assert_eq!((clean(&table, ONE_COMMIT).deleted.len(), table.rows()), (1, vec!["0|slow".to_owned()]));
}

#[test]
fn v1_a_replace_commit_stays_active_while_its_replaced_files_exist() {
    for version in VERSIONS {
        let mut table = small_files(version);
        let rows = table.rows();
        let clustering = run_all(&table, &[]).clusterings[0].instant.clone().unwrap();
        idle(&mut table, 50);
        assert_eq!(archive(&table, &[]).held_by, Some(Hold::ReplacedFiles(clustering.clone())));
        assert_eq!((&active_writes(&table)[0], &table.rows()), (&clustering, &rows));

        clean(&table, &[]);
        assert_eq!(archive(&table, &[]).active_writes, 40);
        assert_eq!(table.rows(), rows);
    }
}

#[test]
fn archival_stops_before_the_write_that_a_pending_one_reads() {
    for version in VERSIONS {
        let mut table = cow(version);
        let times = rewrite(&mut table, 3);
        let slow = table.commit().base("a", &file_id(1), json!([[1, "uncommitted"]])).leave_inflight();
        idle(&mut table, 5);
        assert_eq!(archive(&table, SHORT_TIMELINE).held_by, Some(Hold::Pending(slow)));
        assert_eq!((&active_writes(&table)[0], table.rows().len()), (&times[2], 1));
    }
}

#[test]
fn no_pending_file_of_an_archived_instant_stays_behind() {
    let mut table = mor(6);
    table.commit().base("a", &file_id(0), json!([[0, "a"]])).complete();
    let compaction = table.compact("a", &file_id(0), json!([[0, "a"]]));
    publish(&table, &Instant::inflight(compaction, Action::Commit), b"");
    idle(&mut table, 5);
    archive(&table, SHORT_TIMELINE);
    assert_eq!(table.open().timeline().unwrap().entries().len(), 5);
}

#[test]
fn archival_stops_at_the_first_savepoint() {
    let mut table = cow(9);
    let times = rewrite(&mut table, 8);
    save(&table.open(), Some(&times[2])).unwrap();
    assert_eq!(archive(&table, SHORT_TIMELINE).held_by, Some(Hold::Savepoint(times[2].clone())));
    assert_eq!(active_writes(&table), times[2..]);
}

#[test]
fn the_delta_commits_that_the_compaction_trigger_counts_stay() {
    let mut table = mor(9);
    let times = idle(&mut table, 8);
    assert_eq!(archive(&table, SHORT_TIMELINE).held_by, Some(Hold::CompactionTrigger(times[3].clone())));
    assert_eq!(active_writes(&table), times[3..]);

    let overwrites = [(); 4].map(|()| table.delete_partition("a"));
    archive(&table, SHORT_TIMELINE);
    assert_eq!(active_writes(&table), overwrites[2..]);
}

#[test]
fn the_limits_rise_above_the_clean_retention() {
    let mut table = cow(9);
    idle(&mut table, 26);
    let report = archive(&table, &[SHORT_TIMELINE, &[("clean.retain_commits", "5")]].concat());
    assert_eq!((report.active_writes, report.max_writes), (15, 25));
}

#[test]
fn nothing_is_archived_before_the_metadata_table_has_compacted() {
    let mut table = small_files(9);
    idle(&mut table, 3);
    let report = archive(&table.with_metadata(&["files"]), SHORT_TIMELINE);
    assert!(report.is_empty() && matches!(report.held_by, Some(Hold::MetadataTable(_))), "{report:?}");
}

#[test]
fn limits_that_cross_are_refused() {
    let crossed = [("archive.min_commits", "5"), ("archive.max_commits", "5")];
    assert_eq!(try_archive(&cow(9).open(), &crossed).unwrap_err().kind(), ErrorKind::Usage);
}
