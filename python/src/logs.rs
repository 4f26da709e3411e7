//! Keeps the engine's log records until a Python thread takes them.

use std::io::{self, Write};
use std::sync::Mutex;

use pyo3::prelude::*;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::locked;

/// Each with its level as `logging` numbers it.
static RECORDS: Mutex<Vec<(u8, String)>> = Mutex::new(Vec::new());

struct Recorder(u8);

impl Write for Recorder {
    /// The formatter writes each record whole.
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        locked(&RECORDS).push((self.0, String::from_utf8_lossy(record).trim().to_owned()));
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl MakeWriter<'_> for Recorder {
    type Writer = Self;

    fn make_writer(&self) -> Self {
        Self(self.0)
    }

    fn make_writer_for(&self, record: &Metadata<'_>) -> Self {
        match *record.level() {
            Level::ERROR => Self(40),
            Level::WARN => Self(30),
            _ => self.make_writer(),
        }
    }
}

/// Starts keeping records, unless that has been done.
#[pyfunction]
pub fn capture_logs() {
    let format = tracing_subscriber::fmt().without_time().with_target(false).with_level(false);
    let own_records = Targets::new().with_target("hoodoo", Level::INFO);
    let _ = format.with_writer(Recorder(20)).finish().with(own_records).try_init();
}

/// The records since the last call.
#[pyfunction]
pub fn take_logs() -> Vec<(u8, String)> {
    std::mem::take(&mut locked(&RECORDS))
}
