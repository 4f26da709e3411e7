//! Which bucket a record key belongs to, as Java's `BucketIdentifier` and `ConsistentBucketIdentifier` say.

use std::hash::Hasher;

use twox_hash::XxHash32;

use crate::hash::java_string;

/// What a key of several fields holds for a null.
pub const NULL_PART: &str = "__null__";
/// What it holds for an empty string.
pub const EMPTY_PART: &str = "__empty__";

/// How a key is taken apart. Keys are not escaped, so releases differ on values with a comma or a colon.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Parsing {
    /// Hudi 0.x: every comma ends a part.
    Old,
    /// Hudi 1.x: a value ends at the last comma before the next name.
    New,
}

impl Parsing {
    /// The hash of a simple bucket index, whose remainder is the bucket. `fields` choose the parts.
    pub fn simple_hash(self, key: &str, fields: &[String]) -> u32 {
        let mut hash = 1i32;
        self.values(key, fields, |value| {
            hash = hash.wrapping_mul(31).wrapping_add(value.map_or(0, java_string))
        });
        (hash & i32::MAX).cast_unsigned()
    }

    /// The key's place on the ring of a consistent hashing index.
    pub fn ring_hash(self, key: &str, fields: &[String]) -> u32 {
        let mut hasher = XxHash32::with_seed(0);
        self.values(key, fields, |value| hasher.write(value.unwrap_or("null").as_bytes()));
        hasher.finish_32() & i32::MAX.cast_unsigned()
    }

    fn values(self, key: &str, fields: &[String], mut visit: impl FnMut(Option<&str>)) {
        if !key.contains(':') || (self == Self::New && !key.contains(',')) {
            return visit(Some(key));
        }
        let mut is_matched = false;
        let mut part = |name: Option<&str>, value: &str| {
            if name.is_none_or(|name| fields.iter().any(|field| field == name)) {
                is_matched = true;
                visit(match value {
                    NULL_PART if name.is_some() => None,
                    EMPTY_PART if name.is_some() => Some(""),
                    value => Some(value),
                });
            }
        };
        if self == Self::Old {
            // Java's `split` drops empty parts at the end.
            for piece in key.trim_end_matches(',').split(',') {
                let (name, value) = piece.split_once(':').unzip();
                part(name, value.unwrap_or(piece));
            }
            return;
        }
        let mut rest = key;
        while let Some((name, tail)) = rest.split_once(':') {
            let next_name = tail.find(',').and_then(|comma| Some(comma + tail[comma..].find(':')?));
            let end = next_name.and_then(|colon| tail[..colon].rfind(','));
            part(Some(name), &tail[..end.unwrap_or(tail.len())]);
            rest = end.map_or("", |comma| &tail[comma + 1..]);
        }
        if !is_matched {
            visit(Some(key));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(list: &str) -> Vec<String> {
        list.split(',').map(str::to_owned).collect()
    }

    #[test]
    fn simple_buckets_are_javas() {
        let cases = [
            ("id1", "id", Parsing::New, [1, 2, 149]),
            ("customer-42", "id", Parsing::Old, [0, 2, 236]),
            ("\u{e9}\u{1F600}", "id", Parsing::New, [3, 2, 43]),
            ("a:1,b:x", "a,b", Parsing::New, [0, 3, 40]),
            ("a:1,b:x", "b,a", Parsing::Old, [0, 3, 40]),
            ("a:1,b:x", "b", Parsing::New, [3, 4, 151]),
            ("a:__null__,b:x", "a,b", Parsing::New, [1, 3, 57]),
            ("a:1,t:2024-01-02 03:04:05", "a,t", Parsing::New, [3, 5, 179]),
            ("id:1", "id", Parsing::New, [1, 6, 177]),
            ("id:1", "id", Parsing::Old, [0, 3, 80]),
        ];
        for (key, fields, parsing, buckets) in cases {
            let hash = parsing.simple_hash(key, &names(fields));
            assert_eq!([4, 7, 256].map(|count| hash % count), buckets, "{key}");
        }
    }

    #[test]
    fn ring_hashes_are_javas() {
        assert_eq!(Parsing::New.ring_hash("id1", &names("id")), 1896058697);
        assert_eq!(Parsing::Old.ring_hash("a:1,b:x", &names("a,b")), 671501283);
    }
}
