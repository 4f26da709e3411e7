//! Rows in and out through Arrow's C interfaces, which share buffers and copy nothing.

use std::sync::Mutex;
use std::thread::{self, ThreadId};

use arrow::array::{Array, RecordBatch, RecordBatchIterator, RecordBatchReader, StructArray};
use arrow::datatypes::{Schema, SchemaRef};
use arrow::error::ArrowError;
use arrow::ffi::{FFI_ArrowArray, FFI_ArrowSchema};
use arrow::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_pyarrow::FromPyArrow;
use hoodoo::input::Input;
use hoodoo::read::{self, Query};
use hoodoo::{Error, Table};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::{detached, exception, locked};

type Capsule<'py> = Bound<'py, PyCapsule>;

/// Takes the rows of an object that has `__arrow_c_stream__`.
pub fn import(data: &Bound<'_, PyAny>) -> PyResult<Input> {
    match RecordBatchStreamReader::from_pyarrow_bound(data) {
        Err(cause) if cause.is_instance_of::<PyValueError>(data.py()) => {
            Err(exception(Error::usage(format!("the data is not a table: {}", cause.value(data.py())))))
        }
        reader => reader.map(Input::batches),
    }
}

fn export<'py>(py: Python<'py>, reader: impl RecordBatchReader + Send + 'static) -> PyResult<Capsule<'py>> {
    PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), c"arrow_array_stream")
}

fn export_schema<'py>(py: Python<'py>, schema: &Schema) -> PyResult<Capsule<'py>> {
    let schema = FFI_ArrowSchema::try_from(schema).map_err(|error| exception(error.into()))?;
    PyCapsule::new_with_value(py, schema, c"arrow_schema")
}

fn names(schema: &Schema) -> Vec<String> {
    schema.fields().iter().map(|field| field.name().clone()).collect()
}

/// What `read` and `stream` are asked for.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Selection {
    columns: Vec<String>,
    filter: Option<String>,
    meta_columns: bool,
    limit: Option<u64>,
}

impl From<Selection> for Query {
    fn from(Selection { columns, filter, meta_columns, limit }: Selection) -> Self {
        Self { columns, filter, meta_columns, limit, ..Self::default() }
    }
}

#[pyclass(frozen, module = "hoodoo._native")]
pub struct Batch(pub RecordBatch);

#[pymethods]
impl Batch {
    fn rows(&self) -> usize {
        self.0.num_rows()
    }

    fn names(&self) -> Vec<String> {
        names(self.0.schema_ref())
    }

    fn export_schema<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export_schema(py, self.0.schema_ref())
    }

    fn export_array<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        let array = FFI_ArrowArray::new(&StructArray::from(self.0.clone()).into_data());
        PyCapsule::new_with_value(py, array, c"arrow_array")
    }

    fn export_stream<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        export(py, RecordBatchIterator::new([Ok(self.0.clone())], self.0.schema()))
    }
}

/// A read that has begun. Its rows can be taken once, by `next` or by `export_stream`.
#[pyclass(frozen, module = "hoodoo._native")]
pub struct Scan {
    schema: SchemaRef,
    scan: Mutex<Option<read::Scan>>,
}

#[pymethods]
impl Scan {
    /// `times` are `as_of`, `from` and `to`.
    #[new]
    fn new(
        py: Python<'_>,
        uri: &str,
        flags: Vec<String>,
        selection: Selection,
        times: [Option<String>; 3],
        read_optimized: bool,
    ) -> PyResult<Self> {
        detached(py, || {
            let (options, [as_of, from, to]) = (hoodoo_cli::options(&flags)?, times);
            let query = Query { as_of, from, to, read_optimized, ..selection.into() };
            let scan = read::snapshot(&Table::open_with(uri, &options)?, &query, &options)?;
            Ok(Self { schema: scan.schema(), scan: Some(scan).into() })
        })
    }

    /// A batch without rows, which has the schema.
    fn empty(&self) -> Batch {
        Batch(RecordBatch::new_empty(self.schema.clone()))
    }

    fn next(&self, py: Python<'_>) -> PyResult<Option<Batch>> {
        Ok(detached(py, || locked(&self.scan).as_mut().and_then(Iterator::next).transpose())?.map(Batch))
    }

    fn export_stream<'py>(&self, py: Python<'py>) -> PyResult<Capsule<'py>> {
        let scan =
            detached(py, || locked(&self.scan).take().ok_or_else(|| Error::usage("the rows were taken")))?;
        let batches = Exported { scan, exporter: thread::current().id() };
        export(py, RecordBatchIterator::new(batches, self.schema.clone()))
    }
}

/// A scan in the hands of another library, which may not look for Ctrl-C until it has all rows.
struct Exported {
    scan: read::Scan,
    exporter: ThreadId,
}

impl Iterator for Exported {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        // Another thread must not ask for the GIL, since the exporting one may hold it and wait for that thread.
        let next = if thread::current().id() == self.exporter {
            Python::attach(|py| match py.check_signals() {
                Ok(()) => py.detach(|| self.scan.next()),
                Err(raised) => Some(Err(raise_later(py, &raised))),
            })
        } else {
            self.scan.next()
        };
        // The C interface cannot carry a NUL.
        Some(next?.map_err(|error| ArrowError::ExternalError(error.to_string().replace('\0', "\\0").into())))
    }
}

/// No exception passes through the C interface, so Ctrl-C is set off again for when Python next runs.
fn raise_later(py: Python<'_>, raised: &PyErr) -> Error {
    let error = Error::failed(format!("interrupted by {raised}"));
    if raised.is_instance_of::<pyo3::exceptions::PyKeyboardInterrupt>(py) {
        let _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
    }
    error
}
