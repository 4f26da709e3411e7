//! Which rows a stream gives, from where, and in what order.

use std::time::Duration;

use hoodoo::ErrorKind;
use hoodoo::read::Query;
use hoodoo::stream::{Checkpoint, Event, Request, Start, Stream};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{TestTable, columns, file_id, json, row_texts};
use serde_json::Value;

use super::*;

fn cow(version: u32) -> TestTable {
    TestTable::cow(version, &columns("id long, name string"))
}

/// Commits a new file group with one row.
fn add(table: &mut TestTable, id: usize) -> String {
    table.commit().base("a", &file_id(id), json!([[id, "x"]])).complete()
}

fn rows(ids: impl IntoIterator<Item = usize>) -> Vec<String> {
    ids.into_iter().map(|id| format!("{id}|x")).collect()
}

#[test]
fn a_stream_starts_where_it_is_told_unless_it_has_a_position() {
    for version in [6, 9] {
        let mut table = TestTable::mor(version, &columns("id long, name string"));
        table.commit().base("a", &file_id(0), json!([[1, "old"], [2, "two"]])).complete();
        let second = table.commit().log("a", &file_id(0), json!([[1, "new"]])).complete();
        let at_second = Start::parse(&table.open(), &second).unwrap();
        let starts = [
            (Start::Snapshot, vec!["1|new", "2|two"]),
            (Start::Earliest, vec!["1|old", "2|two", "1|new"]),
            (at_second, vec!["1|new"]),
            (Start::Latest, vec![]),
        ];
        let mut readers = Vec::new();
        for (start, expected) in starts {
            let mut reader = Reader::new(from(start));
            assert_eq!(reader.rest(&table), expected);
            readers.push(reader);
        }
        add(&mut table, 3);
        for mut reader in readers {
            assert_eq!((reader.rest(&table), reader.rest(&table)), (rows([3]), rows([])));
        }
    }
}

#[test]
fn s5_a_slow_commit_behind_later_ones_is_delivered_once() {
    for (version, later) in [(6, 1), (9, 1), (6, 20), (9, 20)] {
        let mut table = cow(version);
        let mut reader = Reader::caught_up(&table, from(Start::Snapshot));
        let (slow, record) = table.commit().base("b", &file_id(99), json!([[99, "x"]])).pause();
        (0..later).for_each(|id| drop(add(&mut table, id)));
        assert_eq!(reader.rest(&table), rows(0..later));
        let mut late_starter = Reader::caught_up(&table, from(Start::Snapshot));
        table.finish(&slow, &record);
        for reader in [&mut reader, &mut late_starter] {
            assert_eq!((reader.rest(&table), reader.rest(&table)), (rows([99]), rows([])));
        }
    }
}

#[test]
fn commits_come_in_the_order_in_which_they_completed() {
    let mut table = cow(9);
    let (slow, record) = table.commit().base("b", &file_id(9), json!([[9, "x"]])).pause();
    add(&mut table, 1);
    table.finish(&slow, &record);
    add(&mut table, 2);
    assert_eq!(Reader::new(from(Start::Earliest)).rest(&table), rows([1, 9, 2]));
}

#[test]
fn a_restart_after_any_row_goes_on_with_the_next() {
    let some = |ids: std::ops::Range<u32>, name: &str| Value::from_iter(ids.map(|id| json!([id, name])));
    for version in [6, 9] {
        let mut table = TestTable::mor(version, &columns("id long, name string"));
        table
            .commit()
            .base("a", &file_id(0), some(0..3, "a"))
            .base("b", &file_id(1), some(3..5, "b"))
            .complete();
        let commit = table.commit().log("a", &file_id(0), json!([[2, "c"], [7, "c"], [0, "c"]]));
        commit.deletes("b", &file_id(1), &[("3", Wrapped::Null), ("4", Wrapped::Null)]).complete();
        let filter = Query { filter: Some("id <> 2".to_owned()), ..Query::default() };
        let filtered = Request { query: filter, ..with_changes(Start::Earliest) };
        for (request, count) in [(from(Start::Snapshot), 4), (from(Start::Earliest), 8), (filtered, 8)] {
            let whole = Reader::new(request.clone()).rest(&table);
            assert_eq!(whole.len(), count, "{whole:?}");
            let mut reader = Reader::new(request);
            assert_eq!(Vec::from_iter((0..=count).flat_map(|_| reader.take(&table, 1))), whole);
        }
    }
}

#[test]
fn a_restart_does_not_read_what_came_before() {
    let mut table = cow(9);
    let small_groups =
        parquet::file::properties::WriterProperties::builder().set_max_row_group_row_count(Some(2));
    let four = json!([[1, "x"], [2, "x"], [3, "x"], [4, "x"]]);
    let commit = table.commit().base("a", &file_id(0), json!([[0, "x"]]));
    commit.base_with("a", &file_id(1), four, small_groups.build(), None).complete();
    for start in [Start::Snapshot, Start::Earliest] {
        let mut reader =
            Reader::new(Request { query: Query { meta_columns: true, ..Query::default() }, ..from(start) });
        assert_eq!(reader.take(&table, 3).len(), 3);
        let paths = table
            .slices()
            .into_iter()
            .map(|slice| table.file(&slice.path(&slice.base.clone().unwrap().name)));
        let files: Vec<_> = paths.map(|path| (std::fs::read(&path).unwrap(), path)).collect();
        for (bytes, path) in &files {
            // The first page of the first row group.
            std::fs::write(path, [&bytes[..4], &[0xff; 16], &bytes[20..]].concat()).unwrap();
        }
        assert!(Reader::new(reader.request.clone()).try_rest(&table, &[]).is_err());
        assert_eq!(reader.rest(&table).len(), 2);
        files.iter().for_each(|(bytes, path)| std::fs::write(path, bytes).unwrap());
    }
}

#[test]
fn a_bounded_stream_ends_by_itself_and_resumes_like_any_other() {
    for version in [6, 9] {
        let mut table = cow(version);
        let times: Vec<_> = (0..4).map(|id| add(&mut table, id)).collect();
        for start in [Start::Snapshot, Start::Earliest] {
            let mut reader =
                Reader::new(Request { from: start, to: Some(times[2].clone()), ..Request::default() });
            assert_eq!((reader.take(&table, 1), reader.rest(&table)), (rows([0]), rows([1, 2])));
            assert_eq!(reader.rest(&table), rows([]));
            reader.request.to = Some("latest".to_owned());
            assert_eq!(reader.rest(&table), rows([3]));
        }
    }
}

#[test]
fn the_limits_hold_back_commits_and_splits_until_the_next_check() {
    let mut table = cow(9);
    table
        .commit()
        .base("a", &file_id(0), json!([[0, "x"]]))
        .base("a", &file_id(1), json!([[1, "x"]]))
        .complete();
    (2..5).for_each(|id| drop(add(&mut table, id)));
    for (limit, allowed) in [(("read.commits.limit", "2"), 3), (("read.splits.limit", "1"), 1)] {
        let seldom = options(&[limit, ("read.streaming.check-interval", "1h")]);
        let mut stream = Stream::open(&table.open(), &from(Start::Earliest), None, &seldom).unwrap();
        for id in 0..allowed {
            let Event::Rows(batch) = stream.poll(LONG_ENOUGH).unwrap() else { panic!("no rows") };
            assert_eq!(row_texts(&batch), rows([id]));
        }
        assert!(matches!(stream.poll(Duration::from_millis(50)).unwrap(), Event::Waiting));
        let mut reader = Reader { request: from(Start::Latest), position: Some(stream.position().to_json()) };
        assert_eq!(reader.try_rest(&table, &[limit]).unwrap(), rows(allowed..5));
    }
}

#[test]
fn a_slow_consumer_holds_the_monitor_back() {
    let mut table = cow(9);
    let times: Vec<_> = (0..12).map(|id| add(&mut table, id)).collect();
    let mut stream = Stream::open(&table.open(), &from(Start::Earliest), None, &options(&[])).unwrap();
    assert!(matches!(stream.poll(LONG_ENOUGH).unwrap(), Event::Rows(_)));
    // Had the stream read ahead to the last commit, it would have the old row.
    let name = table.slices().pop().unwrap().base.unwrap().name;
    assert!(name.contains(&times[11]));
    std::fs::copy(
        table.file(&format!("a/{}", table.slices()[10].base.as_ref().unwrap().name)),
        table.file(&format!("a/{name}")),
    )
    .unwrap();
    assert_eq!(drain(&mut stream).unwrap().last().unwrap(), "10|x");
}

#[test]
fn a_following_stream_is_idle_until_a_commit_comes_and_takes_up_a_new_column() {
    let mut table = cow(9);
    let mut stream = Stream::open(&table.open(), &Request::default(), None, &options(&[])).unwrap();
    assert!(matches!(stream.poll(Duration::ZERO).unwrap(), Event::Idle));
    let mut next = || match stream.poll(LONG_ENOUGH).unwrap() {
        Event::Rows(batch) => row_texts(&batch),
        other => panic!("{other:?}"),
    };
    add(&mut table, 1);
    assert_eq!(next(), ["1|x"]);
    table.evolve(&columns("id long, name string, age int"));
    table.commit().base("a", &file_id(2), json!([[2, "x", 7]])).complete();
    assert_eq!(next(), ["2|x|7"]);
    assert_eq!(stream.schema().fields().len(), 3);
}

#[test]
fn a_checkpoint_serves_one_run_and_one_table() {
    let (mut table, elsewhere) = (cow(9), cow(9));
    add(&mut table, 1);
    let path = elsewhere.file("state/position.json");
    let position = Stream::open(&table.open(), &from(Start::Latest), None, &options(&[])).unwrap().position();
    let mut checkpoint = Checkpoint::file(&path).unwrap();
    assert_eq!(checkpoint.load().unwrap(), None);
    checkpoint.save(&position).unwrap();
    assert_eq!(Checkpoint::file(&path).unwrap_err().kind(), ErrorKind::Conflict);
    drop(checkpoint);
    assert_eq!(Checkpoint::file(&path).unwrap().load().unwrap().as_ref(), Some(&position));

    let mut stray = Reader { request: from(Start::Latest), position: Some(position.to_json()) };
    assert_gap(stray.try_rest(&elsewhere, &[]), "another table's");
    std::fs::write(&path, "id,name\n").unwrap();
    assert!(Checkpoint::file(&path).unwrap_err().to_string().contains("is not a checkpoint"));
    for name in ["", "../up", "a/b", ".hidden"] {
        assert_eq!(
            Checkpoint::consumer(&table.open(), name, &options(&[])).unwrap_err().kind(),
            ErrorKind::Usage
        );
    }
}

#[test]
fn a_commit_that_java_has_created_but_not_yet_filled_is_waited_for() {
    let mut table = cow(6);
    add(&mut table, 0);
    let mut reader = Reader::new(from(Start::Earliest));
    assert_eq!(reader.rest(&table), rows([0]));

    let time = add(&mut table, 1);
    let file = table.file(&format!(".hoodie/{time}.commit"));
    let content = std::fs::read(&file).unwrap();
    std::fs::write(&file, "").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            std::thread::sleep(Duration::from_millis(300));
            std::fs::write(&file, content).unwrap();
        });
        assert_eq!(reader.rest(&table), rows([1]));
    });
}
