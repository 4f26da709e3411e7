//! Finding a CSV file's delimiter and header.

use std::cmp::Reverse;

use super::Context;
use super::chunks::not_utf8;
use super::csv_scan::Scanner;
use crate::error::{Error, Result};
use crate::input::names;
use crate::input::rejects::shown;
use crate::input::text::is_typed;

/// In the order of preference, where the text shows none.
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many rows are looked at.
const SAMPLE_ROWS: usize = 100;
/// How many of them may be the header.
const HEADER_ROWS: usize = 30;

#[derive(Debug, Default)]
pub(super) struct Layout {
    pub(super) delimiter: u8,
    /// Each column's name. It is empty where the header has none.
    pub(super) names: Vec<String>,
    pub(super) has_header: bool,
    /// Where the first record starts.
    pub(super) start: usize,
    /// Whether every name is in quotes, as with writers that quote empty cells too.
    pub(super) is_quoted: bool,
    /// Whether a space follows each delimiter.
    pub(super) is_spaced: bool,
    pub(super) note: Option<String>,
}

/// A row of the sample that is not blank.
struct Row {
    line: u64,
    end: usize,
    cells: Vec<String>,
    is_quoted: bool,
    is_utf8: bool,
}

impl Row {
    fn values(&self) -> impl Iterator<Item = &str> {
        self.cells.iter().map(|cell| cell.trim()).filter(|cell| !cell.is_empty())
    }

    fn filled(&self) -> usize {
        self.values().count()
    }

    fn is_comment(&self) -> bool {
        self.cells.first().is_some_and(|first| first.starts_with('#'))
    }

    fn looks_like_data(&self) -> bool {
        2 * self.values().filter(|value| is_typed(value)).count() >= self.filled()
    }
}

/// The sample under one delimiter.
struct Reading {
    delimiter: u8,
    rows: Vec<Row>,
    header: usize,
    /// How many of the header's names are expected.
    known: usize,
}

impl Reading {
    fn new(head: &[u8], delimiter: u8, context: &Context) -> Self {
        let first_line = context.settings.header_line.unwrap_or(0);
        let (mut scanner, mut cells) = (Scanner::new(head, delimiter, 1), Vec::new());
        let rows = std::iter::from_fn(|| {
            let span = scanner.next(&mut cells)?.span;
            let bytes = &head[span.bytes];
            // With the length of every cell kept.
            let ascii =
                || bytes.iter().map(|&byte| if byte.is_ascii() { char::from(byte) } else { '?' }).collect();
            let text = str::from_utf8(bytes).map_or_else(|_| ascii(), str::to_owned);
            Some(Row {
                line: span.line,
                end: scanner.at,
                cells: cells.iter().map(|cell| cell.text(&text).into_owned()).collect(),
                is_quoted: cells.iter().all(|cell| cell.is_quoted),
                is_utf8: text.as_bytes() == bytes,
            })
        });
        let rows: Vec<_> =
            rows.filter(|row| row.line >= first_line && row.filled() > 0).take(SAMPLE_ROWS).collect();

        let candidates = if context.settings.header_line.is_some() { 1 } else { HEADER_ROWS };
        let known =
            |row: &Row| row.values().filter(|it| context.expected_names.contains(&names::folded(it))).count();
        let best =
            rows.iter().take(candidates).map(known).enumerate().min_by_key(|&(_, known)| Reverse(known));
        let (header, known) = match best {
            Some((header, known @ 1..)) => (header, known),
            _ => ((0..rows.len().min(candidates)).find(|&at| !is_title(&rows[at..])).unwrap_or(0), 0),
        };
        Self { delimiter, rows, header, known }
    }

    /// The better the delimiter explains the file, the greater.
    fn score(&self) -> (usize, usize, usize) {
        let Some(header) = self.rows.get(self.header).filter(|header| header.cells.len() > 1) else {
            return (self.known, 0, 0);
        };
        let fits = |row: &&Row| (header.filled()..=header.cells.len() + 1).contains(&row.cells.len());
        (self.known, self.rows[self.header..].iter().filter(fits).count(), header.cells.len())
    }
}

/// Whether the first of `rows` is far emptier than a later one that could be the header.
fn is_title(rows: &[Row]) -> bool {
    let [first, later @ ..] = rows else { return false };
    let is_unnamed_index =
        first.cells.len() > 1 && first.cells[0].is_empty() && first.filled() + 1 == first.cells.len();
    let is_header = |row: &Row| row.filled() >= 2 * first.filled() && !row.values().any(is_typed);
    let is_comment =
        first.is_comment() && later.first().is_some_and(|next| next.cells.len() != first.cells.len());
    is_comment || !is_unnamed_index && later.iter().take(HEADER_ROWS).any(is_header)
}

impl Layout {
    pub(super) fn find(head: &[u8], is_whole: bool, context: &Context) -> Result<Self> {
        let settings = &context.settings;
        let delimiters = settings.delimiter.map_or(DELIMITERS.to_vec(), |given| vec![given]);
        let readings = delimiters.into_iter().map(|delimiter| Reading::new(head, delimiter, context));
        let Some(Reading { delimiter, rows, header: at, known }) =
            readings.min_by_key(|it| Reverse(it.score()))
        else {
            return Ok(Self::default());
        };
        let Some(header) = rows.get(at) else {
            return match is_whole && settings.header_line.is_none_or(|line| line <= 1) {
                true => Ok(Self { delimiter, start: head.len(), ..Self::default() }),
                false => Err(Error::failed("there is no header where it should be")),
            };
        };
        let is_spaced = header.cells.len() > 1 && header.cells[1..].iter().all(|cell| cell.starts_with(' '));
        let layout = Self { delimiter, is_quoted: header.is_quoted, is_spaced, ..Self::default() };
        if settings.header_line == Some(0) {
            let name =
                |at: usize| context.known.get(at).map_or_else(|| unnamed(at), |field| field.name().clone());
            return Ok(Self { names: (0..header.cells.len()).map(name).collect(), ..layout });
        }
        check(header, &rows[..at], known > 0 || settings.header_line.is_some())?;
        if header.end == head.len() && !is_whole {
            return Err(Error::failed(format!(
                "line {}: the header does not end within {} KiB",
                header.line,
                head.len() >> 10
            )));
        }
        let mut names: Vec<_> = header.cells.iter().map(|cell| cell.trim().to_owned()).collect();
        while names.pop_if(|name| name.is_empty()).is_some() {}
        let note = (at > 0)
            .then(|| format!("took line {} for the header, and skipped what is above it", header.line));
        Ok(Self { names, has_header: true, start: header.end, note, ..layout })
    }
}

/// Refuses a header that may be a record, or have records above it.
fn check(header: &Row, above: &[Row], is_confirmed: bool) -> Result<()> {
    let line = header.line;
    if !header.is_utf8 || header.cells.iter().any(|cell| cell.contains('\0')) {
        return Err(Error::failed(format!("line {line}: {}", not_utf8().reason)));
    }
    if let Some(row) = above.iter().find(|row| row.filled() >= header.filled().max(2) && !row.is_comment()) {
        return Err(Error::usage(format!(
            "line {line} looks like the header, but line {} above it could be a record: pass --header-line",
            row.line
        )));
    }
    if !is_confirmed && header.looks_like_data() {
        return Err(Error::usage(format!(
            "line {line} should name the columns, but has values such as {}. Pass --header-line 0 if the file has no header, \
             or else the header's line",
            shown(header.values().find(|value| is_typed(value)).unwrap_or_default())
        )));
    }
    Ok(())
}

/// The name of the column at position `at`, for want of another.
pub(super) fn unnamed(at: usize) -> String {
    format!("column_{}", at + 1)
}
