//! The state of a table: its files, their layout, what is under way, and what to do next.

mod advice;
mod depth;
mod files;
mod forecast;
mod html;
mod instants;
mod pending;
mod picture;
mod queries;
mod ranges;
mod sample;
mod text;
mod trial;

use serde::Serialize;

pub use self::advice::Step;
pub use self::depth::{Depth, FileRange};
pub use self::files::{Files, PartitionFiles, SizeClass};
pub use self::forecast::{Forecast, LayoutForecast, QueryForecast};
pub use self::instants::{InstantSummary, Written, timeline};
pub use self::pending::{Pending, Standing};
pub use self::picture::picture;
pub use self::queries::queries_in;
use crate::clean;
use crate::error::{ErrorKind, Result};
use crate::filter::Column;
use crate::options::{Options, keys};
use crate::read::{Query, State};
use crate::sort::Order;
use crate::stream::{self, Consumer};
use crate::table::Table;

/// What to look at besides the files.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Columns whose depth to measure. By default those of the table's layout and of the queries.
    pub columns: Vec<String>,
    /// SQL conditions, or `SELECT` statements, whose cost to predict.
    pub queries: Vec<String>,
}

/// What [`inspect`] found. It displays as text.
#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The table's name.
    pub name: String,
    /// Where it is.
    pub location: String,
    /// `COPY_ON_WRITE` or `MERGE_ON_READ`.
    pub table_type: String,
    /// The table version.
    pub version: u32,
    /// The order that clustering keeps the table in.
    pub layout: Option<Order>,
    /// The files that hold its current rows.
    pub files: Files,
    /// How far the files overlap, by column.
    pub depths: Vec<Depth>,
    /// The instants that have not completed, oldest first.
    pub pending: Vec<Pending>,
    /// The streams that keep their position with the table.
    pub consumers: Vec<Consumer>,
    /// What a clean would delete. `None` if Hoodoo cannot clean this table, or not before an unfinished
    /// restore or rollback has ended.
    pub cleanable: Option<Cleanable>,
    /// What the queries scan, if there are any.
    pub forecast: Option<Forecast>,
    /// The commands worth running, in order.
    pub next: Vec<Step>,
}

/// Files that a clean would delete.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Cleanable {
    /// How many.
    pub files: u64,
    /// Their length.
    pub bytes: u64,
}

/// Looks at `table`, and writes nothing to it.
pub fn inspect(table: &Table, request: &Request, options: &Options) -> Result<Report> {
    options.thread_pool()?.install(|| {
        let (state, cleanable) =
            rayon::join(|| State::load(table, &Query::default()), || cleanable(table, options));
        let (state, config, storage) = (state?, table.config(), table.storage());
        let layout = Order::remembered(storage)?;
        let workload = queries::Workload::bind(&state, &request.queries)?;
        let columns = measured_columns(&state, request, layout.as_ref(), &workload)?;
        let mut report = Report {
            name: config.name.clone(),
            location: storage
                .local_folder()
                .map_or_else(|| storage.uri(""), |folder| folder.display().to_string()),
            table_type: config.get("hoodie.table.type").unwrap_or("COPY_ON_WRITE").to_owned(),
            version: config.version,
            files: Files::of(&state.slices, options.get(&keys::SMALL_FILE_BYTES)),
            depths: columns.iter().map(|column| Depth::measure(&state, column)).collect::<Result<_>>()?,
            pending: pending::find(table, &state.present, options)?,
            consumers: stream::consumers(table)?,
            cleanable: cleanable?,
            forecast: forecast::make(&state, &workload, layout.as_ref(), options)?,
            layout,
            next: Vec::new(),
        };
        report.next = advice::steps(&report, &state);
        Ok(report)
    })
}

fn cleanable(table: &Table, options: &Options) -> Result<Option<Cleanable>> {
    match clean::clean(table, options, &clean::Request { dry_run: true }) {
        Err(error) if matches!(error.kind(), ErrorKind::Unsupported | ErrorKind::Conflict) => Ok(None),
        report => {
            report.map(|report| Some(Cleanable { files: report.deleted.len() as u64, bytes: report.bytes }))
        }
    }
}

fn measured_columns(
    state: &State,
    request: &Request,
    layout: Option<&Order>,
    workload: &queries::Workload,
) -> Result<Vec<Column>> {
    let schema = state.schema.file_schema();
    let find = |name: &str| Column::find(schema.fields(), name.trim());
    if !request.columns.is_empty() {
        return request.columns.iter().map(|name| find(name)).collect();
    }
    // A column of the layout may have been dropped since.
    let sorted = layout.iter().flat_map(|order| &order.columns).filter_map(|column| find(&column.name).ok());
    let mut columns: Vec<_> = sorted.collect();
    let filtered: Vec<_> =
        workload.sortable.iter().filter(|column| !columns.contains(column)).cloned().collect();
    columns.extend(filtered);
    if columns.is_empty() && ranges::are_cheap(state) {
        columns.extend(state.table.config().key_fields().first().and_then(|name| find(name).ok()));
    }
    Ok(columns)
}
