use TableType::{CopyOnWrite, MergeOnRead};

use super::*;
use crate::error::ErrorKind;

fn facts(table_type: TableType) -> Facts {
    let (index_reason, clients) = (String::new(), Vec::new());
    Facts {
        table_type,
        has_key: true,
        index: Kind::State,
        global_index: true,
        index_reason,
        threads: 3,
        clients,
    }
}

/// `settings` are `key=value` pairs separated by spaces.
fn resolved(facts: &Facts, settings: &str) -> Result<Pipeline> {
    let pairs = settings.split_whitespace().map(|pair| pair.split_once('=').unwrap());
    resolve(&pairs.fold(Options::default(), |options, (key, value)| options.with(key, value).unwrap()), facts)
}

#[test]
fn an_insert_appends_unless_it_fills_a_copy_on_write_tables_files() {
    let route = |table_type, settings| resolved(&facts(table_type), settings).unwrap().route;
    assert_eq!(route(CopyOnWrite, ""), Route::Upsert);
    assert_eq!(route(CopyOnWrite, "write.operation=insert"), Route::Append);
    assert_eq!(route(CopyOnWrite, "write.operation=insert write.insert.cluster=true"), Route::Upsert);
    assert_eq!(route(MergeOnRead, "write.operation=INSERT write.insert.cluster=true"), Route::Append);
    assert_eq!(route(MergeOnRead, "write.operation=bulk_insert"), Route::BulkInsert);
}

#[test]
fn buckets_route_every_row_and_consistent_hashing_refuses_overwrites() {
    let simple = Facts { index: Kind::Bucket, ..facts(MergeOnRead) };
    assert_eq!(resolved(&simple, "write.operation=insert").unwrap().index.as_deref(), Some("BUCKET"));
    let consistent = Facts { index: Kind::ConsistentBucket, ..simple };
    assert_eq!(
        resolved(&consistent, "write.operation=insert_overwrite").unwrap_err().kind(),
        ErrorKind::Unsupported
    );
    assert!(resolved(&consistent, "clustering.schedule.enabled=true").unwrap().services.clustering.schedule);
}

#[test]
fn without_a_key_rows_can_only_be_added() {
    let keyless = Facts { has_key: false, ..facts(CopyOnWrite) };
    assert_eq!(resolved(&keyless, "").unwrap().operation, Operation::Insert);
    assert_eq!(resolved(&keyless, "write.operation=upsert").unwrap_err().kind(), ErrorKind::Usage);
}

#[test]
fn task_counts_cascade() {
    let tasks = |settings| resolved(&facts(CopyOnWrite), settings).unwrap().tasks;
    assert_eq!(tasks(""), Tasks { write: 3, bucket_assign: 3, compaction: 3, clustering: 3, index_write: 3 });
    let expected = Tasks { write: 8, bucket_assign: 8, compaction: 2, clustering: 8, index_write: 8 };
    assert_eq!(tasks("write.tasks=8 compaction.tasks=2"), expected);
}

#[test]
fn services_follow_the_table_type_and_the_operation() {
    let services = |table_type, settings| resolved(&facts(table_type), settings).unwrap().services;
    let service = |schedule, execute| Service { schedule, execute };
    assert_eq!(services(MergeOnRead, "").compaction, service(true, Timing::Asynchronous));
    assert_eq!(
        services(MergeOnRead, "write.operation=insert").compaction,
        service(false, Timing::Asynchronous)
    );
    assert_eq!(
        services(MergeOnRead, "compaction.async.enabled=false").compaction,
        service(true, Timing::Never)
    );
    assert_eq!(
        services(MergeOnRead, "hoodie.compact.inline=true").compaction,
        service(true, Timing::Synchronous)
    );
    assert_eq!(services(CopyOnWrite, "hoodie.compact.inline=true").compaction, service(false, Timing::Never));

    assert_eq!(
        services(CopyOnWrite, "clustering.schedule.enabled=true").clustering,
        service(false, Timing::Never)
    );
    let both = "write.operation=insert clustering.schedule.enabled=true clustering.async.enabled=true";
    assert_eq!(services(CopyOnWrite, both).clustering, service(true, Timing::Asynchronous));
    assert_eq!(
        services(CopyOnWrite, "hoodie.clustering.inline=true").clustering,
        service(true, Timing::Synchronous)
    );
    assert_eq!(services(CopyOnWrite, "clean.async.enabled=false").clean, Timing::Synchronous);
    assert_eq!(services(MergeOnRead, "hoodie.table.services.enabled=false").clean, Timing::Never);
}

#[test]
fn only_one_of_several_writers_has_a_client_id() {
    let id = |clients: &[(&str, bool)], settings| {
        let clients = clients.iter().map(|&(id, alive)| KnownClient { id: id.to_owned(), alive }).collect();
        resolved(&Facts { clients, ..facts(CopyOnWrite) }, settings).unwrap().client_id
    };
    let several = "hoodie.write.concurrency.mode=optimistic_concurrency_control";
    assert_eq!(id(&[], ""), None);
    assert_eq!(id(&[], several).unwrap(), "");
    assert_eq!(id(&[("", true), ("1", true)], several).unwrap(), "2");
    assert_eq!(id(&[("", true), ("1", false), ("2", true)], several).unwrap(), "1");
}
