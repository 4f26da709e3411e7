//! What goes into a plan, and how it is stored.

use hoodoo::ErrorKind;
use hoodoo::cluster::{Mode, Reason, Request, Status};
use hoodoo_format::instant::{Action, Instant};
use hoodoo_format::records::{CompactionOperation, CompactionPlan, Record, SCHEMA_KEY};
use hoodoo_testkit::{TestTable, columns, file_id, json};

use crate::runs::*;

const JAVA_COLUMNS: &str = "hoodie.clustering.plan.strategy.sort.columns";

fn dry_run() -> Request {
    Request { dry_run: true, ..Request::default() }
}

fn bucket_table(version: u32) -> TestTable {
    let mut table = TestTable::mor(version, &columns("id long, name string"));
    let bucket = |number: u32| format!("{number:08}-5ca3-41b4-b03a-286589c0f12c-0");
    table
        .commit()
        .base("", &bucket(0), json!([[1, "a"], [3, "c"]]))
        .base("", &bucket(1), json!([[2, "b"]]))
        .complete();
    table.commit().log("", &bucket(0), json!([[1, "new"], [5, "e"]])).complete();
    table
}

fn file_ids(table: &TestTable) -> Vec<String> {
    table.slices().into_iter().map(|slice| slice.file_id).collect()
}

#[test]
fn small_files_merge_in_commit_order_and_a_second_run_writes_nothing() {
    for version in [6, 8, 9] {
        let table = small_files(version);
        let (before, schema) =
            (table.rows_with_meta(), last_commit(&table).extra_metadata[SCHEMA_KEY].clone());
        let report = run_all(&table, &[]);
        assert_eq!((report.before.files, report.after.files, report.rows), (6, 2, 6));
        assert_eq!(table.rows_with_meta(), before);
        assert_eq!(table.try_rows().unwrap(), ["0|a", "1|a", "2|a", "10|b", "11|b", "12|b"]);
        let commit = last_commit(&table);
        assert_eq!((commit.operation_type.as_deref(), commit.replaced().count()), (Some("CLUSTER"), 6));
        assert_eq!(commit.extra_metadata[SCHEMA_KEY], schema);
        assert_tidy(&table);

        let written = contents(&table);
        assert_eq!(run_all(&table, &[]).clusterings, []);
        assert_eq!(contents(&table), written);
    }
}

#[test]
fn l3_a_sorted_run_is_repeated_only_for_another_order_or_new_rows() {
    let mut table = small_files(9);
    let rewritten = |table: &TestTable, order| run_all(table, &[(SORT, order)]).after.files;
    assert_eq!(rewritten(&table, "id"), 2);
    assert_eq!(rewritten(&table, "id"), 0);
    assert_eq!(rewritten(&table, "id:desc"), 2);
    table.commit().base("a", &file_id(7), json!([[7, "a"]])).complete();
    assert_eq!(rewritten(&table, "id:desc"), 1);
    assert_eq!(table.try_rows().unwrap()[..4], ["7|a", "2|a", "1|a", "0|a"]);
}

#[test]
fn l1_a_dry_run_gives_the_reason_for_each_file_and_writes_nothing() {
    let mut table = small_files(9);
    let time = schedule(&table, &[("clustering.plan.strategy.partition.selected", "a")]);
    let long_name: String = (0..4000).map(|number| format!("{:x}", number * 7919 % 65521)).collect();
    table
        .commit()
        .base("c", &file_id(20), json!([[20, "c"]]))
        .base("d", &file_id(21), json!([[21, long_name]]))
        .complete();
    let before = contents(&table);
    let settings = [
        ("clustering.plan.strategy.partition.regex.pattern", "[^b]"),
        ("clustering.plan.strategy.small.file.limit", "8KiB"),
    ];

    let report = run(&table.open(), &settings, &dry_run()).unwrap();
    let mut reasons: Vec<_> =
        report.left_out.iter().map(|file| (&file.path[..1], file.reason.clone())).collect();
    assert_eq!(reasons.len(), table.slices().len());
    reasons.dedup();
    let expected = [
        ("a", Reason::InPendingPlan(time.clone())),
        ("b", Reason::PartitionNotSelected),
        ("c", Reason::NothingToMerge),
        ("d", Reason::NotSmall),
    ];
    assert_eq!(reasons, expected);
    assert_eq!(
        (report.clusterings[0].instant.clone(), report.clusterings[0].status),
        (Some(time), Status::Planned)
    );
    assert_eq!(contents(&table), before);
}

#[test]
fn file_groups_in_a_pending_compaction_are_left_out() {
    let table = fill(TestTable::mor(9, &columns("id long, name string")));
    let operation =
        CompactionOperation { partition_path: "a".into(), file_id: file_id(0), ..Default::default() };
    let plan = CompactionPlan { operations: vec![operation], version: 2 };
    publish(&table, &Instant::requested("20240202000000000", Action::Compaction), &plan.to_avro().unwrap());
    assert_eq!(run_all(&table, &[]).before.files, 5);
    assert!(file_ids(&table).contains(&file_id(0)));
}

#[test]
fn a_stored_plan_has_sort_columns_that_spark_can_use_and_keeps_its_own_order() {
    let table = small_files(6);
    let time =
        schedule(&table, &[(SORT, "name,id:desc"), ("clustering.plan.strategy.partition.selected", "b")]);
    assert_eq!(pending(&table), [format!("requested replacecommit {time}")]);
    let plan = stored_plan(&table, &time);
    assert_eq!(plan.strategy.as_ref().unwrap().strategy_params[JAVA_COLUMNS], "name,id");
    assert_eq!(plan.missing_schedule_partitions.as_deref().unwrap(), ["a"]);
    assert!(plan.slices().all(|slice| slice.data_file_path.starts_with("file:/")));

    run(&table.open(), &[(SORT, "id")], &mode(Mode::Execute)).unwrap();
    assert_eq!(table.try_rows().unwrap()[3..], ["12|b", "11|b", "10|b"]);
}

#[test]
fn a_plan_in_flinks_form_from_before_a_copy_runs_on_this_tables_files() {
    let table = small_files(8);
    let time = schedule(&table, &[]);
    edit_plan(&table, &time, |plan| {
        plan.strategy.as_mut().unwrap().strategy_class_name =
            "org.apache.hudi.client.clustering.run.strategy.JavaSortAndSizeExecutionStrategy".into();
        for slice in plan.input_groups.iter_mut().flat_map(|group| &mut group.slices) {
            slice.data_file_path =
                format!("file:/no/such/table/{}", slice.data_file_path.rsplit('/').next().unwrap());
        }
    });
    run(&table.open(), &[(SORT, "id:desc")], &mode(Mode::Execute)).unwrap();
    assert_eq!(table.try_rows().unwrap(), ["2|a", "1|a", "0|a", "12|b", "11|b", "10|b"]);
}

#[test]
fn a_plan_that_names_a_file_twice_rewrites_it_once() {
    let table = small_files(9);
    let (before, time) = (table.rows(), schedule(&table, &[]));
    edit_plan(&table, &time, |plan| plan.input_groups.push(plan.input_groups[0].clone()));
    let statuses: Vec<_> =
        run_all(&table, &[]).clusterings.iter().map(|clustering| clustering.status).collect();
    assert_eq!(statuses, [Status::Committed]);
    assert_eq!(table.rows(), before);
}

#[test]
fn wrong_options_and_old_versions_are_refused_before_a_byte_is_written() {
    let refusal = |table: &TestTable, settings: &[(&str, &str)]| {
        let before = contents(table);
        let error = run(&table.open(), settings, &Request::default()).unwrap_err();
        assert_eq!(contents(table), before);
        error.kind()
    };
    let table = small_files(6);
    schedule(&table, &[]);
    assert_eq!(refusal(&table, &[(SORT, "nmae")]), ErrorKind::Usage);
    assert_eq!(refusal(&table, &[("clustering.plan.strategy.target.file.max.bytes", "0")]), ErrorKind::Usage);
    assert_eq!(
        refusal(&table, &[("clustering.plan.strategy.partition.regex.pattern", "(")]),
        ErrorKind::Usage
    );
    assert_eq!(
        refusal(&table, &[("hoodie.write.lock.provider", "HiveMetastoreBasedLockProvider")]),
        ErrorKind::Unsupported
    );
    assert_eq!(refusal(&table.with("hoodie.table.version", "5"), &[]), ErrorKind::Unsupported);
}

#[test]
fn v8_buckets_are_never_merged_and_are_sorted_under_their_own_file_ids() {
    for version in [6, 9] {
        let mut table = bucket_table(version);
        let buckets = file_ids(&table);
        assert_eq!(run_all(&table, &[]).clusterings, []);
        run_all(&table, &[(SORT, "id:desc"), ("clustering.plan.strategy.target.file.max.bytes", "1")]);
        assert_eq!(file_ids(&table), buckets);
        assert_eq!(table.try_rows().unwrap(), ["5|e", "3|c", "1|new", "2|b"]);
        assert_eq!(last_commit(&table).replaced().count(), 0);

        table.commit().base("", &buckets[1], json!([[2, "later"]])).complete();
        assert_eq!(table.rows(), ["1|new", "2|later", "3|c", "5|e"]);
    }
}

#[test]
fn a_bucket_plan_lacks_the_strategy_that_java_would_need_to_run_it() {
    let table = bucket_table(9);
    let (buckets, time) = (file_ids(&table), schedule(&table, &[(SORT, "id:desc")]));
    assert_eq!(stored_plan(&table, &time).strategy, None);
    run(&table.open(), &[], &mode(Mode::Execute)).unwrap();
    assert_eq!((file_ids(&table), &table.try_rows().unwrap()[0][..]), (buckets, "5|e"));
}

#[test]
fn another_engines_plan_that_would_merge_buckets_is_refused() {
    let table = bucket_table(9);
    let time = schedule(&table, &[(SORT, "id")]);
    edit_plan(&table, &time, |plan| {
        let second = plan.input_groups.remove(1);
        plan.input_groups[0].slices.extend(second.slices);
        plan.strategy = Some(Default::default());
    });
    assert_eq!(run(&table.open(), &[], &mode(Mode::Execute)).unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn file_ids_that_start_with_digits_by_chance_do_not_make_a_bucket_table() {
    let mut table = TestTable::cow(9, &columns("id long"));
    let id = |start: &str, number| format!("{start}-5ca3-41b4-b03a-286589c0f12c-{number}");
    let commit =
        table.commit().base("", &id("73510294", 0), json!([[0]])).base("", &id("73510294", 1), json!([[1]]));
    commit.base("", &id("00000007", 0), json!([[2]])).complete();
    assert_eq!(run_all(&table, &[("hoodie.index.type", "BUCKET")]).after.files, 0);
    assert_eq!(run_all(&table, &[]).after.files, 1);
}

#[test]
fn a_table_with_damaged_hashing_metadata_is_not_touched() {
    let table = small_files(9);
    table.write(".hoodie/.bucket_index/consistent_hashing_metadata/a/00000000000000.hashing_meta", b"{}");
    let before = contents(&table);
    let error = run(&table.open(), &[(SORT, "id")], &mode(Mode::ScheduleAndExecute)).unwrap_err();
    assert!(error.to_string().contains("hashing_meta is damaged"), "{error}");
    assert_eq!(contents(&table), before);
}
