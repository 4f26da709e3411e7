//! Thrift's compact protocol, as far as page headers, page indexes and footers need it.
//!
//! The parquet crate keeps its own private. Its writer also cannot add page checksums, and gives floats a
//! column order that makes parquet-mr ignore their statistics.

use crate::error::{Result, damaged};

pub(crate) const TRUE: u8 = 1;
pub(crate) const FALSE: u8 = 2;
const BYTE: u8 = 3;
const I16: u8 = 4;
pub(crate) const I32: u8 = 5;
pub(crate) const I64: u8 = 6;
const DOUBLE: u8 = 7;
pub(crate) const BINARY: u8 = 8;
pub(crate) const LIST: u8 = 9;
const SET: u8 = 10;
pub(crate) const STRUCT: u8 = 12;

/// Parquet's own structures nest six deep.
const DEEPEST: u8 = 24;

pub(crate) struct Reader<'a> {
    bytes: &'a [u8],
    position: usize,
    ran_out: bool,
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, ran_out: false }
    }

    pub fn position(&self) -> usize {
        self.position
    }

    /// Whether the last error only means that the structure goes on past the bytes given.
    pub fn ran_out(&self) -> bool {
        self.ran_out
    }

    #[inline]
    pub fn take(&mut self, count: usize) -> Result<&'a [u8]> {
        let Some(taken) = self.bytes[self.position..].get(..count) else {
            self.ran_out = true;
            return Err(damaged("it ends too early"));
        };
        self.position += count;
        Ok(taken)
    }

    #[inline]
    pub fn byte(&mut self) -> Result<u8> {
        Ok(self.take(1)?[0])
    }

    #[inline]
    pub fn varint(&mut self) -> Result<u64> {
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(damaged("a number does not end"))
    }

    pub fn int(&mut self) -> Result<i64> {
        let zigzag = self.varint()?;
        Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    pub fn binary(&mut self) -> Result<&'a [u8]> {
        let length = self.varint()?;
        self.take(usize::try_from(length).unwrap_or(usize::MAX))
    }

    /// Calls `field` with the id and type of each field of a struct. It must read or skip the value.
    pub fn fields(&mut self, mut field: impl FnMut(&mut Self, i64, u8) -> Result<()>) -> Result<()> {
        let mut id = 0i64;
        loop {
            let header = self.byte()?;
            if header == 0 {
                return Ok(());
            }
            id = if header >> 4 == 0 { self.int()? } else { id.wrapping_add(i64::from(header >> 4)) };
            field(self, id, header & 0x0f)?;
        }
    }

    /// Calls `item` with the item type, once for each item of a list.
    pub fn list<T>(&mut self, mut item: impl FnMut(&mut Self, u8) -> Result<T>) -> Result<Vec<T>> {
        let header = self.byte()?;
        let count = if header >> 4 == 15 { self.varint()? } else { u64::from(header >> 4) };
        // Grown as items arrive: each takes at least a byte, so a false count cannot allocate.
        let mut items = Vec::new();
        for _ in 0..count {
            items.push(item(self, header & 0x0f)?);
        }
        Ok(items)
    }

    pub fn skip(&mut self, kind: u8) -> Result<()> {
        self.skip_nested(kind, DEEPEST)
    }

    fn skip_nested(&mut self, kind: u8, depth: u8) -> Result<()> {
        let depth = depth.checked_sub(1).ok_or_else(|| damaged("its metadata nests too deeply"))?;
        match kind {
            TRUE | FALSE => Ok(()),
            BYTE => self.byte().map(drop),
            I16 | I32 | I64 => self.varint().map(drop),
            DOUBLE => self.take(8).map(drop),
            BINARY => self.binary().map(drop),
            LIST | SET => {
                // A boolean takes a byte in a list, and none as a field.
                self.list(|reader, item| reader.skip_nested(if item <= FALSE { BYTE } else { item }, depth))
                    .map(drop)
            }
            STRUCT => self.fields(|reader, _, kind| reader.skip_nested(kind, depth)),
            _ => Err(damaged(format!("its metadata holds the unknown type {kind}"))),
        }
    }
}

pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub(crate) fn put_int(out: &mut Vec<u8>, value: i64) {
    put_varint(out, ((value << 1) ^ (value >> 63)) as u64);
}

pub(crate) fn put_binary(out: &mut Vec<u8>, value: &[u8]) {
    put_varint(out, value.len() as u64);
    out.extend_from_slice(value);
}

/// Writes the struct whose fields `build` gives, in rising order of id.
pub(crate) fn put_struct(out: &mut Vec<u8>, build: impl FnOnce(&mut Fields<'_>)) {
    build(&mut Fields { out, last_id: 0 });
    out.push(0);
}

pub(crate) struct Fields<'a> {
    out: &'a mut Vec<u8>,
    last_id: u8,
}

impl Fields<'_> {
    fn header(&mut self, id: u8, kind: u8) -> &mut Vec<u8> {
        debug_assert!((1..16).contains(&(id - self.last_id)));
        self.out.push((id - self.last_id) << 4 | kind);
        self.last_id = id;
        self.out
    }

    pub fn bool(&mut self, id: u8, value: bool) {
        self.header(id, if value { TRUE } else { FALSE });
    }

    pub fn i32(&mut self, id: u8, value: i32) {
        put_int(self.header(id, I32), value.into());
    }

    pub fn i64(&mut self, id: u8, value: u64) {
        put_int(self.header(id, I64), value as i64);
    }

    pub fn binary(&mut self, id: u8, value: &[u8]) {
        put_binary(self.header(id, BINARY), value);
    }

    pub fn nested(&mut self, id: u8, build: impl FnOnce(&mut Fields<'_>)) {
        put_struct(self.header(id, STRUCT), build);
    }

    pub fn list<T>(
        &mut self,
        id: u8,
        kind: u8,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut put: impl FnMut(&mut Vec<u8>, T),
    ) {
        let (out, items) = (self.header(id, LIST), items.into_iter());
        out.push((items.len().min(15) as u8) << 4 | kind);
        if items.len() >= 15 {
            put_varint(out, items.len() as u64);
        }
        items.for_each(|item| put(out, item));
    }

    pub fn structs<T>(
        &mut self,
        id: u8,
        items: impl IntoIterator<Item = T, IntoIter: ExactSizeIterator>,
        mut build: impl FnMut(&mut Fields<'_>, T),
    ) {
        self.list(id, STRUCT, items, |out, item| put_struct(out, |fields| build(fields, item)));
    }
}
