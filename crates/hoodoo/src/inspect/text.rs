//! A report as tables of words, which the terminal and the page both show.

use std::fmt;

use super::{Report, Standing};
use crate::sort::Order;

const MOST_PARTITIONS: usize = 10;
const BAR_CELLS: u64 = 30;

/// One table of a report.
pub(super) struct Section {
    pub(super) title: String,
    pub(super) header: &'static [&'static str],
    pub(super) rows: Vec<Vec<String>>,
}

impl Report {
    pub(super) fn summary(&self) -> String {
        let (total, kind) = (&self.files.total, self.table_type.to_lowercase().replace('_', "-"));
        let layout = self.layout.as_ref().map(|order| format!(" Sorted by {}.", described(order)));
        format!(
            "{} in {} and {}; {kind}, version {}.{}",
            size(total.base_bytes + total.log_bytes),
            count(total.file_groups, "file group"),
            count(self.files.partitions.len() as u64, "partition"),
            self.version,
            layout.unwrap_or_default()
        )
    }

    /// Those that have rows.
    pub(super) fn sections(&self, most_partitions: usize) -> Vec<Section> {
        let mut sections =
            vec![self.sizes(), self.untidy(most_partitions), self.overlap(), self.under_way(), self.lags()];
        sections.extend(self.costs());
        let steps = self.next.iter().map(|step| vec![step.command.clone(), format!("# {}", step.reason)]);
        sections.push(Section { title: "Next".to_owned(), header: &[], rows: steps.collect() });
        sections.retain(|section| !section.rows.is_empty());
        sections
    }

    fn sizes(&self) -> Section {
        let most = self.files.histogram.iter().map(|class| class.files).max().unwrap_or(1);
        let rows = self.files.histogram.iter().map(|class| {
            let name = class
                .below
                .map_or_else(|| format!("from {}", size(class.from)), |it| format!("under {}", size(it)));
            let bar = "█".repeat((class.files * BAR_CELLS).div_ceil(most) as usize);
            vec![name, class.files.to_string(), size(class.bytes), bar]
        });
        Section {
            title: "Base files".to_owned(),
            header: &["SIZE", "FILES", "IN ALL", ""],
            rows: rows.collect(),
        }
    }

    fn untidy(&self, most: usize) -> Section {
        let untidy = self.files.untidy();
        let rows = untidy.iter().take(most).map(|it| {
            let name = if it.partition.is_empty() { "." } else { &it.partition };
            let [groups, small, logs] =
                [it.file_groups, it.small_files, it.log_files].map(|count| count.to_string());
            vec![name.to_owned(), groups, small, size(it.base_bytes), logs, size(it.log_bytes)]
        });
        let shown = if untidy.len() > most {
            format!(", the worst {most} of {}", untidy.len())
        } else {
            String::new()
        };
        Section {
            title: format!(
                "Partitions with logs or files under {}{shown}",
                size(self.files.small_file_limit)
            ),
            header: &["PARTITION", "GROUPS", "SMALL", "BASE", "LOGS", "LOG SIZE"],
            rows: rows.collect(),
        }
    }

    fn overlap(&self) -> Section {
        let rows = self.depths.iter().map(|depth| {
            let [least, greatest] =
                [&depth.least, &depth.greatest].map(|end| end.as_deref().unwrap_or("-").to_owned());
            let (mean, unknown) = (format!("{:.1}", depth.mean), depth.files_without_bounds.to_string());
            vec![depth.column.clone(), mean, depth.max.to_string(), least, greatest, unknown]
        });
        Section {
            title: "Depth: how many files of a partition may hold one value".to_owned(),
            header: &["COLUMN", "MEAN", "MAX", "FROM", "TO", "NO BOUNDS"],
            rows: rows.collect(),
        }
    }

    fn under_way(&self) -> Section {
        let rows = self.pending.iter().map(|pending| {
            let standing = match pending.standing {
                Standing::Scheduled => "not started",
                Standing::Running => "running",
                Standing::Unknown => "no heartbeat",
                Standing::Stuck => "stuck: no heartbeat",
                Standing::Dead => "stuck: its job has ended",
            };
            let instant = &pending.instant;
            let (action, state) = (instant.action.to_string(), instant.state.to_string());
            vec![instant.time.clone(), action, state, duration(pending.seconds), standing.to_owned()]
        });
        Section {
            title: "Pending".to_owned(),
            header: &["INSTANT", "ACTION", "STATE", "FOR", "JOB"],
            rows: rows.collect(),
        }
    }

    fn lags(&self) -> Section {
        let rows = self.consumers.iter().map(|consumer| {
            let expiry = if consumer.is_expired { "expired".to_owned() } else { consumer.expires_at.clone() };
            vec![
                consumer.name.clone(),
                count(consumer.commits_behind, "commit"),
                duration(consumer.seconds_behind),
                expiry,
            ]
        });
        Section {
            title: "Consumers".to_owned(),
            header: &["NAME", "BEHIND", "BY", "EXPIRES"],
            rows: rows.collect(),
        }
    }

    fn costs(&self) -> Vec<Section> {
        let Some(forecast) = &self.forecast else { return Vec::new() };
        let queries = forecast.queries.iter().enumerate().map(|(at, query)| {
            let best = forecast.layouts.first().map_or("-".to_owned(), |best| size(best.by_query[at]));
            vec![size(query.bytes_scanned), query.file_groups.to_string(), best, query.query.clone()]
        });
        let layout = |name: String, bytes: u64, is_recommended: bool| {
            let share = format!("{:.1}%", 100.0 * bytes as f64 / forecast.bytes_scanned.max(1) as f64);
            vec![name, size(bytes), share, if is_recommended { "recommended" } else { "" }.to_owned()]
        };
        let tried = forecast.layouts.iter().map(|tried| {
            layout(
                described(&tried.order),
                tried.bytes_scanned,
                forecast.recommended.as_ref() == Some(&tried.order),
            )
        });
        let now = layout("as it is".to_owned(), forecast.bytes_scanned, forecast.recommended.is_none());
        vec![
            Section {
                title: "Queries".to_owned(),
                header: &["SCANS", "GROUPS", "IN THE BEST LAYOUT", "QUERY"],
                rows: queries.collect(),
            },
            Section {
                title: "Layouts".to_owned(),
                header: &["ORDER", "SCANS", "SHARE", ""],
                rows: [now].into_iter().chain(tried).collect(),
            },
        ]
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", printable(&self.name), printable(&self.summary()))?;
        for Section { title, header, rows } in self.sections(MOST_PARTITIONS) {
            write!(f, "\n\n{title}")?;
            let header =
                Some(header.iter().map(|name| (*name).to_owned()).collect()).filter(|_| !header.is_empty());
            let rows = rows.iter().map(|row| row.iter().map(|cell| printable(cell)).collect());
            let rows: Vec<Vec<String>> = header.into_iter().chain(rows).collect();
            let width = |at: usize| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
            let widths: Vec<_> = (0..rows[0].len()).map(width).collect();
            for row in &rows {
                let padded = |(cell, width): (&String, &usize)| {
                    format!("  {cell}{}", " ".repeat(width - cell.chars().count()))
                };
                write!(f, "\n{}", row.iter().zip(&widths).map(padded).collect::<String>().trim_end())?;
            }
        }
        if self.next.is_empty() { f.write_str("\n\nNothing needs doing.") } else { Ok(()) }
    }
}

/// A name cannot move the terminal's cursor, or start a line of its own.
pub(super) fn printable(text: &str) -> String {
    text.chars()
        .map(|char| if char.is_control() { char.escape_default().to_string() } else { char.to_string() })
        .collect()
}

fn described(order: &Order) -> String {
    format!("{order} ({})", order.layout)
}

pub(super) fn size(bytes: u64) -> String {
    let power = (bytes.max(1).ilog2() / 10).min(5);
    let number = format!("{:.1}", bytes as f64 / 1024f64.powi(power.cast_signed()));
    format!("{} {}", number.trim_end_matches(".0"), ["B", "KiB", "MiB", "GiB", "TiB", "PiB"][power as usize])
}

pub(super) fn count(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

fn duration(seconds: u64) -> String {
    match seconds {
        ..120 => format!("{seconds} s"),
        120..7_200 => format!("{} min", seconds / 60),
        7_200..172_800 => format!("{} h", seconds / 3_600),
        _ => format!("{} days", seconds / 86_400),
    }
}
