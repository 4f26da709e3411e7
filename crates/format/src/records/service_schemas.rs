//! The Avro schemas of cleans, savepoints, restores and archived instants.

use std::collections::HashSet;

use serde_json::{Value, json};

use super::schemas::{
    self, array, defaulted, instant_info, map, optional, record, required, string, version,
};

pub(super) fn clean_plan() -> Value {
    let instant = ["timestamp", "action", "state"].map(|name| required(name, string()));
    let file = [optional("filePath", string()), optional("isBootstrapBaseFile", "boolean")];
    let fields = [
        optional("earliestInstantToRetain", record("HoodieActionInstant", instant)),
        defaulted("lastCompletedCommitTimestamp", string(), json!("")),
        required("policy", string()),
        optional("filesToBeDeletedPerPartition", map(array(string()))),
        version(),
        optional("filePathsToBeDeletedPerPartition", map(array(record("HoodieCleanFileInfo", file)))),
        optional("partitionsToBeDeleted", array(string())),
        optional("extraMetadata", map(string())),
    ];
    record("HoodieCleanerPlan", fields)
}

pub(super) fn clean_metadata() -> Value {
    let partition = [
        required("partitionPath", string()),
        required("policy", string()),
        required("deletePathPatterns", array(string())),
        required("successDeleteFiles", array(string())),
        required("failedDeleteFiles", array(string())),
        optional("isPartitionDeleted", "boolean"),
    ];
    let partitions = map(record("HoodieCleanPartitionMetadata", partition));
    let fields = [
        required("startCleanTime", string()),
        required("timeTakenInMillis", "long"),
        required("totalFilesDeleted", "int"),
        required("earliestCommitToRetain", string()),
        defaulted("lastCompletedCommitTimestamp", string(), json!("")),
        required("partitionMetadata", partitions.clone()),
        version(),
        optional("bootstrapPartitionMetadata", partitions),
        optional("extraMetadata", map(string())),
    ];
    each_defined_once(record("HoodieCleanMetadata", fields))
}

pub(super) fn savepoint() -> Value {
    let partition = [required("partitionPath", string()), required("savepointDataFile", array(string()))];
    let fields = [
        required("savepointedBy", string()),
        required("savepointedAt", "long"),
        required("comments", string()),
        required("partitionMetadata", map(record("HoodieSavepointPartitionMetadata", partition))),
        version(),
    ];
    record("HoodieSavepointMetadata", fields)
}

pub(super) fn restore_plan() -> Value {
    let fields = [
        defaulted("instantsToRollback", array(instant_info()), json!([])),
        defaulted("version", json!(["int", "null"]), json!(2)),
        optional("savepointToRestoreTimestamp", string()),
    ];
    record("HoodieRestorePlan", fields)
}

pub(super) fn restore_metadata() -> Value {
    let fields = [
        required("startRestoreTime", string()),
        required("timeTakenInMillis", "long"),
        required("instantsToRollback", array(string())),
        required("hoodieRestoreMetadata", map(array(json!(["null", schemas::rollback_metadata()])))),
        version(),
        defaulted("restoreInstantInfo", array(instant_info()), json!([])),
    ];
    each_defined_once(record("HoodieRestoreMetadata", fields))
}

/// Without the fields of instants that are never archived: Java gives them their default, null.
pub(super) fn archived_entry() -> Value {
    let fields = [
        optional("hoodieCommitMetadata", schemas::commit(false)),
        optional("hoodieCleanMetadata", clean_metadata()),
        optional("hoodieRollbackMetadata", schemas::rollback_metadata()),
        optional("commitTime", string()),
        optional("actionType", string()),
        version(),
        optional("hoodieCompactionPlan", schemas::compaction_plan()),
        optional("hoodieCleanerPlan", clean_plan()),
        optional("actionState", string()),
        optional("hoodieReplaceCommitMetadata", schemas::commit(true)),
        optional("hoodieRequestedReplaceMetadata", schemas::requested_replace()),
        optional("HoodieInflightReplaceMetadata", schemas::commit(false)),
        optional("stateTransitionTime", string()),
    ];
    each_defined_once(record("HoodieArchivedMetaEntry", fields))
}

/// The schema that Java's reader of `history/` takes from a Parquet file's footer.
pub fn history_schema() -> String {
    let fields = [
        optional("instantTime", string()),
        optional("completionTime", string()),
        optional("action", string()),
        optional("metadata", "bytes"),
        optional("plan", "bytes"),
        defaulted("version", json!("int"), json!(1)),
    ];
    record("HoodieLSMTimelineInstant", fields).to_string()
}

/// Avro wants a record's name in place of any second definition.
fn each_defined_once(mut schema: Value) -> Value {
    fn visit(node: &mut Value, defined: &mut HashSet<Value>) {
        if node["type"] == "record" && !defined.insert(node["name"].clone()) {
            *node = node["name"].take();
        }
        match node {
            Value::Object(entries) => entries.values_mut().for_each(|entry| visit(entry, defined)),
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, defined)),
            _ => {}
        }
    }
    visit(&mut schema, &mut HashSet::new());
    schema
}
