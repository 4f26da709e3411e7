//! Separated values.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{ArrayRef, StringBuilder};
use arrow::datatypes::{DataType, Fields};

use super::chunks::{Chunk, Sorter, Text};
use super::csv_layout::{Layout, unnamed};
use super::csv_scan::{Cell, Record, Scanner, whole_records};
use super::{Context, Decoded, File, Findings};
use crate::error::Result;
use crate::input::names;
use crate::input::ordered::Tasks;
use crate::input::rejects::Fault;
use crate::input::shape::{Columns, Shape};
use crate::input::text::Evidence;

pub(super) struct Csv {
    text: Text,
    parser: Parser,
}

struct Parser {
    name: Arc<str>,
    layout: Layout,
    /// The layout's names, with one for each column that lacks it.
    names: Vec<String>,
    context: Arc<Context>,
}

impl Csv {
    pub(super) fn open(mut text: Text, name: Arc<str>, context: Arc<Context>) -> Result<Self> {
        let layout = Layout::find(text.head(), text.is_read(), &context)?;
        text.take(layout.start);
        let names = layout.names.iter().enumerate();
        let names =
            names.map(|(at, name)| if name.is_empty() { unnamed(at) } else { name.clone() }).collect();
        Ok(Self { text, parser: Parser { name, layout, names, context } })
    }

    fn tasks<T: 'static>(
        self,
        work: impl Fn(&Parser, &Chunk) -> Result<T> + Send + Sync + 'static,
    ) -> Tasks<T> {
        let Self { text, parser } = self;
        let delimiter = parser.layout.delimiter;
        let cut = move |text: &[u8], is_last| Ok((whole_records(text, delimiter, is_last)?, ()));
        text.tasks(cut, move |chunk, ()| work(&parser, &chunk))
    }
}

impl File for Csv {
    fn survey(self: Box<Self>) -> Result<Tasks<Findings>> {
        let mut columns = Columns::default();
        for (at, name) in self.parser.names.iter().enumerate() {
            columns.add(name, &self.parser.context.known, at)?;
        }
        Ok(self.tasks(move |parser, chunk| Ok(parser.survey(chunk, columns.clone()))))
    }

    fn read(self: Box<Self>, wanted: &Fields) -> Result<Tasks<Decoded>> {
        let names = self.parser.names.iter().enumerate();
        let is_text = |at: usize| matches!(wanted[at].data_type(), DataType::Utf8 | DataType::Binary);
        let picks: Vec<_> =
            names.filter_map(|(at, name)| Some((at, is_text(names::find(wanted, name, at)?)))).collect();
        Ok(self.tasks(move |parser, chunk| parser.read(chunk, &picks)))
    }
}

/// A record with a cell for each column.
struct Row<'a> {
    text: &'a str,
    cells: &'a [Cell],
    line: u64,
    /// Whether quotes set a cell apart from its neighbours.
    has_telling_quotes: bool,
}

impl Parser {
    fn survey(&self, chunk: &Chunk, mut columns: Columns) -> Findings {
        let delimiter = self.layout.delimiter;
        let allows_comma = delimiter != b',' || self.context.settings.decimal_mark.is_some();
        let open =
            columns.list.iter().enumerate().filter(|(_, column)| column.expected != Some(DataType::Utf8));
        let mut open: Vec<_> =
            open.map(|(at, it)| (at, Evidence::new(it.expected.as_ref(), allows_comma), false)).collect();
        let mut sorter = Sorter::new(&self.name, chunk);
        self.for_each_row(chunk, &mut sorter, |row| {
            for (at, evidence, has_values) in &mut open {
                if let Some(value) = self.value(row, *at, false) {
                    evidence.see(&value, row.line);
                    *has_values = true;
                }
            }
        });
        for (at, evidence, _) in open.into_iter().filter(|(.., has_values)| *has_values) {
            columns.list[at].shape = Shape::Text(Box::new(evidence));
        }
        // A margin, as in a sheet whose table starts in column B.
        let mut named = self.layout.names.iter().map(|name| !name.is_empty());
        columns.retain(|column| {
            named.next() == Some(true) || column.expected.is_some() || !matches!(column.shape, Shape::Unknown)
        });
        let (notes, bad_record) =
            (self.layout.note.iter().cloned().collect(), sorter.rejected.into_iter().next());
        Findings { suggests_commas: delimiter == b';', notes, bad_record, ..Findings::of(columns) }
    }

    /// `picks` are the positions of the columns to read, each with whether it is to hold text.
    fn read(&self, chunk: &Chunk, picks: &[(usize, bool)]) -> Result<Decoded> {
        let bytes = chunk.text.len() / self.names.len().max(1);
        let mut builders: Vec<_> =
            picks.iter().map(|_| StringBuilder::with_capacity(bytes / 8, bytes)).collect();
        let mut sorter = Sorter::new(&self.name, chunk);
        self.for_each_row(chunk, &mut sorter, |row| {
            for (builder, &(at, is_text)) in builders.iter_mut().zip(picks) {
                builder.append_option(self.value(row, at, is_text));
            }
        });
        let columns = picks.iter().zip(&mut builders);
        let columns = columns
            .map(|(&(at, _), builder)| (self.names[at].as_str(), Arc::new(builder.finish()) as ArrayRef));
        sorter.finish(columns.collect(), Vec::new())
    }

    fn for_each_row(&self, chunk: &Chunk, sorter: &mut Sorter<'_>, mut take: impl FnMut(&Row<'_>)) {
        let (mut scanner, mut cells) =
            (Scanner::new(&chunk.text, self.layout.delimiter, chunk.first_line), Vec::new());
        while let Some(record) = scanner.next(&mut cells) {
            match sorter.text(record.span.bytes.clone()).and_then(|text| self.row(&record, text, &cells)) {
                Ok(None) => {}
                Ok(Some(row)) => {
                    take(&row);
                    sorter.accept(record.span);
                }
                Err(fault) => sorter.reject(&record.span, fault),
            }
        }
    }

    /// `None` for a row that is no record: a blank one, or the header again, as in files that were joined.
    fn row<'a>(&self, record: &Record, text: &'a str, cells: &'a [Cell]) -> Result<Option<Row<'a>>, Fault> {
        let Layout { names, has_header, is_quoted, .. } = &self.layout;
        if record.has_stray_quote {
            return Err(Fault::new(
                0,
                "",
                "a quoted field goes on after its closing quote (a quote inside one is written twice)",
            ));
        }
        // DOS ends a file with Ctrl-Z.
        let is_empty_string = names.len() == 1 && cells.iter().any(|cell| cell.is_quoted);
        if cells.iter().all(|cell| cell.is_blank(text)) && !is_empty_string || text == "\u{1A}" {
            return Ok(None);
        }
        if cells.get(names.len()..).is_none_or(|extra| !extra.iter().all(|cell| cell.is_blank(text))) {
            let (found, wanted) = (cells.len(), names.len());
            let first = if *has_header { "the header" } else { "the first record" };
            let fields = if found == 1 { "field" } else { "fields" };
            return Err(Fault::new(
                0,
                "",
                format!("the record has {found} {fields}, but {first} has {wanted}"),
            ));
        }
        let is_name = |(cell, name): (&Cell, &String)| {
            cell.text(text).trim_start_matches('\u{FEFF}').trim_ascii() == name
        };
        if *has_header && names.len() > 1 && cells.iter().zip(names).all(is_name) {
            return Ok(None);
        }
        let has_telling_quotes = !(*is_quoted && cells.iter().all(|cell| cell.is_quoted));
        Ok(Some(Row { text, cells, line: record.span.line, has_telling_quotes }))
    }

    /// The value of a cell, unless it is null. Only a column of text has a use for blanks.
    fn value<'a>(&self, row: &Row<'a>, at: usize, is_text: bool) -> Option<Cow<'a, str>> {
        let cell = &row.cells[at];
        let text = match cell.text(row.text) {
            Cow::Borrowed(text) if self.layout.is_spaced && !cell.is_quoted => {
                Cow::Borrowed(text.trim_ascii_start())
            }
            text => text,
        };
        let is_null = match is_text {
            true if cell.is_quoted && row.has_telling_quotes => return Some(text),
            true => text.is_empty(),
            false => text.trim_ascii_start().is_empty(),
        };
        (!is_null && !self.context.settings.nulls.iter().any(|null| null == text.trim_ascii()))
            .then_some(text)
    }
}
