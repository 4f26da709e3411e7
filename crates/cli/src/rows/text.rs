//! CSV, and the table for terminals.

use std::io::Write;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Schema;
use arrow::json::writer::make_encoder;
use hoodoo::Result;
use unicode_width::UnicodeWidthStr;

use super::{Batches, json};

/// The table's columns are as wide as its first rows need, so that it can be printed as it is read.
const MEASURED_ROWS: usize = 1000;
const MEASURED_BYTES: usize = 1 << 20;
/// A longer value pushes the rest of its own line to the right.
const WIDEST_COLUMN: usize = 80;

/// Hands `take` each row's cells, with `None` for null.
fn for_each_row(batches: impl Batches, mut take: impl FnMut(&[Option<String>]) -> Result<()>) -> Result<()> {
    let (options, mut bytes) = (json::options(), Vec::new());
    for batch in batches {
        let batch = batch?;
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let encoders = columns.map(|(field, column)| make_encoder(field, column, &options));
        let mut encoders = encoders.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            let cells = batch.columns().iter().zip(&mut encoders).map(|(column, encoder)| {
                column.is_valid(row).then(|| match column.as_string_opt::<i32>() {
                    Some(texts) => texts.value(row).to_owned(),
                    None => {
                        bytes.clear();
                        encoder.encode(row, &mut bytes);
                        // Dates, bytes and NaN are JSON strings, with nothing in them to escape.
                        String::from_utf8_lossy(&bytes).trim_matches('"').to_owned()
                    }
                })
            });
            take(&cells.collect::<Vec<_>>())?;
        }
    }
    Ok(())
}

fn header(schema: &Schema) -> Vec<Option<String>> {
    schema.fields().iter().map(|field| Some(field.name().clone())).collect()
}

/// Null is an empty field and the empty string is `""`, a difference that Arrow's CSV writer drops.
///
/// Without `schema` there is no header.
pub fn write_csv(schema: Option<&Schema>, batches: impl Batches, out: &mut impl Write) -> Result<()> {
    let mut line = |cells: &[Option<String>]| {
        for (column, cell) in cells.iter().enumerate() {
            out.write_all(if column == 0 { b"" } else { b"," })?;
            match cell {
                Some(text) if text.is_empty() || text.contains([',', '"', '\n', '\r']) => {
                    write!(out, "\"{}\"", text.replace('"', "\"\""))?;
                }
                _ => out.write_all(cell.as_deref().unwrap_or_default().as_bytes())?,
            }
        }
        Ok(out.write_all(b"\n")?)
    };
    schema.map_or(Ok(()), |schema| line(&header(schema)))?;
    for_each_row(batches, line)
}

pub fn write_table(schema: &Schema, batches: impl Batches, out: &mut impl Write) -> Result<()> {
    Aligned::new(schema, out)?.write(batches, out)
}

pub struct Aligned {
    is_number: Vec<bool>,
    widths: Vec<usize>,
    /// The rows being measured, and their length.
    waiting: Option<(Vec<Vec<String>>, usize)>,
}

impl Aligned {
    pub fn new(schema: &Schema, out: &mut impl Write) -> Result<Self> {
        let is_number = schema.fields().iter().map(|field| field.data_type().is_numeric()).collect();
        let mut table =
            Self { is_number, widths: vec![0; schema.fields().len()], waiting: Some((Vec::new(), 0)) };
        table.push(&header(schema), out).map(|()| table)
    }

    /// The first call sets the widths.
    pub fn write(&mut self, batches: impl Batches, out: &mut impl Write) -> Result<()> {
        for_each_row(batches, |cells| self.push(cells, out))?;
        self.flush(out)
    }

    fn push(&mut self, cells: &[Option<String>], out: &mut impl Write) -> Result<()> {
        let cells: Vec<_> = cells.iter().map(|cell| printable(cell.as_deref().unwrap_or("null"))).collect();
        let Some((rows, bytes)) = &mut self.waiting else { return self.print(&cells, out) };
        for (width, cell) in self.widths.iter_mut().zip(&cells) {
            *width = cell.width().min(WIDEST_COLUMN).max(*width);
            *bytes += cell.len() + size_of::<String>();
        }
        rows.push(cells);
        if rows.len() > MEASURED_ROWS || *bytes > MEASURED_BYTES { self.flush(out) } else { Ok(()) }
    }

    fn flush(&mut self, out: &mut impl Write) -> Result<()> {
        self.waiting.take().unwrap_or_default().0.iter().try_for_each(|cells| self.print(cells, out))
    }

    fn print(&self, cells: &[String], out: &mut impl Write) -> Result<()> {
        let mut owed = 0;
        for ((cell, width), &is_number) in cells.iter().zip(&self.widths).zip(&self.is_number) {
            let spare = width.saturating_sub(cell.width());
            let (before, after) = if is_number { (spare, 0) } else { (0, spare) };
            write!(out, "{:1$}{cell}", "", owed + before)?;
            owed = after + 2;
        }
        Ok(writeln!(out)?)
    }
}

/// Escapes what a terminal would obey rather than show: control characters and changes of direction.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => shown.extend(character.escape_unicode()),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
