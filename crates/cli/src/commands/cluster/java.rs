//! The flags of `HoodieFlinkClusteringJob`, which `--path` selects, and of Spark's `HoodieClusteringJob`,
//! which `--base-path` selects.

use std::ffi::OsString;
use std::time::Duration;

use hoodoo::cluster::{Mode, Plans, Report, Request};
use hoodoo::options::keys;
use hoodoo::{Context, Options, Result};

const NOT_FLINK: [&str; 2] = ["table", "base_path"];
const SPARK_SMALL_FILE_LIMIT: &str = "300MiB";

/// Java's short flags have one dash and several letters, which clap would read as several flags.
const SHORT_FLAGS: [(&str, &str); 11] = [
    ("-it", "--instant"),
    ("-jt", "--job-max-processing-time-ms"),
    ("-m", "--mode"),
    ("-ms", "--spark-master"),
    ("-pl", "--parallelism"),
    ("-rc", "--retry-last-failed-job"),
    ("-rt", "--retry"),
    ("-sch", "--schedule"),
    ("-sm", "--spark-memory"),
    ("-sp", "--base-path"),
    ("-tn", "--table-name"),
];

/// Spells out Java's short flags, if the command line is one of its jobs'.
pub fn respell(arguments: Vec<OsString>) -> Vec<OsString> {
    let has = |flag: &str| {
        arguments
            .iter()
            .any(|given| given.to_str().is_some_and(|given| given.split('=').next() == Some(flag)))
    };
    let ambiguous = match (has("--path"), has("--base-path") || has("-sp")) {
        (true, _) => ("-sc", "--schedule"),
        (_, true) => ("-sc", "--skip-clean"),
        _ => return arguments,
    };
    let long =
        |given: &OsString| SHORT_FLAGS.into_iter().chain([ambiguous]).find(|(short, _)| given == short);
    arguments.into_iter().map(|given| long(&given).map_or(given, |(_, long)| long.into())).collect()
}

#[derive(clap::Args)]
pub struct JavaFlags {
    #[arg(long, hide = true, group = "job")]
    path: Option<String>,
    #[arg(long, hide = true, group = "job")]
    base_path: Option<String>,

    #[arg(long, hide = true, conflicts_with = "table")]
    schedule: bool,
    #[arg(long, hide = true, conflicts_with = "table", default_value_t = 0)]
    retry: u32,
    #[arg(long, hide = true, conflicts_with = "table", alias = "retry-last-failed-clustering-job")]
    retry_last_failed_job: bool,
    #[arg(long, hide = true, conflicts_with = "table", default_value_t = 0)]
    job_max_processing_time_ms: u64,

    #[arg(long, hide = true, conflicts_with_all = NOT_FLINK, ignore_case = true, value_parser = ["FIFO", "LIFO"])]
    seq: Option<String>,
    #[arg(long, hide = true, conflicts_with_all = NOT_FLINK)]
    service: bool,
    #[arg(long, hide = true, conflicts_with_all = NOT_FLINK, default_value_t = 600)]
    min_clustering_interval_seconds: u64,
    #[command(flatten)]
    plan: PlanFlags,
    #[command(flatten)]
    cleaning: CleaningFlags,
    #[command(flatten)]
    _ignored: IgnoredFlags,
}

/// Declares the flags that each set one option, in the unit of its Flink spelling.
macro_rules! plan_flags {
    ($($flag:ident => $key:ident,)+) => {
        #[derive(clap::Args)]
        struct PlanFlags {
            $(#[arg(long, hide = true, conflicts_with_all = NOT_FLINK)] $flag: Option<String>,)+
        }

        impl PlanFlags {
            fn apply(&self, options: &mut Options) -> Result<()> {
                $(if let Some(value) = &self.$flag {
                    options.set(keys::$key.name(), value).context(|| format!("--{}", stringify!($flag).replace('_', "-")))?;
                })+
                Ok(())
            }
        }
    };
}

plan_flags! {
    plan_strategy_class => STRATEGY,
    target_file_max_bytes => TARGET_FILE_BYTES,
    small_file_limit => SMALL_FILE_LIMIT,
    max_num_groups => MAX_GROUPS,
    plan_partition_filter_mode => FILTER_MODE,
    target_partitions => LOOKBACK_PARTITIONS,
    skip_from_latest_partitions => SKIP_PARTITIONS,
    cluster_begin_partition => BEGIN_PARTITION,
    cluster_end_partition => END_PARTITION,
    partition_regex_pattern => PARTITION_PATTERN,
    partition_selected => SELECTED_PARTITIONS,
    clean_policy => CLEAN_POLICY,
    clean_retain_commits => RETAIN_COMMITS,
    clean_retain_hours => RETAIN_HOURS,
    clean_retain_file_versions => RETAIN_VERSIONS,
    archive_min_commits => ARCHIVE_MIN,
    archive_max_commits => ARCHIVE_MAX,
}

/// Flink's job cleans after its commit unless told not to, and Spark's only if told to.
#[derive(clap::Args)]
struct CleaningFlags {
    #[arg(long, hide = true, requires = "path", num_args = 0..=1, default_missing_value = "true")]
    clean_async_enabled: Option<bool>,
    #[arg(long, hide = true, requires = "job", num_args = 0..=1, default_missing_value = "true")]
    skip_clean: Option<bool>,
}

/// They size a cluster, or turn off what Hoodoo does not do.
#[derive(clap::Args)]
struct IgnoredFlags {
    #[arg(long = "table-name", hide = true, conflicts_with = "table", allow_negative_numbers = true, aliases = [
        "clustering-delta-commits", "clustering-tasks", "parallelism", "sort-memory", "spark-master", "spark-memory",
    ])]
    _values: Vec<String>,
    #[arg(long = "enable-hive-support", hide = true, requires = "job", action = clap::ArgAction::Count)]
    _switches: u8,
}

impl JavaFlags {
    pub fn table(&self) -> Option<&str> {
        self.path.as_deref().or(self.base_path.as_deref())
    }

    pub fn defaults(&self) -> Result<Options> {
        let limit = if self.base_path.is_some() { SPARK_SMALL_FILE_LIMIT } else { "" };
        let leaves_cleaning = if self.path.is_some() { "false" } else { "" };
        let strategy = if self.table().is_some() { "size" } else { "" };
        Options::default()
            .with(keys::STRATEGY.name(), strategy)?
            .with(keys::SMALL_FILE_LIMIT.name(), limit)?
            .with(keys::CLEAN_ASYNC.name(), leaves_cleaning)
    }

    pub fn apply(&self, options: &mut Options) -> Result<()> {
        if let Some(skips) = self.cleaning.clean_async_enabled.or(self.cleaning.skip_clean) {
            options.set(keys::CLEAN_ASYNC.name(), &skips.to_string())?;
        }
        self.plan.apply(options)
    }

    /// Both jobs only execute unless told otherwise.
    pub fn mode(&self, given: Option<Mode>) -> Mode {
        given.unwrap_or(match self.table() {
            None => Mode::default(),
            Some(_) if self.schedule && self.base_path.is_some() => Mode::Schedule,
            Some(_) => Mode::Execute,
        })
    }

    /// Both jobs take one plan at a time.
    pub fn plans(&self, mode: Mode) -> Plans {
        match &self.seq {
            _ if self.table().is_none() || !matches!(mode, Mode::Execute | Mode::Cancel) => Plans::All,
            Some(order) if order.eq_ignore_ascii_case("LIFO") => Plans::Newest,
            _ => Plans::Oldest,
        }
    }

    pub fn take_over_after(&self) -> Option<Duration> {
        let limit = Duration::from_millis(self.job_max_processing_time_ms);
        (self.retry_last_failed_job && !limit.is_zero()).then_some(limit)
    }

    pub fn retries(&self) -> u32 {
        self.retry
    }

    pub fn service_interval(&self) -> Option<Duration> {
        self.service.then(|| Duration::from_secs(self.min_clustering_interval_seconds))
    }

    /// Runs `request`. Flink's `--schedule` first makes a plan, and goes no further if there is none to make.
    pub fn round(&self, request: &Request, run: impl Fn(&Request) -> Result<Report>) -> Result<Report> {
        if !(self.schedule && self.path.is_some() && request.mode == Mode::Execute) {
            return run(request);
        }
        let mut report = run(&Request { mode: Mode::Schedule, plans: Plans::All, ..request.clone() })?;
        if !report.clusterings.is_empty() {
            report.merge(run(request)?);
        }
        Ok(report)
    }
}
