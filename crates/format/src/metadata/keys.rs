//! The keys of metadata records, and the file groups that they belong to.

use std::fmt::Write;
use std::num::NonZeroUsize;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use md5::{Digest, Md5};
use twox_hash::XxHash64;

use crate::hash;

/// The key of the list of partitions.
pub const ALL_PARTITIONS: &str = "__all_partitions__";

/// Java's 32-bit seed, sign-extended.
const SEED: u64 = 0xffff_ffff_daba_daba;

/// How keys and the list of partitions spell a partition. It is also the key of the partition's files.
pub fn partition_name(partition: &str) -> &str {
    if partition.is_empty() { "." } else { partition }
}

pub fn column_stats(column: &str, partition: &str, file_name: &str) -> String {
    partition_stats(column, partition) + &long_hash(file_name)
}

pub fn partition_stats(column: &str, partition: &str) -> String {
    short_hash(column) + &short_hash(partition_name(partition))
}

pub fn bloom_filter(partition: &str, file_name: &str) -> String {
    short_hash(partition_name(partition)) + &long_hash(file_name)
}

/// Appends the key of a secondary index's entry. Only version 2 has entries for null, and escapes NUL.
pub fn secondary(out: &mut String, value: Option<&str>, record_key: &str, version_2: bool) {
    let escape = |out: &mut String, text: &str| {
        for char in text.chars() {
            if char == '\\' || char == '$' || (version_2 && char == '\0') {
                out.push('\\');
            }
            out.push(char);
        }
    };
    match value {
        Some(value) => escape(out, value),
        None => out.push('\0'),
    }
    out.push('$');
    escape(out, record_key);
}

/// The value and the `$` after it, which alone choose the file group in a version 2 secondary index.
pub fn secondary_prefix(key: &str) -> &str {
    let mut escaped = false;
    let separator = key.bytes().position(|byte| {
        let found = byte == b'$' && !escaped;
        escaped = byte == b'\\' && !escaped;
        found
    });
    separator.and_then(|at| key.get(..=at)).unwrap_or(key)
}

fn short_hash(text: &str) -> String {
    STANDARD.encode(XxHash64::oneshot(SEED, text.as_bytes()).to_be_bytes())
}

/// What a key holds of a file's name.
pub fn long_hash(text: &str) -> String {
    STANDARD.encode(Md5::digest(text))
}

/// The position of a key's file group among `groups` sorted by file id. Secondary indexes have their own rule.
pub fn file_group(key: &str, groups: NonZeroUsize) -> usize {
    hash::java_string(key).unsigned_abs() as usize % groups
}

/// What the file ids of a partitioned record index start with, for one partition of the table.
///
/// The escaping is that of Java's `PartitionPathEncodeUtils.escapeFileName`.
pub fn record_index_prefix(partition: &str) -> String {
    let mut prefix = String::from("record-index-");
    for char in partition.chars() {
        if char.is_ascii_control() || "\"#%'*/:=?\\{[]^_-".contains(char) {
            let _infallible = write!(prefix, "%{:02X}", u32::from(char));
        } else {
            prefix.push(char);
        }
    }
    prefix + "-"
}
