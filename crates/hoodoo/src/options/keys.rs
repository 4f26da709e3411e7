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

const FILTER_MODES: Kind = Choice(&["NONE", "RECENT_DAYS", "SELECTED_PARTITIONS", "DAY_ROLLING"]);
const CODECS: Kind = Choice(&["uncompressed", "none", "snappy", "gzip", "zstd", "lz4", "lz4_raw"]);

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
    "Clustering plans" {
        /// The planning strategy: `size` or `single-file-sort`. The names of Hudi's size-based, stream-copy,
        /// skip-single-file and single-file-sort classes work too.
        STRATEGY: String = "size", both!("clustering.plan.strategy.class", Text);
        /// Only slices whose base file is smaller than this are rewritten.
        SMALL_FILE_LIMIT: u64 = "600", both!("clustering.plan.strategy.small.file.limit", MEBIBYTES, BYTES);
        /// The size at which an output file is closed.
        TARGET_FILE_BYTES: u64 = "1GiB", both!("clustering.plan.strategy.target.file.max.bytes", BYTES);
        /// The most estimated output in one group. By default the target file size for an unsorted run, and
        /// 2 GiB or the target, whichever is more, for a sorted one.
        GROUP_BYTES: u64, both!("clustering.plan.strategy.max.bytes.per.group", BYTES);
        /// The most groups in one partition.
        MAX_GROUPS: usize = "30", both!("clustering.plan.strategy.max.num.groups", Count);
        /// Whether a slice may be rewritten on its own, to sort it or to merge its logs.
        SINGLE_SLICE_GROUPS: bool = "true", both!("clustering.plan.strategy.single.group.clustering.enabled", Flag);
        /// Columns to sort by, such as `city,fare:desc`. `--sort-by` sets it.
        SORT_COLUMNS: String, both!("clustering.plan.strategy.sort.columns", Text);
        /// How several sort columns combine. `--layout` sets it.
        LAYOUT: String = "linear", [("hoodie.layout.optimize.strategy", Choice(&["linear", "zorder", "hilbert"]))];
        /// The index that the table's writers use. `BUCKET` marks a bucket table whose file ids do not show
        /// it. `BLOOM` and `GLOBAL_BLOOM` keep the key filters of new files useful at any size.
        INDEX_TYPE: String, both!("index.type", Text);
        /// The kind of bucket index. A table with consistent hashing is left alone.
        BUCKET_ENGINE: String = "SIMPLE", [("hoodie.index.bucket.engine", Choice(&["SIMPLE", "CONSISTENT_HASHING"]))];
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
    "Other writers" {
        /// The lock that every writer of the table takes. Naming `FileSystemBasedLockProvider` lets Hoodoo work
        /// beside pending writes. No other shared provider is supported.
        LOCK_PROVIDER: String, [("hoodie.write.lock.provider", Text)];
        /// The folder of the lock file. By default, the table's `.hoodie`.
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
    }
}
