//! Every option, declared once. `docs/options.md` is generated from this file.

use std::marker::PhantomData;
use std::time::Duration;

use super::kind::Kind::{Choice, Count, Flag, Text};
use super::kind::{BYTES, Kind, MEBIBYTES, MILLISECONDS, MINUTES, SECONDS};

/// An option whose value is a `T`.
#[derive(Debug)]
pub struct Key<T>(pub(super) Spec, PhantomData<T>);

impl<T> Key<T> {
    /// The option's first name.
    pub const fn name(&self) -> &'static str {
        self.0.names[0].0
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Spec {
    /// Each spelling has its own unit. The default is in the first one's.
    pub(super) names: &'static [(&'static str, Kind)],
    pub(super) default: Option<&'static str>,
    pub(super) help: &'static str,
}

macro_rules! options {
    ($($title:literal { $(
        $(#[doc = $help:literal])+
        $name:ident: $type:ty $(= $default:literal)?, $names:expr;
    )+ })+) => {
        $($(
            $(#[doc = $help])+
            pub const $name: Key<$type> = Key(
                Spec { names: &$names, default: [$(Some($default),)? None][0], help: concat!($($help),+) },
                PhantomData,
            );
        )+)+
        pub(super) const SECTIONS: &[(&str, &[Spec])] = &[$(($title, &[$($name.0),+])),+];
    };
}

/// Flink's key, and Spark's, which is the same behind `hoodie.`.
macro_rules! both {
    ($key:literal, $kind:expr) => {
        both!($key, $kind, $kind)
    };
    ($key:literal, $flink:expr, $spark:expr) => {
        [($key, $flink), (concat!("hoodie.", $key), $spark)]
    };
}

/// A setting of the timestamp key generator, under its name and its older one.
macro_rules! timebased {
    ($key:literal, $kind:expr $(, $flink:literal)?) => {[
        (concat!("hoodie.keygen.timebased.", $key), $kind),
        (concat!("hoodie.deltastreamer.keygen.timebased.", $key), $kind),
        $(($flink, $kind))?
    ]};
}

const TIME_TYPES: Kind =
    Choice(&["UNIX_TIMESTAMP", "EPOCHMILLISECONDS", "EPOCHMICROSECONDS", "SCALAR", "DATE_STRING", "MIXED"]);
const TIME_UNITS: Kind =
    Choice(&["NANOSECONDS", "MICROSECONDS", "MILLISECONDS", "SECONDS", "MINUTES", "HOURS", "DAYS"]);
const BUCKET_ENGINES: Kind = Choice(&["SIMPLE", "CONSISTENT_HASHING"]);
const FILTER_MODES: Kind = Choice(&["NONE", "RECENT_DAYS", "SELECTED_PARTITIONS", "DAY_ROLLING"]);
const TRIGGERS: Kind =
    Choice(&["num_commits", "num_commits_after_last_request", "time_elapsed", "num_and_time", "num_or_time"]);
const CLEAN_POLICIES: Kind =
    Choice(&["KEEP_LATEST_COMMITS", "KEEP_LATEST_BY_HOURS", "KEEP_LATEST_FILE_VERSIONS"]);
const CODECS: Kind = Choice(&["uncompressed", "none", "snappy", "gzip", "zstd", "lz4", "lz4_raw"]);

const OPERATIONS: Kind = Choice(&[
    "upsert",
    "insert",
    "bulk_insert",
    "delete",
    "insert_overwrite",
    "insert_overwrite_table",
    "delete_partition",
]);
const TABLE_TYPES: Kind = Choice(&["COPY_ON_WRITE", "MERGE_ON_READ", "cow", "mor"]);
const CDC_MODES: Kind = Choice(&["DATA_BEFORE_AFTER", "DATA_BEFORE", "OP_KEY_ONLY"]);
const MERGE_MODES: Kind = Choice(&["EVENT_TIME_ORDERING", "COMMIT_TIME_ORDERING", "CUSTOM"]);
const FAILED_WRITE_POLICIES: Kind = Choice(&["EAGER", "LAZY", "NEVER"]);
const CONCURRENCY_MODES: Kind =
    Choice(&["SINGLE_WRITER", "OPTIMISTIC_CONCURRENCY_CONTROL", "NON_BLOCKING_CONCURRENCY_CONTROL"]);

options! {
    "Resources" {
        /// The cap on the whole process's memory. By default, half of what the machine or container allows.
        /// `--memory` sets it.
        MEMORY: u64, [("hoodoo.memory", BYTES)];
        /// How many threads work at once. By default, or at 0, one for each core; never more than one for each
        /// 32 MiB of the memory cap. `--threads` sets it.
        THREADS: usize, [("hoodoo.threads", Count)];
        /// The folder for data that does not fit in memory. By default, the system's temporary folder.
        SPILL_DIR: String, [("hoodie.memory.spillable.map.path", Text)];
    }
    "Keys and partitions" {
        /// The fields of the record key, as a comma list. Without any, keys are generated and rows can only be
        /// added. `--key` sets it.
        KEY_FIELDS: String, [("hoodie.datasource.write.recordkey.field", Text)];
        /// The partition fields, as a comma list; under the custom generator each is `name:SIMPLE` or
        /// `name:TIMESTAMP`. `--partition-by` sets it.
        PARTITION_FIELDS: String, [("hoodie.datasource.write.partitionpath.field", Text)];
        /// The key generator: `SIMPLE`, `COMPLEX`, `NON_PARTITION`, `TIMESTAMP`, `CUSTOM`, or Hudi's class for
        /// one of them. By default the fields decide.
        KEY_GENERATOR: String, [("hoodie.datasource.write.keygenerator.class", Text), ("hoodie.datasource.write.keygenerator.type", Text)];
        /// Whether folders are named `field=value`.
        HIVE_STYLE: bool = "false", [("hoodie.datasource.write.hive_style_partitioning", Flag)];
        /// Whether `/`, `%`, `:` and the like are percent-encoded in folder names.
        URL_ENCODE: bool = "false", [("hoodie.datasource.write.partitionpath.urlencode", Flag)];
        /// Whether a lone partition value such as `2026-07-03` becomes the folders `2026/07/03`.
        SPLIT_DATES: bool = "false", [("hoodie.datasource.write.slash.separated.date.partitioning", Flag)];
        /// Whether timestamps in keys are spelled `2024-01-17 10:00:00.0` and not as numbers. Stored keys win.
        CONSISTENT_TIMESTAMPS: bool = "false", [("hoodie.datasource.write.keygenerator.consistent.logical.timestamp.enabled", Flag)];
        /// Whether the complex generator spells a lone key field `42` and not `id:42`, in table versions 6
        /// and 8. Stored keys win.
        BARE_COMPLEX_KEY: bool = "true", [("hoodie.write.complex.keygen.new.encoding", Flag)];
        /// What a partition field that is taken as a time holds. By default its type decides.
        TIME_TYPE: String, timebased!("timestamp.type", TIME_TYPES);
        /// The unit of a `SCALAR` time.
        TIME_UNIT: String = "SECONDS", timebased!("timestamp.scalar.time.unit", TIME_UNITS);
        /// The Joda patterns that times in text may have.
        TIME_INPUT_FORMATS: String, timebased!("input.dateformat", Text);
        /// The regular expression that separates those patterns.
        TIME_INPUT_DELIMITER: String = ",", timebased!("input.dateformat.list.delimiter.regex", Text);
        /// The Joda pattern of the folders. By default `yyyyMMddHH` for a timestamp and `yyyyMMdd` for a date.
        TIME_OUTPUT_FORMAT: String, timebased!("output.dateformat", Text, "write.partition.format");
        /// The zone of times in text that name none. In a new table, by default the output zone.
        TIME_INPUT_ZONE: String, timebased!("input.timezone", Text);
        /// The zone of the folders. In a new table, by default the input zone or UTC.
        TIME_OUTPUT_ZONE: String, timebased!("output.timezone", Text);
        /// Both zones at once. It wins over them.
        TIME_ZONE: String, timebased!("timezone", Text);
    }
    "Indexes" {
        /// The index: `FLINK_STATE`, `BUCKET`, `GLOBAL_RECORD_LEVEL_INDEX`, `RECORD_LEVEL_INDEX`, or one of
        /// Spark's names. By default, the one that the table shows. `BLOOM` and `GLOBAL_BLOOM` keep the key
        /// filters of new files useful at any size.
        INDEX_TYPE: String, both!("index.type", Text);
        /// Whether a key is unique in the whole table, so that a record with a new partition value moves. By
        /// default true in tables that Hoodoo or Flink made, and false in others.
        GLOBAL_KEYS: bool, [("index.global.enabled", Flag)];
        /// Whether to keep a record index and use it, where no index type is named.
        RECORD_INDEX: bool = "false", [("hoodie.metadata.global.record.level.index.enable", Flag), ("hoodie.metadata.record.index.enable", Flag)];
        /// Whether a record with a global key moves when its partition value changes. False is refused.
        MOVES_KEYS: bool = "true", [("hoodie.record.index.update.partition.path", Flag), ("hoodie.simple.index.update.partition.path", Flag), ("hoodie.bloom.index.update.partition.path", Flag)];
        /// An index written in Java. A write refuses it.
        INDEX_CLASS: String, [("hoodie.index.class", Text)];
        /// Bucket counts for single partitions. A write refuses them.
        BUCKETS_BY_PARTITION: String, [("hoodie.bucket.index.partition.expressions", Text)];
        /// The kind of bucket index. By default, the one that the table shows, else `SIMPLE`.
        BUCKET_ENGINE: String, [("hoodie.index.bucket.engine", BUCKET_ENGINES), ("hoodie.bucket.index.engine", BUCKET_ENGINES)];
        /// The buckets in each partition. By default 4 in a new table; an existing one's count is checked
        /// against its keys.
        BUCKETS: u64, [("hoodie.bucket.index.num.buckets", Count)];
        /// The key fields that choose the bucket. By default, all.
        BUCKET_FIELDS: String, [("hoodie.bucket.index.hash.field", Text)];
        /// With consistent hashing, the most buckets that splits may make in a partition. By default the
        /// bucket count, so that nothing splits.
        MOST_BUCKETS: u64, [("hoodie.bucket.index.max.num.buckets", Count)];
        /// The fewest buckets that merges may leave. By default the bucket count.
        FEWEST_BUCKETS: u64, [("hoodie.bucket.index.min.num.buckets", Count)];
        /// A bucket splits when it is larger than this many times the largest size of a base file.
        SPLIT_THRESHOLD: String = "2.0", [("hoodie.bucket.index.split.threshold", Text)];
        /// Neighbouring buckets merge while together they are at most this many times that size.
        MERGE_THRESHOLD: String = "0.2", [("hoodie.bucket.index.merge.threshold", Text)];
        /// Whether plans merge small buckets.
        MERGE_BUCKETS: bool = "false", [("hoodoo.bucket.index.merge.enabled", Flag)];
        /// Whether plans rewrite the buckets that they do not resize, to sort them.
        SORT_BUCKETS: bool = "false", [("hoodoo.bucket.index.sort.enabled", Flag)];
    }
    "Clustering plans" {
        /// The planning strategy: `size`, `overlap` or `single-file-sort`. The names of Hudi's size-based,
        /// stream-copy, skip-single-file and single-file-sort classes work too. By default `overlap` for a sorted
        /// run, and `size` for another.
        STRATEGY: String, both!("clustering.plan.strategy.class", Text);
        /// Only slices whose base file is smaller than this are rewritten. `overlap` has no default limit.
        SMALL_FILE_LIMIT: u64 = "600", both!("clustering.plan.strategy.small.file.limit", MEBIBYTES, BYTES);
        /// The size at which an output file is closed.
        TARGET_FILE_BYTES: u64 = "1GiB", both!("clustering.plan.strategy.target.file.max.bytes", BYTES);
        /// The most estimated output in one group. By default the target file size for an unsorted run, and
        /// 2 GiB or the target, whichever is more, for a sorted one, which `overlap` exceeds for files that overlap.
        GROUP_BYTES: u64, both!("clustering.plan.strategy.max.bytes.per.group", BYTES);
        /// The most input that one run rewrites, spent on the groups that gain most. `--budget` sets it.
        BUDGET: u64, [("hoodoo.clustering.budget", BYTES)];
        /// Whether a run with no sort columns and no strategy keeps the order of the last sorted one. If not, the
        /// table forgets that order. `--unsorted` turns it off.
        KEEP_LAYOUT: bool = "true", [("hoodoo.clustering.keep.layout", Flag)];
        /// The most groups in one partition.
        MAX_GROUPS: usize = "30", both!("clustering.plan.strategy.max.num.groups", Count);
        /// Whether a slice may be rewritten on its own, to sort it or to merge its logs.
        SINGLE_SLICE_GROUPS: bool = "true", both!("clustering.plan.strategy.single.group.clustering.enabled", Flag);
        /// Columns to sort by, such as `city,fare:desc`. `--sort-by` sets it.
        SORT_COLUMNS: String, both!("clustering.plan.strategy.sort.columns", Text);
        /// How several sort columns combine. `--layout` sets it.
        LAYOUT: String = "linear", [("hoodie.layout.optimize.strategy", Choice(&["linear", "zorder", "hilbert"]))];
    }
    "Partitions to cluster" {
        /// A comma list of partition paths. It turns the pattern off.
        SELECTED_PARTITIONS: String, both!("clustering.plan.strategy.partition.selected", Text);
        /// A regular expression that the whole partition path must match.
        PARTITION_PATTERN: String, both!("clustering.plan.strategy.partition.regex.pattern", Text);
        /// A further filter, which compares paths as text. `DAY_ROLLING` takes every 24th partition, starting
        /// at the hour of the day.
        FILTER_MODE: String = "NONE", both!("clustering.plan.partition.filter.mode", FILTER_MODES);
        /// How many of the last partitions `RECENT_DAYS` takes; 0 takes all.
        LOOKBACK_PARTITIONS: usize = "2", both!("clustering.plan.strategy.daybased.lookback.partitions", Count);
        /// How many of the last partitions `RECENT_DAYS` skips first.
        SKIP_PARTITIONS: usize = "0", both!("clustering.plan.strategy.daybased.skipfromlatest.partitions", Count);
        /// The first partition that `SELECTED_PARTITIONS` takes.
        BEGIN_PARTITION: String, both!("clustering.plan.strategy.cluster.begin.partition", Text);
        /// The last partition that `SELECTED_PARTITIONS` takes.
        END_PARTITION: String, both!("clustering.plan.strategy.cluster.end.partition", Text);
    }
    "Compaction" {
        /// When a writer, or `hoodoo compact --if-due`, plans a compaction: after enough delta commits since the
        /// last completed one or the last planned one, after enough time, after both, or after either.
        COMPACTION_TRIGGER: String = "num_commits", [("compaction.trigger.strategy", TRIGGERS), ("hoodie.compact.inline.trigger.strategy", TRIGGERS)];
        /// How many delta commits are enough.
        COMPACTION_COMMITS: u64 = "5", [("compaction.delta_commits", Count), ("hoodie.compact.inline.max.delta.commits", Count)];
        /// How much time is enough, counted from the last compaction or else the first delta commit.
        COMPACTION_INTERVAL: Duration = "3600", [("compaction.delta_seconds", SECONDS), ("hoodie.compact.inline.max.delta.seconds", SECONDS)];
        /// A plan takes the file groups with the largest logs until it would read and write this much.
        COMPACTION_IO: u64 = "512000", [("compaction.target_io", MEBIBYTES), ("hoodie.compaction.target.io", MEBIBYTES)];
        /// The age at which an inflight compaction with no sign of life is rolled back and run again. By
        /// default only `--instant` does that.
        COMPACTION_TIMEOUT: Duration, [("compaction.timeout.seconds", SECONDS)];
    }
    "New tables" {
        /// The table's name. By default, its folder's.
        TABLE_NAME: String, [("hoodie.table.name", Text), ("hoodie.datasource.write.table.name", Text)];
        /// How updates are stored. `--table-type` sets it.
        TABLE_TYPE: String = "COPY_ON_WRITE", [("table.type", TABLE_TYPES), ("hoodie.datasource.write.table.type", TABLE_TYPES), ("hoodie.table.type", TABLE_TYPES)];
        /// 6 is for Hudi 0.14 and later, 8 for 1.0 and 9 for 1.1. `--table-version` sets it.
        TABLE_VERSION: String = "9", [("hoodie.write.table.version", Choice(&["6", "8", "9"]))];
        /// The fields whose greatest value wins among rows with one key. Without any, the last row wins.
        /// `--ordering-field` sets it.
        ORDERING_FIELDS: String, [("ordering.fields", Text), ("precombine.field", Text), ("write.precombine.field", Text), ("hoodie.datasource.write.precombine.field", Text), ("hoodie.table.ordering.fields", Text)];
        /// Which row wins. By default, event time if there is an ordering field and commit time if not.
        MERGE_MODE: String, [("hoodie.write.record.merge.mode", MERGE_MODES), ("hoodie.record.merge.mode", MERGE_MODES)];
        /// One of Hudi's payload classes, in place of a merge mode.
        PAYLOAD_CLASS: String, [("payload.class", Text), ("write.payload.class", Text), ("hoodie.datasource.write.payload.class", Text), ("hoodie.compaction.payload.class", Text)];
        /// Whether a new table keeps change data files, for Spark's and Flink's CDC queries.
        CDC_ENABLED: bool = "false", [("cdc.enabled", Flag), ("hoodie.table.cdc.enabled", Flag)];
        /// What those files hold of each change, beside its operation.
        CDC_MODE: String = "DATA_BEFORE_AFTER", [("cdc.supplemental.logging.mode", CDC_MODES), ("hoodie.table.cdc.supplemental.logging.mode", CDC_MODES)];
        /// Whether a new table is in Flink's changelog mode, where each record names its operation.
        CHANGELOG_ENABLED: bool = "false", [("changelog.enabled", Flag), ("hoodie.allow.operation.metadata.field", Flag)];
        /// Whether a new table gets a metadata table. One that a table has is always kept up.
        METADATA_ENABLED: bool = "true", [("metadata.enabled", Flag), ("hoodie.metadata.enable", Flag)];
        /// Whether that metadata table has column statistics. By default it does from table version 8 on.
        COLUMN_STATS_ENABLED: bool, [("hoodie.metadata.index.column.stats.enable", Flag), ("metadata.index.column.stats.enable", Flag)];
    }
    "Writes" {
        /// What a write does. By default `upsert`, or `insert` in a table without a key. `--operation` sets it.
        OPERATION: String, [("write.operation", OPERATIONS), ("hoodie.datasource.write.operation", OPERATIONS)];
        /// For `delete_partition`, a comma list of partition paths, in which `*` stands for any text.
        PARTITIONS_TO_DELETE: String, [("hoodie.datasource.write.partitions.to.delete", Text)];
        /// Whether an insert into a copy-on-write table fills small files before it makes new ones.
        INSERT_CLUSTER: bool = "false", [("write.insert.cluster", Flag)];
        /// Whether a bulk insert sorts each partition by record key.
        SORT_BY_KEY: bool = "false", [("write.bulk_insert.sort_input.by_record_key", Flag)];
        /// An insert always keeps every row, so `true` is refused for one. An upsert always combines.
        COMBINE_BEFORE_INSERT: bool = "false", [("hoodie.combine.before.insert", Flag)];
        /// The size up to which a write fills a base file.
        MAX_FILE_BYTES: u64 = "120", [("write.parquet.max.file.size", MEBIBYTES), ("hoodie.parquet.max.file.size", BYTES)];
        /// New keys go to base files smaller than this before a new file is started; 0 turns that off.
        SMALL_FILE_BYTES: u64 = "100MiB", [("hoodie.parquet.small.file.limit", BYTES)];
        /// How many files are written at once. By default, the number of threads.
        WRITE_TASKS: usize, [("write.tasks", Count)];
        /// How many threads work out keys and partitions. By default `write.tasks`, as for the next three.
        BUCKET_ASSIGN_TASKS: usize, [("write.bucket_assign.tasks", Count)];
        /// How many threads make the metadata table's records.
        INDEX_WRITE_TASKS: usize, [("index.write.tasks", Count)];
        /// How many threads a compaction after a write has.
        COMPACTION_TASKS: usize, [("compaction.tasks", Count)];
        /// How many threads a clustering after a write has.
        CLUSTERING_TASKS: usize, [("clustering.tasks", Count)];
        /// In either concurrent mode a write takes a client id. It locks and checks for conflicts in any case, but in
        /// the non-blocking mode upserts to one bucket are none.
        CONCURRENCY_MODE: String = "SINGLE_WRITER", [("hoodie.write.concurrency.mode", CONCURRENCY_MODES)];
        /// That id. By default, the first free one.
        CLIENT_ID: String, [("write.client.id", Text)];
    }
    "Services after a write" {
        /// Whether any service runs.
        SERVICES_ENABLED: bool = "true", [("hoodie.table.services.enabled", Flag)];
        /// Whether a write that makes logs plans a compaction when one is due.
        COMPACTION_SCHEDULE: bool = "true", [("compaction.schedule.enabled", Flag), ("hoodie.compact.schedule.inline", Flag)];
        /// Whether pending compactions are executed asynchronously.
        COMPACTION_ASYNC: bool = "true", [("compaction.async.enabled", Flag), ("hoodie.datasource.compaction.async.enable", Flag)];
        /// Whether compactions are planned and executed synchronously, whatever the two options above say.
        COMPACTION_INLINE: bool = "false", [("hoodie.compact.inline", Flag)];
        /// Whether an insert plans a clustering when one is due. With consistent hashing, an upsert does.
        CLUSTERING_SCHEDULE: bool = "false", [("clustering.schedule.enabled", Flag), ("hoodie.clustering.schedule.inline", Flag)];
        /// Whether such a write executes pending clusterings asynchronously.
        CLUSTERING_ASYNC: bool = "false", both!("clustering.async.enabled", Flag);
        /// Whether clusterings are planned and executed synchronously, after any operation.
        CLUSTERING_INLINE: bool = "false", [("hoodie.clustering.inline", Flag)];
        /// A clustering is due after this many commits since the last one.
        CLUSTERING_COMMITS: usize = "4", [("clustering.delta_commits", Count), ("hoodie.clustering.inline.max.commits", Count), ("hoodie.clustering.async.max.commits", Count)];
    }
    "Ingestion" {
        /// A record is committed at most this long after it arrived. `--interval` sets it.
        INGEST_INTERVAL: Duration = "10", [("hoodoo.ingest.interval", SECONDS)];
        /// A batch is committed sooner once it has this much input. `--batch-size` sets it.
        INGEST_BYTES: u64 = "256MiB", [("hoodoo.ingest.batch.size", BYTES)];
        /// Or this many records. Files and Arrow batches are not split. `--batch-records` sets it.
        INGEST_RECORDS: u64, [("hoodoo.ingest.batch.records", Count), ("hoodie.streamer.kafka.source.maxEvents", Count), ("hoodie.deltastreamer.kafka.source.maxEvents", Count)];
        /// How long a batch that meets other writers is tried again.
        INGEST_RETRY_WAIT: Duration = "600", [("hoodoo.ingest.retry.wait", SECONDS)];
        /// How long to wait for the schema registry, and for Kafka at the start or under `--until-idle`.
        INGEST_SOURCE_WAIT: Duration = "30", [("hoodoo.ingest.source.wait", SECONDS)];
        /// Whether offsets that Kafka no longer has are an error. If not, the earliest that are left come next.
        INGEST_FAIL_ON_LOSS: bool = "true", [("hoodoo.ingest.fail.on.data.loss", Flag), ("hoodie.streamer.source.kafka.enable.failOnDataLoss", Flag)];
        /// A file in a watched folder is taken once it has not changed for this long.
        INGEST_SETTLE: Duration = "2", [("hoodoo.ingest.folder.settle", SECONDS)];
        /// What the commits call a source folder or table. By default, its absolute path or URL.
        INGEST_SOURCE_NAME: String, [("hoodoo.ingest.source.name", Text)];
    }
    "Unattended maintenance" {
        /// The time from the start of one round of `hoodoo maintain` to the next. `--interval` sets it.
        MAINTAIN_INTERVAL: Duration = "60", [("hoodoo.maintain.interval", SECONDS)];
        /// The services that it runs. `--services` sets it.
        MAINTAIN_SERVICES: String = "compact,cluster,clean,archive", [("hoodoo.maintain.services", Text)];
        /// About how much it rewrites in a round, in all tables together. By default, or at 0, there is no limit.
        /// `--budget` sets it.
        MAINTAIN_BUDGET: u64, [("hoodoo.maintain.budget", BYTES)];
        /// The same for a second. `--rate` sets it.
        MAINTAIN_RATE: u64, [("hoodoo.maintain.rate", BYTES)];
        /// After this long without a commit, a table is compacted and clustered though no trigger has fired.
        MAINTAIN_QUIET: Duration = "3600", [("hoodoo.maintain.quiet.after", SECONDS)];
    }
    "Output files" {
        /// The codec of new files. By default, that of the files they replace.
        CODEC: String, [("hoodie.parquet.compression.codec", CODECS), ("parquet.compression", CODECS)];
        /// The level of new zstd pages. By default 3, as in Java.
        ZSTD_LEVEL: u64, [("parquet.compression.codec.zstd.level", Count)];
        /// The level of new gzip pages. By default 6, as in Java.
        GZIP_LEVEL: u64, [("hoodoo.parquet.compression.gzip.level", Count)];
        /// Whether a commit may go ahead although a task reports records that it could not write. Hoodoo's own
        /// rewrite never drops a record: it fails.
        IGNORE_FAILED: bool = "false", [("write.ignore.failed", Flag)];
    }
    "Cleaning and archival" {
        /// What a clean counts: commits, hours or file versions. The numbers of the other two are ignored.
        CLEAN_POLICY: String = "KEEP_LATEST_COMMITS", [("clean.policy", CLEAN_POLICIES), ("hoodie.clean.policy", CLEAN_POLICIES), ("hoodie.cleaner.policy", CLEAN_POLICIES)];
        /// The table stays readable as it was before each of this many newest commits. Unless the policy's number
        /// is given, a clean also keeps what the table's writers are seen to keep.
        RETAIN_COMMITS: usize = "30", [("clean.retain_commits", Count), ("hoodie.clean.commits.retained", Count), ("hoodie.cleaner.commits.retained", Count)];
        /// The table stays readable as it was during this many hours.
        RETAIN_HOURS: u64 = "24", [("clean.retain_hours", Count), ("hoodie.clean.hours.retained", Count), ("hoodie.cleaner.hours.retained", Count)];
        /// Each file group keeps this many slices. Replaced file groups go at once.
        RETAIN_VERSIONS: usize = "5", [("clean.retain_file_versions", Count), ("hoodie.clean.fileversions.retained", Count), ("hoodie.cleaner.fileversions.retained", Count)];
        /// Whether a write, or a clustering that is told to, cleans after its commit.
        CLEAN_AUTOMATIC: bool = "true", [("hoodie.clean.automatic", Flag)];
        /// Whether cleaning is left to the writer. If not, a clustering cleans after its commit.
        CLEAN_ASYNC: bool = "true", [("clean.async.enabled", Flag), ("hoodie.clean.async.enabled", Flag), ("hoodie.clean.async", Flag)];
        /// Whether a clean lists only the partitions that have changed since the last one.
        CLEAN_INCREMENTAL: bool = "true", [("hoodie.clean.incremental.enabled", Flag), ("hoodie.cleaner.incremental.mode", Flag)];
        /// How many commits an archival leaves active. It rises to 10 above the commits that cleaning keeps, if
        /// it is not above them.
        ARCHIVE_MIN: usize = "40", [("archive.min_commits", Count), ("hoodie.keep.min.commits", Count)];
        /// Nothing is archived until more commits than this are active.
        ARCHIVE_MAX: usize = "50", [("archive.max_commits", Count), ("hoodie.keep.max.commits", Count)];
        /// Whether a write archives after its commit.
        ARCHIVE_AUTOMATIC: bool = "true", [("hoodie.archive.automatic", Flag)];
    }
    "Object stores and lock services" {
        /// How often a failed request is repeated, within two minutes. For credentials and endpoints, see
        /// [Object stores](object-stores.md).
        STORAGE_RETRIES: usize = "10", [("hoodoo.storage.retries", Count)];
        /// How long the storage-based lock lasts unless it is renewed.
        LEASE_VALIDITY: Duration = "300", [("hoodie.write.lock.storage.validity.timeout.secs", SECONDS)];
        /// ZooKeeper's servers, as `HOST:PORT,HOST:PORT`.
        ZOOKEEPER_URL: String, [("hoodie.write.lock.zookeeper.url", Text)];
        /// The node that holds the locks.
        ZOOKEEPER_BASE_PATH: String, [("hoodie.write.lock.zookeeper.base_path", Text)];
        /// The table's node below it. By default, the table's name.
        ZOOKEEPER_LOCK_KEY: String, [("hoodie.write.lock.zookeeper.lock_key", Text)];
        /// How long ZooKeeper keeps the lock of a writer that it does not hear from.
        ZOOKEEPER_SESSION: Duration = "60000", [("hoodie.write.lock.zookeeper.session_timeout_ms", MILLISECONDS)];
        /// How long to wait for an answer from ZooKeeper.
        ZOOKEEPER_TIMEOUT: Duration = "15000", [("hoodie.write.lock.zookeeper.connection_timeout_ms", MILLISECONDS)];
        /// The DynamoDB table that holds the locks. It is created if it is missing.
        DYNAMODB_TABLE: String, [("hoodie.write.lock.dynamodb.table", Text)];
        /// The table's item in it. By default, the table's name.
        DYNAMODB_KEY: String, [("hoodie.write.lock.dynamodb.partition_key", Text)];
        /// Its region. By default, as in Java, `AWS_REGION` or else `us-east-1`.
        DYNAMODB_REGION: String, [("hoodie.write.lock.dynamodb.region", Text)];
        /// Its endpoint, if not the region's.
        DYNAMODB_ENDPOINT: String, [("hoodie.write.lock.dynamodb.endpoint_url", Text)];
    }
    "Streams" {
        /// How often a stream looks for new commits. By default 20 ms on local disk, and 2 s elsewhere.
        CHECK_INTERVAL: Duration, [("read.streaming.check-interval", SECONDS)];
        /// The most commits that a stream takes up in one check interval. By default there is no limit.
        COMMITS_LIMIT: usize, [("read.commits.limit", Count)];
        /// The most splits that it hands to its readers in one check interval. By default there is no limit.
        SPLITS_LIMIT: usize, [("read.splits.limit", Count)];
        /// Whether a stream passes over commits that overwrite or drop partitions.
        SKIP_OVERWRITES: bool = "false", [("read.streaming.skip_insertoverwrite", Flag)];
        /// Whether a stream warns of changes that are gone for good and carries on, instead of stopping.
        SKIP_GAPS: bool = "false", [("hoodoo.stream.skip.gaps", Flag)];
        /// The longest that `hoodoo stream` delivers rows without saving its position. It also saves it on
        /// catching up, unless it writes Parquet. By default 1 s, and 60 s for Parquet.
        CHECKPOINT_INTERVAL: Duration, [("hoodoo.stream.checkpoint.interval", SECONDS)];
        /// How long after a consumer last ran cleaning and archival still spare what it has not read.
        CONSUMER_EXPIRY: Duration = "168h", [("hoodoo.consumer.expiry", MINUTES)];
    }
    "Other writers" {
        /// The lock that every writer of the table takes: `FileSystemBasedLockProvider`,
        /// `StorageBasedLockProvider`, `ZookeeperBasedLockProvider` or `DynamoDBBasedLockProvider`. Naming one lets
        /// Hoodoo work beside pending writes. See [Locks](locks.md).
        LOCK_PROVIDER: String, [("hoodie.write.lock.provider", Text)];
        /// The folder of the lock file. By default, both `.hoodie` and `.hoodie/.aux`.
        LOCK_DIR: String, [("hoodie.write.lock.filesystem.path", Text)];
        /// The age at which a lock is broken though its owner may live; 0 is never.
        LOCK_EXPIRY: Duration = "0", [("hoodie.write.lock.filesystem.expire", MINUTES)];
        /// How long to wait for the lock.
        LOCK_WAIT: Duration = "60000", [("hoodie.write.lock.wait_time_ms", MILLISECONDS)];
        /// How long to wait for another writer's pending write, when no lock is shared.
        BUSY_WAIT: Duration = "20", [("hoodoo.busy.wait", SECONDS)];
        /// How far the writers' clocks may differ. With a shared lock, each new instant time is held this long.
        CLOCK_SKEW: Duration = "200", [("hoodie.time.generator.max_expected_clock_skew_ms", MILLISECONDS)];
        /// How often a running instant's heartbeat is renewed.
        HEARTBEAT_INTERVAL: Duration = "60000", [("hoodie.client.heartbeat.interval_in_ms", MILLISECONDS)];
        /// How many missed heartbeats show that a run on another host is dead.
        HEARTBEAT_MISSES: u64 = "2", [("hoodie.client.heartbeat.tolerable.misses", Count)];
        /// With `LAZY` and a shared lock, Java's writes are rolled back too once their heartbeats have expired.
        /// Hoodoo's own dead writes always are, and live ones never.
        FAILED_WRITES: String, [("hoodie.clean.failed.writes.policy", FAILED_WRITE_POLICIES), ("hoodie.cleaner.policy.failed.writes", FAILED_WRITE_POLICIES)];
        /// How often an upsert or delete is written again after losing to another writer.
        CONFLICT_RETRIES: u64 = "20", [("hoodie.write.num.retries.on.conflict.failures", Count)];
        /// Says that no Flink job will go on from the state it has now, so that file groups may be replaced in a
        /// table that Flink has upserted into.
        FLINK_STATE_DISCARDED: bool = "false", [("hoodoo.flink.state.discarded", Flag)];
    }
}
