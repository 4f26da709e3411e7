//! A report in Prometheus's text format.

use super::{Report, ServiceTotals, TableReport};

/// A name, its help, and how to get its value.
type Metric<T> = (&'static str, &'static str, fn(&T) -> Option<f64>);

const OF_TABLES: [Metric<TableReport>; 4] = [
    ("table_failing", "1 if the table's last try failed, other than by a conflict.", |it| {
        Some(u8::from(it.is_failing()).into())
    }),
    ("last_success_timestamp_seconds", "When a round last left the table without trouble.", |it| {
        Some(it.last_success? as f64)
    }),
    ("pending_instants", "Instants that were pending when the last round began.", |it| {
        Some(it.pending_instants as f64)
    }),
    ("deferred_bytes", "Bytes that the last round would have rewritten but for the budget.", |it| {
        Some(it.deferred_bytes as f64)
    }),
];

const OF_SERVICES: [Metric<ServiceTotals>; 7] = [
    ("runs_total", "Jobs that changed the table.", |it| Some(it.runs as f64)),
    ("conflicts_total", "Jobs that met another writer.", |it| Some(it.conflicts as f64)),
    ("failures_total", "Jobs that failed otherwise.", |it| Some(it.failures as f64)),
    ("read_bytes_total", "Bytes of the files that were rewritten.", |it| Some(it.bytes_read as f64)),
    ("written_bytes_total", "Bytes of the files that replaced them.", |it| Some(it.bytes_written as f64)),
    ("freed_bytes_total", "Bytes of the files that were deleted.", |it| Some(it.bytes_freed as f64)),
    ("busy_seconds_total", "Time spent in jobs.", |it| Some(it.seconds)),
];

impl Report {
    /// The page that Prometheus scrapes.
    pub fn metrics(&self) -> String {
        let mut page =
            family("rounds_total", "Rounds that have ended.", [(String::new(), Some(self.rounds as f64))]);
        for (name, help, value) in OF_TABLES {
            let samples =
                self.tables.iter().map(|it| (format!("{{table=\"{}\"}}", escaped(&it.table)), value(it)));
            page += &family(name, help, samples);
        }
        for (name, help, value) in OF_SERVICES {
            let samples = self.tables.iter().flat_map(|it| {
                let labels = |service| format!("{{table=\"{}\",service=\"{service}\"}}", escaped(&it.table));
                it.services.iter().map(move |(service, totals)| (labels(service), value(totals)))
            });
            page += &family(name, help, samples);
        }
        page
    }
}

fn family(name: &str, help: &str, samples: impl IntoIterator<Item = (String, Option<f64>)>) -> String {
    let (kind, name) =
        (if name.ends_with("_total") { "counter" } else { "gauge" }, format!("hoodoo_maintain_{name}"));
    let lines =
        samples.into_iter().filter_map(|(labels, value)| Some(format!("{name}{labels} {}\n", value?)));
    [format!("# HELP {name} {help}\n# TYPE {name} {kind}\n")].into_iter().chain(lines).collect()
}

fn escaped(label: &str) -> String {
    label.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n")
}
