//! Sets of keys. Every comparison with constants becomes one, so rows and statistics are judged alike.

use arrow::array::Array;
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::i256;

use super::keys::{Key, Keys};

/// The order of keys, cut at `edges` into stretches that are by turns inside and outside.
#[derive(Clone, Debug)]
pub(crate) struct Ranges {
    starts_inside: bool,
    /// The first key of each stretch but the first. They ascend, and may repeat.
    edges: Vec<Key>,
}

impl Ranges {
    /// The keys from `least` on.
    pub(crate) fn from(least: Key) -> Self {
        Self { starts_inside: false, edges: vec![least] }
    }

    /// The keys of `stretches`, each of which is without its end. Any two are equal or apart.
    pub(super) fn of(mut stretches: Vec<(Key, Key)>) -> Self {
        stretches.retain(|(start, end)| start < end);
        stretches.sort_unstable();
        stretches.dedup();
        Self { starts_inside: false, edges: stretches.into_iter().flat_map(<[Key; 2]>::from).collect() }
    }

    /// The keys from `least` on, and `earlier` ones.
    pub(crate) fn from_and(least: Key, earlier: impl Iterator<Item = Key>) -> Self {
        let points = earlier.filter(|key| *key < least).map(|key| (key.clone(), key.next()));
        let mut ranges = Self::of(points.collect());
        ranges.edges.push(least);
        ranges
    }

    /// The keys that start with `prefix`.
    pub(super) fn prefixed(prefix: &str) -> Self {
        let mut end = prefix.as_bytes().to_vec();
        // UTF-8 has no byte 255.
        end.push(u8::MAX);
        Self::of(vec![(Key::text(prefix), Key::Bytes(end))])
    }

    /// These keys if `wanted`, else all the others.
    pub(super) fn or_rest(self, wanted: bool) -> Self {
        Self { starts_inside: self.starts_inside == wanted, ..self }
    }

    /// Whether a key from `least` to `greatest` may be inside.
    pub(super) fn meets(&self, least: &Key, greatest: &Key) -> bool {
        let passed = self.edges.partition_point(|edge| edge <= least);
        self.is_inside(passed) || self.edges.get(passed).is_some_and(|edge| edge <= greatest)
    }

    /// The keys, if they are single ones.
    pub(super) fn points(&self) -> Option<Vec<Key>> {
        let point =
            |stretch: &[Key]| (stretch.get(1) == Some(&stretch[0].next())).then(|| stretch[0].clone());
        if self.starts_inside { None } else { self.edges.chunks(2).map(point).collect() }
    }

    /// Which of `keys` are inside.
    pub(super) fn members(&self, keys: &Keys) -> BooleanBuffer {
        let numbers = self.edges.iter().filter_map(|edge| match edge {
            Key::Number(number) => Some(*number),
            Key::Bytes(_) => None,
        });
        match keys {
            Keys::Narrow(keys) => {
                let beyond = |edge: i256| if edge.is_negative() { i128::MIN } else { i128::MAX };
                let edges: Vec<_> = numbers.map(|edge| edge.to_i128().unwrap_or(beyond(edge))).collect();
                self.among(&edges, keys.len(), |row| keys[row].into())
            }
            Keys::Wide(keys) => self.among(&numbers.collect::<Vec<_>>(), keys.len(), |row| keys[row]),
            Keys::Bytes(keys) => {
                let edges = self.edges.iter().filter_map(|edge| match edge {
                    Key::Bytes(bytes) => Some(&bytes[..]),
                    Key::Number(_) => None,
                });
                self.among(&edges.collect::<Vec<_>>(), keys.len(), |row| keys.value(row))
            }
        }
    }

    fn among<T: Ord + Copy>(&self, edges: &[T], rows: usize, key: impl Fn(usize) -> T) -> BooleanBuffer {
        match *edges {
            [edge] => BooleanBuffer::collect_bool(rows, |row| (edge <= key(row)) != self.starts_inside),
            _ => BooleanBuffer::collect_bool(rows, |row| {
                let key = key(row);
                self.is_inside(edges.partition_point(|edge| *edge <= key))
            }),
        }
    }

    fn is_inside(&self, edges_passed: usize) -> bool {
        (edges_passed % 2 == 1) != self.starts_inside
    }
}
