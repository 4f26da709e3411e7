//! Hudi's bloom filter over record keys, as base file footers hold it.

use std::num::NonZeroU32;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::wire::{Cursor, Put};
use crate::{Error, Result};

/// The Parquet footer key of the filter's text.
pub const FOOTER_KEY: &str = "org.apache.hudi.bloomfilter";
/// The Parquet footer key of the filter's type code. Where it is absent, the filter is [`SIMPLE`].
pub const TYPE_FOOTER_KEY: &str = "hoodie_bloom_filter_type_code";
/// The type code of a filter of one row of bits, which is the kind that [`BloomFilter::with_shape`] makes.
pub const SIMPLE: &str = "SIMPLE";
/// The type code of a filter that grows by whole rows.
pub const DYNAMIC: &str = "DYNAMIC_V0";

const VERSION: i32 = -1;
const MURMUR: u8 = 1;
const MULTIPLIER: u32 = 0x5bd1_e995;
/// Keys hashed side by side. Each hash seeds the key's next, so one key alone leaves the CPU waiting.
const LANES: usize = 8;
/// More than any error rate that a double can express calls for.
const MAX_HASHES: usize = 2048;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BloomFilter {
    bits: NonZeroU32,
    hashes: u32,
    /// The row that takes new keys.
    row: Vec<u8>,
    /// The rows that a dynamic filter has filled.
    full_rows: Vec<Vec<u8>>,
}

impl BloomFilter {
    /// An empty filter. Both numbers are clamped to what Java can read.
    pub fn with_shape(bits: u32, hashes: u32) -> Self {
        let bits = NonZeroU32::new(bits.min(i32::MAX as u32 - 7)).unwrap_or(NonZeroU32::MIN);
        let row = vec![0; bits.get().div_ceil(8) as usize];
        Self { bits, hashes: hashes.clamp(1, MAX_HASHES as u32), row, full_rows: Vec::new() }
    }

    /// The smallest filter that holds every key.
    pub fn all_ones() -> Self {
        Self { row: vec![0xff], ..Self::with_shape(8, 1) }
    }

    pub fn insert(&mut self, key: &[u8]) {
        self.insert_all([key]);
    }

    /// Inserts many keys, much faster than one at a time.
    pub fn insert_all<'a>(&mut self, keys: impl IntoIterator<Item = &'a [u8]>) {
        // Keys share a batch only if they take the same steps: as many words, and a tail or none.
        const SHAPES: usize = 128;
        let mut waiting: Vec<Vec<&[u8]>> = Vec::new();
        let (mut words, mut word) = (Vec::new(), Vec::new());
        for key in keys {
            let shape = key.len() / 4 * 2 + usize::from(key.len() % 4 != 0);
            if shape >= SHAPES {
                self.insert_lanes(&[key], &mut word);
                continue;
            }
            if waiting.len() <= shape {
                waiting.resize(shape + 1, Vec::new());
            }
            let batch = &mut waiting[shape];
            batch.push(key);
            if let Ok(lanes) = <&[&[u8]; LANES]>::try_from(batch.as_slice()) {
                self.insert_lanes(lanes, &mut words);
                batch.clear();
            }
        }
        for key in waiting.into_iter().flatten() {
            self.insert_lanes(&[key], &mut word);
        }
    }

    fn insert_lanes<const N: usize>(&mut self, keys: &[&[u8]; N], words: &mut Vec<[u32; N]>) {
        let modulus = Modulus::new(self.bits);
        let keys = Premixed::new(keys, words);
        let mut hashes = [0; N];
        for _ in 0..self.hashes {
            hashes = keys.hash(hashes);
            for hash in hashes {
                let bit = modulus.position(hash);
                self.row[bit / 8] |= 1 << (bit % 8);
            }
        }
    }

    /// False only if the key was never inserted.
    pub fn contains(&self, key: &[u8]) -> bool {
        let modulus = Modulus::new(self.bits);
        let mut words = Vec::new();
        let key = Premixed::new(&[key], &mut words);
        self.full_rows.iter().chain([&self.row]).any(|row| {
            let mut hash = [0];
            (0..self.hashes).all(|_| {
                hash = key.hash(hash);
                let bit = modulus.position(hash[0]);
                row[bit / 8] & (1 << (bit % 8)) != 0
            })
        })
    }

    /// Adds the keys of a filter of the same shape, so that threads can each fill their own.
    pub fn union(&mut self, other: &Self) {
        assert_eq!((self.bits, self.hashes), (other.bits, other.hashes), "bloom filters of different shapes");
        self.row.iter_mut().zip(&other.row).for_each(|(ours, theirs)| *ours |= theirs);
        self.full_rows.extend_from_slice(&other.full_rows);
    }

    /// The footer's text, of type [`SIMPLE`]. A dynamic filter's rows are folded into one.
    pub fn to_base64(&self) -> String {
        let mut out = Vec::with_capacity(13 + self.row.len());
        out.be_i32(VERSION);
        out.be_len(self.hashes as usize);
        out.push(MURMUR);
        out.be_len(self.bits.get() as usize);
        let head_len = out.len();
        out.extend_from_slice(&self.row);
        for row in &self.full_rows {
            out[head_len..].iter_mut().zip(row).for_each(|(folded, byte)| *folded |= byte);
        }
        STANDARD.encode(out)
    }

    pub fn parse(type_code: &str, text: &[u8]) -> Result<Self> {
        let bytes =
            STANDARD.decode(text).map_err(|error| Error::malformed(format!("a bloom filter: {error}")))?;
        let mut input = Cursor::new(&bytes);
        match type_code {
            SIMPLE => Self::read_row(&mut input),
            DYNAMIC => {
                let shape = read_head(&mut input)?;
                let (_keys_per_row, _keys_in_last_row) = (input.be_i32()?, input.be_i32()?);
                let rows = input.be_len()?;
                let mut filter = Self::read_row(&mut input)?;
                for _ in 1..rows {
                    let next = Self::read_row(&mut input)?;
                    if (next.bits, next.hashes) != shape || (filter.bits, filter.hashes) != shape {
                        return Err(Error::malformed("a bloom filter's rows differ in shape"));
                    }
                    filter.full_rows.push(std::mem::replace(&mut filter.row, next.row));
                }
                Ok(filter)
            }
            other => Err(Error::unsupported(format!("bloom filter type {other} is unknown"))),
        }
    }

    fn read_row(input: &mut Cursor) -> Result<Self> {
        let (bits, hashes) = read_head(input)?;
        let row = input.take(bits.get().div_ceil(8) as usize)?.to_vec();
        Ok(Self { bits, hashes, row, full_rows: Vec::new() })
    }
}

fn read_head(input: &mut Cursor) -> Result<(NonZeroU32, u32)> {
    let (version, hashes, hash_type, bits) =
        (input.be_i32()?, input.be_len()?, input.byte()?, input.be_len()?);
    if (version, hash_type) != (VERSION, MURMUR) {
        return Err(Error::unsupported(format!("a bloom filter has version {version} and hash {hash_type}")));
    }
    match NonZeroU32::new(bits as u32) {
        Some(bits) if hashes <= MAX_HASHES => Ok((bits, hashes as u32)),
        _ => Err(Error::malformed(format!("a bloom filter has {bits} bits and {hashes} hashes"))),
    }
}

/// The expected false-positive rate of one row of `bits` that holds `keys`.
pub fn false_positive_rate(bits: u32, hashes: u32, keys: u64) -> f64 {
    let hashes = f64::from(hashes);
    (-(-hashes * keys as f64 / f64::from(bits)).exp_m1()).powf(hashes)
}

/// The expected false-positive rate of the filter that Java writes by default for a file of `keys`.
///
/// Java's first row takes 60,000 keys. It adds one more row and no third, and then spreads
/// keys beyond 120,000 over both.
pub fn java_false_positive_rate(keys: u64) -> f64 {
    let row = |keys| false_positive_rate(2_587_966, 30, keys);
    let first = keys.min(60_000).max(keys / 2);
    let (first, second) = (row(first), row(keys - first));
    first + second - first * second
}

/// The parts of Hudi's Murmur hash of `N` keys that do not depend on the seed.
///
/// It is MurmurHash2, but for Hadoop's tail: the last bytes go in reversed and sign-extended.
struct Premixed<'a, const N: usize> {
    lengths: [u32; N],
    words: &'a [[u32; N]],
    tails: Option<[u32; N]>,
}

impl<'a, const N: usize> Premixed<'a, N> {
    /// All keys must have as many whole words as the first, and a tail only if it has one.
    fn new(keys: &[&[u8]; N], words: &'a mut Vec<[u32; N]>) -> Self {
        words.resize(keys[0].len() / 4, [0; N]);
        let mut tails = [0; N];
        for (lane, key) in keys.iter().enumerate() {
            let (whole, tail) = key.as_chunks();
            for (word, bytes) in words.iter_mut().zip(whole) {
                let mixed = u32::from_le_bytes(*bytes).wrapping_mul(MULTIPLIER);
                word[lane] = (mixed ^ (mixed >> 24)).wrapping_mul(MULTIPLIER);
            }
            tails[lane] = tail.iter().fold(0, |tail, byte| (tail << 8) ^ *byte as i8 as u32);
        }
        let has_tail = !keys[0].len().is_multiple_of(4);
        Self { lengths: keys.map(|key| key.len() as u32), words, tails: has_tail.then_some(tails) }
    }

    #[inline]
    fn hash(&self, seeds: [u32; N]) -> [u32; N] {
        let mut hashes: [u32; N] = std::array::from_fn(|lane| seeds[lane] ^ self.lengths[lane]);
        for word in self.words {
            hashes = std::array::from_fn(|lane| hashes[lane].wrapping_mul(MULTIPLIER) ^ word[lane]);
        }
        if let Some(tails) = &self.tails {
            hashes = std::array::from_fn(|lane| (hashes[lane] ^ tails[lane]).wrapping_mul(MULTIPLIER));
        }
        hashes.map(|hash| {
            let hash = (hash ^ (hash >> 13)).wrapping_mul(MULTIPLIER);
            hash ^ (hash >> 15)
        })
    }
}

/// A remainder by two multiplications (Lemire's method), which is exact for 32-bit numbers.
#[derive(Clone, Copy)]
struct Modulus {
    divisor: u64,
    inverse: u64,
}

impl Modulus {
    fn new(divisor: NonZeroU32) -> Self {
        let divisor = u64::from(divisor.get());
        Self { divisor, inverse: (u64::MAX / divisor).wrapping_add(1) }
    }

    /// Java's `Math.abs(hash % bits)` on a signed hash.
    #[inline]
    fn position(self, hash: u32) -> usize {
        let fraction = self.inverse.wrapping_mul((hash as i32).unsigned_abs().into());
        ((u128::from(fraction) * u128::from(self.divisor)) >> 64) as usize
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set_bits(filter: &BloomFilter) -> Vec<usize> {
        (0..filter.row.len() * 8).filter(|bit| filter.row[bit / 8] & (1 << (bit % 8)) != 0).collect()
    }

    #[test]
    fn keys_set_the_bits_that_java_sets() {
        for (key, bits) in [
            ("4", [1761060, 1844770, 2416863]),
            ("txn_id:TXN-001,account_id:ACC-A", [1478505, 1497200, 1738603]),
            ("é", [586514, 1021365, 1225260]),
        ] {
            let mut filter = BloomFilter::with_shape(2_587_966, 3);
            filter.insert(key.as_bytes());
            assert_eq!(set_bits(&filter), bits, "{key}");
        }
    }

    #[test]
    fn a_batch_sets_the_same_bits_as_single_keys() {
        let keys: Vec<String> = (0..2000).map(|n| format!("{n}{}", "é".repeat(n % 7 * n % 150))).collect();
        let (mut batch, mut single) =
            (BloomFilter::with_shape(99_991, 7), BloomFilter::with_shape(99_991, 7));
        batch.insert_all(keys.iter().map(String::as_bytes));
        keys.iter().for_each(|key| single.insert(key.as_bytes()));
        assert_eq!(batch, single);
        assert!(keys.iter().all(|key| batch.contains(key.as_bytes())));
        assert!(!batch.contains(b"absent"));
        assert_eq!(BloomFilter::parse(SIMPLE, batch.to_base64().as_bytes()).unwrap(), batch);
    }

    #[test]
    fn a_dynamic_filter_holds_the_keys_of_every_row() {
        let rows = [b"a", b"b"].map(|key| {
            let mut row = BloomFilter::with_shape(1000, 5);
            row.insert(key);
            STANDARD.decode(row.to_base64()).unwrap()
        });
        let bytes = [&rows[0][..13], b"\0\0\0\x01\0\0\0\x01\0\0\0\x02", &rows[0], &rows[1]].concat();
        let filter = BloomFilter::parse(DYNAMIC, STANDARD.encode(&bytes).as_bytes()).unwrap();
        assert_eq!([b"a", b"b", b"c"].map(|key| filter.contains(key)), [true, true, false]);
        assert!(BloomFilter::parse(DYNAMIC, STANDARD.encode(&bytes[..99]).as_bytes()).is_err());
    }

    #[test]
    fn the_all_ones_filter_holds_any_key() {
        assert!(BloomFilter::all_ones().contains(b"anything"));
    }

    #[test]
    fn javas_rate_matches_what_its_filters_show() {
        for (keys, seen) in [(60_000, 1e-9), (300_000, 0.006), (500_000, 0.33), (1_000_000, 0.99)] {
            let ratio = java_false_positive_rate(keys) / seen;
            assert!((0.9..1.1).contains(&ratio), "{keys} keys: {ratio}");
        }
    }
}
