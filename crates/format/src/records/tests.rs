use std::fmt::Debug;

use super::*;
use crate::instant::{Action, Instant, Layout};

fn assert_round_trip<R: Record + PartialEq + Debug>(record: &R) {
    assert_eq!(&R::decode(&record.to_avro().unwrap()).unwrap(), record);
}

fn replace_commit() -> CommitMetadata {
    let stat = WriteStat::new_file_group("p", "new-0", "new-0_0-0-0_2.parquet", 10, 5_000_000_000);
    CommitMetadata {
        partition_to_write_stats: [("p".into(), vec![stat])].into(),
        extra_metadata: [(SCHEMA_KEY.into(), "{}".into())].into(),
        operation_type: Some(CLUSTER_OPERATION.into()),
        partition_to_replace_file_ids: Some([("p".into(), vec!["old-0".into()])].into()),
        ..CommitMetadata::default()
    }
}

#[test]
fn commits_round_trip_in_both_layouts() {
    let plain = CommitMetadata { partition_to_replace_file_ids: None, ..replace_commit() };
    for commit in [replace_commit(), plain] {
        for layout in [Layout::V1, Layout::V2] {
            assert_eq!(CommitMetadata::decode(&commit.encode(layout).unwrap()).unwrap(), commit);
        }
    }
}

#[test]
fn containers_name_javas_record_and_string_type() {
    let bytes = replace_commit().to_avro().unwrap();
    let text = String::from_utf8_lossy(&bytes);
    assert!(text.contains("HoodieReplaceCommitMetadata") && text.contains("avro.java.string"));
}

#[test]
fn plans_and_rollbacks_round_trip() {
    let slices =
        vec![SliceInfo { file_id: "a".into(), delta_file_paths: vec!["l".into()], ..SliceInfo::default() }];
    let metrics = [("TOTAL_IO_MB".into(), 2.0)].into();
    let group = ClusteringGroup { slices, metrics, num_output_file_groups: 2, ..ClusteringGroup::default() };
    assert_round_trip(&RequestedReplace::clustering(ClusteringPlan {
        input_groups: vec![group],
        ..Default::default()
    }));
    assert_round_trip(&CompactionPlan { operations: vec![CompactionOperation::default()], version: 2 });

    let plan = RollbackPlan {
        instant_to_rollback: (&Instant::inflight("1", Action::Clustering)).into(),
        requests: vec![RollbackRequest { files_to_be_deleted: vec!["/t/f".into()], ..Default::default() }],
    };
    assert_round_trip(&plan);
    assert_round_trip(&RollbackMetadata::of_plan("2", &plan));
}

#[test]
fn nulls_unknown_fields_and_empty_files_are_accepted() {
    let json = br#"{"partitionToWriteStats":{"":[{"path":null,"numWrites":3,"x":1}]},"operationType":null}"#;
    assert_eq!(CommitMetadata::decode(json).unwrap().write_stats().next().unwrap().num_writes, 3);
    assert_eq!(RequestedReplace::decode(b"").unwrap().into_plan(), None);
}

#[test]
fn a_truncated_container_is_an_error() {
    let bytes = replace_commit().to_avro().unwrap();
    for length in (1..bytes.len()).step_by(97) {
        assert!(CommitMetadata::decode(&bytes[..length]).is_err(), "{length}");
    }
}
