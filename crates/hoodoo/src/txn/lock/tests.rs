//! `interop/test_locks.py` has ZooKeeper, DynamoDB and Java.

use std::sync::Arc;
use std::time::Duration;

use hoodoo_format::config::PROPERTIES_PATH;
use object_store::memory::InMemory;
use serde_json::{Value, json};

use super::*;
use crate::ambient::Clock;
use crate::error::ErrorKind;
use crate::options::Options;
use crate::storage::Storage;
use crate::table::Table;

const LEASE_FILE: &str = ".hoodie/.locks/table_lock.json";
const PROVIDER: &str = "hoodie.write.lock.provider";
const STORED: (&str, &str) = (PROVIDER, "org.apache.hudi.client.transaction.lock.StorageBasedLockProvider");

/// Moves only when it is slept on.
#[derive(Debug, Default)]
struct StillClock(std::sync::Mutex<chrono::DateTime<chrono::Utc>>);

impl Clock for StillClock {
    fn now(&self) -> chrono::DateTime<chrono::Utc> {
        *self.0.lock().unwrap()
    }

    fn sleep(&self, duration: Duration) {
        *self.0.lock().unwrap() += duration;
    }
}

fn table_in(storage: Storage) -> Table {
    let properties = "hoodie.table.name=t\nhoodie.table.type=COPY_ON_WRITE\nhoodie.table.version=6\n\
                      hoodie.timeline.layout.version=1\n";
    storage.put(PROPERTIES_PATH, properties).unwrap();
    Table::over(storage).unwrap().with_clock(Arc::new(StillClock::default()))
}

fn table() -> Table {
    table_in(Storage::over(Arc::new(InMemory::new()), "memory:/t"))
}

fn session(table: &Table, settings: &[(&str, &str)]) -> Result<Session> {
    let mut options = Options::default().with("hoodie.write.lock.wait_time_ms", "1s")?;
    settings.iter().try_for_each(|(key, value)| options.set(key, value))?;
    Session::new(table, &options, Arc::default())
}

fn lock(session: &Session) -> Result<Lock> {
    Lock::acquire(session, || Ok(()))
}

fn lease(table: &Table) -> Value {
    serde_json::from_slice(&table.storage().get(LEASE_FILE).unwrap()).unwrap()
}

#[test]
fn a_lease_keeps_others_out_until_it_is_released() {
    let table = table();
    let [first, second] = [(); 2].map(|()| session(&table, &[STORED]).unwrap());
    let held = lock(&first).unwrap();
    assert_eq!((&lease(&table)["expired"], &lease(&table)["validUntil"]), (&json!(false), &json!(300_000)));
    assert_eq!(lock(&second).unwrap_err().kind(), ErrorKind::Conflict);
    held.check().unwrap();
    drop(held);
    assert_eq!(lease(&table)["expired"], true);
    lock(&second).unwrap();
}

#[test]
fn javas_lease_is_respected_until_half_a_second_after_its_end() {
    let table = table();
    let javas = json!({ "expired": false, "validUntil": 1600, "owner": "java", "later": 1 });
    table.storage().put(LEASE_FILE, javas.to_string()).unwrap();
    let session = session(&table, &[STORED]).unwrap();
    for _ in 0..2 {
        assert_eq!(lock(&session).unwrap_err().kind(), ErrorKind::Conflict);
    }
    assert_eq!(lease(&table), javas);
    lock(&session).unwrap();
}

#[test]
fn a_writer_that_lost_its_lease_fails_the_check_and_frees_nothing() {
    let table = table();
    let [first, second] = [(); 2].map(|()| session(&table, &[STORED]).unwrap());
    let paused = lock(&first).unwrap();
    table.clock().sleep(Duration::from_secs(301));
    let held = lock(&second).unwrap();
    assert_eq!(paused.check().unwrap_err().kind(), ErrorKind::Conflict);
    drop(paused);
    held.check().unwrap();
}

#[test]
fn a_lease_that_nobody_else_has_had_is_renewed_by_the_check() {
    let table = table();
    let session = session(&table, &[STORED]).unwrap();
    let held = lock(&session).unwrap();
    table.clock().sleep(Duration::from_secs(1000));
    held.check().unwrap();
    assert_eq!(lease(&table)["validUntil"], 1_300_000);
}

#[test]
fn an_abandoned_lease_runs_out() {
    let table = table();
    let session = session(&table, &[STORED]).unwrap();
    lock(&session).unwrap().abandon();
    assert_eq!(lock(&session).unwrap_err().kind(), ErrorKind::Conflict);
    table.clock().sleep(Duration::from_secs(300));
    lock(&session).unwrap();
}

#[test]
fn the_file_lock_is_taken_at_both_usual_paths() {
    let table = table();
    let (storage, paths) = (table.storage(), [".hoodie/lock", ".hoodie/.aux/lock"]);
    let session = session(&table, &[(PROVIDER, "FileSystemBasedLockProvider")]).unwrap();
    let present = || paths.map(|path| storage.head(path).unwrap().is_some());
    for javas in paths {
        storage.put(javas, "").unwrap();
        assert_eq!(lock(&session).unwrap_err().kind(), ErrorKind::Conflict);
        assert_eq!(present(), paths.map(|path| path == javas));
        storage.delete(javas).unwrap();
    }
    let held = lock(&session).unwrap();
    assert_eq!(present(), [true; 2]);
    drop(held);
    assert_eq!(present(), [false; 2]);
}

#[test]
fn a_provider_that_cannot_be_shared_is_refused() {
    let folder = tempfile::tempdir().unwrap();
    let table = table_in(Storage::open(folder.path().to_str().unwrap()).unwrap());
    for (provider, kind) in [
        ("org.apache.hudi.hive.transaction.lock.HiveMetastoreBasedLockProvider", ErrorKind::Unsupported),
        ("com.example.FileSystemBasedLockProvider", ErrorKind::Unsupported),
        ("ZookeeperBasedImplicitBasePathLockProvider", ErrorKind::Unsupported),
        ("StorageBasedLockProvider", ErrorKind::Unsupported),
        ("ZookeeperBasedLockProvider", ErrorKind::Usage),
        ("DynamoDBBasedLockProvider", ErrorKind::Usage),
    ] {
        assert_eq!(session(&table, &[(PROVIDER, provider)]).unwrap_err().kind(), kind, "{provider}");
    }
}
