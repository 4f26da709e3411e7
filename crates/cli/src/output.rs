//! Data goes to stdout; everything else goes to stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hoodoo::{Error, Result};
use indicatif::HumanCount;
use serde::Serialize;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static CLOSED: AtomicBool = AtomicBool::new(false);

/// Standard output. It notes a closed pipe, however a format's writer goes on to wrap the error.
pub struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).inspect_err(note_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().inspect_err(note_closed)
    }
}

fn note_closed(error: &io::Error) {
    CLOSED.fetch_or(error.kind() == io::ErrorKind::BrokenPipe, Ordering::Relaxed);
}

/// Whether a write failed because nobody reads standard output any more.
pub fn stdout_was_closed() -> bool {
    CLOSED.load(Ordering::Relaxed)
}

/// Prints `text` and a newline.
pub fn print(text: impl Display) -> Result<()> {
    if let Some(output) = crate::host::with(|host| host.output.clone()) {
        return output.send(text.to_string()).map_err(|_| Error::failed("nobody waits for the result"));
    }
    let mut out = BufWriter::new(Stdout);
    writeln!(out, "{text}")?;
    Ok(out.flush()?)
}

/// Prints `value` as one JSON document.
pub fn print_json(value: &impl Serialize) -> Result<()> {
    print(serde_json::to_string_pretty(value)?)
}

/// A report, with the `seconds` that its work took as one more field.
#[derive(Serialize)]
pub struct Timed<'a, R> {
    seconds: f64,
    #[serde(flatten)]
    report: &'a R,
}

impl<'a, R> Timed<'a, R> {
    pub fn new(report: &'a R, elapsed: Duration) -> Self {
        Self { seconds: elapsed.as_secs_f64(), report }
    }
}

/// Tells the user why the command failed.
pub fn report(error: &Error, json: bool) {
    let text =
        if json { serde_json::json!({ "error": error }).to_string() } else { format!("error: {error}") };
    // With stderr gone too, the exit code is all that is left.
    let _ = writeln!(io::stderr(), "{text}");
}

/// Shows the library's notices and warnings.
pub fn log_to_stderr() {
    tracing_subscriber::fmt()
        .with_writer(io::stderr)
        .without_time()
        .with_target(false)
        .log_internal_errors(false)
        .finish()
        // The clients of stores and lock services log every retry and session, in words that nobody here has vetted.
        .with(Targets::new().with_target("hoodoo", Level::INFO))
        .init();
}

/// "1 file", or "1,200 files".
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}

/// Lines of aligned columns under a header.
pub fn columns<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: String = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        cells.trim_end().to_owned()
    };
    rows.iter().map(line).collect::<Vec<_>>().join("\n")
}
