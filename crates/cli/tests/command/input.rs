//! The input flags of `hoodoo write`.

use tempfile::TempDir;

use crate::write::{hoodoo, text};

#[test]
fn the_flags_settle_what_standard_input_leaves_open() {
    let folder = TempDir::new().unwrap();
    let rows = "Orders\nid:day:n:note\n1:01/02/2024:1.234:NA\n";
    let write = "write t - --key id --delimiter : --null NA --decimal-mark comma";

    let refused = hoodoo(&folder, write, rows);
    assert_eq!(refused.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&refused.stderr).contains("standard input, line 3, column day"));
    assert!(!folder.path().join("t").exists());

    assert!(hoodoo(&folder, &format!("{write} --date-order dmy --schema n:int"), rows).status.success());
    assert_eq!(text(&folder, "read t --format csv"), "id,day,n,note\n1,2024-02-01,1234,\n");
}

#[test]
fn a_bad_record_commits_nothing_unless_it_may_be_set_aside() {
    let folder = TempDir::new().unwrap();
    assert!(hoodoo(&folder, "write t - --key id", "id,n\n1,1\n").status.success());
    let rows = "id,n\n1,2\n2,x\n,3\n";

    assert_eq!(hoodoo(&folder, "write t -", rows).status.code(), Some(1));
    assert_eq!(text(&folder, "read t --format csv"), "id,n\n1,1\n");

    let written = hoodoo(&folder, "write t - -o write.ignore.failed=true --rejects bad.jsonl", rows);
    assert!(String::from_utf8_lossy(&written.stdout).contains("2 records rejected"));
    assert_eq!(text(&folder, "read t --format csv"), "id,n\n1,2\n");
    assert_eq!(std::fs::read_to_string(folder.path().join("bad.jsonl")).unwrap().lines().count(), 2);
}

#[test]
fn stored_rows_follow_an_added_and_a_promoted_column() {
    for table_type in ["cow", "mor"] {
        let folder = TempDir::new().unwrap();
        let create = format!("write t - --key id --table-type {table_type} --schema n:int");
        assert!(hoodoo(&folder, &create, "id,n\n1,1\n2,2\n").status.success());
        assert!(hoodoo(&folder, "write t - --schema n:double", "ID,N,größe\n2,2.5,x\n").status.success());
        assert_eq!(text(&folder, "read t --format csv"), "id,n,größe\n1,1.0,\n2,2.5,x\n");
        assert!(text(&folder, "verify t").contains("No problems found"));
    }
}
