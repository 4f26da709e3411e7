//! Parquet's mix of run-length and bit-packed runs, which holds levels and dictionary ids.

use crate::error::{Result, damaged};
use crate::thrift::{Reader, put_varint};

/// Equal values that make a run worth its header. Two whole groups of eight.
const SHORTEST_RUN: usize = 16;

/// The longest packed run that parquet-mr writes, rounded down to whole steps of the run search.
const LONGEST_PACKED: usize = 496;

/// Calls `$function::<WIDTH>` for a width known only at run time, so that its shifts are constants.
macro_rules! at_width {
    ($width:expr, $function:ident $arguments:tt, $($known:literal)*) => {
        match $width {
            $($known => $function::<$known> $arguments,)*
            _ => {}
        }
    };
}

/// The bits needed for values up to `largest`.
pub(crate) fn width_of(largest: usize) -> u32 {
    usize::BITS - largest.leading_zeros()
}

/// Replaces the content of `out` with the first `count` values of `bytes`.
pub(crate) fn decode(bytes: &[u8], width: u32, count: usize, out: &mut Vec<u32>) -> Result<()> {
    if width > 32 {
        return Err(damaged(format!("values are packed {width} bits wide")));
    }
    // What the last call left is overwritten, which saves zeroing it first.
    let (mut reader, mut filled) = (Reader::new(bytes), 0);
    while filled < count {
        let header = reader.varint()?;
        let (length, wanted) = (usize::try_from(header >> 1).unwrap_or(usize::MAX), count - filled);
        if header & 1 == 0 {
            let value = read_le(reader.take(width.div_ceil(8) as usize)?);
            let end = filled + length.min(wanted);
            out.resize(out.len().max(end), 0);
            out[filled..end].fill(value);
            filled = end;
            continue;
        }
        // Writers may leave off the padding of the last group.
        let values = length.saturating_mul(8).min(wanted);
        let packed = &bytes[reader.position()..];
        reader.take((values * width as usize).div_ceil(8))?;
        out.resize(out.len().max(filled + values.next_multiple_of(8)), 0);
        at_width!(width, unpack(packed, &mut out[filled..filled + values.next_multiple_of(8)]),
            1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32);
        if width == 0 {
            out[filled..filled + values].fill(0);
        }
        filled += values;
    }
    out.truncate(count);
    Ok(())
}

/// The one value of `bytes`, if they start with a single run of at least `count`.
pub(crate) fn constant(bytes: &[u8], width: u32, count: usize) -> Option<u32> {
    let mut reader = Reader::new(bytes);
    let header = reader.varint().ok()?;
    let value = reader.take(width.div_ceil(8).min(4) as usize).ok()?;
    (header & 1 == 0 && header >> 1 >= count as u64).then(|| read_le(value))
}

fn read_le(bytes: &[u8]) -> u32 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u32::from(byte))
}

fn unpack<const WIDTH: usize>(packed: &[u8], out: &mut [u32]) {
    for (group, values) in out.as_chunks_mut::<8>().0.iter_mut().enumerate() {
        let rest = packed.get(group * WIDTH..).unwrap_or_default();
        let mut padded;
        let bytes = match rest.first_chunk::<40>() {
            Some(bytes) => bytes,
            None => {
                padded = [0; 40];
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        for (index, value) in values.iter_mut().enumerate() {
            let bit = index * WIDTH;
            let word = u64::from_le_bytes(std::array::from_fn(|byte| bytes[bit / 8 + byte]));
            *value = (word >> (bit % 8) & ((1 << WIDTH) - 1)) as u32;
        }
    }
}

/// Appends `values`, which must fit `width` bits, at most 16.
pub(crate) fn encode(values: &[u16], width: u32, out: &mut Vec<u8>) {
    let (mut packed_from, mut at) = (0, 0);
    while let Some(step) = values.get(at..).and_then(<[u16]>::first_chunk::<SHORTEST_RUN>) {
        if *step != [step[0]; SHORTEST_RUN] {
            at += SHORTEST_RUN;
            continue;
        }
        encode_packed(&values[packed_from..at], width, out);
        let steps = values[at..].as_chunks().0.iter().take_while(|&next| next == step).count();
        let mut length = steps * SHORTEST_RUN;
        length += values[at + length..].iter().take_while(|&&value| value == step[0]).count();
        encode_run(step[0], length, width, out);
        at += length;
        packed_from = at;
    }
    encode_packed(&values[packed_from..], width, out);
}

/// Appends `count` times `value`.
pub(crate) fn encode_run(value: u16, count: usize, width: u32, out: &mut Vec<u8>) {
    put_varint(out, (count as u64) << 1);
    out.extend_from_slice(&value.to_le_bytes()[..width.div_ceil(8) as usize]);
}

fn encode_packed(values: &[u16], width: u32, out: &mut Vec<u8>) {
    for run in values.chunks(LONGEST_PACKED) {
        put_varint(out, (run.len().div_ceil(8) as u64) << 1 | 1);
        at_width!(width, pack(run, out), 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16);
    }
}

fn pack<const WIDTH: usize>(values: &[u16], out: &mut Vec<u8>) {
    let (groups, rest) = values.as_chunks::<8>();
    let last = (!rest.is_empty()).then(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
    let start = out.len();
    out.resize(start + values.len().div_ceil(8) * WIDTH, 0);
    let put = |group: &[u16; 8], bytes: &mut [u8; WIDTH]| {
        let half = |from: usize| {
            (0..4).fold(0, |word, index| word | u64::from(group[from + index]) << (index * WIDTH))
        };
        let word = u128::from(half(0)) | u128::from(half(4)) << (4 * WIDTH);
        bytes.copy_from_slice(&word.to_le_bytes()[..WIDTH]);
    };
    let packed = out[start..].as_chunks_mut::<WIDTH>().0;
    groups.iter().zip(packed.iter_mut()).for_each(|(group, bytes)| put(group, bytes));
    if let Some(group) = last {
        put(&group, &mut packed[groups.len()]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_as_the_specification_shows() {
        let mut bytes = Vec::new();
        encode(&[0, 1, 2, 3, 4, 5, 6, 7], 3, &mut bytes);
        assert_eq!(bytes, [3, 0b1000_1000, 0b1100_0110, 0b1111_1010]);
    }

    #[test]
    fn runs_of_any_length_and_width_come_back() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in (0..=16).cycle().take(340) {
            let mut values = Vec::new();
            for _ in 0..random.usize(..400) {
                let length = if random.u8(..) < 10 { random.usize(..70) } else { 1 };
                values.extend(std::iter::repeat_n(random.u32(..1 << width) as u16, length));
            }
            let (mut bytes, mut decoded) = (Vec::new(), Vec::new());
            encode(&values, width, &mut bytes);
            decode(&bytes, width, values.len(), &mut decoded).unwrap();
            assert!(decoded.iter().copied().eq(values.iter().map(|&value| u32::from(value))));
            assert!(decode(&bytes, width, values.len() + 8, &mut decoded).is_err());
        }
    }
}
