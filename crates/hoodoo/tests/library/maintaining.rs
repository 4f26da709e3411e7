//! The service that maintains many tables.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use hoodoo::ErrorKind;
use hoodoo::maintain::{Charge, List, Report, Request, Service, maintain};
use hoodoo::options::keys;
use hoodoo_testkit::{TestTable, columns, file_id, json};

use crate::runs::{NO_WAIT, SORT, contents, options, pending, schedule, small_files, start_as_java};

const ONLY_CLUSTER: (&str, &str) = ("hoodoo.maintain.services", "cluster");

fn charges(locations: &[&str], settings: &[(&str, &str)]) -> Vec<Charge> {
    locations
        .iter()
        .map(|location| Charge { location: location.to_string(), options: options(settings) })
        .collect()
}

fn once(locations: &[&str], settings: &[(&str, &str)]) -> Report {
    maintain(charges(locations, settings), &options(settings), &Request { once: true, ..Request::default() })
        .unwrap()
}

/// Runs the service while `meanwhile` does, which gets a way to wait for a state of it.
fn beside(
    locations: &[&str],
    settings: &[(&str, &str)],
    meanwhile: impl FnOnce(&dyn Fn(&dyn Fn(&Report) -> bool)) + Send,
) -> Report {
    struct StopsOnDrop<'a>(&'a Request);
    impl Drop for StopsOnDrop<'_> {
        fn drop(&mut self) {
            self.0.stop.store(true, Ordering::SeqCst);
        }
    }
    let (request, settings) =
        (Request::default(), [&[("hoodoo.maintain.interval", "10ms")], settings].concat());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            let (_guard, started) = (StopsOnDrop(&request), Instant::now());
            meanwhile(&|is_reached| {
                while !Some(request.monitor.report())
                    .is_some_and(|it| !it.tables.is_empty() && is_reached(&it))
                {
                    assert!(started.elapsed() < Duration::from_secs(120), "{:?}", request.monitor.report());
                    std::thread::sleep(Duration::from_millis(5));
                }
            });
        });
        maintain(charges(locations, &settings), &options(&settings), &request).unwrap()
    })
}

fn runs(report: &Report, table: usize) -> [u64; 4] {
    Service::ALL.map(|service| report.tables[table].services.get(&service).map_or(0, |totals| totals.runs))
}

/// Files of one row each, all from one commit.
fn with_files(count: usize) -> TestTable {
    let mut table = TestTable::cow(9, &columns("id long"));
    (0..count).fold(table.commit(), |commit, id| commit.base("", &file_id(id), json!([[id]]))).complete();
    table
}

fn bytes(table: &TestTable) -> u64 {
    table.slices().iter().map(|slice| slice.bytes()).sum()
}

fn with_logs(version: u32, logs: usize) -> TestTable {
    let mut table = TestTable::mor(version, &columns("id long, n long"));
    table.commit().base("", &file_id(1), json!([[1, 0], [2, 0]])).complete();
    (0..logs).for_each(|n| drop(table.commit().log("", &file_id(1), json!([[1, n]])).complete()));
    table
}

#[test]
fn one_round_runs_every_service_on_every_table_and_the_next_writes_nothing() {
    let tables = [small_files(6), with_logs(9, 5)];
    let (locations, rows) =
        (tables.each_ref().map(TestTable::location), tables.each_ref().map(TestTable::rows));
    let eager = [
        ("clean.policy", "KEEP_LATEST_FILE_VERSIONS"),
        ("clean.retain_file_versions", "1"),
        ("archive.min_commits", "1"),
        ("archive.max_commits", "2"),
        ("compaction.delta_commits", "2"),
    ];
    let report = once(&locations, &eager);
    report.check().unwrap();
    assert_eq!(
        (runs(&report, 0), runs(&report, 1)[0], &runs(&report, 1)[2..]),
        ([0, 1, 1, 1], 1, &[1, 1][..])
    );
    assert_eq!(tables.each_ref().map(TestTable::rows), rows);

    let before = tables.each_ref().map(contents);
    let again = once(&locations, &eager);
    assert_eq!((runs(&again, 0), runs(&again, 1)), ([0; 4], [0; 4]));
    assert!(tables.each_ref().map(contents) == before);
}

#[test]
fn rewrites_wait_for_their_triggers_or_for_a_quiet_table() {
    let (mut files, logs) = (with_files(2), with_logs(8, 1));
    once(&[files.location()], &[]);
    files.commit().base("", &file_id(9), json!([[9]])).complete();
    for (table, service, expected) in [(&files, "cluster", [0, 1, 0, 0]), (&logs, "compact", [1, 0, 0, 0])] {
        let quiet_after = |time| {
            once(
                &[table.location()],
                &[("hoodoo.maintain.services", service), ("hoodoo.maintain.quiet.after", time)],
            )
        };
        assert_eq!(runs(&quiet_after("1h"), 0), [0; 4]);
        assert_eq!(runs(&quiet_after("0"), 0), expected);
    }
}

#[test]
fn under_a_budget_pending_plans_go_first_and_then_the_most_benefit() {
    let tables = [with_files(2), with_files(8), with_files(7)];
    schedule(&tables[2], &[]);
    let budget = bytes(&tables[1]).to_string();
    let (locations, mut order) = (tables.each_ref().map(TestTable::location), Vec::new());
    for _ in 0..3 {
        let report = once(&locations, &[ONLY_CLUSTER, ("hoodoo.maintain.budget", &budget)]);
        order.push(Vec::from_iter((0..3).filter(|&table| runs(&report, table)[1] > 0)));
        assert_eq!(report.tables[0].deferred_bytes > 0, order.len() < 3);
    }
    assert_eq!(order, [[2], [1], [0]]);
}

#[test]
fn a_job_that_is_larger_than_the_budget_is_done_in_parts() {
    let table = with_files(8);
    let budget = bytes(&table) / 2;
    let report = once(&[table.location()], &[ONLY_CLUSTER, ("hoodoo.maintain.budget", &budget.to_string())]);
    let read = report.tables[0].services[&Service::Cluster].bytes_read;
    assert!((1..=budget).contains(&read) && report.tables[0].deferred_bytes >= budget, "{report:?}");
}

#[test]
fn a_failing_table_or_service_does_not_stop_the_rest() {
    let (damaged, busy, sound) = (with_files(2), small_files(9), with_files(2));
    let slice = &damaged.slices()[0];
    damaged.write(slice.file_names().next().unwrap(), b"not parquet");
    start_as_java(&busy, &schedule(&busy, &[]));
    let missing = sound.file("missing").to_str().unwrap().to_owned();
    let report =
        once(&[busy.location(), &missing, damaged.location(), sound.location()], &[NO_WAIT, (SORT, "id")]);
    let failed = |table: usize| Vec::from_iter(report.tables[table].troubles.iter().map(|it| it.service));
    assert_eq!([failed(1), failed(2), failed(3)], [vec![None], vec![Some(Service::Cluster)], vec![]]);
    assert!(!report.tables[0].is_failing() && pending(&busy).len() == 1);
    assert_eq!((sound.slices().len(), report.check().unwrap_err().kind()), (1, ErrorKind::Failed));
    assert_eq!(
        Vec::from_iter(report.tables[1..].iter().map(|it| it.last_success.is_some())),
        [false, false, true]
    );
}

#[test]
fn it_backs_off_from_another_writer_and_carries_on_when_that_has_gone() {
    let mut table = with_files(2);
    table.commit().leave_inflight();
    let location = table.location().to_owned();
    let report = beside(&[&location], &[ONLY_CLUSTER, NO_WAIT], |wait_for| {
        wait_for(&|report| report.tables[0].troubles.first().is_some_and(|trouble| trouble.attempts >= 5));
        let timeline = table.open().timeline().unwrap();
        let time = &timeline.pending().next().unwrap().time;
        let folder = std::fs::read_dir(table.file(".hoodie/timeline")).unwrap().map(Result::unwrap);
        let files = folder.filter(|file| file.file_name().to_string_lossy().starts_with(time));
        files.for_each(|file| std::fs::remove_file(file.path()).unwrap());
        wait_for(&|report| runs(report, 0)[1] == 1);
    });
    let totals = &report.tables[0].services[&Service::Cluster];
    assert!(totals.conflicts >= 5 && report.check().is_ok() && table.slices().len() == 1, "{report:?}");
}

#[test]
fn a_stop_rolls_back_the_job_that_the_rate_holds_up() {
    let table = with_files(3);
    let report = beside(&[table.location()], &[("hoodoo.maintain.rate", "1")], |wait_for| {
        wait_for(&|_| !pending(&table).is_empty())
    });
    assert_eq!((report.check(), pending(&table), table.slices().len()), (Ok(()), vec![], 3));
}

#[test]
fn the_name_of_a_table_stays_one_label_in_the_metrics() {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().to_str().unwrap();
    let metrics = once(&[&format!("{root}/a\"}} 1\n\\b")], &[ONLY_CLUSTER]).metrics();
    assert!(
        metrics
            .contains(&format!("\nhoodoo_maintain_table_failing{{table=\"{root}/a\\\"}} 1\\n\\\\b\"}} 1\n")),
        "{metrics}"
    );
    assert!(metrics.lines().all(|line| line.starts_with("# ") || line.starts_with("hoodoo_maintain_")));
}

#[test]
fn a_file_lists_tables_with_their_own_options() {
    let folder = tempfile::tempdir().unwrap();
    let load = |text: &str| {
        let file = folder.path().join("tables.toml");
        std::fs::write(&file, text).unwrap();
        List::load(&file).and_then(|list| list.tables(&list.options()?))
    };
    let tables = load(
        "\u{FEFF}[options]\r\nclean.retain_commits = 7\r\n[[table]]\r\npath = 'a'\r\nsort_by = ['x', 'y']\r\n\
         [[table]]\r\npath = 's3://lake/b'\r\nservices = ['clean']\r\noptions = { 'clean.retain_commits' = '3' }\r\n",
    );
    let facts = |it: &Charge| {
        (it.location.clone(), it.options.get(&keys::SORT_COLUMNS), it.options.get(&keys::RETAIN_COMMITS))
    };
    let first = folder.path().join("a").to_str().unwrap().to_owned();
    assert_eq!(
        Vec::from_iter(tables.unwrap().iter().map(facts)),
        [(first, "x,y".into(), 7), ("s3://lake/b".into(), "".into(), 3)]
    );
    for (text, words) in [
        ("[[table]]\npath = 'a'\nsortby = 'x'", "line 3: unknown field `sortby`"),
        ("[options]\naws_secret_access_key = hush", "line 2"),
        ("[[table]]\npath = 'a'\noptions.clean.retain_comits = 1", "did you mean clean.retain_commits"),
        ("[[table]]\npath = 'a'\noptions.hoodoo.memory = '1g'", "same for all tables"),
    ] {
        let error = load(text).unwrap_err();
        assert!(
            error.kind() == ErrorKind::Usage
                && error.to_string().contains(words)
                && !error.to_string().contains("hush"),
            "{error}"
        );
    }
}
