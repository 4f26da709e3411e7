//! Rows added to stdout or a file as they come.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::iter::once;
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, SchemaRef};
use arrow::ipc::writer::StreamWriter;
use hoodoo::stream::Output;
use hoodoo::{Context, Error, Result};

use super::parts::sync_folder;
use super::sink::foreign;
use super::text::Aligned;
use super::{Batches, Format, json, text, writing};
use crate::output::Stdout;

const BUFFER_BYTES: usize = 64 << 10;

pub struct Appended {
    out: BufWriter<Box<dyn Write>>,
    format: Format,
    /// The file behind `out`, if a checkpoint keeps track of it.
    kept: Option<(File, Output)>,
    /// Those of the header, once it is written.
    columns: Option<String>,
    table: Option<Aligned>,
    arrow: Option<StreamWriter<Vec<u8>>>,
}

impl Appended {
    pub fn create(path: Option<&Path>, format: Format) -> Result<Self> {
        let file = path.map(|path| File::create(path).context(|| writing(path))).transpose()?;
        Ok(Self::over(file.map_or(Box::new(Stdout) as _, |file| Box::new(file) as _), format))
    }

    /// Cuts off what the last run wrote after its last checkpoint.
    pub fn resume(output: Output, is_known: bool, format: Format) -> Result<Self> {
        let path = Path::new(&output.path);
        let length = path.metadata().map_or(0, |found| found.len());
        if length > 0 && !is_known {
            return Err(foreign(&output.path));
        }
        if length < output.length {
            return Err(Error::failed(format!(
                "{} has {length} bytes, but the checkpoint counts {}: put it back, or go on in another --output",
                output.path, output.length
            )));
        }
        let open = || {
            let file = File::options().create(true).append(true).open(path)?;
            file.set_len(output.length)?;
            sync_folder(path.parent().unwrap_or(path))?;
            Ok::<_, Error>((file.try_clone()?, file))
        };
        let (out, file) = open().context(|| writing(path))?;
        Ok(Self {
            columns: output.columns.clone(),
            kept: Some((file, output)),
            ..Self::over(Box::new(out), format)
        })
    }

    fn over(out: Box<dyn Write>, format: Format) -> Self {
        let out = BufWriter::with_capacity(BUFFER_BYTES, out);
        Self { out, format, kept: None, columns: None, table: None, arrow: None }
    }

    /// Each batch is flushed at once, for whoever follows the output.
    pub fn write(&mut self, schema: &SchemaRef, batches: impl Batches) -> Result<()> {
        self.begin(schema)?;
        for batch in batches {
            self.add(batch?)?;
            self.out.flush()?;
        }
        self.table.as_mut().map_or(Ok(()), |table| table.write(std::iter::empty(), &mut self.out))?;
        Ok(self.out.flush()?)
    }

    fn begin(&mut self, schema: &SchemaRef) -> Result<()> {
        let describe = |field: &Field| match self.format {
            Format::Arrow => format!("{} {}", field.name(), field.data_type()),
            _ => field.name().clone(),
        };
        let columns = schema.fields().iter().map(|field| describe(field)).collect::<Vec<_>>().join(", ");
        let (is_first, is_same) = (self.columns.is_none(), self.columns.as_ref() == Some(&columns));
        match self.format {
            Format::Jsonl | Format::Parquet => return Ok(()),
            Format::Table if is_same && self.table.is_some() => {}
            Format::Table => self.table = Some(Aligned::new(schema, &mut self.out)?),
            _ if !is_first && !is_same => {
                return Err(Error::failed(format!(
                    "the table's columns are now {columns}, and this format cannot change its columns: go on in \
                     another output, name the old ones with --columns, or use jsonl"
                )));
            }
            Format::Csv => text::write_csv(is_first.then_some(schema), std::iter::empty(), &mut self.out)?,
            Format::Arrow if self.arrow.is_some() => {}
            Format::Arrow => {
                let header =
                    std::mem::take(self.arrow.insert(StreamWriter::try_new(Vec::new(), schema)?).get_mut());
                self.out.write_all(if is_first { &header } else { &[] })?;
            }
        }
        self.columns = Some(columns);
        Ok(())
    }

    fn add(&mut self, batch: RecordBatch) -> Result<()> {
        match (&mut self.table, &mut self.arrow) {
            (Some(table), _) => table.write(once(Ok(batch)), &mut self.out),
            (_, Some(arrow)) => {
                arrow.write(&batch)?;
                let written = self.out.write_all(arrow.get_ref());
                arrow.get_mut().clear();
                Ok(written?)
            }
            _ if self.format == Format::Csv => text::write_csv(None, once(Ok(batch)), &mut self.out),
            _ => json::write_lines(once(Ok(batch)), &mut self.out),
        }
    }

    pub fn sync(&mut self) -> Result<Option<Output>> {
        let Some((file, output)) = &mut self.kept else { return Ok(None) };
        let length = file.metadata()?.len();
        if length != output.length {
            file.sync_data().context(|| writing(Path::new(&output.path)))?;
        }
        (output.length, output.columns) = (length, self.columns.clone());
        Ok(Some(output.clone()))
    }

    pub fn finish(mut self) -> Result<()> {
        if let Some(arrow) = self.arrow {
            self.out.write_all(&arrow.into_inner()?)?;
        }
        Ok(self.out.flush()?)
    }
}
