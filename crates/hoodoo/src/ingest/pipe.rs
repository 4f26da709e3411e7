//! A pipe as the source. A thread cuts what arrives into records, so that a pause in it delays no commit.

use std::io::{BufRead, BufReader, Chain, Cursor, Read};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;

use super::batch::Batch;
use super::messages::{Debezium, Decoder};
use super::source::{Feed, Flow, Position};
use crate::error::{Context, Error, Result};
use crate::input::{Address, Format, InputSettings, MAX_RECORD_BYTES, Place, count_lines};

const BUFFER_BYTES: usize = 256 << 10;
/// How many pieces wait while a batch is written. After that the pipe's writer does.
const PIECES_AHEAD: usize = 8;
const DELIMITERS: &[u8] = b",;\t|";
const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";
const ARROW_STREAM: [u8; 4] = [0xFF; 4];

enum Piece {
    /// The lines with which every batch of CSV starts.
    Header(Vec<u8>),
    Json(Records),
    Csv(Records),
    Rows(RecordBatch),
    /// Some of an input that can only be read as a whole.
    Bytes(Vec<u8>),
    End,
}

#[derive(Default)]
struct Records {
    text: Vec<u8>,
    /// Where each ends.
    ends: Vec<usize>,
    /// How many have been put into a batch.
    used: usize,
}

impl Records {
    fn next(&mut self) -> Option<&[u8]> {
        let start = self.used.checked_sub(1).map_or(0, |last| self.ends[last]);
        let end = *self.ends.get(self.used)?;
        self.used += 1;
        Some(&self.text[start..end])
    }
}

pub(super) struct Pipe {
    pieces: Receiver<Result<Piece>>,
    /// The piece that the last batch had no room for.
    held: Option<Piece>,
    decoder: Decoder,
    header: Vec<u8>,
    next: Address,
    /// The first line or row after the last cut, and after the last commit.
    after_cut: Place,
    after_commit: Place,
}

impl Pipe {
    pub fn open(
        reader: Box<dyn Read + Send>,
        name: &str,
        debezium: Option<Debezium>,
        settings: &InputSettings,
    ) -> Self {
        let (sender, pieces) = sync_channel(PIECES_AHEAD);
        let format = debezium.as_ref().map_or(settings.format, |_| Some(Format::Json));
        let cutter = Cutter { sender, format, is_by_line: debezium.is_some(), settings: settings.clone() };
        // Nothing can interrupt a read, so the thread ends with the pipe, or at its first piece after the run.
        std::thread::spawn(move || _ = cutter.sender.send(cutter.cut(reader).map(|()| Piece::End)));
        let (decoder, first) = (debezium.map_or(Decoder::Json, Decoder::Debezium), Place::Line(1));
        let next = Address { source: name.into(), place: first };
        Self { pieces, held: None, decoder, header: Vec::new(), next, after_cut: first, after_commit: first }
    }

    /// Gives back what is left of `piece` when `batch` is full.
    fn take(&mut self, mut piece: Piece, batch: &mut Batch) -> Result<Option<Piece>> {
        let is_csv = matches!(piece, Piece::Csv(_));
        match &mut piece {
            Piece::Header(lines) => {
                self.next.place = self.next.place.plus(count_lines(lines));
                self.header = std::mem::take(lines);
            }
            Piece::Json(records) | Piece::Csv(records) => {
                while !batch.is_full() {
                    let Some(record) = records.next() else { return Ok(None) };
                    match is_csv {
                        _ if content(record).is_empty() => {}
                        true => self.take_csv(record, batch)?,
                        false => self.decoder.decode(record, &self.next, batch)?,
                    }
                    self.next.place = self.next.place.plus(if is_csv { count_lines(record) } else { 1 });
                }
                return Ok(Some(piece));
            }
            Piece::Rows(rows) if rows.num_rows() > 0 => {
                if self.next.place == Place::Line(1) {
                    self.next.place = Place::Row(1);
                }
                batch.push_rows(rows, std::slice::from_ref(&self.next))?;
                self.next.place = self.next.place.plus(rows.num_rows() as u64);
            }
            Piece::Bytes(bytes) => {
                (batch.records, batch.is_partial) = (1, true);
                batch.spool.push_bytes(bytes)?;
            }
            Piece::Rows(_) | Piece::End => {}
        }
        Ok(None)
    }

    fn take_csv(&self, record: &[u8], batch: &mut Batch) -> Result<()> {
        if batch.is_empty() && !self.header.is_empty() {
            let top = Address { source: Arc::clone(&self.next.source), place: Place::Line(1) };
            batch.spool.push_csv(&self.header, &top)?;
        }
        batch.records += 1;
        batch.spool.push_csv(record, &self.next)
    }
}

impl Feed for Pipe {
    fn fill(&mut self, batch: &mut Batch, wait: Duration) -> Result<Flow> {
        let (until, mut flow) = (Instant::now() + wait, Flow::Idle);
        while (batch.is_partial || !batch.is_full()) && (flow == Flow::Idle || Instant::now() < until) {
            let received = match self.held.take() {
                Some(piece) => Ok(Ok(piece)),
                None => self.pieces.recv_timeout(until.saturating_duration_since(Instant::now())),
            };
            match received {
                Ok(Ok(Piece::End)) => {
                    batch.is_partial = false;
                    return Ok(Flow::End);
                }
                Ok(piece) => self.held = self.take(piece.context(|| &self.next.source)?, batch)?,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::failed(format!("{} cannot be read", self.next.source)));
                }
            }
            flow = Flow::More;
        }
        Ok(flow)
    }

    fn cut(&mut self, _: &mut Batch) -> Result<Option<Position>> {
        self.after_cut = self.next.place;
        Ok(None)
    }

    fn settle(&mut self) -> Result<()> {
        self.after_commit = self.after_cut;
        Ok(())
    }

    fn on_failure(&self) -> Option<String> {
        Some(match self.after_commit {
            Place::Line(1) | Place::Row(1) | Place::Offset(_) => return None,
            Place::Line(line) => format!("The input is committed up to its line {}.", line - 1),
            Place::Row(row) => format!("The input is committed up to its row {}.", row - 1),
        })
    }
}

type Lines = BufReader<Chain<Cursor<Vec<u8>>, Box<dyn Read + Send>>>;

struct Cutter {
    sender: SyncSender<Result<Piece>>,
    format: Option<Format>,
    is_by_line: bool,
    settings: InputSettings,
}

/// How the input can be cut.
enum Layout {
    Json,
    /// With a header of this many bytes.
    Csv(usize),
    Arrow,
    Whole,
}

impl Cutter {
    fn cut(&self, reader: Box<dyn Read + Send>) -> Result<()> {
        let (mut reader, mut head) = (BufReader::new(reader), Vec::new());
        let layout = self.layout(&mut reader, &mut head)?;
        if let Layout::Csv(header) = layout {
            self.send(Piece::Header(head.drain(..header).collect()))?;
        }
        head.extend_from_slice(reader.buffer());
        let mut reader = BufReader::with_capacity(BUFFER_BYTES, Cursor::new(head).chain(reader.into_inner()));
        match layout {
            Layout::Json => self.records(&mut reader, read_line, Piece::Json),
            Layout::Csv(_) => {
                self.records(&mut reader, |reader, text| self.read_csv(reader, text).map(drop), Piece::Csv)
            }
            Layout::Arrow => {
                StreamReader::try_new(reader, None)?.try_for_each(|rows| self.send(Piece::Rows(rows?)))
            }
            Layout::Whole => {
                tracing::info!(
                    "this input cannot be cut into records as it arrives, so it is committed at its end"
                );
                while let bytes @ [_, ..] = reader.fill_buf()? {
                    let (piece, length) = (Piece::Bytes(bytes.to_vec()), bytes.len());
                    self.send(piece).map(|()| reader.consume(length))?;
                }
                Ok(())
            }
        }
    }

    /// Reads into `head` as little as shows the layout.
    fn layout(&self, reader: &mut impl BufRead, head: &mut Vec<u8>) -> Result<Layout> {
        if self.is_by_line {
            return Ok(Layout::Json);
        }
        reader.by_ref().take(ARROW_STREAM.len() as u64).read_to_end(head)?;
        if *head == ARROW_STREAM {
            return Ok(Layout::Arrow);
        }
        // From here on it is read again from its start.
        let (start, mut line) = (std::mem::take(head), Vec::new());
        let mut reader = Cursor::new(start).chain(reader);
        while content(&line).is_empty() && head.len() < MAX_RECORD_BYTES {
            line.clear();
            if reader.by_ref().take(MAX_RECORD_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
                return Ok(Layout::Json);
            }
            head.extend_from_slice(&line);
        }
        let text = content(&line);
        let is_text = text.iter().all(|&byte| byte >= b' ' || byte == b'\t');
        let layout = match (self.format, text) {
            _ if !is_text || line.len() == MAX_RECORD_BYTES => Layout::Whole,
            (None | Some(Format::Json), [b'{', .., b'}']) => Layout::Json,
            (None, [b'{' | b'[', ..]) => Layout::Whole,
            (None | Some(Format::Csv), _) => self.csv_layout(&mut reader, head)?,
            _ => Layout::Whole,
        };
        reader.into_inner().0.read_to_end(head)?;
        Ok(layout)
    }

    /// CSV can be cut if it is plain where its header ends. `head` has its first line.
    fn csv_layout(&self, reader: &mut impl BufRead, head: &mut Vec<u8>) -> Result<Layout> {
        if let Some(lines) = self.settings.header_line {
            for _ in count_lines(head)..lines.min(1 << 10) {
                read_line(reader, head)?;
            }
            return Ok(Layout::Csv(if lines == 0 { 0 } else { head.len() }));
        }
        let header = head.len();
        let mut names = Scan::default();
        names.read(head, self.delimiters());
        let values = self.read_csv(reader, head)?;
        let commonest = names.counts.iter().zip(values.counts).max_by_key(|(count, _)| **count);
        let is_plain = !names.is_quoted
            && !names.has_empty_field
            && commonest.is_some_and(|(a, b)| *a == b && (b > 0 || values.counts == [0; 4]));
        Ok(if is_plain || head.len() == header { Layout::Csv(header) } else { Layout::Whole })
    }

    fn delimiters(&self) -> &[u8] {
        self.settings.delimiter.as_ref().map_or(DELIMITERS, std::slice::from_ref)
    }

    /// Appends one record of CSV, which may have several lines.
    fn read_csv(&self, reader: &mut impl BufRead, text: &mut Vec<u8>) -> Result<Scan> {
        let (start, mut scan) = (text.len(), Scan::default());
        loop {
            let line = text.len();
            read_line(reader, text)?;
            scan.read(&text[line..], self.delimiters());
            if !scan.is_quoted || line == text.len() {
                return Ok(scan);
            }
            check_length(text.len() - start)?;
        }
    }

    /// Sends records whenever reading on might mean waiting.
    fn records(
        &self,
        reader: &mut Lines,
        read: impl Fn(&mut Lines, &mut Vec<u8>) -> Result<()>,
        piece: fn(Records) -> Piece,
    ) -> Result<()> {
        let mut records = Records::default();
        loop {
            let start = records.text.len();
            read(reader, &mut records.text)?;
            let has_ended = records.text.len() == start;
            records.ends.extend((!has_ended).then_some(records.text.len()));
            if has_ended || records.text.len() >= BUFFER_BYTES || !reader.buffer().contains(&b'\n') {
                self.send(piece(std::mem::take(&mut records)))?;
            }
            if has_ended {
                return Ok(());
            }
        }
    }

    fn send(&self, piece: Piece) -> Result<()> {
        self.sender.send(Ok(piece)).map_err(|_| Error::failed("the run has ended"))
    }
}

fn content(line: &[u8]) -> &[u8] {
    line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line).trim_ascii()
}

fn read_line(reader: &mut impl BufRead, text: &mut Vec<u8>) -> Result<()> {
    check_length(reader.by_ref().take(MAX_RECORD_BYTES as u64).read_until(b'\n', text)?)
}

fn check_length(bytes: usize) -> Result<()> {
    match bytes < MAX_RECORD_BYTES {
        true => Ok(()),
        false => Err(Error::failed(format!(
            "a record is longer than {} MiB, or a quote in it is never closed",
            MAX_RECORD_BYTES >> 20
        ))),
    }
}

/// What the lines of one CSV record have shown so far.
#[derive(Default)]
struct Scan {
    is_quoted: bool,
    /// Whether the field has begun without a quote, so that one in it is an ordinary character.
    is_bare: bool,
    has_value: bool,
    has_empty_field: bool,
    /// How often each delimiter occurs.
    counts: [usize; 4],
}

impl Scan {
    fn read(&mut self, line: &[u8], delimiters: &[u8]) {
        for byte in line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line) {
            match (byte, delimiters.iter().position(|delimiter| delimiter == byte)) {
                (b'"', _) if !self.is_bare => (self.is_quoted, self.has_value) = (!self.is_quoted, true),
                _ if self.is_quoted => {}
                (_, Some(delimiter)) => {
                    self.counts[delimiter] += 1;
                    self.has_empty_field |= !self.has_value && self.counts[delimiter] > 1;
                    (self.is_bare, self.has_value) = (false, false);
                }
                (b' ' | b'\r' | b'\n', _) => {}
                _ => (self.is_bare, self.has_value) = (true, true),
            }
        }
        self.has_empty_field |= !self.has_value && !self.is_quoted;
    }
}
