//! Damage to committed bytes stops a read; what a dead writer left behind does not.

use std::fs;
use std::path::PathBuf;

use hoodoo::ErrorKind;
use hoodoo_format::log::{BlockKind, Header, write_block};
use hoodoo_format::wrapped::Wrapped;
use hoodoo_testkit::{TestTable, columns, json};

fn updated_table(version: u32) -> TestTable {
    let mut table = TestTable::mor(version, &columns("id long, tags list<string>"));
    table.commit().base("p", "f", json!([[1, ["a"]], [2, null]])).complete();
    table.commit().log("p", "f", json!([[1, ["b"]]])).complete();
    table
}

/// The name and the path of the last file of the only slice.
fn last_file(table: &TestTable) -> (String, PathBuf) {
    let slice = &table.slices()[0];
    let name = slice.file_names().last().unwrap();
    (name.to_owned(), table.file(&slice.path(name)))
}

#[track_caller]
fn assert_fails_naming(table: &TestTable, name: &str) {
    let error = table.try_rows().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed, "{error}");
    assert!(error.to_string().contains(name), "{error}");
}

#[test]
fn a_committed_log_cut_anywhere_is_an_error() {
    for version in [6, 9] {
        let table = updated_table(version);
        let (name, path) = last_file(&table);
        let whole = fs::read(&path).unwrap();
        for len in [0, 3, 20, 100, whole.len() - 30, whole.len() - 1] {
            fs::write(&path, &whole[..len]).unwrap();
            assert_fails_naming(&table, &name);
        }
    }
}

#[test]
fn damage_from_an_archived_commit_is_an_error() {
    for version in [6, 9] {
        let mut table = updated_table(version);
        let (name, path) = last_file(&table);
        let newest = table.commit().complete();
        for file in fs::read_dir(table.file(&table.open().config().timeline_dir())).unwrap().flatten() {
            let name = file.file_name().into_string().unwrap();
            if name.starts_with('2') && name < newest {
                fs::remove_file(file.path()).unwrap();
            }
        }
        assert_eq!(table.rows(), ["1|[b]", "2|null"]);
        let whole = fs::read(&path).unwrap();
        fs::write(&path, &whole[..whole.len() - 1]).unwrap();
        assert_fails_naming(&table, &name);
        fs::write(&path, [b"#hudi#", &whole[6..]].concat()).unwrap();
        assert_fails_naming(&table, &name);
    }
}

#[test]
fn the_torn_tail_of_a_failed_append_is_passed_over() {
    let mut table = updated_table(6);
    let (_, path) = last_file(&table);
    let (committed, mut torn) = (fs::read(&path).unwrap(), Vec::new());
    let failed = table.commit().leave_inflight();
    write_block(&mut torn, BlockKind::AvroData, &Header::data(&failed, "{}"), &[7; 100]);
    for len in [3, 20, 40, torn.len() - 50, torn.len() - 1] {
        fs::write(&path, [&committed, &torn[..len]].concat()).unwrap();
        assert_eq!(table.rows(), ["1|[b]", "2|null"], "cut at {len}");
    }
}

#[test]
fn the_torn_file_of_a_retried_task_is_passed_over() {
    for version in [6, 9] {
        let table = updated_table(version);
        let (name, path) = last_file(&table);
        let whole = fs::read(path).unwrap();
        table.write(&format!("p/{}", name.replace("_0-1-0", "_0-0-9")), &whole[..whole.len() - 20]);
        assert_eq!(table.slices()[0].logs.len(), 2);
        assert_eq!(table.rows(), ["1|[b]", "2|null"]);
    }
}

#[test]
fn a_block_with_fewer_records_than_it_counts_is_an_error() {
    let mut table = updated_table(9);
    let commit = table.commit();
    let header = Header::data(commit.time(), &columns("id long"));
    commit.block("p", "f", BlockKind::AvroData, header, &[0, 0, 0, 3, 0, 0, 0, 2]).complete();
    assert_fails_naming(&table, &last_file(&table).0);
}

#[test]
fn a_kryo_delete_block_is_refused() {
    let mut table = updated_table(6);
    let commit = table.commit();
    let header = Header::data(commit.time(), "{}");
    commit.block("p", "f", BlockKind::Delete, header, &[0, 0, 0, 2, 0, 0, 0, 1, 0]).complete();
    assert_eq!(table.try_rows().unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn a_changed_byte_of_a_log_gives_rows_or_an_error_that_names_the_group() {
    let mut table = updated_table(9);
    let (_, data) = last_file(&table);
    table.commit().deletes("p", "f", &[("2", Wrapped::Long(5))]).complete();
    let (reader, slice) = (table.reader().unwrap(), table.slices().remove(0));
    let mut errors = 0;
    for path in [data, last_file(&table).1] {
        let whole = fs::read(&path).unwrap();
        for at in (0..60).chain(whole.len() - 100..whole.len()) {
            let mut changed = whole.clone();
            changed[at] ^= 0x85;
            fs::write(&path, changed).unwrap();
            let read = reader.read(&slice, &[5, 6], 1 << 20).and_then(Iterator::collect::<Result<Vec<_>, _>>);
            errors += usize::from(read.is_err_and(|error| {
                assert!(error.to_string().contains(table.location()), "{error}");
                true
            }));
        }
        fs::write(&path, whole).unwrap();
    }
    assert!(errors > 200, "only {errors} were noticed");
}

#[test]
fn a_base_file_with_fewer_rows_than_its_footer_says_is_an_error() {
    let mut table = TestTable::cow(9, &columns("id long"));
    table.commit().base("", "f", (0..50).map(|id| json!([id])).collect::<serde_json::Value>()).complete();
    let (name, path) = last_file(&table);
    let mut bytes = fs::read(&path).unwrap();
    // In Thrift: the next field, an i64, is 50; the next is a list, of one struct. That is the row groups.
    let count = bytes.windows(4).rposition(|window| window == [0x16, 100, 0x19, 0x1C]).unwrap();
    bytes[count + 1] = 102;
    fs::write(path, bytes).unwrap();
    assert_fails_naming(&table, &name);
    assert_fails_naming(&table, "50 rows, but its footer says 51");
}

#[test]
fn a_page_that_fails_its_checksum_is_an_error() {
    use hoodoo_pages::{Codec, Column, Encoder, FileSchema, FileWriter, Picks};

    let mut table = TestTable::cow(9, &columns("id long"));
    let stored = table.reader().unwrap().schema().file_schema().project(&[5]).unwrap();
    let schema = std::sync::Arc::new(FileSchema::new(stored.into()).unwrap());
    let mut column = Column::new(&schema.leaves()[0]);
    column.extend(b"12345678", 1).unwrap();
    let chunk = Encoder::new(Codec::Uncompressed.into()).encode(&column, &Picks::Range(0..1)).unwrap();
    let mut writer = FileWriter::new(schema.clone());
    let mut bytes = [writer.add_row_group(vec![chunk]).unwrap().concat(), writer.finish(&[])].concat();
    table.commit().base_bytes("", "f", &bytes, 1).complete();
    assert_eq!(table.rows(), [i64::from_le_bytes(*b"12345678").to_string()]);

    let value = bytes.windows(8).position(|window| window == b"12345678").unwrap();
    bytes[value] = b'0';
    let (name, path) = last_file(&table);
    fs::write(path, bytes).unwrap();
    assert_fails_naming(&table, &name);
    assert_fails_naming(&table, "checksum");
}
