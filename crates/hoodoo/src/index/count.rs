//! The bucket counts that stored keys allow. Hudi records the count nowhere, and a wrong one doubles keys.

use hoodoo_format::bucket::Parsing;
use hoodoo_format::names::bucket_number;

use super::buckets::Sample;
use super::choice::MOST_BUCKETS;
use crate::error::{Error, Result};
use crate::options::keys::{BUCKET_FIELDS, BUCKETS};

/// The counts above `highest_bucket` that put every sampled key where it is.
fn allowed(samples: &[Sample], parsing: Parsing, fields: &[String], highest_bucket: u32) -> Vec<u32> {
    // The count divides each key's hash less its bucket, and so their greatest common divisor.
    let mut divisor = 0;
    for (slice, keys) in samples {
        let Some(bucket) = bucket_number(&slice.file_id) else { continue };
        for key in keys {
            let Some(mut other) = parsing.simple_hash(key, fields).checked_sub(bucket) else {
                return Vec::new();
            };
            while other != 0 {
                (divisor, other) = (other, divisor % other);
            }
        }
    }
    let most = if divisor == 0 { MOST_BUCKETS } else { divisor.min(MOST_BUCKETS) };
    (highest_bucket.saturating_add(1)..=most).filter(|count| divisor % count == 0).collect()
}

/// The count, which is `given` if there is one, and those of `parsings` that fit it.
pub(super) fn settle(
    samples: &[Sample],
    parsings: &[Parsing],
    fields: &[String],
    highest_bucket: u32,
    given: Option<u32>,
) -> Result<(u32, Vec<Parsing>)> {
    let by_parsing: Vec<_> =
        parsings.iter().map(|&it| (it, allowed(samples, it, fields, highest_bucket))).collect();
    let mut counts: Vec<_> = by_parsing.iter().flat_map(|(_, counts)| counts).copied().collect();
    counts.sort_unstable();
    counts.dedup();
    let (key, hashed) = (BUCKETS.name(), fields.join(","));
    let count = match (given, &counts[..]) {
        (_, []) => {
            return Err(Error::usage(format!(
                "no bucket count puts the stored keys where they are when {hashed} is hashed: set {} as the \
                 table's writers do",
                BUCKET_FIELDS.name()
            )));
        }
        (Some(given), counts) if counts.binary_search(&given).is_ok() => given,
        (Some(given), [only]) => {
            return Err(Error::usage(format!(
                "{key}={given} would double keys: the table has {only} buckets"
            )));
        }
        (Some(given), _) => {
            return Err(Error::usage(format!(
                "{key}={given} would double keys: stored keys lie in other buckets"
            )));
        }
        (None, [only]) => *only,
        (None, [least, next, ..]) => {
            return Err(Error::usage(format!(
                "the table does not record its bucket count, and its keys allow {least} as well as {next}: set {key}"
            )));
        }
    };
    let fitting = by_parsing.into_iter().filter(|(_, counts)| counts.binary_search(&count).is_ok());
    Ok((count, fitting.map(|(parsing, _)| parsing).collect()))
}
