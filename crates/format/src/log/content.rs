//! The content of Avro data blocks and of delete blocks.

use crate::wire::{Cursor, Put};
use crate::wrapped::Wrapped;
use crate::{Error, Result};

const CONTENT_VERSION: i32 = 3;

/// Splits an Avro data block's content into bare Avro datums, a piece of the content at a time.
#[derive(Debug, Clone)]
pub struct AvroRecords {
    remaining: usize,
}

impl AvroRecords {
    /// The bytes of content before the first record.
    pub const PREAMBLE_LEN: usize = 8;

    /// Starts from the first [`Self::PREAMBLE_LEN`] bytes of the content.
    pub fn new(preamble: &[u8]) -> Result<Self> {
        let mut input = Cursor::new(preamble);
        match input.be_i32()? {
            1..=CONTENT_VERSION => Ok(Self { remaining: input.be_len()? }),
            version => Err(Error::unsupported(format!("Avro data block version {version} is unknown"))),
        }
    }

    /// The records not yet taken. Any that remain at the end of the content are lost to damage.
    pub fn remaining(&self) -> usize {
        self.remaining
    }

    /// Takes one datum off the front of `piece`. Returns `None`, leaving `piece` as it was, when the
    /// block has no more records or when `piece` ends inside the next one.
    pub fn next<'a>(&mut self, piece: &mut &'a [u8]) -> Result<Option<&'a [u8]>> {
        if self.remaining == 0 || piece.len() < 4 {
            return Ok(None);
        }
        let mut input = Cursor::new(piece);
        let len = input.be_len()?;
        let Some((datum, rest)) = input.rest().split_at_checked(len) else { return Ok(None) };
        *piece = rest;
        self.remaining -= 1;
        Ok(Some(datum))
    }
}

/// The content of an Avro data block that holds these bare datums.
pub fn encode_avro_records(datums: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut out = Vec::new();
    out.be_i32(CONTENT_VERSION);
    out.be_len(datums.len());
    for datum in datums {
        out.be_sized(datum.as_ref());
    }
    out
}

/// One entry of a delete block.
#[derive(Debug, Clone, PartialEq)]
pub struct Delete<'a> {
    pub key: &'a str,
    pub partition: Option<&'a str>,
    /// `Int(0)` means "no ordering": such a delete always wins.
    pub ordering: Wrapped,
}

/// Splits a delete block's content into entries, a piece of the content at a time.
#[derive(Debug, Clone)]
pub struct DeleteRecords {
    /// The entries left in the current run of the Avro array.
    in_run: u64,
    has_ended: bool,
}

impl DeleteRecords {
    /// The bytes of content before the list of entries.
    pub const PREAMBLE_LEN: usize = 8;

    /// Starts from the first [`Self::PREAMBLE_LEN`] bytes of the content.
    pub fn new(preamble: &[u8]) -> Result<Self> {
        match Cursor::new(preamble).be_i32()? {
            CONTENT_VERSION => Ok(Self { in_run: 0, has_ended: false }),
            version @ (1 | 2) => Err(Error::unsupported(format!(
                "a delete block has version {version}, which is serialised with Kryo; \
                 compact the table with Java Hudi first"
            ))),
            version => Err(Error::unsupported(format!("delete block version {version} is unknown"))),
        }
    }

    /// Takes one entry off the front of `piece`. Returns `None` at the end of the list, and when `piece`
    /// does not start with a whole entry.
    pub fn next<'a>(&mut self, piece: &mut &'a [u8]) -> Option<Delete<'a>> {
        let mut input = Cursor::new(piece);
        if self.in_run == 0 && !self.has_ended {
            self.in_run = input.avro_run().ok()?;
            self.has_ended = self.in_run == 0;
            *piece = input.rest();
        }
        let in_run = self.in_run.checked_sub(1)?;
        let delete = Delete {
            key: input.avro_optional(Cursor::avro_string).ok()??,
            partition: input.avro_optional(Cursor::avro_string).ok()?,
            ordering: Wrapped::read_ordering(&mut input).ok()?,
        };
        (self.in_run, *piece) = (in_run, input.rest());
        Some(delete)
    }

    /// An error unless the whole list was taken.
    pub fn finish(self) -> Result<()> {
        if self.has_ended { Ok(()) } else { Err(Error::malformed("the list of deletes is damaged")) }
    }
}

/// The entries of a delete block's whole content.
pub fn decode_deletes(content: &[u8]) -> Result<Vec<Delete<'_>>> {
    let mut input = Cursor::new(content);
    let mut records = DeleteRecords::new(input.take(DeleteRecords::PREAMBLE_LEN)?)?;
    let mut list = input.rest();
    let deletes = std::iter::from_fn(|| records.next(&mut list)).collect();
    records.finish().map(|()| deletes)
}

pub fn encode_deletes(deletes: &[Delete]) -> Vec<u8> {
    let mut list = Vec::new();
    list.avro_items(deletes.iter(), |out, delete| {
        out.avro_optional(Some(delete.key.as_bytes()), Put::avro_bytes);
        out.avro_optional(delete.partition.map(str::as_bytes), Put::avro_bytes);
        delete.ordering.write_ordering(out);
    });
    let mut out = Vec::new();
    out.be_i32(CONTENT_VERSION);
    out.be_sized(&list);
    out
}
