//! Commands that run while Python waits, and the tasks that they hand out.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use hoodoo::Error;
use hoodoo::engine::{Event, Job, Step, Task};
use hoodoo::worker::{self, Part};
use hoodoo_cli::Host;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::rows::import;
use crate::{detached, exception, locked};

/// Work on a thread of its own.
#[pyclass(frozen, module = "hoodoo._native")]
pub struct Call {
    job: Mutex<Job<Vec<u8>>>,
    output: Mutex<Receiver<String>>,
    interrupted: Arc<AtomicBool>,
}

#[pymethods]
impl Call {
    /// Starts a command line. With `slots`, its tasks come out of `wait`.
    #[staticmethod]
    fn command(
        arguments: Vec<String>,
        rows: Option<&Bound<'_, PyAny>>,
        slots: Option<usize>,
    ) -> PyResult<Self> {
        let input = rows.map(import).transpose()?;
        let ((output, printed), interrupted) = (channel(), Arc::default());
        let host = Host { output, interrupted: Arc::clone(&interrupted), input, engine: None };
        let job = Job::start(slots.unwrap_or(1), move |engine| {
            hoodoo_cli::call(&arguments, Host { engine: slots.map(|_| engine), ..host }).map(|()| Vec::new())
        });
        Ok(Self { job: job.map_err(exception)?.into(), output: printed.into(), interrupted })
    }

    /// Starts a task, whose result is its event.
    #[staticmethod]
    fn task(task: &[u8], flags: Vec<String>, rows: Option<&Bound<'_, PyAny>>, part: u32) -> PyResult<Self> {
        let task = Task::from_bytes(task).map_err(exception)?;
        let part = rows.map(import).transpose()?.map(|input| Part { number: part, input });
        let request = worker::Request { part, ..Default::default() };
        let interrupted = Arc::clone(&request.interrupted);
        let job = Job::start(1, move |_| {
            worker::execute(&task, &hoodoo_cli::options(&flags)?, request)?.to_bytes()
        });
        Ok(Self { job: job.map_err(exception)?.into(), output: channel().1.into(), interrupted })
    }

    /// Gives the result, or tasks to execute, or `None` after `seconds`.
    fn wait(&self, py: Python<'_>, seconds: f64) -> PyResult<Option<Reached>> {
        detached(py, || {
            let step =
                locked(&self.job).wait_for(Duration::try_from_secs_f64(seconds).map_err(Error::usage)?)?;
            step.map(Reached::from_step).transpose()
        })
    }

    /// What the command has printed since the last call.
    fn take_output(&self) -> Vec<String> {
        locked(&self.output).try_iter().collect()
    }

    fn commit(&self, py: Python<'_>, events: Vec<PyBackedBytes>) -> PyResult<()> {
        detached(py, || {
            let events = events.iter().map(|event| Event::from_bytes(event)).collect::<Result<_, _>>()?;
            locked(&self.job).commit(events);
            Ok(())
        })
    }

    /// Asks it to roll back and end.
    fn interrupt(&self, py: Python<'_>) {
        self.interrupted.store(true, Ordering::Relaxed);
        py.detach(|| locked(&self.job).abort(Error::failed("interrupted")));
    }
}

#[derive(IntoPyObject)]
enum Reached {
    /// The instant, and each task's bytes.
    Tasks(String, Vec<Vec<u8>>),
    #[pyo3(transparent)]
    End(Vec<u8>),
}

impl Reached {
    fn from_step(step: Step<Vec<u8>>) -> hoodoo::Result<Self> {
        Ok(match step {
            Step::Done(result) => Self::End(result),
            Step::Execute(tasks) => Self::Tasks(
                tasks.first().map(Task::instant).unwrap_or_default().to_owned(),
                tasks.into_iter().map(|task| task.to_bytes()).collect::<Result<_, _>>()?,
            ),
        })
    }
}

/// If a command line asks for Spark, the master that it names, or else an empty text.
#[pyfunction]
pub fn spark_master(arguments: Vec<std::ffi::OsString>) -> Option<String> {
    hoodoo_cli::spark_master(arguments)
}
