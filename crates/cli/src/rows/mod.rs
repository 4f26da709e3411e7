//! Writing rows to stdout or a file, in any format.

mod appended;
mod json;
mod parquet;
mod parts;
mod sink;
mod text;

use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use hoodoo::{Context, Error, Options, Result, Table};

pub use self::sink::Sink;
use crate::output::Stdout;

/// A stream of batches that may fail.
pub trait Batches: Iterator<Item = Result<RecordBatch>> {}

impl<T: Iterator<Item = Result<RecordBatch>>> Batches for T {}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for people
    Table,
    /// One JSON object on each line
    Jsonl,
    /// Comma-separated, with a header
    Csv,
    /// One Parquet file
    Parquet,
    /// Arrow's IPC stream format
    Arrow,
}

impl Format {
    fn of_file(path: &Path) -> Result<Self> {
        Ok(match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("txt") => Self::Table,
            Some("jsonl" | "ndjson" | "json") => Self::Jsonl,
            Some("csv") => Self::Csv,
            Some("parquet") => Self::Parquet,
            Some("arrow" | "arrows") => Self::Arrow,
            _ => {
                return Err(Error::usage(format!(
                    "the name {} suggests no format: add --format",
                    path.display()
                )));
            }
        })
    }
}

/// Where rows go, and how.
pub struct Destination {
    file: Option<PathBuf>,
    format: Format,
}

impl Destination {
    /// The meaning of `--output`, `--format` and `--json`.
    pub fn new(file: Option<PathBuf>, format: Option<Format>, json: bool) -> Result<Self> {
        let file = file.filter(|path| path != Path::new("-"));
        let format = match (format, &file) {
            (Some(format), _) => format,
            (None, Some(path)) => Format::of_file(path)?,
            (None, None) if json => Format::Jsonl,
            (None, None) => Format::Table,
        };
        if matches!(format, Format::Parquet | Format::Arrow) && file.is_none() && io::stdout().is_terminal() {
            return Err(Error::usage("this format is binary: add --output, or redirect stdout"));
        }
        Ok(Self { file, format })
    }

    /// See [`check_outside`].
    pub fn check_outside(&self, table: &Table) -> Result<()> {
        self.file.iter().try_for_each(|file| check_outside(file, table))
    }

    /// Writes all of `batches`, within the memory and threads of `options`.
    pub fn write(&self, schema: &SchemaRef, batches: impl Batches, options: &Options) -> Result<()> {
        let write = |out: &mut dyn Write| {
            let mut out = BufWriter::with_capacity(64 << 10, out);
            match self.format {
                Format::Table => text::write_table(schema, batches, &mut out)?,
                Format::Jsonl => json::write_lines(batches, &mut out)?,
                Format::Csv => text::write_csv(Some(schema), batches, &mut out)?,
                Format::Parquet => parquet::write(schema, batches, options, &mut out)?,
                Format::Arrow => write_arrow(schema, batches, &mut out)?,
            }
            Ok(out.flush()?)
        };
        match &self.file {
            Some(path) => replace(path, write).context(|| writing(path)),
            None => write(&mut Stdout),
        }
    }
}

/// Refuses a file inside the table, which could replace one of its files or be taken for one.
pub fn check_outside(file: &Path, table: &Table) -> Result<()> {
    let Some(root) = table.storage().local_folder() else { return Ok(()) };
    if resolved(file).context(|| writing(file))?.starts_with(fs::canonicalize(root)?) {
        return Err(Error::usage(format!("{} is inside the table: write it elsewhere", file.display())));
    }
    Ok(())
}

/// Replaces `file` with `text`, or leaves it as it is.
pub fn save(file: &Path, text: &str) -> Result<()> {
    replace(file, |out| Ok(out.write_all(text.as_bytes())?)).context(|| writing(file))
}

fn writing(path: &Path) -> String {
    format!("{} was not written", path.display())
}

fn write_arrow(schema: &SchemaRef, batches: impl Batches, out: impl Write) -> Result<()> {
    let mut writer = StreamWriter::try_new(out, schema)?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    Ok(writer.finish()?)
}

/// Where a file is, or would be, behind any symbolic links.
fn resolved(path: &Path) -> io::Result<PathBuf> {
    let path = std::path::absolute(path)?;
    match (fs::canonicalize(&path), path.parent().zip(path.file_name())) {
        (Err(_), Some((folder, name))) => Ok(fs::canonicalize(folder)?.join(name)),
        (found, _) => found,
    }
}

/// Writes beside `path` and renames, so that a failure leaves the old file. A device or pipe is written to.
fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return write(&mut File::create(path)?);
    }
    let path = resolved(path)?;
    // Made as any new file is, so that the umask decides who may read it.
    let mut new = tempfile::Builder::new()
        .prefix(".hoodoo-")
        .make_in(path.parent().unwrap_or(&path), |path| File::create_new(path))?;
    if let Some(old) = old {
        new.as_file().set_permissions(old.permissions())?;
    }
    write(new.as_file_mut())?;
    new.as_file().sync_all()?;
    new.persist(&path).map_err(|failure| failure.error)?;
    Ok(())
}
