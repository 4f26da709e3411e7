//! Values in memory, in Parquet's PLAIN form.

use crate::bounds::Bounds;
use crate::error::{Error, Result, damaged};
use crate::picks::Picks;
use crate::schema::Kind;

/// How many values ahead a gather asks the processor to fetch.
const PREFETCH_DISTANCE: usize = 24;

/// Values that are not null.
#[derive(Debug)]
pub(crate) struct Plain {
    kind: Kind,
    data: Vec<u8>,
    /// Where each value of varying length has its length prefix. Repeats of a dictionary entry share bytes.
    starts: Vec<u32>,
}

/// The bytes of the first `count` values of `encoded`, and those after them.
pub(crate) fn split_values(kind: Kind, encoded: &[u8], count: usize) -> Result<(&[u8], &[u8])> {
    let length = match kind.width() {
        Some(width) => count.checked_mul(width),
        None => (0..count).try_fold(0, |start, _| value_end(encoded, start)),
    };
    length.and_then(|length| encoded.split_at_checked(length)).ok_or_else(too_few)
}

fn too_few() -> Error {
    damaged("a page holds fewer values than it says")
}

#[inline]
fn value_end(encoded: &[u8], start: usize) -> Option<usize> {
    Some(start + 4 + u32::from_le_bytes(*encoded.get(start..)?.first_chunk()?) as usize)
}

/// Takes the first value off `encoded`.
#[inline]
pub(crate) fn next_value<'a>(width: Option<usize>, encoded: &mut &'a [u8]) -> Result<&'a [u8]> {
    let (prefix, end) = width.map_or_else(|| (4, value_end(encoded, 0)), |width| (0, Some(width)));
    Ok(&end.and_then(|end| encoded.split_off(..end)).ok_or_else(too_few)?[prefix..])
}

impl Plain {
    pub fn new(kind: Kind) -> Self {
        Self { kind, data: Vec::new(), starts: Vec::new() }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn len(&self) -> usize {
        self.kind.width().map_or(self.starts.len(), |width| self.data.len() / width)
    }

    pub fn data_bytes(&self) -> usize {
        self.data.len()
    }

    pub fn memory_bytes(&self) -> usize {
        self.data.len() + 4 * self.starts.len()
    }

    pub fn clear(&mut self) {
        self.data.clear();
        self.starts.clear();
    }

    /// Makes room for `values` values, of `bytes` in all if their length varies.
    pub fn reserve(&mut self, values: usize, bytes: usize) {
        self.data.reserve_exact(self.kind.width().map_or(bytes, |width| width * values));
        self.starts.reserve_exact(if self.kind.width().is_none() { values } else { 0 });
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        match self.kind.width() {
            Some(width) => &self.data[index * width..][..width],
            None => &self.prefixed(self.starts[index])[4..],
        }
    }

    #[inline]
    fn prefixed(&self, start: u32) -> &[u8] {
        &self.data[start as usize..value_end(&self.data, start as usize).unwrap_or(start as usize)]
    }

    /// Appends one value. The caller keeps the whole far below 4 GiB.
    pub fn push(&mut self, value: &[u8]) {
        if self.kind.width().is_none() {
            self.starts.push(self.data.len() as u32);
            self.data.extend_from_slice(&(value.len() as u32).to_le_bytes());
        }
        self.data.extend_from_slice(value);
    }

    /// Appends the first `count` values of `encoded`.
    pub fn extend(&mut self, encoded: &[u8], count: usize) -> Result<()> {
        if self.kind.width().is_some() {
            self.data.extend_from_slice(split_values(self.kind, encoded, count)?.0);
            return Ok(());
        }
        let (base, mut end) = (self.next_start(encoded.len())?, 0);
        self.starts.reserve(count.min(encoded.len() / 4));
        for _ in 0..count {
            self.starts.push(base.wrapping_add(end as u32));
            end = value_end(encoded, end).ok_or_else(too_few)?;
        }
        self.data.extend_from_slice(encoded.get(..end).ok_or_else(too_few)?);
        Ok(())
    }

    /// Appends values of varying length, which have at most `bytes` in all.
    #[inline]
    pub fn extend_with<'v>(
        &mut self,
        values: impl ExactSizeIterator<Item = &'v [u8]>,
        bytes: usize,
    ) -> Result<()> {
        self.next_start(bytes + 4 * values.len())?;
        let Self { data, starts, .. } = self;
        starts.extend(values.map(|value| {
            let start = data.len() as u32;
            data.extend_from_slice(&(value.len() as u32).to_le_bytes());
            data.extend_from_slice(value);
            start
        }));
        Ok(())
    }

    /// Appends the bytes of a dictionary whose entries vary in length, and returns what
    /// [`Self::extend_from_dictionary`] needs to refer to them.
    pub fn adopt(&mut self, dictionary: &Plain) -> Result<u32> {
        if self.kind.width().is_some() {
            return Ok(0);
        }
        let base = self.next_start(dictionary.data.len())?;
        self.data.extend_from_slice(&dictionary.data);
        Ok(base)
    }

    /// Appends the entries `ids` of a dictionary that was adopted at `base`.
    pub fn extend_from_dictionary(&mut self, dictionary: &Plain, base: u32, ids: &[u32]) {
        match self.kind.width() {
            Some(width) => gather_fixed(&dictionary.data, width, ids, &mut self.data),
            None => self.starts.extend(ids.iter().map(|&id| base + dictionary.starts[id as usize])),
        }
    }

    fn next_start(&self, adding: usize) -> Result<u32> {
        u32::try_from(self.data.len() + adding)
            .map(|_| self.data.len() as u32)
            .map_err(|_| Error::Unwritable("one column holds more than 4 GiB in a single row group".into()))
    }

    /// Appends the picked values to a page, and says whether they all fit in `limit` bytes.
    pub fn write(&self, picks: &Picks<'_>, limit: usize, page: &mut Vec<u8>) -> bool {
        match (self.kind.width(), picks) {
            (Some(width), _) if picks.count().saturating_mul(width) > limit => return false,
            (Some(width), Picks::Range(range)) => {
                page.extend_from_slice(&self.data[range.start * width..range.end * width]);
            }
            (Some(width), Picks::Listed(positions)) => gather_fixed(&self.data, width, positions, page),
            (None, _) => {
                let (starts, limit) = (picks.of(&self.starts), page.len().saturating_add(limit));
                // Values that lie end to end are copied together.
                let mut run = 0..0;
                for (index, &start) in starts.iter().enumerate() {
                    let start = start as usize;
                    if start != run.end {
                        if let Some(&ahead) = starts.get(index + PREFETCH_DISTANCE) {
                            prefetch(&self.data, ahead as usize);
                            prefetch(&self.data, ahead as usize + 40);
                        }
                        page.extend_from_slice(&self.data[run]);
                        run = start..start;
                    }
                    run.end = value_end(&self.data, start).unwrap_or(start);
                    if page.len() + run.len() > limit {
                        return false;
                    }
                }
                page.extend_from_slice(&self.data[run]);
            }
        }
        true
    }
}

/// The bounds of values as [`Plain::write`] wrote them.
pub(crate) fn bounds_of(kind: Kind, written: &[u8]) -> Option<Bounds> {
    let mut rest = written;
    let values = std::iter::from_fn(|| rest.split_off(..value_end(rest, 0)?)?.get(4..));
    match kind {
        Kind::Bytes | Kind::Text => Bounds::of(values, Ord::cmp),
        Kind::DecimalBytes => Bounds::of(values, |a, b| kind.compare(a, b)),
        _ => Bounds::of_fixed(kind, written),
    }
}

fn gather_fixed(data: &[u8], width: usize, positions: &[u32], out: &mut Vec<u8>) {
    fn gather<const WIDTH: usize>(data: &[u8], positions: &[u32], out: &mut [u8]) {
        let values = data.as_chunks::<WIDTH>().0;
        for (slot, &position) in out.as_chunks_mut::<WIDTH>().0.iter_mut().zip(positions) {
            *slot = values[position as usize];
        }
    }
    let start = out.len();
    out.resize(start + positions.len() * width, 0);
    let out = &mut out[start..];
    macro_rules! by_width {
        ($($known:literal)*) => {
            match width {
                $($known => gather::<$known>(data, positions, out),)*
                _ => {
                    for (slot, &position) in out.chunks_exact_mut(width).zip(positions) {
                        slot.copy_from_slice(&data[position as usize * width..][..width]);
                    }
                }
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
}

/// Copying a string mispredicts on its length, which stops the processor from running ahead to the next
/// cache miss by itself.
#[cfg(target_arch = "x86_64")]
#[allow(unsafe_code)]
#[inline]
fn prefetch(data: &[u8], at: usize) {
    use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
    // SAFETY: every x86-64 processor has SSE, and a prefetch never faults, whatever the address.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(data.as_ptr().wrapping_add(at).cast()) }
}

#[cfg(not(target_arch = "x86_64"))]
#[inline]
fn prefetch(_data: &[u8], _at: usize) {}
