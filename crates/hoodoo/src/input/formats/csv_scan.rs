//! Splitting CSV into records and cells.
//!
//! The csv crate would not do: it does not say which cells were quoted, which is what tells an empty string
//! from a null, and it mends a stray quote without a word.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr2};

use super::chunks::{Broken, count_lines};
use crate::input::rejects::Span;

#[derive(Clone, Debug)]
pub(super) struct Cell {
    /// Without its quotes, and counted from the start of its record.
    bytes: Range<usize>,
    pub(super) is_quoted: bool,
}

impl Cell {
    pub(super) fn text<'a>(&self, record: &'a str) -> Cow<'a, str> {
        match record.get(self.bytes.clone()).unwrap_or_default() {
            text if self.is_quoted && text.contains('"') => Cow::Owned(text.replace("\"\"", "\"")),
            text => Cow::Borrowed(text),
        }
    }

    pub(super) fn is_blank(&self, record: &str) -> bool {
        record.get(self.bytes.clone()).is_none_or(|text| text.trim_ascii_start().is_empty())
    }
}

pub(super) struct Record {
    pub(super) span: Span,
    /// Whether a quoted cell goes on after its closing quote.
    pub(super) has_stray_quote: bool,
}

pub(super) struct Scanner<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// Where the next record starts.
    pub(super) at: usize,
    line: u64,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a [u8], delimiter: u8, line: u64) -> Self {
        Self { text, delimiter, at: 0, line }
    }

    /// The next record, with its cells in `cells`.
    pub(super) fn next(&mut self, cells: &mut Vec<Cell>) -> Option<Record> {
        let (rest, line, mut has_stray_quote) = (&self.text[self.at..], self.line, false);
        if rest.is_empty() {
            return None;
        }
        cells.clear();
        let mut start = 0;
        let end = loop {
            let open =
                start + rest[start..].iter().take_while(|&&it| it == b' ' && it != self.delimiter).count();
            let close =
                (rest.get(open) == Some(&b'"')).then(|| closing_quote(rest, open).unwrap_or(rest.len()));
            let from = close.map_or(start, |close| rest.len().min(close + 1));
            let is_end = |&byte: &u8| byte == self.delimiter || byte == b'\n' || byte == b'\r';
            let end = rest[from..].iter().position(is_end).map_or(rest.len(), |length| from + length);
            cells.push(Cell {
                bytes: close.map_or(start..end, |close| open + 1..close),
                is_quoted: close.is_some(),
            });
            if close.is_some() {
                has_stray_quote |= !rest[from..end].trim_ascii_start().is_empty();
                self.line += count_lines(&rest[open..from]);
            }
            if rest.get(end) != Some(&self.delimiter) {
                break end;
            }
            start = end + 1;
        };
        let span = Span { line, bytes: self.at..self.at + end };
        self.at += rest.len().min(end + if rest[end..].starts_with(b"\r\n") { 2 } else { 1 });
        self.line += 1;
        Some(Record { span, has_stray_quote })
    }
}

fn closing_quote(text: &[u8], open: usize) -> Option<usize> {
    let mut quotes = memchr_iter(b'"', &text[open + 1..]).map(|at| open + 1 + at);
    loop {
        match quotes.next()? {
            at if text.get(at + 1) == Some(&b'"') => quotes.next(),
            at => return Some(at),
        };
    }
}

/// How many bytes of `text` are whole records. It looks only at quotes, and so is much quicker than a [`Scanner`].
pub(super) fn whole_records(text: &[u8], delimiter: u8, is_last: bool) -> Result<usize, Broken> {
    let (mut at, mut length) = (0, 0);
    loop {
        let quote = memchr(b'"', &text[at..]).map(|distance| at + distance);
        let unquoted = &text[at..quote.unwrap_or(text.len())];
        length = memrchr2(b'\n', b'\r', unquoted).map_or(length, |distance| at + distance + 1);
        let Some(quote) = quote else { return Ok(if is_last { text.len() } else { length }) };
        let before = text[..quote].iter().rev().find(|&&byte| byte != b' ' || byte == delimiter);
        let opens = before.is_none_or(|&byte| byte == delimiter || byte == b'\n' || byte == b'\r');
        at = match if opens { closing_quote(text, quote) } else { Some(quote) } {
            Some(close) => close + 1,
            None if is_last => return Err(Broken { at: quote, what: "a quote is never closed" }),
            None => return Ok(length),
        };
    }
}
