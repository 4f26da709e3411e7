//! A stream and its checkpoint. Which position is safe to save is for the caller to know.

use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use hoodoo::stream::{self, Checkpoint, Event, Position, Request, Start};
use hoodoo::{Error, Table};
use pyo3::prelude::*;

use crate::rows::{Batch, Selection};
use crate::{detached, locked};

/// Where a stream begins and ends, and who keeps its position.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Course {
    from: Option<String>,
    to: Option<String>,
    until_idle: bool,
    changes: bool,
    checkpoint: Option<PathBuf>,
    consumer: Option<String>,
    position: Option<String>,
}

#[pyclass(frozen, module = "hoodoo._native")]
pub struct Stream {
    stream: Mutex<stream::Stream>,
    checkpoint: Mutex<Option<Checkpoint>>,
}

#[pymethods]
impl Stream {
    #[new]
    fn new(
        py: Python<'_>,
        uri: &str,
        flags: Vec<String>,
        selection: Selection,
        course: Course,
    ) -> PyResult<Self> {
        detached(py, || {
            let Course { from, to, until_idle, changes, checkpoint, consumer, position } = course;
            let options = hoodoo_cli::options(&flags)?;
            let table = Table::open_with(uri, &options)?;
            let from = from.map(|from| Start::parse(&table, &from)).transpose()?.unwrap_or_default();
            let request = Request { query: selection.into(), from, to, until_idle, changes };
            let (checkpoint, position) = match (checkpoint, consumer, position) {
                (None, None, position) => (None, position.as_deref().map(Position::from_json).transpose()?),
                (Some(file), None, None) => (Some(Checkpoint::file(&file)?), None),
                (None, Some(name), None) => (Some(Checkpoint::consumer(&table, &name, &options)?), None),
                _ => return Err(Error::usage("give only one of checkpoint, consumer and position")),
            };
            let saved = checkpoint.as_ref().map_or(Ok(position), Checkpoint::load)?;
            let stream = stream::Stream::open(&table, &request, saved, &options)?;
            Ok(Self { stream: stream.into(), checkpoint: checkpoint.into() })
        })
    }

    fn poll(&self, py: Python<'_>, seconds: f64) -> PyResult<(&'static str, Option<Batch>)> {
        detached(py, || {
            let wait = Duration::try_from_secs_f64(seconds).map_err(Error::usage)?;
            Ok(match locked(&self.stream).poll(wait)? {
                Event::Rows(rows) => ("rows", Some(Batch(rows))),
                Event::Waiting => ("waiting", None),
                Event::Idle => ("idle", None),
                Event::End => ("end", None),
            })
        })
    }

    fn position(&self, py: Python<'_>) -> String {
        py.detach(|| locked(&self.stream).position().to_json())
    }

    fn save(&self, py: Python<'_>, position: &str) -> PyResult<()> {
        detached(py, || {
            locked(&self.checkpoint)
                .as_mut()
                .map_or(Ok(()), |kept| kept.save(&Position::from_json(position)?))
        })
    }

    /// Frees the checkpoint for another stream.
    fn close(&self, py: Python<'_>) {
        py.detach(|| drop(locked(&self.checkpoint).take()));
    }
}
