//! Splits, merges and sorts the buckets of a consistent hashing index, by the rules of Java's
//! `BaseConsistentHashingBucketClusteringPlanStrategy`.

use std::cmp::Reverse;
use std::collections::HashMap;

use hoodoo_format::ring::{Node, Resize, Ring, Tag};

use super::{Candidate, Grouping, Limits, Strategy, objection};
use crate::ambient::Ids;
use crate::cluster::report::Reason;
use crate::error::{Error, Result};
use crate::options::Options;
use crate::options::keys::{self, Key};

/// When buckets are resized.
#[derive(Clone, Copy, Debug)]
pub(in crate::cluster) struct ResizeRules {
    split_bytes: u64,
    /// `None` turns merging off.
    merge_bytes: Option<u64>,
    sorts: bool,
    /// Without a bound, a partition neither grows nor shrinks.
    most_buckets: Option<usize>,
    fewest_buckets: Option<usize>,
}

impl ResizeRules {
    pub fn resolve(options: &Options) -> Result<Self> {
        let bytes = |key: &Key<String>| {
            let factor = options.get(key).parse::<f64>().ok().filter(|factor| *factor >= 0.0);
            let factor = factor.ok_or_else(|| Error::usage(format!("{} must be a number", key.name())))?;
            Ok::<_, Error>((options.get(&keys::MAX_FILE_BYTES) as f64 * factor) as u64)
        };
        let bound =
            |key| options.given(key).or(options.given(&keys::BUCKETS)).map(|count: u64| count as usize);
        Ok(Self {
            split_bytes: bytes(&keys::SPLIT_THRESHOLD)?,
            merge_bytes: Some(bytes(&keys::MERGE_THRESHOLD)?).filter(|_| options.get(&keys::MERGE_BUCKETS)),
            sorts: options.get(&keys::SORT_BUCKETS),
            most_buckets: bound(&keys::MOST_BUCKETS),
            fewest_buckets: bound(&keys::FEWEST_BUCKETS),
        })
    }
}

/// The strategy for one partition, all of whose slices are buckets of `ring`.
pub(in crate::cluster) struct Resizing<'a> {
    pub ring: &'a Ring,
    pub rules: ResizeRules,
    pub ids: &'a dyn Ids,
}

/// A slice, and the position of its bucket on the ring.
type Bucket = (usize, Candidate);

impl Resizing<'_> {
    /// Offers a group whose buckets give way to new ones that end at `values`. Says whether it was taken.
    fn offer(&self, grouping: &mut Grouping, buckets: Vec<Bucket>, values: &[u32], limits: &Limits) -> bool {
        let old =
            buckets.iter().map(|(at, _)| self.ring.nodes()[*at].value).filter(|it| !values.contains(it));
        let gone = old.map(|value| Node { value, file_id_prefix: None, tag: Tag::Delete });
        let new =
            |&value| Node { value, file_id_prefix: Some(self.ids.uuid().to_string()), tag: Tag::Replace };
        let resize =
            Resize { children: gone.chain(values.iter().map(new)).collect(), seq_no: self.ring.seq_no };
        grouping.offer(buckets.into_iter().map(|(_, candidate)| candidate).collect(), None, limits);
        let is_taken = grouping.resizes.len() < grouping.groups.len();
        grouping.resizes.extend(is_taken.then_some(resize));
        is_taken
    }

    /// Cuts `buckets`, which are in the ring's order, into runs of small neighbours that lose at most `spare`.
    fn runs(&self, buckets: Vec<Bucket>, mut spare: usize) -> Vec<Vec<Bucket>> {
        let (mut runs, mut bytes) = (Vec::<Vec<Bucket>>::new(), 0);
        for (at, candidate) in buckets {
            bytes += candidate.slice.bytes();
            let fits = spare > 0 && self.rules.merge_bytes.is_some_and(|most| bytes <= most);
            match runs.last_mut().filter(|run| fits && run.last().is_some_and(|(last, _)| last + 1 == at)) {
                Some(run) => {
                    run.push((at, candidate));
                    spare -= 1;
                }
                None => {
                    bytes = candidate.slice.bytes();
                    runs.push(vec![(at, candidate)]);
                }
            }
        }
        runs
    }
}

impl Strategy for Resizing<'_> {
    fn group(&self, candidates: Vec<Candidate>, limits: &Limits) -> Grouping {
        let nodes = self.ring.nodes();
        let positions: HashMap<_, _> =
            nodes.iter().enumerate().map(|(at, node)| (node.file_id(), at)).collect();
        let on_ring = |candidate: Candidate| Some((*positions.get(&candidate.slice.file_id)?, candidate));
        let mut buckets: Vec<Bucket> = candidates.into_iter().filter_map(on_ring).collect();
        buckets.sort_by_key(|(_, candidate)| Reverse(candidate.slice.bytes()));

        let (mut grouping, mut rest, mut count) = (Grouping::default(), Vec::new(), nodes.len());
        for (at, candidate) in buckets {
            let may_split = candidate.slice.bytes() > self.rules.split_bytes
                && self.rules.most_buckets.is_some_and(|most| count < most);
            match self.ring.midpoint(at).filter(|_| may_split) {
                Some(middle) => {
                    let ends = [middle, nodes[at].value];
                    count += usize::from(self.offer(&mut grouping, vec![(at, candidate)], &ends, limits));
                }
                None => rest.push((at, candidate)),
            }
        }

        rest.sort_by_key(|(at, _)| *at);
        let spare = self.rules.fewest_buckets.map_or(0, |fewest| count.saturating_sub(fewest));
        for run in self.runs(rest, spare) {
            let Some((last, candidate)) = run.last() else { continue };
            let objection = match run.len() {
                1 if self.rules.sorts && limits.sorted => objection(std::slice::from_ref(candidate), limits),
                1 => Some(Reason::NothingToResize),
                _ => None,
            };
            match (objection, nodes[*last].value) {
                (Some(reason), _) => grouping.left_out.push((candidate.slice.clone(), reason)),
                (None, end) => _ = self.offer(&mut grouping, run, &[end], limits),
            }
        }
        grouping
    }
}
