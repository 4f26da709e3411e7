//! `hoodoo clean`, `archive`, `rollback`, `savepoint` and `restore`, as a shell sees them.

use hoodoo_testkit::{file_id, json};

use crate::cluster::{assert_fails, report, small_files, text};

#[test]
fn clean_lists_what_it_deletes_and_archive_says_what_holds_it() {
    let mut table = small_files();
    text(&table, "cluster @");
    (0..2).for_each(|_| drop(table.commit().complete()));
    let held = text(&table, "archive @ --min-commits 1 --max-commits 2");
    assert!(held.starts_with("Archived 2 instants") && held.contains("have not been cleaned"), "{held}");

    assert_eq!(text(&table, "clean @"), "Nothing to clean, keeping 30 commits.\n");
    let preview = text(&table, "clean @ --retain-versions 1 --dry-run");
    assert!(preview.starts_with("Would delete 4 files") && preview.contains(&file_id(11)), "{preview}");
    let cleaned = report(&table, "clean @ --retain-commits 1");
    assert_eq!((cleaned["deleted"].as_array().unwrap().len(), &cleaned["dry_run"]), (4, &json!(false)));
    assert_eq!(report(&table, "archive @ --min-commits 1 --max-commits 2")["active_writes"], 1);

    assert_fails(&table, "clean @ --retain-commits 0", 2, "at least 1");
    assert_fails(&table, "clean @ --retain-commits 1 --retain-hours 1", 2, "cannot be used with");
    assert_fails(&table, "clean @ -o hoodie.clean.partition.filter.selected=a", 4, "whole table");
}

#[test]
fn a_savepoint_is_made_listed_restored_and_deleted() {
    let mut table = small_files();
    let rows = table.rows();
    assert_eq!(text(&table, "savepoint @ --list"), "The table has no savepoints.\n");
    assert_fails(&table, "restore @", 2, "no savepoint");
    let saved = report(&table, "savepoint @ --comment before")["instant"].as_str().unwrap().to_owned();
    assert!(text(&table, "savepoint @ --list").contains("before"));

    let later = table.commit().base("a", &file_id(5), json!([[5, "late"]])).complete();
    assert!(
        text(&table, "restore @ --dry-run")
            .contains(&format!("Would roll back the completed commit {later}"))
    );
    assert!(text(&table, "restore @").ends_with(&format!("Restored the table to {saved}.\n")));
    assert_eq!(table.rows(), rows);

    text(&table, &format!("savepoint @ --delete {saved} --dry-run"));
    text(&table, &format!("savepoint @ --delete {saved}"));
    assert_eq!(report(&table, "savepoint @ --list"), json!([]));
}

#[test]
fn rollback_says_how_to_name_a_write_that_it_leaves_alone() {
    let mut table = small_files();
    let time = table.commit().base("a", &file_id(5), json!([[5, "failed"]])).leave_inflight();
    assert!(text(&table, "rollback @").contains(&format!("hoodoo rollback --instant {time}")));
    assert_fails(&table, "rollback @ --latest", 3, "roll it back first");
    assert!(text(&table, &format!("rollback @ --instant {time}")).contains(&file_id(5)));
    assert_eq!(report(&table, "rollback @ --latest")["undone"][0]["instant"]["state"], "completed");
    assert_eq!(table.rows(), ["0|a", "10|b"]);
}

#[test]
fn flinks_job_cleans_unless_told_not_to_and_sparks_only_if_told_to() {
    let flink = "--path @ --schedule --clean-policy KEEP_LATEST_FILE_VERSIONS --clean-retain-file-versions 1 --archive-min-commits 20";
    let spark = "-sp @ -m scheduleAndExecute --hoodie-conf hoodie.cleaner.policy=KEEP_LATEST_FILE_VERSIONS";
    let cases = [
        (flink, "", 4),
        (flink, " --clean-async-enabled", 0),
        (spark, "", 0),
        (spark, " --skip-clean false", 4),
    ];
    for (job, flag, deleted) in cases {
        let run = report(&small_files(), &format!("cluster {job}{flag}"));
        assert_eq!(run["clean"]["deleted"].as_array().map_or(0, Vec::len), deleted, "{job}{flag}");
    }
}
