//! `hoodoo._native`. The Python files beside it give these calls their names, types and documentation.
//!
//! No call blocks for long while it holds the GIL, and no thread of the engine calls into Python.

mod call;
mod logs;
mod rows;
mod stream;

use std::ffi::OsString;
use std::sync::{Mutex, MutexGuard, PoisonError};

use hoodoo::{Error, ErrorKind, Table};
use pyo3::import_exception;
use pyo3::prelude::*;

import_exception!(hoodoo.errors, ConflictError);
import_exception!(hoodoo.errors, HoodooError);
import_exception!(hoodoo.errors, UnsupportedError);
import_exception!(hoodoo.errors, UsageError);

fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Usage => UsageError::new_err(message),
        ErrorKind::Conflict => ConflictError::new_err(message),
        ErrorKind::Unsupported => UnsupportedError::new_err(message),
        _ => HoodooError::new_err(message),
    }
}

/// Runs `work` while other Python threads go on.
fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> hoodoo::Result<T> + Send) -> PyResult<T> {
    py.detach(work).map_err(exception)
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command line as the binary would, and returns the exit code.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| hoodoo_cli::run(arguments))
}

/// The entries of a table's `hoodie.properties`.
#[pyfunction]
fn properties(py: Python<'_>, uri: &str, flags: Vec<String>) -> PyResult<Vec<(String, String)>> {
    detached(py, || {
        let table = Table::open_with(uri, &hoodoo_cli::options(&flags)?)?;
        Ok(table.config().properties.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
    })
}

#[pymodule]
mod _native {
    #[pymodule_export]
    #[allow(non_upper_case_globals)]
    const __version__: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_export]
    use super::call::{Call, spark_master};
    #[pymodule_export]
    use super::logs::{capture_logs, take_logs};
    #[pymodule_export]
    use super::rows::{Batch, Scan};
    #[pymodule_export]
    use super::stream::Stream;
    #[pymodule_export]
    use super::{main, properties};
}
