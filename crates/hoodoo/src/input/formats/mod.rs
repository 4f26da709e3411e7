//! The file formats. Each can be surveyed and read in parts that threads work on independently.

mod avro;
mod chunks;
mod columnar;
mod csv;
mod csv_layout;
mod csv_scan;
mod json;
mod json_columns;
pub(crate) mod json_scan;
mod parquet;

use std::sync::Arc;

use arrow::datatypes::Fields;

pub(crate) use self::chunks::{MAX_RECORD_BYTES, count_lines};
pub(super) use self::columnar::batches;
pub(super) use self::json_columns::nested_from_json;
use super::ordered::Tasks;
use super::rejects::Rejected;
use super::shape::Columns;
use super::sources::Source;
use super::{Format, InputBatch, InputSettings, Target};
use crate::error::{Error, Result};

/// The most rows in a batch of a binary format.
const BATCH_ROWS: usize = 16 << 10;

/// What every file of an input is read with.
pub(super) struct Context {
    pub(super) settings: InputSettings,
    /// The columns that the table has or `--schema` gives.
    pub(super) known: Fields,
    /// The folded names of those and of the required columns, by which a header shows.
    expected_names: foldhash::HashSet<String>,
    pub(super) threads: usize,
    pub(super) batches_ahead: usize,
    batch_bytes: usize,
    /// Whether JSON is known to be laid out so, however damaged its first records are.
    pub(super) has_a_record_a_line: bool,
}

impl Context {
    pub(super) fn new(settings: InputSettings, known: Fields, target: &Target<'_>) -> Self {
        let names = known.iter().map(|field| field.name()).chain(target.required);
        let expected_names = names.map(|name| super::names::folded(name)).collect();
        let threads = target.options.threads();
        // Each thread has about three tasks under way, and a batch is held both as read and as cast.
        let task_bytes = usize::try_from(target.memory_bytes).unwrap_or(usize::MAX) / (3 * threads);
        let batch_bytes = (task_bytes / 4).clamp(64 << 10, 2 << 20);
        let batches_ahead = (task_bytes / batch_bytes / 2).clamp(1, 8);
        Self {
            settings,
            known,
            expected_names,
            threads,
            batches_ahead,
            batch_bytes,
            has_a_record_a_line: false,
        }
    }
}

/// What the survey finds in a file, or in a part of one.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) columns: Columns,
    /// Whether the file is of the kind that countries with a decimal comma save.
    pub(super) suggests_commas: bool,
    /// Whether its format allows only a decimal point.
    pub(super) has_points: bool,
    pub(super) notes: Vec<String>,
    /// The first record that is damaged whatever the types.
    pub(super) bad_record: Option<Rejected>,
}

impl Findings {
    fn of(columns: Columns) -> Self {
        Self { columns, ..Self::default() }
    }

    pub(super) fn merge(&mut self, later: Self) -> Result<()> {
        self.suggests_commas |= later.suggests_commas;
        self.has_points |= later.has_points;
        // Each part of a file repeats them.
        self.notes = later.notes;
        self.columns.merge(later.columns)
    }
}

/// Rows in a file's own names and types, and the records among them that could not be made rows.
pub(super) struct Decoded {
    pub(super) batch: InputBatch,
    pub(super) rejected: Vec<Rejected>,
    pub(super) is_text: bool,
}

/// An open file.
pub(super) trait File {
    fn survey(self: Box<Self>) -> Result<Tasks<Findings>>;

    /// The rows, with at least those of the columns `wanted` that the file has.
    fn read(self: Box<Self>, wanted: &Fields) -> Result<Tasks<Decoded>>;
}

pub(super) fn open(source: &Source, context: &Arc<Context>) -> Result<Box<dyn File>> {
    let head = source.head()?;
    let shown = binary_format(&head)?;
    let format = context.settings.format.or(source.named_format()).or(shown);
    let (name, context) = (Arc::clone(&source.name), Arc::clone(context));
    Ok(match (format, shown) {
        (Some(format), Some(shown)) if format != shown => {
            let flag = format!("{shown:?}").to_lowercase();
            return Err(Error::usage(format!(
                "its content is {shown:?}, not {format:?}: pass --format {flag}"
            )));
        }
        (Some(Format::Parquet), _) => Box::new(parquet::Parquet::open(source.seekable()?, name, context)?),
        (Some(Format::Arrow), _) => Box::new(columnar::Ipc::open(source, &head, context)?),
        (Some(Format::Avro), _) => Box::new(avro::Avro::open(source, context)?),
        _ => {
            let text = chunks::Text::open(source, &context)?;
            let is_json = matches!(text.head().trim_ascii_start(), [b'{' | b'[', ..]);
            match format.map_or(is_json, |format| format == Format::Json) {
                true => Box::new(json::Json::open(text, name, context)),
                false => Box::new(csv::Csv::open(text, name, context)?),
            }
        }
    })
}

fn binary_format(head: &[u8]) -> Result<Option<Format>> {
    let other = |what| Err(Error::failed(format!("it is {what}, which Hoodoo does not read")));
    Ok(Some(match head {
        // A page header or a footer follows, which tells Parquet from a CSV column named PAR1.
        [b'P', b'A', b'R', b'1', 0x15, ..] => Format::Parquet,
        [b'A', b'R', b'R', b'O', b'W', b'1', 0, ..] | [0xFF, 0xFF, 0xFF, 0xFF, ..] => Format::Arrow,
        [b'O', b'b', b'j', 1, ..] => Format::Avro,
        [b'P', b'K', 3, 4, ..] => return other("a ZIP archive or an Excel workbook"),
        [0xFD, b'7', b'z', b'X', b'Z', ..] => return other("compressed with xz"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => return other("compressed with bzip2"),
        _ => return Ok(None),
    }))
}
