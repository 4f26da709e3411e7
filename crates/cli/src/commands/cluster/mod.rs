//! `hoodoo cluster`.

mod java;
mod progress;
mod summary;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use clap::ValueEnum;
use hoodoo::cluster::{self, Mode, Plans, Report, Request};
use hoodoo::options::keys;
use hoodoo::{Context, ErrorKind, Options, Result, Table};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use self::java::JavaFlags;
pub use self::java::respell;
pub use self::progress::Bar;
use crate::common::Common;
use crate::engine::EngineFlags;
use crate::output::{self, Timed};

/// Merge a table's small files, and sort their rows if asked
///
/// The flags of HoodieFlinkClusteringJob (with --path) and HoodieClusteringJob (with --base-path) work too;
/// see docs/clustering.md.
#[derive(clap::Args)]
pub struct Args {
    /// The table's folder or URL
    #[arg(required_unless_present_any = ["path", "base_path"], conflicts_with_all = ["path", "base_path"])]
    table: Option<String>,
    /// Sort by these columns, as in city,fare:desc
    #[arg(long, alias = "sort-columns", value_name = "COLS")]
    sort_by: Option<String>,
    /// How several sort columns combine [default: linear]
    #[arg(long, ignore_case = true, value_parser = ["linear", "zorder", "hilbert"])]
    layout: Option<String>,
    /// Do not keep the order of the last sorted run, and have the table forget it
    #[arg(long, conflicts_with_all = ["sort_by", "layout"])]
    unsorted: bool,
    /// Rewrite at most this much, as in 20GiB, starting where it gains most
    #[arg(long, value_name = "SIZE")]
    budget: Option<String>,
    /// Show the plan and why each file is left out of it; write nothing
    #[arg(long)]
    dry_run: bool,
    /// Read the output back and compare it with the input before committing
    #[arg(long)]
    verify: bool,
    /// Which steps to take [default: schedule-and-execute]
    #[arg(long, ignore_case = true)]
    mode: Option<ModeName>,
    /// Execute or cancel only the pending plan at this time, even if it is inflight with no sign of life
    #[arg(long, alias = "instant-time", value_name = "T")]
    instant: Option<String>,
    #[command(flatten)]
    pub engine: EngineFlags,
    #[command(flatten)]
    java: JavaFlags,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum ModeName {
    /// Put a plan on the timeline
    Schedule,
    /// Execute pending plans
    Execute,
    /// Execute pending plans, then make and execute one more
    #[value(alias = "scheduleAndExecute")]
    ScheduleAndExecute,
    /// Roll back pending plans and take them off the timeline
    #[value(alias = "purge_pending_instant")]
    Cancel,
}

impl From<ModeName> for Mode {
    fn from(name: ModeName) -> Self {
        match name {
            ModeName::Schedule => Self::Schedule,
            ModeName::Execute => Self::Execute,
            ModeName::ScheduleAndExecute => Self::ScheduleAndExecute,
            ModeName::Cancel => Self::Cancel,
        }
    }
}

#[derive(Serialize)]
struct Json<'a> {
    dry_run: bool,
    #[serde(flatten)]
    run: Timed<'a, Report>,
}

pub fn run(args: Args, common: &Common) -> Result<()> {
    let (options, request) = (args.options(common)?, args.request()?);
    loop {
        let started = Instant::now();
        let report = args.round_with_retries(&options, &request)?;
        if common.json {
            output::print_json(&Json { dry_run: args.dry_run, run: Timed::new(&report, started.elapsed()) })?;
        } else {
            output::print(summary::describe(&report, args.dry_run, started.elapsed()))?;
        }
        match args.java.service_interval() {
            Some(interval) if rest(interval.saturating_sub(started.elapsed()), &request.interrupted) => {}
            _ => return Ok(()),
        }
    }
}

impl Args {
    fn options(&self, common: &Common) -> Result<Options> {
        let mut options = common.options_over(self.java.defaults()?)?;
        self.java.apply(&mut options)?;
        for (flag, key, value) in [
            ("--sort-by", keys::SORT_COLUMNS.name(), &self.sort_by),
            ("--layout", keys::LAYOUT.name(), &self.layout),
            ("--budget", keys::BUDGET.name(), &self.budget),
            ("--unsorted", keys::KEEP_LAYOUT.name(), &self.unsorted.then(|| "false".to_owned())),
        ] {
            value.iter().try_for_each(|value| options.set(key, value)).context(|| flag)?;
        }
        if self.layout.is_some()
            && options.given(&keys::SORT_COLUMNS).is_none()
            && self.mode() != Mode::Execute
        {
            return Err(hoodoo::Error::usage("--layout needs columns to sort by: add --sort-by"));
        }
        Ok(options)
    }

    fn mode(&self) -> Mode {
        self.java.mode(self.mode.map(Mode::from))
    }

    fn request(&self) -> Result<Request> {
        Ok(Request {
            mode: self.mode(),
            plans: self
                .instant
                .clone()
                .map_or_else(|| self.engine.plans(self.java.plans(self.mode())), Plans::At),
            engine: self.engine.engine()?,
            take_over_after: self.java.take_over_after(),
            dry_run: self.dry_run,
            verify: self.verify,
            progress: Some(Arc::new(Bar::new("Clustering"))),
            interrupted: on_interrupt().context(|| "cannot handle Ctrl-C")?,
        })
    }

    fn round_with_retries(&self, options: &Options, request: &Request) -> Result<Report> {
        let location = self.table.as_deref().or(self.java.table()).unwrap_or_default();
        let round = || {
            self.java.round(request, |request| {
                cluster::cluster(&Table::open_with(location, options)?, options, request)
            })
        };
        for _ in 0..self.java.retries() {
            match round() {
                Err(error)
                    if matches!(error.kind(), ErrorKind::Failed | ErrorKind::Conflict)
                        && !request.interrupted.load(Ordering::Relaxed) =>
                {
                    tracing::warn!("trying again after: {error}");
                }
                result => return result,
            }
        }
        round()
    }
}

/// The first signal asks the run to roll back. A second ends the process, and leaves that to the next run.
pub fn on_interrupt() -> std::io::Result<Arc<AtomicBool>> {
    if let Some(interrupted) = crate::host::with(|host| Arc::clone(&host.interrupted)) {
        return Ok(interrupted);
    }
    let interrupted = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        flag::register_conditional_default(signal, Arc::clone(&interrupted))?;
        flag::register(signal, Arc::clone(&interrupted))?;
    }
    Ok(interrupted)
}

/// Sleeps, and says whether to carry on afterwards.
fn rest(duration: Duration, interrupted: &AtomicBool) -> bool {
    let started = Instant::now();
    while !interrupted.load(Ordering::Relaxed) && started.elapsed() < duration {
        std::thread::sleep(Duration::from_millis(50));
    }
    !interrupted.load(Ordering::Relaxed)
}
