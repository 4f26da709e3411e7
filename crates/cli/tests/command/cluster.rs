//! `hoodoo cluster` and `hoodoo timeline`, as a shell sees them.

use std::fs;
use std::process::{Command, Output, Stdio};

use hoodoo_testkit::{TestTable, columns, file_id, json};
use serde_json::Value;

pub fn small_files() -> TestTable {
    let mut table = TestTable::cow(9, &columns("id long, name string"));
    for id in 0..2 {
        table
            .commit()
            .base("a", &file_id(id), json!([[id, "a"]]))
            .base("b", &file_id(10 + id), json!([[10 + id, "b"]]))
            .complete();
    }
    table
}

/// `line` is split at spaces, and `@` in it stands for the table.
fn command(table: &TestTable, line: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_hoodoo"));
    command.args(line.split(' ').map(|word| word.replace('@', table.location())));
    command
}

pub fn text(table: &TestTable, line: &str) -> String {
    let Output { status, stdout, stderr } = command(table, line).output().unwrap();
    assert!(status.success(), "{line}: {}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

pub fn report(table: &TestTable, line: &str) -> Value {
    serde_json::from_str(&text(table, &format!("{line} --json"))).unwrap()
}

fn statuses(report: &Value) -> Vec<&str> {
    report["clusterings"].as_array().unwrap().iter().map(|plan| plan["status"].as_str().unwrap()).collect()
}

pub fn assert_fails(table: &TestTable, line: &str, code: i32, words: &str) {
    let Output { status, stdout, stderr } = command(table, line).output().unwrap();
    let stderr = String::from_utf8(stderr).unwrap();
    assert_eq!((status.code(), stdout.len()), (Some(code), 0), "{line}: {stderr}");
    assert!(stderr.contains(words), "{line}: {stderr}");
}

fn schedule_partition(table: &TestTable, partition: &str) -> Value {
    let line =
        format!("cluster @ --mode schedule -o clustering.plan.strategy.partition.selected={partition}");
    report(table, &line)["clusterings"][0]["instant"].clone()
}

#[test]
fn a_run_shows_before_and_after_and_then_has_nothing_to_do() {
    let table = small_files();
    assert!(text(&table, "cluster @ --dry-run").contains("Group 2 in b: 2 files"));
    let summary = text(&table, "cluster @");
    assert!(summary.contains("before  4 files") && summary.contains("after   2 files"), "{summary}");
    assert!(text(&table, "cluster @").starts_with("Nothing to do."));
    assert_eq!(text(&table, "cluster @ --dry-run").matches("no other file fits with it").count(), 2);
}

#[test]
fn json_and_the_timeline_agree_on_a_sorted_run() {
    let table = small_files();
    let run = report(&table, "cluster @ --sort-by id:desc --verify --threads 1 --memory 128MiB");
    assert_eq!(
        (&run["before"]["files"], &run["after"]["files"], &run["rows"]),
        (&json!(4), &json!(2), &json!(4))
    );
    assert_eq!(table.try_rows().unwrap(), ["1|a", "0|a", "11|b", "10|b"]);

    let last = &report(&table, "timeline @")[2];
    assert_eq!(
        (&last["time"], &last["written"]["bytes"]),
        (&run["clusterings"][0]["instant"], &run["after"]["bytes"])
    );
    let listing = text(&table, "timeline @");
    assert_eq!(
        Vec::from_iter(listing.lines().last().unwrap().split_whitespace().skip(2).take(3)),
        ["replacecommit", "completed", "CLUSTER"]
    );
}

#[test]
fn a_plan_can_be_scheduled_then_cancelled_or_executed() {
    let table = small_files();
    let (a, b) = (schedule_partition(&table, "a"), schedule_partition(&table, "b"));
    assert_eq!(
        statuses(&report(&table, &format!("cluster @ --mode cancel --instant {}", a.as_str().unwrap()))),
        ["cancelled"]
    );
    assert_eq!(report(&table, "cluster @ --mode execute")["clusterings"][0]["instant"], b);
    assert_eq!(statuses(&report(&table, "cluster @ --mode execute")), [""; 0]);
    assert_eq!(table.slices().len(), 3);
}

#[test]
fn flags_win_over_options_and_options_over_files() {
    let table = small_files();
    table.write(
        "job.properties",
        b"\xef\xbb\xbfhoodie.clustering.plan.strategy.sort.columns=name\r\nhoodie.clustering.inline=true\r\n",
    );
    let column = |more: &str| {
        report(&table, &format!("cluster @ --dry-run --props @/job.properties{more}"))["clusterings"][0]["order"]["columns"][0]["name"].clone()
    };
    assert_eq!(column(""), "name");
    assert_eq!(column(" -o clustering.plan.strategy.sort.columns=id"), "id");
    assert_eq!(column(" --sort-by name -o clustering.plan.strategy.sort.columns=id"), "name");
}

#[test]
fn each_kind_of_failure_has_its_exit_code() {
    let mut table = small_files();
    assert_fails(&table, "cluster @/a", 1, "not a Hudi table");
    assert_fails(&table, "cluster @/missing", 1, "cannot open");
    assert_fails(&table, "cluster @ --sort-by nmae", 2, "did you mean name?");
    assert_fails(&table, "cluster @ -o write.ignore.faild=true", 2, "did you mean write.ignore.failed?");
    assert_fails(&table, "cluster @ --memory lots", 2, "--memory");
    assert_fails(&table, "cluster @ --layout zorder", 2, "--sort-by");
    assert_fails(&table, "cluster @ --mode cancel --instant 1", 2, "no clustering plan");
    assert_fails(&table, "cluster @ --props @/missing", 2, "missing");
    assert_fails(&table, "cluster @ -o hoodie.precommit.validators=x", 4, "not supported");
    table.commit().leave_inflight();
    assert_fails(&table, "cluster @ -o hoodoo.busy.wait=0", 3, "hoodie.write.lock.provider=");
    assert_fails(&table, "cluster @ -o hoodoo.busy.wait=0 --json", 3, r#""kind":"conflict""#);
    assert_fails(&table.with("hoodie.table.version", "10"), "cluster @", 4, "version 10");
}

#[test]
fn a_closed_pipe_ends_the_command_quietly() {
    let table = small_files();
    for line in ["timeline @", "cluster @ --json"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = command(&table, line).stdout(writer).output().unwrap();
        assert_eq!((output.status.code(), output.stderr), (Some(0), Vec::new()));
    }
    assert_eq!(table.slices().len(), 2);
}

#[test]
fn flinks_job_executes_one_plan_and_schedules_only_if_told() {
    let table = small_files();
    assert_eq!(statuses(&report(&table, "cluster --path @")), [""; 0]);
    let (_, newest) = (schedule_partition(&table, "a"), schedule_partition(&table, "b"));
    assert_eq!(statuses(&report(&table, "cluster --path @ -sc")), [""; 0]);
    let run = report(&table, "cluster --path @ --seq LIFO --clustering-tasks -1");
    assert_eq!((statuses(&run), &run["clusterings"][0]["instant"]), (vec!["committed"], &newest));

    let table = small_files();
    let flags = "--small-file-limit 1 --sort-columns id --plan-partition-filter-mode RECENT_DAYS --target-partitions 1 --sort-memory 256";
    assert_eq!(
        statuses(&report(&table, &format!("cluster --path @ --schedule {flags}"))),
        ["scheduled", "committed"]
    );
    assert_eq!(Vec::from_iter(table.slices().iter().map(|slice| slice.partition.as_str())), ["a", "a", "b"]);
    assert_fails(&table, "cluster @ --small-file-limit 1", 2, "cannot be used with");
}

#[test]
fn sparks_job_has_its_own_modes_and_short_flags() {
    let table = small_files();
    let job =
        |flags: &str| report(&table, &format!("cluster -sp @ -tn test -pl 4 -sc --spark-memory 4g{flags}"));
    assert_eq!(statuses(&job("")), [""; 0]);
    let time = job(" -m schedule")["clusterings"][0]["instant"].as_str().unwrap().to_owned();
    assert_eq!(statuses(&job(&format!(" -m purge_pending_instant -it {time}"))), ["cancelled"]);
    assert_eq!(
        statuses(&job(
            " -m scheduleandexecute --hoodie-conf hoodie.clustering.plan.strategy.small.file.limit=1"
        )),
        [""; 0]
    );

    let time = job(" -sch")["clusterings"][0]["instant"].as_str().unwrap().to_owned();
    let inflight =
        fs::File::create(table.file(&format!(".hoodie/timeline/{time}.clustering.inflight"))).unwrap();
    inflight.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert_eq!(statuses(&job(" --mode scheduleAndExecute -rc -jt 60000")), ["committed"]);
}

#[test]
fn instant_times_follow_the_tables_zone() {
    let time_in = |table_zone, machine_zone| {
        let table = small_files().with("hoodie.table.timeline.timezone", table_zone);
        assert!(command(&table, "cluster @").env("TZ", machine_zone).output().unwrap().status.success());
        table.open().timeline().unwrap().latest_time().unwrap().to_owned()
    };
    let east = time_in("LOCAL", "EAST-9");
    let utc = time_in("UTC", "EAST-9");
    assert!(time_in("LOCAL", "WEST+9") < utc && utc < east);
}

/// Holds a run inflight, by a pending overwrite that its commit must wait for, and sends it `signal`.
fn signalled_before_its_commit(table: &TestTable, signal: &str) -> Output {
    let overwrite = table.file(".hoodie/timeline/20240202000000000.replacecommit.requested");
    // With a shared lock, the run pauses for the clock skew once it is inflight.
    let line = "cluster @ -o hoodie.write.lock.provider=FileSystemBasedLockProvider -o hoodie.time.generator.max_expected_clock_skew_ms=1000";
    let child = command(table, line).stderr(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let is_inflight = || {
        table
            .open()
            .timeline()
            .unwrap()
            .pending()
            .any(|entry| entry.instant.to_string().starts_with("inflight"))
    };
    let started = (0..3000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(5));
        is_inflight()
    });
    fs::write(&overwrite, "").unwrap();
    Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    fs::remove_file(overwrite).unwrap();
    assert!(started);
    output
}

#[test]
fn ctrl_c_rolls_the_run_back() {
    let table = small_files();
    let output = signalled_before_its_commit(&table, "INT");
    assert!(String::from_utf8(output.stderr).unwrap().contains("was rolled back"));
    assert_eq!((output.status.code(), table.open().timeline().unwrap().pending().count()), (Some(1), 0));
}

#[test]
fn c6_a_killed_process_is_recovered_without_any_wait() {
    let table = small_files();
    assert_eq!(signalled_before_its_commit(&table, "KILL").status.code(), None);
    let run = report(&table, "cluster @ -o hoodoo.busy.wait=0 -o hoodie.write.lock.wait_time_ms=0");
    assert_eq!((statuses(&run), table.slices().len()), (vec!["committed"], 2));
}
