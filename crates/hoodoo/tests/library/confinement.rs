//! Whatever paths a table's files hold, nothing outside it changes. Past a limit, it is refused.

use hoodoo::cluster::Mode;
use hoodoo::{ErrorKind, Table, archive, clean, compact, rollback};
use hoodoo_format::instant::{Action, Instant};
use hoodoo_format::records::{
    CleanFile, CleanPlan, CompactionOperation, CompactionPlan, Record, RollbackPlan, RollbackRequest,
};
use hoodoo_testkit::{TestTable, json};

use crate::runs::{NO_WAIT, contents, edit_plan, mode, options, publish, run, schedule, small_files};
use crate::writes::{BY_CITY, KEY, input, try_write, vacancy};

const LATER: &str = "20260101000000000";
const LATER_STILL: &str = "20260101000001000";

/// Gives `act` a table and each spelling of a partition of the table beside it, with a file in that partition.
fn beside_a_victim(act: impl Fn(&TestTable, &str, &str)) {
    let victim = small_files(9);
    let name = victim.path().file_name().unwrap().to_str().unwrap();
    // To the table, it looks like a file of its pending instant, or one that is not current.
    let file = format!("{}_0-0-0_{LATER}.parquet", hoodoo_testkit::file_id(7));
    victim.write(&format!("a/{file}"), b"precious");
    let before = contents(&victim);
    for way in [format!("../{name}/a"), format!("a/../../{name}/a"), format!("{}/a", victim.location())] {
        let table = small_files(9);
        assert_eq!(table.path().parent(), victim.path().parent());
        let rows = table.rows();
        act(&table, &way, &file);
        assert!(contents(&victim) == before, "through {way}");
        assert_eq!(table.rows(), rows);
    }
}

fn clean_plan(table: &TestTable, partition: &str, path: String) {
    let files = vec![CleanFile { file_path: path, is_bootstrap_base_file: false }];
    let plan = CleanPlan {
        version: CleanPlan::VERSION,
        file_paths_to_be_deleted_per_partition: [(partition.to_owned(), files)].into(),
        partitions_to_be_deleted: vec![partition.to_owned()],
        ..CleanPlan::default()
    };
    publish(table, &Instant::requested(LATER_STILL, Action::Clean), &plan.to_avro().unwrap());
}

/// As if the plan had been lying there for long.
fn run_clean(table: &TestTable) -> hoodoo::Result<clean::Report> {
    clean::clean(&table.open(), &options(&[NO_WAIT, crate::runs::SHARED_LOCK]), &clean::Request::default())
}

#[test]
fn a_clean_plan_deletes_nothing_outside() {
    beside_a_victim(|table, way, file| {
        clean_plan(table, way, format!("{way}/{file}"));
        assert!(run_clean(table).unwrap_err().to_string().contains("is not a path inside"));
        clean_plan(table, "a", format!("{way}/{file}"));
        run_clean(table).unwrap();
    });
}

#[test]
fn a_clean_plan_deletes_nothing_of_the_metadata_table() {
    let (table, path) = (small_files(9), format!(".hoodie/metadata/files/files-0000-0_0-0-0_{LATER}.hfile"));
    table.write(&path, b"precious");
    clean_plan(&table, ".hoodie/metadata/files", path.clone());
    assert!(run_clean(&table).unwrap_err().to_string().contains("is not a partition"));
    assert!(table.file(&path).exists());
}

#[test]
fn clustering_and_compaction_plans_touch_nothing_outside() {
    beside_a_victim(|table, way, _| {
        edit_plan(table, &schedule(table, &[]), |plan| {
            plan.input_groups[0].slices.iter_mut().for_each(|slice| slice.partition_path = way.to_owned());
        });
        assert!(
            run(&table.open(), &[], &mode(Mode::Execute))
                .unwrap_err()
                .to_string()
                .contains("is not a path inside")
        );
        let _ = run(&table.open(), &[], &mode(Mode::Cancel));
    });
    beside_a_victim(|table, way, _| {
        let operation =
            CompactionOperation { partition_path: way.to_owned(), ..CompactionOperation::default() };
        let plan = CompactionPlan { operations: vec![operation], ..CompactionPlan::default() };
        publish(table, &Instant::requested(LATER, Action::Compaction), &plan.to_avro().unwrap());
        let _ = compact::compact(&table.open(), &options(&[NO_WAIT]), &compact::Request::default());
    });
}

/// Finishes a rollback whose plan and markers name `path`, the plan as a file of `partition`.
fn roll_back(table: &TestTable, partition: &str, path: String) -> hoodoo::Result<rollback::Report> {
    let pending = Instant::inflight(LATER, Action::Commit);
    publish(table, &Instant::requested(LATER, Action::Commit), b"");
    publish(table, &pending, b"");
    table.write(&format!(".hoodie/.temp/{LATER}/MARKERS.type"), b"TIMELINE_SERVER_BASED");
    table.write(&format!(".hoodie/.temp/{LATER}/MARKERS0"), format!("{path}.marker.CREATE\n").as_bytes());
    let request = RollbackRequest {
        partition_path: partition.to_owned(),
        files_to_be_deleted: vec![path],
        ..Default::default()
    };
    let plan = RollbackPlan { instant_to_rollback: (&pending).into(), requests: vec![request] };
    publish(table, &Instant::requested(LATER_STILL, Action::Rollback), &plan.to_avro().unwrap());

    let request = rollback::Request { target: rollback::Target::At(LATER.to_owned()), dry_run: false };
    rollback::rollback(&table.open(), &options(&[NO_WAIT, crate::runs::SHARED_LOCK]), &request)
}

#[test]
fn markers_and_rollback_plans_delete_nothing_outside() {
    beside_a_victim(|table, way, file| {
        let error = roll_back(table, way, format!("{way}/{file}")).unwrap_err();
        assert!(error.to_string().contains("is not a path inside"), "{error}");
    });
    beside_a_victim(|table, way, file| {
        roll_back(table, "a", format!("{way}/{file}")).unwrap();
        assert!(table.open().timeline().unwrap().pending().next().is_none());
    });
}

#[test]
fn partition_values_write_nothing_outside() {
    beside_a_victim(|_, way, _| {
        let error = try_write(&vacancy(), input(json!([[1, way, 1, "x"]])), &[KEY, BY_CITY]).unwrap_err();
        assert!(error.to_string().contains("cannot be a partition"), "{error}");
    });
}

#[test]
fn folders_named_in_the_properties_stay_inside() {
    let victim = small_files(9);
    let (before, name) = (contents(&victim), victim.path().file_name().unwrap().to_str().unwrap());
    let table = small_files(9).with("hoodie.timeline.history.path", &format!("../../../{name}/a"));
    let settings =
        options(&[("archive.min_commits", "1"), ("archive.max_commits", "2"), ("clean.retain_commits", "0")]);
    let outcome = archive::archive(&table.open(), &settings, &archive::Request::default());
    assert!(contents(&victim) == before, "{outcome:?}");
    let table = small_files(9).with("hoodie.timeline.path", &format!("../../{name}/.hoodie/timeline"));
    assert!(table.open().timeline().unwrap_err().to_string().contains("is not a path inside"));
}

#[test]
fn oversized_metadata_is_refused_unread() {
    let table = small_files(6);
    let sparse = std::fs::File::create(table.file(".hoodie/hoodie.properties")).unwrap();
    sparse.set_len((1 << 30) + 1).unwrap();
    let error = Table::open(table.location()).unwrap_err();
    assert!(error.kind() == ErrorKind::Failed && error.to_string().contains("at most 1 GiB"), "{error}");
}

#[test]
fn deeply_nested_metadata_is_refused() {
    let table = small_files(6);
    let schema = r#"{"type":"record","name":"r","fields":[{"name":"next","type":["null","r"]}]}"#;
    let (depth, sync) = (200_000, [7; 16]);
    let mut avro = b"Obj\x01\x02\x16avro.schema".to_vec();
    let long = |number: usize| {
        [0, 7, 14].map(|shift| (number << 1 >> shift) as u8 & 0x7f | u8::from(shift < 14) << 7)
    };
    avro.extend(
        [&long(schema.len()), schema.as_bytes(), &[0], &sync, &[2], &long(depth), &vec![2; depth], &sync]
            .concat(),
    );
    for content in [r#"{"a":"#.repeat(depth).into_bytes(), avro] {
        publish(&table, &Instant::completed(LATER, Action::ReplaceCommit, None), &content);
        let error = run(&table.open(), &[], &mode(Mode::Schedule)).unwrap_err().to_string();
        assert!(error.contains("is damaged") && error.contains("recursion"), "{error}");
    }
}
