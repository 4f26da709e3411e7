//! The Avro schemas of Hudi's timeline records. Java resolves them by name, so every name is exact.

use serde_json::{Value, json};

pub(super) fn record(name: &str, fields: impl IntoIterator<Item = Value>) -> Value {
    let fields = Vec::from_iter(fields);
    json!({"type": "record", "name": name, "namespace": "org.apache.hudi.avro.model", "fields": fields})
}

pub(super) fn string() -> Value {
    json!({"type": "string", "avro.java.string": "String"})
}

pub(super) fn array(items: impl Into<Value>) -> Value {
    json!({"type": "array", "items": items.into()})
}

pub(super) fn map(values: impl Into<Value>) -> Value {
    json!({"type": "map", "values": values.into(), "avro.java.string": "String"})
}

pub(super) fn required(name: &str, schema: impl Into<Value>) -> Value {
    json!({"name": name, "type": schema.into()})
}

pub(super) fn defaulted(name: &str, schema: Value, default: Value) -> Value {
    json!({"name": name, "type": schema, "default": default})
}

pub(super) fn optional(name: &str, schema: impl Into<Value>) -> Value {
    defaulted(name, json!(["null", schema.into()]), Value::Null)
}

pub(super) fn version() -> Value {
    defaulted("version", json!(["int", "null"]), json!(1))
}

fn write_stat() -> Value {
    let long = |name| optional(name, "long");
    let text = |name| optional(name, string());
    let runtime =
        record("HoodieRuntimeStats", ["totalScanTime", "totalCreateTime", "totalUpsertTime"].map(long));
    let fields = [
        text("fileId"),
        text("path"),
        text("prevCommit"),
        long("numWrites"),
        long("numDeletes"),
        long("numUpdateWrites"),
        long("totalWriteBytes"),
        long("totalWriteErrors"),
        text("partitionPath"),
        long("totalLogRecords"),
        long("totalLogFiles"),
        long("totalUpdatedRecordsCompacted"),
        long("numInserts"),
        long("totalLogBlocks"),
        long("totalCorruptLogBlock"),
        long("totalRollbackBlocks"),
        long("fileSizeInBytes"),
        optional("logVersion", "int"),
        long("logOffset"),
        text("baseFile"),
        optional("logFiles", array(string())),
        optional("cdcStats", map("long")),
        text("prevBaseFile"),
        long("minEventTime"),
        long("maxEventTime"),
        optional("runtimeStats", runtime),
        long("totalLogFilesCompacted"),
        long("totalLogReadTimeMs"),
        long("totalLogSizeCompacted"),
        text("tempPath"),
        long("numUpdates"),
    ];
    record("HoodieWriteStat", fields)
}

pub(super) fn commit(replaces: bool) -> Value {
    let fields = [
        optional("partitionToWriteStats", map(array(write_stat()))),
        optional("compacted", "boolean"),
        optional("extraMetadata", map(string())),
        version(),
        optional("operationType", string()),
    ];
    if replaces {
        let replaced = optional("partitionToReplaceFileIds", map(array(string())));
        record("HoodieReplaceCommitMetadata", fields.into_iter().chain([replaced]))
    } else {
        record("HoodieCommitMetadata", fields)
    }
}

pub(super) fn requested_replace() -> Value {
    let slice = [
        optional("dataFilePath", string()),
        optional("deltaFilePaths", array(string())),
        required("fileId", json!(["null", string()])),
        optional("partitionPath", string()),
        optional("bootstrapFilePath", string()),
        version(),
    ];
    let group = [
        optional("slices", array(record("HoodieSliceInfo", slice))),
        optional("metrics", map("double")),
        defaulted("numOutputFileGroups", json!(["int", "null"]), json!(1)),
        optional("extraMetadata", map(string())),
        version(),
    ];
    let strategy =
        [optional("strategyClassName", string()), optional("strategyParams", map(string())), version()];
    let plan = [
        optional("inputGroups", array(record("HoodieClusteringGroup", group))),
        optional("strategy", record("HoodieClusteringStrategy", strategy)),
        optional("extraMetadata", map(string())),
        version(),
        optional("preserveHoodieMetadata", "boolean"),
        optional("missingSchedulePartitions", array(string())),
    ];
    let fields = [
        optional("operationType", string()),
        optional("clusteringPlan", record("HoodieClusteringPlan", plan)),
        optional("extraMetadata", map(string())),
        version(),
    ];
    record("HoodieRequestedReplaceMetadata", fields)
}

pub(super) fn compaction_plan() -> Value {
    let operation = [
        required("baseInstantTime", json!(["null", string()])),
        optional("deltaFilePaths", array(string())),
        optional("dataFilePath", string()),
        required("fileId", json!(["null", string()])),
        optional("partitionPath", string()),
        optional("metrics", map("double")),
        optional("bootstrapFilePath", string()),
    ];
    let fields = [
        optional("operations", array(record("HoodieCompactionOperation", operation))),
        optional("extraMetadata", map(string())),
        version(),
    ];
    record("HoodieCompactionPlan", fields)
}

pub(super) fn instant_info() -> Value {
    record("HoodieInstantInfo", [required("commitTime", string()), required("action", string())])
}

pub(super) fn rollback_plan() -> Value {
    let request = [
        required("partitionPath", string()),
        optional("fileId", string()),
        optional("latestBaseInstant", string()),
        defaulted("filesToBeDeleted", array(string()), json!([])),
        optional("logBlocksToBeDeleted", map("long")),
    ];
    let fields = [
        optional("instantToRollback", instant_info()),
        optional("RollbackRequests", array(record("HoodieRollbackRequest", request))),
        version(),
    ];
    record("HoodieRollbackPlan", fields)
}

pub(super) fn rollback_metadata() -> Value {
    let partition = [
        required("partitionPath", string()),
        required("successDeleteFiles", array(string())),
        required("failedDeleteFiles", array(string())),
        optional("rollbackLogFiles", map("long")),
        optional("logFilesFromFailedCommit", map("long")),
    ];
    let fields = [
        required("startRollbackTime", string()),
        required("timeTakenInMillis", "long"),
        required("totalFilesDeleted", "int"),
        required("commitsRollback", array(string())),
        required("partitionMetadata", map(record("HoodieRollbackPartitionMetadata", partition))),
        version(),
        defaulted("instantsRollback", array(instant_info()), json!([])),
    ];
    record("HoodieRollbackMetadata", fields)
}
