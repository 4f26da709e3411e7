//! The order of values, and the least and greatest of some.

use std::cmp::Ordering;

use crate::schema::Kind;

/// The length that parquet-mr cuts the bounds in a page index to.
pub(crate) const INDEX_BOUND_BYTES: usize = 64;

/// Values that nothing in some set lies outside of, as PLAIN bytes without a length.
///
/// Floats are ordered as in Java: -0 below 0, and NaN above all.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bounds {
    /// No value is below this.
    pub min: Vec<u8>,
    /// No value is above this.
    pub max: Vec<u8>,
}

impl Bounds {
    pub(crate) fn new(min: &[u8], max: &[u8]) -> Self {
        Self { min: min.to_vec(), max: max.to_vec() }
    }

    /// The bounds of `values`, which lie end to end and have the kind's width.
    pub(crate) fn of_fixed(kind: Kind, values: &[u8]) -> Option<Self> {
        fn by_key<const WIDTH: usize, K: Ord + Copy>(
            values: &[u8],
            key: impl Fn([u8; WIDTH]) -> K,
        ) -> Option<Bounds> {
            let values = values.as_chunks::<WIDTH>().0;
            let (mut min, mut max) = (values.first()?, values.first()?);
            let (mut min_key, mut max_key) = (key(*min), key(*max));
            for value in values {
                let key = key(*value);
                if key < min_key {
                    (min, min_key) = (value, key);
                } else if key > max_key {
                    (max, max_key) = (value, key);
                }
            }
            Some(Bounds::new(min, max))
        }
        fn decimal<const WIDTH: usize>(value: [u8; WIDTH]) -> i128 {
            i128::from_be_bytes(std::array::from_fn(|byte| value.get(byte).copied().unwrap_or(0)))
        }
        macro_rules! decimals {
            ($width:expr, $($known:literal)*) => {
                match $width {
                    $($known => by_key(values, decimal::<$known>),)*
                    width => Self::of(values.chunks_exact(width), |a, b| kind.compare(a, b)),
                }
            };
        }
        match kind {
            Kind::Boolean => by_key(values, u8::from_le_bytes),
            Kind::Int32 => by_key(values, i32::from_le_bytes),
            Kind::Int64 => by_key(values, i64::from_le_bytes),
            Kind::Float => by_key(values, float_rank),
            Kind::Double => by_key(values, double_rank),
            Kind::Decimal(width) => decimals!(width, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16),
            Kind::Fixed(_) | Kind::Bytes | Kind::Text | Kind::DecimalBytes => {
                Self::of(values.chunks_exact(kind.width()?), Ord::cmp)
            }
        }
    }

    #[inline]
    pub(crate) fn of<'a>(
        mut values: impl Iterator<Item = &'a [u8]>,
        compare: impl Fn(&[u8], &[u8]) -> Ordering,
    ) -> Option<Self> {
        let mut min = values.next()?;
        let mut max = min;
        for value in values {
            if compare(value, max).is_gt() {
                max = value;
            } else if compare(value, min).is_lt() {
                min = value;
            }
        }
        Some(Self::new(min, max))
    }

    /// Widens `bounds` to cover `other` too.
    pub(crate) fn widen(bounds: &mut Option<Self>, other: Option<&Self>, kind: Kind) {
        let Some(other) = other else { return };
        let bounds = bounds.get_or_insert_with(|| other.clone());
        if kind.compare(&other.min, &bounds.min).is_lt() {
            bounds.min.clone_from(&other.min);
        }
        if kind.compare(&other.max, &bounds.max).is_gt() {
            bounds.max.clone_from(&other.max);
        }
    }

    /// The tightest bounds that two sets of bounds on the same bytes or text allow.
    pub(crate) fn narrowed(self, other: &Self) -> Self {
        Self::new((&self.min).max(&other.min), (&self.max).min(&other.max))
    }

    /// The bounds as Parquet's statistics must state them, cut to about `limit` bytes.
    ///
    /// There are none with a NaN: Spark sorts it last, and would skip it by bounds that leave it out.
    pub(crate) fn for_statistics(&self, kind: Kind, limit: usize) -> Option<Self> {
        let mut bounds = Self::new(&self.min[..self.min.len().min(limit)], &[]);
        match kind {
            Kind::Float if float_rank(fixed(&self.max)) == i32::MAX => return None,
            Kind::Double if double_rank(fixed(&self.max)) == i64::MAX => return None,
            Kind::Float | Kind::Double => {
                // Readers take zeros as equal, so the format wants -0 as a minimum and 0 as a maximum.
                bounds.max.clone_from(&self.max);
                for (bound, sign) in [(&mut bounds.min, 0x80), (&mut bounds.max, 0)] {
                    if let [low @ .., top] = &mut bound[..]
                        && *top & 0x7f == 0
                        && low.iter().all(|&byte| byte == 0)
                    {
                        *top = sign;
                    }
                }
            }
            Kind::Text if let (Ok(min), Ok(max)) = (str::from_utf8(&self.min), str::from_utf8(&self.max)) => {
                bounds.min.truncate(min.floor_char_boundary(limit));
                bounds.max = text_above(max, limit).map_or_else(|| self.max.clone(), String::into_bytes);
            }
            Kind::Text | Kind::Bytes => {
                bounds.max = bytes_above(&self.max, limit).unwrap_or_else(|| self.max.clone());
            }
            _ => bounds = self.clone(),
        }
        Some(bounds)
    }
}

/// Shorter text that sorts above `text`, if that is longer than `limit`.
fn text_above(text: &str, limit: usize) -> Option<String> {
    let head = (text.len() > limit).then(|| &text[..text.floor_char_boundary(limit)])?;
    head.char_indices()
        .rev()
        .find_map(|(at, last)| Some(format!("{}{}", &head[..at], (last..=char::MAX).nth(1)?)))
}

fn bytes_above(bytes: &[u8], limit: usize) -> Option<Vec<u8>> {
    let head = (bytes.len() > limit).then(|| &bytes[..limit])?;
    let last = head.iter().rposition(|&byte| byte < u8::MAX)?;
    Some([&head[..last], &[head[last] + 1]].concat())
}

impl Kind {
    /// Orders two values, given as PLAIN bytes without a length.
    pub fn compare(self, a: &[u8], b: &[u8]) -> Ordering {
        match self {
            Self::Int32 => i32::from_le_bytes(fixed(a)).cmp(&i32::from_le_bytes(fixed(b))),
            Self::Int64 => i64::from_le_bytes(fixed(a)).cmp(&i64::from_le_bytes(fixed(b))),
            Self::Float => float_rank(fixed(a)).cmp(&float_rank(fixed(b))),
            Self::Double => double_rank(fixed(a)).cmp(&double_rank(fixed(b))),
            Self::Decimal(_) => {
                let sign = |value: &[u8]| value.first().map(|&top| top as i8);
                sign(a).cmp(&sign(b)).then_with(|| a.cmp(b))
            }
            Self::DecimalBytes => widest_decimal(a).cmp(&widest_decimal(b)),
            Self::Boolean | Self::Bytes | Self::Text | Self::Fixed(_) => a.cmp(b),
        }
    }

    /// Appends bytes that order as [`Self::compare`] does, and are never the start of another value's.
    #[inline]
    pub fn write_sortable(self, value: &[u8], out: &mut Vec<u8>) {
        let int = |number: i32| (number ^ i32::MIN).to_be_bytes();
        let long = |number: i64| (number ^ i64::MIN).to_be_bytes();
        match self {
            Self::Int32 => out.extend_from_slice(&int(i32::from_le_bytes(fixed(value)))),
            Self::Int64 => out.extend_from_slice(&long(i64::from_le_bytes(fixed(value)))),
            Self::Float => out.extend_from_slice(&int(float_rank(fixed(value)))),
            Self::Double => out.extend_from_slice(&long(double_rank(fixed(value)))),
            Self::Boolean | Self::Fixed(_) => out.extend_from_slice(value),
            Self::DecimalBytes => out.extend_from_slice(&widest_decimal(value)),
            Self::Decimal(_) => {
                let top = out.len();
                out.extend_from_slice(value);
                out[top] ^= 0x80;
            }
            Self::Bytes | Self::Text => {
                // Two zeros end the value, so a zero inside it is followed by a one.
                if value.contains(&0) {
                    value
                        .iter()
                        .for_each(|&byte| out.extend_from_slice(&[byte, 1][..1 + usize::from(byte == 0)]));
                } else {
                    out.extend_from_slice(value);
                }
                out.extend_from_slice(&[0, 0]);
            }
        }
    }
}

/// A decimal of any length as 32 bytes that order as unsigned.
fn widest_decimal(value: &[u8]) -> [u8; 32] {
    let mut wide = [value.first().map_or(0, |&top| (top as i8 >> 7) as u8); 32];
    wide.iter_mut().rev().zip(value.iter().rev()).for_each(|(slot, &byte)| *slot = byte);
    wide[0] ^= 0x80;
    wide
}

#[inline]
fn fixed<const WIDTH: usize>(value: &[u8]) -> [u8; WIDTH] {
    value.first_chunk().copied().unwrap_or([0; WIDTH])
}

#[inline]
fn float_rank(value: [u8; 4]) -> i32 {
    let bits = i32::from_le_bytes(value);
    if f32::from_le_bytes(value).is_nan() { i32::MAX } else { bits ^ (bits >> 31 & i32::MAX) }
}

#[inline]
fn double_rank(value: [u8; 8]) -> i64 {
    let bits = i64::from_le_bytes(value);
    if f64::from_le_bytes(value).is_nan() { i64::MAX } else { bits ^ (bits >> 63 & i64::MAX) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_ascending(kind: Kind, values: &[Vec<u8>]) {
        let sortable = |value: &Vec<u8>| {
            let mut key = Vec::new();
            kind.write_sortable(value, &mut key);
            key
        };
        for pair in values.windows(2) {
            assert!(kind.compare(&pair[0], &pair[1]).is_lt(), "{pair:?}");
            assert!(sortable(&pair[0]) < sortable(&pair[1]), "{pair:?}");
            assert!(!sortable(&pair[1]).starts_with(&sortable(&pair[0])), "{pair:?}");
        }
    }

    #[test]
    fn sortable_bytes_order_as_their_values() {
        let doubles = [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 1e-300, f64::INFINITY, -f64::NAN];
        assert_ascending(Kind::Double, &doubles.map(|value| value.to_le_bytes().to_vec()));
        assert_ascending(
            Kind::Int32,
            &[i32::MIN, -1, 0, 256, i32::MAX].map(|value| value.to_le_bytes().to_vec()),
        );
        assert_ascending(
            Kind::Decimal(2),
            &[-300i16, -1, 0, 200, 300].map(|value| value.to_be_bytes().to_vec()),
        );
        assert_ascending(
            Kind::Bytes,
            &[&b""[..], b"\0", b"\0\0", b"\0\x01", b"\x01", b"a", b"a\0"].map(Vec::from),
        );
    }

    #[test]
    fn cut_bounds_still_cover_and_stay_text() {
        let long = "aé\u{10FFFF}\u{10FFFF}".as_bytes();
        let cut = Bounds::new(long, long).for_statistics(Kind::Text, 8).unwrap();
        assert_eq!(cut, Bounds::new("aé\u{10FFFF}".as_bytes(), "aê".as_bytes()));
        let high = Bounds::new(&[255; 9], &[255; 9]).for_statistics(Kind::Bytes, 8).unwrap();
        assert_eq!(high, Bounds::new(&[255; 8], &[255; 9]));
    }

    #[test]
    fn statistics_widen_zeros_and_say_nothing_of_nan() {
        let of = |min: f32, max: f32| Bounds::new(&min.to_le_bytes(), &max.to_le_bytes());
        assert_eq!(of(0.0, 0.0).for_statistics(Kind::Float, 64), Some(of(-0.0, 0.0)));
        assert_eq!(of(-0.0, -0.0).for_statistics(Kind::Float, 64), Some(of(-0.0, 0.0)));
        assert_eq!(of(1.0, f32::NAN).for_statistics(Kind::Float, 64), None);
    }
}
