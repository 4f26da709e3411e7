use object_store::memory::InMemory;

use super::*;
use crate::error::ErrorKind;

fn on_each_store(check: impl Fn(Storage)) {
    let folder = tempfile::tempdir().unwrap();
    check(Storage::open(folder.path().to_str().unwrap()).unwrap());
    check(Storage::over(Arc::new(InMemory::new()), "memory:/t").child("sub"));
}

#[test]
fn names_are_kept_as_spelled() {
    on_each_store(|storage| {
        storage.put("a%2Fb/é #1/x", "one").unwrap();
        assert_eq!(storage.list("").unwrap().folders, ["a%2Fb"]);
        assert_eq!(storage.list_deep("a%2Fb").unwrap(), ["é #1/x"]);
        assert_eq!(storage.get_range("a%2Fb/é #1/x", 1..3).unwrap(), "ne");
        assert!(storage.get_range("a%2Fb/é #1/x", 1..4).is_err());
    });
}

#[test]
fn create_never_replaces() {
    on_each_store(|storage| {
        for (name, content) in [("new/empty", ""), ("new/full", "first")] {
            assert!(storage.create(name, content).unwrap());
            assert!(!storage.create(name, "").unwrap());
            assert!(!storage.create(name, "second").unwrap());
            assert_eq!(storage.get(name).unwrap(), content);
        }
        storage.delete_dir("new").unwrap();
        assert!(storage.list("new").unwrap().files.is_empty());
        assert_eq!(storage.head("new/full").unwrap(), None);
    });
}

#[test]
fn an_upload_arrives_whole() {
    on_each_store(|storage| {
        let mut upload = storage.upload("p/file").unwrap();
        for byte in 0..3 {
            upload.write(&vec![byte; 5 << 20]).unwrap();
        }
        assert_eq!(upload.finish().unwrap(), 15 << 20);
        assert_eq!(storage.get_range("p/file", (10 << 20) - 1..(10 << 20) + 1).unwrap(), [1, 2][..]);
    });
}

#[test]
fn no_path_leads_out_of_the_table() {
    on_each_store(|storage| {
        for path in ["../x", "a/../../x", "/x"] {
            assert!(storage.create(path, "").is_err());
            assert!(storage.upload(path).is_err());
            assert!(storage.delete_dir(path).is_err());
        }
    });
}

#[test]
fn rewriting_a_file_removes_hadoops_stale_checksum() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(".x.crc"), "stale").unwrap();
    Storage::open(&format!("file://{}", folder.path().display())).unwrap().put("x", "new").unwrap();
    assert!(!folder.path().join(".x.crc").exists());
}

#[test]
fn other_file_systems_are_refused() {
    assert_eq!(Storage::open("hdfs://cluster/table").unwrap_err().kind(), ErrorKind::Unsupported);
}

#[test]
fn calls_made_outside_a_pool_keep_off_the_global_one() {
    let folder = tempfile::tempdir().unwrap();
    let storage = Storage::open(folder.path().to_str().unwrap()).unwrap();
    let workers = storage.each_in_pool(&[(); 8], |()| Ok(rayon::current_thread_index())).unwrap();
    assert_eq!(workers, [None; 8]);
}
