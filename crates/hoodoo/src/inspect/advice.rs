//! The commands worth running next.

use hoodoo_format::instant::Action;
use serde::Serialize;

use super::text::{count, size};
use super::{Pending, Report, Standing};
use crate::index::are_buckets;
use crate::read::State;
use crate::sort::Layout;

/// Logs are worth compacting once they have this share of the base files' size, or outnumber them this much.
const LOG_SHARE: f64 = 0.1;
const LOGS_PER_GROUP: u64 = 4;
/// A sorted table is worth sorting again from this depth on.
const DEEP: f64 = 1.5;

/// A command, and the reason for it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Step {
    /// Quoted for a POSIX shell.
    pub command: String,
    /// Why to run it.
    pub reason: String,
}

pub(super) fn steps(report: &Report, state: &State) -> Vec<Step> {
    let mut steps = Vec::new();
    if state.table.check_writable().is_err() {
        return steps;
    }
    let mut add = |verb: &str, flags: &[&str], reason: String| {
        let words = ["hoodoo", verb, &report.location].into_iter().chain(flags.iter().copied());
        let command = words.map(quoted).collect::<Vec<_>>().join(" ");
        if !steps.iter().any(|step: &Step| step.command == command) {
            steps.push(Step { command, reason });
        }
    };
    for Pending { instant, standing, .. } in &report.pending {
        let (action, time) = (instant.action, instant.time.as_str());
        let reason = match standing {
            Standing::Scheduled => format!("the {action} {time} waits to be run"),
            Standing::Dead => format!("the job of the {action} {time} has ended"),
            Standing::Stuck => {
                format!("the {action} {time} has not moved for long: first make sure its job has ended")
            }
            Standing::Running | Standing::Unknown => continue,
        };
        match (action, standing) {
            (Action::Clustering, _) => add("cluster", &["--mode", "execute", "--instant", time], reason),
            (Action::Compaction, _) => add("compact", &["--mode", "execute", "--instant", time], reason),
            (Action::Clean, _) => add("clean", &[], reason),
            (Action::Restore, _) => add("restore", &[], reason),
            (Action::Commit | Action::DeltaCommit | Action::ReplaceCommit, Standing::Stuck) => {
                add("rollback", &["--instant", time], reason);
            }
            (Action::Commit | Action::DeltaCommit | Action::ReplaceCommit | Action::Rollback, _) => {
                add("rollback", &[], reason);
            }
            _ => {}
        }
    }
    let is_planned = |action| report.pending.iter().any(|pending| pending.instant.action == action);
    let total = &report.files.total;
    let has_backlog = total.log_bytes as f64 > LOG_SHARE * total.base_bytes as f64
        || total.log_files > LOGS_PER_GROUP * total.file_groups;
    if has_backlog && !is_planned(Action::Compaction) {
        add(
            "compact",
            &[],
            format!("every read merges {} of {}", count(total.log_files, "log"), size(total.log_bytes)),
        );
    }
    let recommended =
        report.forecast.as_ref().and_then(|it| Some((it, it.layouts.first()?, it.recommended.as_ref()?)));
    // A bucket must stay one file group, however small.
    let small = report.files.partitions.iter().map(|partition| partition.mergeable()).sum::<u64>();
    let small = if are_buckets(state.slices.iter()) { 0 } else { small };
    let leading =
        report.layout.iter().filter(|order| order.layout == Layout::Linear).flat_map(|it| it.columns.first());
    let deep = leading
        .flat_map(|column| report.depths.iter().find(|it| it.column == column.name && it.mean >= DEEP))
        .next();
    if let Some((forecast, best, order)) = recommended {
        let (columns, layout) = (order.to_string(), order.layout.to_string());
        let flags = ["--sort-by", &columns, "--layout", &layout];
        let reason = format!(
            "the queries would scan {}, not {}",
            size(best.bytes_scanned),
            size(forecast.bytes_scanned)
        );
        add("cluster", &flags[..if order.layout == Layout::Linear { 2 } else { 4 }], reason);
    } else if let Some(depth) = deep.filter(|_| !is_planned(Action::Clustering)) {
        add(
            "cluster",
            &[],
            format!("{:.1} files overlap on {}, by which the table is sorted", depth.mean, depth.column),
        );
    } else if small > 0 && !is_planned(Action::Clustering) {
        add("cluster", &[], format!("{} can be merged", count(small, "small file")));
    }
    if let Some(cleanable) = report.cleanable.filter(|cleanable| cleanable.files > 0) {
        add(
            "clean",
            &[],
            format!("it frees {} in {}", size(cleanable.bytes), count(cleanable.files, "file")),
        );
    }
    steps
}

fn quoted(word: &str) -> String {
    let is_plain = |char: char| char.is_ascii_alphanumeric() || "-_./:,=@+".contains(char);
    if word.chars().all(is_plain) { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
