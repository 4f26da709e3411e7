//! Cutting a text file into chunks of whole records.

use std::io::Read;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{Field, Schema};
use bytes::Bytes;
use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::memchr2_iter;

use super::{Context, Decoded};
use crate::error::{Error, Result};
use crate::input::InputBatch;
use crate::input::ordered::{Tasks, task};
use crate::input::rejects::{Fault, Origin, Places, Rejected, Span};
use crate::input::sources::Source;

/// The size of the longest record of CSV or JSON.
pub(crate) const MAX_RECORD_BYTES: usize = 16 << 20;
/// How much of a file shows its layout.
const HEAD_BYTES: usize = 512 << 10;

pub(super) struct Text {
    reader: Box<dyn Read + Send>,
    /// What has been read and not handed out.
    buffer: Vec<u8>,
    /// The line on which that starts.
    line: u64,
    is_read: bool,
    chunk_bytes: usize,
}

/// Whole records.
pub(super) struct Chunk {
    pub(super) text: Bytes,
    pub(super) first_line: u64,
}

impl Text {
    pub(super) fn open(source: &Source, context: &Context) -> Result<Self> {
        let encoding = context.settings.encoding.as_deref().map(|label| {
            let unknown = || Error::usage(format!("--encoding: {label:?} is not the name of an encoding"));
            Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(unknown)
        });
        // UTF-8 passes unchecked, so that a damaged record is refused and not repaired.
        let reader = DecodeReaderBytesBuilder::new()
            .encoding(encoding.transpose()?.filter(|encoding| *encoding != UTF_8))
            .utf8_passthru(true)
            .strip_bom(true)
            .build(source.stream()?);
        let chunk_bytes = context.batch_bytes / 2;
        let mut text =
            Self { reader: Box::new(reader), buffer: Vec::new(), line: 1, is_read: false, chunk_bytes };
        text.fill(HEAD_BYTES).map(|()| text)
    }

    /// The start of the text.
    pub(super) fn head(&self) -> &[u8] {
        &self.buffer
    }

    /// Whether that is all of it.
    pub(super) fn is_read(&self) -> bool {
        self.is_read
    }

    fn fill(&mut self, bytes: usize) -> Result<()> {
        let wanted = bytes.saturating_sub(self.buffer.len());
        if !self.is_read && wanted > 0 {
            self.buffer.reserve(wanted);
            self.is_read = self.reader.by_ref().take(wanted as u64).read_to_end(&mut self.buffer)? < wanted;
        }
        Ok(())
    }

    /// Hands out the next `bytes`.
    pub(super) fn take(&mut self, bytes: usize) -> Chunk {
        let rest = self.buffer.split_off(bytes);
        let chunk = Chunk { text: std::mem::replace(&mut self.buffer, rest).into(), first_line: self.line };
        self.line += count_lines(&chunk.text);
        chunk
    }

    /// A task of `work` for each chunk. `cut` gets some text and whether the file ends with it. It says how many of
    /// the bytes make the next chunk, and anything else that `work` should know.
    pub(super) fn tasks<C: Send + 'static, T: 'static>(
        mut self,
        mut cut: impl FnMut(&[u8], bool) -> Result<(usize, C), Broken> + Send + 'static,
        work: impl Fn(Chunk, C) -> Result<T> + Send + Sync + 'static,
    ) -> Tasks<T> {
        let (work, mut has_ended) = (Arc::new(work), false);
        let mut next = move || {
            let mut bytes = self.chunk_bytes;
            while !has_ended {
                self.fill(bytes + 1)?;
                let text = &self.buffer[..bytes.min(self.buffer.len())];
                has_ended = text.len() == self.buffer.len();
                // A line must not end twice, once in each of two chunks.
                let text = text.strip_suffix(b"\r").filter(|_| !has_ended).unwrap_or(text);
                let at_line = |at, what: &str| {
                    Error::failed(format!("line {}: {what}", self.line + count_lines(&text[..at])))
                };
                match cut(text, has_ended).map_err(|Broken { at, what }| at_line(at, what))? {
                    (0, _) if !has_ended && bytes < MAX_RECORD_BYTES => {
                        bytes = MAX_RECORD_BYTES.min(bytes * 4)
                    }
                    (0, _) if !has_ended => {
                        let most = MAX_RECORD_BYTES >> 20;
                        let what = format!(
                            "the record is longer than {most} MiB, or a quote or bracket in it is never closed"
                        );
                        return Err(at_line(0, &what));
                    }
                    (length, found) => {
                        has_ended &= length == text.len();
                        let (chunk, work) = (self.take(length), Arc::clone(&work));
                        return Ok(Some(task(move || work(chunk, found))));
                    }
                }
            }
            Ok(None)
        };
        Box::new(std::iter::from_fn(move || next().transpose()))
    }
}

/// Damage after which no one can say where the next record starts.
pub(super) struct Broken {
    pub(super) at: usize,
    pub(super) what: &'static str,
}

/// How many lines end in `text`, with LF, CRLF or CR.
pub(crate) fn count_lines(text: &[u8]) -> u64 {
    memchr2_iter(b'\n', b'\r', text)
        .filter(|&at| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n'))
        .count() as u64
}

/// The records of a chunk on their way to becoming rows.
pub(super) struct Sorter<'a> {
    name: &'a Arc<str>,
    chunk: &'a Chunk,
    /// The chunk, unless some of it is not UTF-8.
    checked: Option<&'a str>,
    spans: Vec<Span>,
    pub(super) rejected: Vec<Rejected>,
}

impl<'a> Sorter<'a> {
    pub(super) fn new(name: &'a Arc<str>, chunk: &'a Chunk) -> Self {
        Self {
            name,
            chunk,
            checked: str::from_utf8(&chunk.text).ok(),
            spans: Vec::new(),
            rejected: Vec::new(),
        }
    }

    /// The text of a record.
    pub(super) fn text(&self, bytes: Range<usize>) -> Result<&'a str, Fault> {
        let text = self.checked.and_then(|text| text.get(bytes.clone()));
        text.map_or_else(|| str::from_utf8(&self.chunk.text[bytes]).map_err(|_| not_utf8()), Ok)
    }

    /// Makes the record at `span` the next row.
    pub(super) fn accept(&mut self, span: Span) {
        self.spans.push(span);
    }

    pub(super) fn reject(&mut self, span: &Span, fault: Fault) {
        self.rejected.push(Rejected::text(self.name, &self.chunk.text, span, fault));
    }

    /// The accepted rows with their `columns`, but for those of `faults`.
    pub(super) fn finish(self, columns: Vec<(&str, ArrayRef)>, faults: Vec<Fault>) -> Result<Decoded> {
        let Self { name, chunk, spans, mut rejected, .. } = self;
        let fields = columns.iter().map(|(name, column)| Field::new(*name, column.data_type().clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let options = RecordBatchOptions::new().with_row_count(Some(spans.len()));
        let rows = RecordBatch::try_new_with_options(
            schema,
            columns.into_iter().map(|it| it.1).collect(),
            &options,
        )?;
        let origin = Origin { source: Arc::clone(name), places: Places::Lines(chunk.text.clone(), spans) };
        let batch = InputBatch { rows, origin };
        let batch = if faults.is_empty() { batch } else { batch.without(faults, &mut rejected)? };
        Ok(Decoded { batch, rejected, is_text: true })
    }
}

pub(super) fn not_utf8() -> Fault {
    Fault::new(
        0,
        "",
        "the text is not UTF-8 (name its encoding with --encoding, as in --encoding windows-1252)",
    )
}
