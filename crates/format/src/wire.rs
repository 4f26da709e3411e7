//! The primitives under Hudi's binary formats: Java's big-endian integers and Avro's binary encoding.

use crate::{Error, Result};

/// Reads primitives off the front of a byte slice, checking every length against what is left.
#[derive(Debug, Clone)]
pub struct Cursor<'a> {
    rest: &'a [u8],
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        let (taken, rest) = self.rest.split_at_checked(len).ok_or_else(|| self.cut_short(len))?;
        self.rest = rest;
        Ok(taken)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or_else(|| self.cut_short(N))?;
        self.rest = rest;
        Ok(*taken)
    }

    fn cut_short(&self, wanted: usize) -> Error {
        Error::malformed(format!("{wanted} more bytes are needed, but {} are left", self.rest.len()))
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(|[byte]| byte)
    }

    pub fn be_i32(&mut self) -> Result<i32> {
        self.array().map(i32::from_be_bytes)
    }

    pub fn be_i64(&mut self) -> Result<i64> {
        self.array().map(i64::from_be_bytes)
    }

    /// A big-endian 32-bit length or count.
    pub fn be_len(&mut self) -> Result<usize> {
        length(self.be_i32()?.into())
    }

    /// Bytes behind a big-endian 32-bit length.
    pub fn be_sized(&mut self) -> Result<&'a [u8]> {
        let len = self.be_len()?;
        self.take(len)
    }

    pub fn avro_long(&mut self) -> Result<i64> {
        let mut zigzag = 0u64;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            zigzag |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
            }
        }
        Err(Error::malformed("an Avro integer is longer than ten bytes"))
    }

    pub fn avro_int(&mut self) -> Result<i32> {
        let value = self.avro_long()?;
        value.try_into().map_err(|_| Error::malformed(format!("{value} does not fit an Avro int")))
    }

    pub fn avro_bool(&mut self) -> Result<bool> {
        Ok(self.byte()? != 0)
    }

    pub fn avro_bytes(&mut self) -> Result<&'a [u8]> {
        let len = length(self.avro_long()?)?;
        self.take(len)
    }

    pub fn avro_string(&mut self) -> Result<&'a str> {
        text(self.avro_bytes()?)
    }

    /// A union of null and one other type, null first.
    pub fn avro_optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<Option<T>> {
        match self.avro_long()? {
            0 => Ok(None),
            1 => read(self).map(Some),
            branch => Err(Error::malformed(format!("an optional Avro value has branch {branch}"))),
        }
    }

    /// The items of an array or the entries of a map. Each must take at least one byte.
    pub fn avro_items<T>(&mut self, mut read: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        loop {
            let count = self.avro_run()?;
            if count == 0 {
                return Ok(items);
            }
            for _ in 0..count {
                items.push(read(self)?);
            }
        }
    }

    /// How many items the next run of an array or map has. The last run has none.
    pub fn avro_run(&mut self) -> Result<u64> {
        let count = self.avro_long()?;
        if count < 0 {
            let _run_bytes = self.avro_long()?;
        }
        Ok(count.unsigned_abs())
    }
}

pub(crate) fn length(stored: i64) -> Result<usize> {
    stored.try_into().map_err(|_| Error::malformed(format!("{stored} is not a valid length")))
}

pub(crate) fn text(bytes: &[u8]) -> Result<&str> {
    std::str::from_utf8(bytes).map_err(|_| Error::malformed("a string is not UTF-8"))
}

/// Appends the primitives that [`Cursor`] reads.
pub(crate) trait Put {
    fn be_i32(&mut self, value: i32);
    fn be_i64(&mut self, value: i64);
    /// Java holds these lengths in 32 bits, so callers keep what they frame under 2 GiB.
    fn be_len(&mut self, len: usize);
    fn be_sized(&mut self, bytes: &[u8]);
    fn avro_long(&mut self, value: i64);
    fn avro_bool(&mut self, value: bool);
    fn avro_bytes(&mut self, bytes: &[u8]);
    fn avro_optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T));
    fn avro_items<I: ExactSizeIterator>(&mut self, items: I, write: impl FnMut(&mut Self, I::Item));
}

impl Put for Vec<u8> {
    fn be_i32(&mut self, value: i32) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn be_i64(&mut self, value: i64) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    fn be_len(&mut self, len: usize) {
        debug_assert!(i32::try_from(len).is_ok());
        self.be_i32(len as i32);
    }

    fn be_sized(&mut self, bytes: &[u8]) {
        self.be_len(bytes.len());
        self.extend_from_slice(bytes);
    }

    fn avro_long(&mut self, value: i64) {
        let mut zigzag = ((value << 1) ^ (value >> 63)) as u64;
        while zigzag >= 0x80 {
            self.push(zigzag as u8 | 0x80);
            zigzag >>= 7;
        }
        self.push(zigzag as u8);
    }

    fn avro_bool(&mut self, value: bool) {
        self.push(value.into());
    }

    fn avro_bytes(&mut self, bytes: &[u8]) {
        self.avro_long(bytes.len() as i64);
        self.extend_from_slice(bytes);
    }

    fn avro_optional<T>(&mut self, value: Option<T>, write: impl FnOnce(&mut Self, T)) {
        self.avro_long(value.is_some().into());
        if let Some(value) = value {
            write(self, value);
        }
    }

    fn avro_items<I: ExactSizeIterator>(&mut self, items: I, mut write: impl FnMut(&mut Self, I::Item)) {
        if items.len() > 0 {
            self.avro_long(items.len() as i64);
            items.for_each(|item| write(self, item));
        }
        self.avro_long(0);
    }
}
